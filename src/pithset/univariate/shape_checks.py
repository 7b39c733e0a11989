"""Detect, from a function's values at test points, that it does not belong to a family."""

import numpy as np

from pithset.runtime.kernels import Array
from pithset.univariate.rays import Interval

_GRID_SIZE = 4096

# The shapes that a family requires, where they differ from its name.
_REQUIRED_SHAPES = {
    "linear": ("convex", "concave"),
    "monotone": ("monotone, or decreasing and then increasing",),
    "increasing-convex": ("increasing", "convex"),
    "centers": (),
    "lines": (),
}


def build_test_points(points: Array, interval: Interval) -> Array:
    """Return the ends of `interval`, the `points`, a uniform grid, and a grid in each gap."""
    knots = np.concatenate([interval[:1], points, interval[1:]])
    fractions = np.linspace(0, 1, max(2, _GRID_SIZE // len(knots)), endpoint=False)
    interior = knots[:-1, None] + np.diff(knots)[:, None] * fractions
    grid = np.concatenate([knots, interior.ravel(), np.linspace(*interval, _GRID_SIZE + 1)])
    return np.unique(grid.clip(*interval))


def find_singularities(family: str, x: Array, f: Array, points: Array) -> Array:
    """Mask the NaN and +inf in `f` that cannot affect a sum, such as x log x at x = 0.

    They lie beyond the summary's `points`, on a side where `family` keeps the extreme value.
    """
    is_outside = (x < points[0]) & (family not in ("increasing", "linear"))
    is_outside |= (x > points[-1]) & (family not in ("decreasing", "linear"))
    if family == "concave":  # Its certificate relies on f up to the ends of the interval.
        is_outside[1:-1] = False
        is_outside &= np.isnan(f)
    return np.asarray(is_outside & ~(f < np.inf))


def estimate_noise(x: Array, f: Array, floor: float, precision: float) -> Array:
    """Return the absolute error that evaluating `f` at the ascending `x` may plausibly have."""
    magnitudes = np.abs(f)
    # Rounding of the argument, as in 0.1 * x - 1e8, moves f by this fraction of its range.
    argument_error = min(8 * precision * float(np.abs(x).max() / (np.ptp(x) or 1.0)), 1e-3)
    noise = 1e3 * precision * magnitudes.max() + argument_error * np.ptp(f)
    return np.asarray(noise + precision**0.6 * np.minimum(magnitudes, np.abs(f - floor)))


def find_violated_shape(family: str, x: Array, f: Array, noise: Array) -> str | None:
    """Return a shape of `family` that `f` violates by more than `noise` at the ascending `x`."""
    if len(x) > 8:  # A slow trend or a slight curvature exceeds the noise only over longer steps.
        coarse = np.append(np.arange(0, len(x) - 1, 4), len(x) - 1)
        if name := find_violated_shape(family, x[coarse], f[coarse], noise[coarse]):
            return name
    tolerance = noise[1:] + noise[:-1]
    rises, falls = np.diff(f) > tolerance, np.diff(f) < -tolerance
    fractions = np.diff(x)[:-1] / (x[2:] - x[:-2])
    chord_gaps = f[:-2] * (1 - fractions) + f[2:] * fractions - f[1:-1]
    tolerance = tolerance[1:] + tolerance[:-1]
    violations = {
        "increasing": falls,
        "decreasing": rises,
        "monotone, or decreasing and then increasing": falls & np.logical_or.accumulate(rises),
        "unimodal": rises & np.logical_or.accumulate(falls),
        "convex": chord_gaps < -tolerance,
        "concave": chord_gaps > tolerance,
    }
    return next(
        (name for name in _REQUIRED_SHAPES.get(family, (family,)) if violations[name].any()), None
    )
