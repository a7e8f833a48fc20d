"""Clusters of nodes: how they are found, how stable they are, and their names."""
