"""Covering problems: `solve_covering`, k-center, and feasibility under missing routes."""
