"""What every other package shares: arrays, metrics, threads, processes and files."""
