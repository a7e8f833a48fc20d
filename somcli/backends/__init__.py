"""Where the passes over the rows run: one interface, for the CPU and for a GPU."""
