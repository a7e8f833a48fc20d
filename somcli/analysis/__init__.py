"""Answers from a trained map. Each streams over the data, a block at a time."""
