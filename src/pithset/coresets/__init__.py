"""Coreset constructions: sampling, grids, and merge and reduce."""
