"""The solver for problems with `capacity` or `min_load`."""
