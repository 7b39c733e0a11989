"""Limits on the loads of centers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pithset.data.items import Items
from pithset.runtime.kernels import Array

# The fraction of a limit by which rounding may make a load violate it.
CAPACITY_TOLERANCE = 1e-11


class LoadLimits(NamedTuple):
    """The minimum and the maximum load of each of several sites or centers."""

    min_loads: Array
    capacities: Array

    def take(self, indices: Array | slice) -> LoadLimits:
        return LoadLimits(self.min_loads[indices], self.capacities[indices])

    def append_capacity(self, capacity: float) -> LoadLimits:
        """Return the limits with one more center, which has no minimum load."""
        return LoadLimits(np.append(self.min_loads, 0.0), np.append(self.capacities, capacity))

    def add_tolerance(self, tolerance: float = CAPACITY_TOLERANCE) -> LoadLimits:
        return LoadLimits(self.min_loads * (1 - tolerance), self.capacities * (1 + tolerance))

    def round_to_demands(self, demands: Array) -> LoadLimits:
        """Return finite limits that are multiples of any common divisor of `demands`."""
        min_loads, capacities = self.min_loads, np.minimum(self.capacities, 2 * demands.sum())
        if unit := _find_common_divisor(demands):
            min_loads = np.ceil(min_loads / unit * (1 - CAPACITY_TOLERANCE)) * unit
            capacities = np.floor(capacities / unit * (1 + CAPACITY_TOLERANCE)) * unit
        return LoadLimits(np.asarray(min_loads), np.asarray(capacities))

    def can_hold(self, demand: float) -> bool:
        """Return whether a divisible `demand` can satisfy all the limits, up to rounding."""
        margin = CAPACITY_TOLERANCE * demand
        return bool(
            self.capacities.min() >= -margin
            and self.min_loads.clip(0).sum() - margin <= demand <= self.capacities.sum() + margin
        )

    def compute_violations(self, loads: Array) -> Array:
        """Return how far each of `loads` is outside its limits."""
        return np.asarray(np.maximum(loads - self.capacities, self.min_loads - loads).clip(0))


def _find_common_divisor(demands: Array) -> float:
    """Return the value of equal demands, the greatest common divisor of integers, or else 0."""
    if demands.min() == (largest := demands.max()):
        return float(largest)
    if largest < 2**53 and (demands == np.floor(demands)).all():
        return float(np.gcd.reduce(demands.astype(np.int64)))
    return 0.0


@dataclass(frozen=True, eq=False)
class Capacities:
    """The load limits of a problem, and the demands that make up the loads.

    Attributes
    ----------
    limits : LoadLimits
        Two arrays of one shape. They have one value for all centers, or one for each of `sites`,
        or, if `sites` is None, one for each of the k centers.
    sites : ndarray or None
        Each opens at most once, so a location that is listed twice may hold two centers.
    demands : ndarray or None
        One value for each item of the dataset. By default they are the weights.
    """

    limits: LoadLimits
    sites: Array | None
    demands: Array | None = None

    @property
    def is_uniform(self) -> bool:
        return self.limits.capacities.ndim == 0

    @property
    def is_per_center(self) -> bool:
        return self.sites is None and not self.is_uniform

    def get_demands(self, items: Items) -> Array:
        """Return the demands of the dataset's `items`."""
        return items.weights if self.demands is None else self.demands

    def get_limits(self, indices: Array) -> LoadLimits:
        """Return the limits of the sites or centers at `indices`, which uniform limits ignore."""
        if self.is_uniform:
            return LoadLimits(*(np.full(len(indices), values) for values in self.limits))
        return self.limits.take(indices)
