"""Plots, the HTML report and the terminal's U-matrix."""
