"""The terms that `max_distance` and `reassignment_cost` add to the cost of an item."""

from dataclasses import dataclass

import numpy as np

from pithset.data.groups import find_rows
from pithset.runtime.kernels import Array

DISTANCE_TOLERANCE = 1e-12  # Relative; keeps `max_distance` inclusive despite rounding.


def exceeds_distance(distances: Array, max_distance: float) -> Array:
    """Return the mask of the `distances` that are beyond `max_distance`."""
    return np.asarray(distances > max_distance * (1 + DISTANCE_TOLERANCE))


@dataclass(frozen=True, eq=False)
class Penalties:
    """Costs per unit of weight that are added to those of an objective.

    Attributes
    ----------
    max_distance, distance_penalty : float
        The penalty applies where the expected distance exceeds `max_distance`. It may be inf.
    previous_centers : ndarray or None
        The centers that `Items.previous_labels` index, by the first row of each location.
    reassignment_cost : float
        It applies at every location but that of the item's previous center, if it had one.
    """

    max_distance: float = np.inf
    distance_penalty: float = 0.0
    previous_centers: Array | None = None
    reassignment_cost: float = 0.0

    def add_distance_penalty(self, costs: Array, distances: Array) -> Array:
        """Return `costs` with the penalty for `distances`, which have the same shape."""
        is_distant = exceeds_distance(distances, self.max_distance)
        return np.where(is_distant, costs + self.distance_penalty, costs)

    def find_reassignments(
        self, previous_labels: Array, centers: Array, labels: Array | None = None
    ) -> Array:
        """Return whether `centers[labels]`, or each of `centers`, is not the previous center."""
        assert self.previous_centers is not None
        center_labels = find_rows(centers, self.previous_centers)
        if labels is None:
            return np.asarray((previous_labels >= 0) & (previous_labels != center_labels))
        is_assigned = (previous_labels >= 0) & (labels >= 0)
        return np.asarray(is_assigned & (previous_labels != center_labels[labels]))
