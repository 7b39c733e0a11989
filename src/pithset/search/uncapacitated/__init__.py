"""The solver for problems without load limits."""
