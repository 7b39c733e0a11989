"""Weighted items, certain and uncertain, and the validation of user input."""
