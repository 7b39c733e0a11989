"""A metric and an objective from outside the package, which test_registries.py registers."""

import numpy as np
from scipy.spatial.distance import cdist

from pithset.metrics.base import Metric
from pithset.objectives.base import Objective


class ChebyshevMetric(Metric):
    """The maximum absolute difference of coordinates."""

    name = "maximum"

    def compute_distance_matrix(self, locations, centers):
        return cdist(locations, centers, "chebyshev")


class CubicObjective(Objective):
    """The sum of cubed Euclidean distances, for certain points."""

    name = "cubic"
    cost_description = "sum of {}cubed distances"
    supported_metrics = ("euclidean",)
    power = 3

    def compute_cost_matrix(self, items, centers):
        return self.metric.compute_cost_matrix(items, centers) ** self.power

    def find_nearest_centers(self, items, centers):
        labels, distances = self.metric.find_nearest_centers(items, centers)
        return labels, distances**self.power

    def convert_to_distances(self, items, labels, centers, costs):
        return np.cbrt(costs)

    def initialize_centers(self, items, indices, rng):
        return items.locations[indices]

    def refit_centers(self, items, labels, centers, rng):
        """Take a damped fixed-point step, which does not overshoot the minimum."""
        new_centers = centers.copy()
        for label, center in enumerate(centers):
            offsets = items.locations[labels == label] - center
            weights = items.weights[labels == label] * np.linalg.norm(offsets, axis=1)
            if weights.any():
                new_centers[label] += np.average(offsets, axis=0, weights=weights) / 2
        return new_centers
