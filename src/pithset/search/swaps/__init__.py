"""The local search, and the sparse costs and relaxation that it reads."""
