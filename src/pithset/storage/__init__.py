"""Readers of tables, writers of results, and the .pith container format."""
