"""From a table's columns to the rows that a map sees: roles, transforms and scaling."""
