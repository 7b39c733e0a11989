"""A fast first reduction of a large batch: a sample by weight, plus all the distant items."""

import numpy as np

from pithset.coresets.pivotal import draw_by_weight
from pithset.coresets.sample_sizes import compute_prefilter_pilot_size
from pithset.coresets.seeding import find_pilot_solution
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array

_DISTANT_FRACTION = 0.005  # About this fraction of the weight, the costliest, is kept unsampled.


def prefilter_items(
    problem: Problem, items: Items, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return ascending rows and their unbiased weights. Small distant groups keep every item."""
    pilot = find_pilot_solution(problem, items, compute_prefilter_pilot_size(problem.k), rng)
    costs = problem.objective.find_nearest_centers(items, pilot.centers)[1]
    rows, weights = draw_by_weight(items, size, rng)
    threshold = np.quantile(costs[rows], 1 - _DISTANT_FRACTION, method="lower")
    is_near = costs[rows] <= threshold
    distant_rows = np.flatnonzero(costs > threshold)
    rows = np.append(rows[is_near], distant_rows)
    weights = np.append(weights[is_near], items.weights[distant_rows])
    order = np.argsort(rows, kind="stable")
    return rows[order], weights[order]
