"""Certified summaries of univariate data."""
