"""A trained map, and its HDF5 form."""
