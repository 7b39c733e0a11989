"""Solvers that search for centers, and lower bounds on the optimal cost."""
