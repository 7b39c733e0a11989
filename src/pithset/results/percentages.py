"""Percentages for the command line and the reports, rounded so that they never overstate."""

import math


def format_share(fraction: float) -> str:
    """Round down, so that 100% means everything."""
    return f"{math.floor(round(fraction * 1e4, 6)) / 100:.2f}%"


def compute_gap(lower_bound: float, cost: float) -> float | None:
    """Return the fraction by which `cost` may exceed the optimum, or None if that is unbounded."""
    return 0.0 if cost <= lower_bound else cost / lower_bound - 1 if lower_bound > 0 else None


def format_gap(gap: float) -> str:
    """Round up, so that the text is still a bound."""
    return f"{math.ceil(gap * 1e4) / 100:.2f}%"
