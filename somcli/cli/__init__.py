"""The commands: parse, call the library, print. Imports wait, so that --help is quick."""
