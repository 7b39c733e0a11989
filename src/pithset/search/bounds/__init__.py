"""Certified lower bounds on the optimal cost."""
