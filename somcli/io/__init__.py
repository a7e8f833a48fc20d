"""Readers and writers. Every reader gives a `Table`: named columns, in blocks of rows."""
