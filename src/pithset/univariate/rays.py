"""The extreme rays of each family of functions, and their sums.

On a finite support, every function of a family is a non-negative combination of its rays, and
a ratio of such combinations lies between the ratios of their terms. So a summary's largest relative
error over the family is attained at a ray.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array, strict_kernel

Interval = tuple[float, float]

RAYS = {
    "linear": ("ramp",),
    "increasing": ("above",),
    "decreasing": ("below",),
    "monotone": ("below", "above"),
    "convex": ("constant", "put", "call"),
    "increasing-convex": ("constant", "call"),
    "concave": ("ramp", "tent"),
    "unimodal": ("spike",),
    "one center": ("constant", "distance"),  # These also generate the distance to one line.
}
STEP_SHAPES = frozenset({"below", "above", "spike"})  # Their sums do not depend on the gaps.
_MIN_NORMAL = 2.0**-1022  # Smaller floats are subnormal, and lose precision.


@dataclass(frozen=True)
class Ray:
    """The function of this `shape` whose jump, kink or zero is at the value `at`.

    With t = `at`, the shapes are: "below", "above" and "spike", the indicators of x <= t, x >= t
    and x == t; "put", max(t - x, 0); "call", max(x - t, 0); "distance" and "ramp", |x - t|; "tent",
    which is 1 at t and falls linearly to 0 at the ends of `interval`; and "constant".
    """

    shape: str
    at: float
    interval: Interval

    def __call__(self, values: ArrayLike) -> Array:
        x = np.asarray(values, np.float64)
        t = self.at
        low, high = self.interval
        match self.shape:
            case "constant":
                return np.ones_like(x)
            case "below" | "above" | "spike":
                return np.asarray(
                    {"below": x <= t, "above": x >= t, "spike": x == t}[self.shape], float
                )
            case "put" | "call":
                return np.maximum(t - x if self.shape == "put" else x - t, 0)
            case "tent":
                with np.errstate(over="ignore"):  # Only the larger ratio can overflow.
                    return np.asarray(np.minimum((x - low) / (t - low), (high - x) / (high - t)))
        return np.abs(x - t)


def compute_ray_sums(shape: str, x: Array, w: Array, interval: Interval) -> Array:
    """Return the weighted sum of the ray at each of `x`; for ramps, at the ends of `interval`."""
    match shape:
        case "spike":
            return w
        case "constant":
            return np.array([w.sum()])
        case "ramp":
            return np.array(_sum_ramps(x, w, *interval))
        case "distance":
            return np.asarray(
                compute_ray_sums("put", x, w, interval) + compute_ray_sums("call", x, w, interval)
            )
    sums = np.empty(len(x))
    if shape == "tent":
        apply_interruptibly(_sum_tents, x, w, *interval, sums)
    else:
        apply_interruptibly(
            _sum_steps_or_hinges, x, w, shape in ("above", "call"), shape in ("put", "call"), sums
        )
    return sums


@strict_kernel
def _sum_steps_or_hinges(
    x: Array, w: Array, is_backward: bool, is_hinge: bool, sums: Array
) -> None:
    """Fill `sums` with the sums of the steps or hinges at each of `x`. All shapes are (n,).

    `mass` is the weight scanned so far, and `area` its weighted distance from the current value.
    """
    mass = area = 0.0
    previous = x[0]
    for step in range(len(x)):
        index = np.uint64(len(x) - 1 - step if is_backward else step)
        area += mass * abs(x[index] - previous)
        mass += w[index]
        previous = x[index]
        sums[index] = area if is_hinge else mass


@strict_kernel
def _sum_ramps(x: Array, w: Array, low: float, high: float) -> tuple[float, float]:
    """Return the weighted sums of x - `low` and of `high` - x."""
    rising = falling = 0.0
    for index in range(len(x)):
        rising += w[index] * (x[index] - low)
        falling += w[index] * (high - x[index])
    return rising, falling


@strict_kernel
def multiply_by_ratio(value: float, part: float, whole: float) -> float:
    """Return value * part / whole for 0 <= part <= whole, even if part / whole is subnormal."""
    ratio = part * (1 / whole)  # The compiler moves this division out of the caller's loop.
    if _MIN_NORMAL <= ratio < 2:
        return value * ratio
    ratio = part / whole
    return value * ratio if ratio >= _MIN_NORMAL or part == 0 else value / whole * part


@strict_kernel
def _sum_tents(x: Array, w: Array, low: float, high: float, sums: Array) -> None:
    """Fill `sums` (n,) with the weighted sum of the tent at each t in `x`.

    That tent is (min(x, t) - low) (high - max(x, t)) / (high - low). The backward pass adds the
    values above t, and the forward pass the others, so that every term is non-negative.
    """
    rising = falling = 0.0
    width = high - low if high > low else 1.0
    for index in range(len(x) - 1, -1, -1):
        sums[index] = multiply_by_ratio(falling, x[index] - low, width)
        falling += w[index] * (high - x[index])
    for index in range(len(x)):
        rising += w[index] * (x[index] - low)
        sums[index] += multiply_by_ratio(rising, high - x[index], width)
