"""The training rows: read once, then held in memory or streamed from disk."""
