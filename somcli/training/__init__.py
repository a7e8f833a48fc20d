"""From a dataset and a config to trained weights."""
