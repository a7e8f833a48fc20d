"""The config: its keys, how they are read from YAML, and which of them go together."""
