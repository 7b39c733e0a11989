"""From user arguments to validated datasets, problems and batch sources."""
