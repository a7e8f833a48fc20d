"""The passes on this machine's own processors."""
