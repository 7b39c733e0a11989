"""The share of the demand that is served within each distance."""

import math
from dataclasses import dataclass

import numpy as np

from pithset.results.fit_state import FitState
from pithset.results.report.fit_data import (
    Sample,
    get_item_demands,
    get_item_distances,
    has_labels,
)
from pithset.runtime.kernels import Array

_TABLE_SHARE = 0.99  # The round thresholds extend to this share of the served demand.
_MAX_THRESHOLD_COUNT = 8
_ROUND_STEPS = (1, 2, 2.5, 5, 10)
_DISTANCE_TOLERANCE = 1e-9  # Relative; a threshold is inclusive despite rounding.


@dataclass(frozen=True, eq=False)
class DistanceShares:
    """The ascending `distances` of the served items, and the share of the demand up to each."""

    distances: Array
    shares: Array  # One longer than `distances`: it starts with 0.
    measure: str  # "demand", or "clients" if the demands are unknown.
    is_estimate: bool

    def compute_shares(self, thresholds: Array) -> Array:
        """Return the share within each of `thresholds`, inclusive."""
        limits = thresholds * (1 + _DISTANCE_TOLERANCE)
        return np.asarray(self.shares[np.searchsorted(self.distances, limits, "right")])

    def choose_thresholds(self) -> Array:
        """Return evenly spaced round distances, followed by the maximum."""
        maximum = self.distances[-1]
        index = np.searchsorted(self.shares[1:], _TABLE_SHARE * self.shares[-1])
        if (extent := self.distances[index]) == 0:
            return np.unique([0.0, maximum])
        min_step = extent / _MAX_THRESHOLD_COUNT
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in _ROUND_STEPS if power * factor >= min_step)
        thresholds = step * np.arange(1, math.ceil(extent / step) + 1)
        return np.append(thresholds[thresholds < maximum], maximum)


def compute_distance_shares(fit: FitState, sample: Sample | None) -> DistanceShares | None:
    """Return the shares of `fit`, estimated from `sample` if it was streamed; None without both."""
    demands: Array | None
    if has_labels(fit):
        labels, distances, demands = fit.labels, get_item_distances(fit), get_item_demands(fit)
    elif sample is not None:
        labels, distances, demands = sample.labels, sample.distances, sample.items.weights
    else:
        return None
    measure = "clients" if demands is None else "demand"
    demands = np.ones(len(labels)) if demands is None else demands
    # An outlier is not served at any distance, but a wider radius would cover an uncovered item.
    is_served = (labels >= 0) | (fit.objective == "covering")
    rows = np.flatnonzero(is_served & np.isfinite(distances) & (demands > 0))
    if len(rows) == 0:
        return None
    unserved_demand = np.delete(demands, rows).sum()
    rows = rows[np.argsort(distances[rows])]
    totals = np.append(0.0, np.cumsum(demands[rows]))
    shares = totals / (totals[-1] + unserved_demand)
    return DistanceShares(distances[rows], shares, measure, not has_labels(fit))
