"""Reduce each uncertain item to a few of its own locations."""

import numpy as np

from pithset.coresets.ordering import order_spatially
from pithset.coresets.pivotal import (
    compute_inclusion_probabilities,
    draw_by_weight,
    draw_pivotal_sample,
)
from pithset.data.items import Items, compute_starts
from pithset.metrics.base import compute_row_norms
from pithset.objectives.base import Objective
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array

DEFAULT_MAX_LOCATIONS = 16
_LANDMARK_COUNT = 8  # Random centers that embed the locations if the metric has no coordinates.


def thin_items(
    objective: Objective, items: Items, centers: Array, max_locations: int, rng: np.random.Generator
) -> Items:
    """Return a stratified sample of at most `max_locations` locations within each item.

    Location j has the score p_j (1 + d_j / s), where p_j is its probability, d_j its distance from
    the item's mean, and s the mean of those distances. This retains rare distant locations.
    Choosing the nearest center afterward biases costs slightly downward, so thin only once.
    """
    if max_locations > 1 and items.mean_support_size > 2:
        items = objective.condense_items(items)
    if (
        items.starts is None
        or items.probabilities is None
        or np.diff(items.starts).max() <= max_locations
    ):
        return items
    coordinates = objective.metric.compute_embedding(items.locations, centers)
    distances = compute_deviations(items, coordinates)
    spreads = items.repeat_per_location(items.compute_expectation(distances))
    scores = items.probabilities * (1 + distances / np.where(spreads > 0, spreads, 1))
    inclusion = compute_inclusion_probabilities(scores, max_locations, items.starts)
    order = np.arange(len(inclusion))
    order_spatially(coordinates, np.where(inclusion < 1, inclusion, 0.0), order, items.starts)
    positions = draw_pivotal_sample(inclusion[order], max_locations, rng, items.starts)
    counts = np.diff(np.searchsorted(positions, items.starts))
    selected = order[positions]
    starts = compute_starts(counts)
    probabilities = items.probabilities[selected] / inclusion[selected]
    probabilities /= np.repeat(np.add.reduceat(probabilities, starts[:-1]), counts)
    return Items(
        items.locations[selected], items.weights, starts, probabilities, **items.select_attributes()
    )


def thin_without_centers(
    problem: Problem, items: Items, max_locations: int, rng: np.random.Generator
) -> Items:
    """Apply `thin_items` with random centers, where no approximate solution is available."""
    if items.is_certain:
        return items
    landmarks = draw_landmarks(problem, items, rng)
    return thin_items(problem.objective, items, landmarks, max_locations, rng)


def draw_landmarks(problem: Problem, items: Items, rng: np.random.Generator) -> Array:
    """Return random centers for `Metric.compute_embedding`."""
    indices = draw_by_weight(items, _LANDMARK_COUNT, rng)[0]
    return problem.objective.initialize_centers(items, indices, rng)


def compute_deviations(items: Items, coordinates: Array) -> Array:
    """Return the distance from each location's `coordinates` to the mean of its item's."""
    means = items.compute_expectation(coordinates)
    return compute_row_norms(coordinates - items.repeat_per_location(means))
