"""Finding each row's nearest nodes, and counting what is found."""
