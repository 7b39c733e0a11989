"""Clustering objectives: how a center is represented, evaluated and refitted."""
