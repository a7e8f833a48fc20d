"""The library's public face. Each command is a thin call of it."""
