"""The public functions and streams, which connect inputs, solvers and results."""
