"""The result classes and their serialization."""
