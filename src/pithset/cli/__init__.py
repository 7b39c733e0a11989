"""The `pithset` command."""
