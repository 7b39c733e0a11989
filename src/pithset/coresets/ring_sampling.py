"""Sampling from rings: Chen (2006), and the two constructions of Lammersen, Schmidt and Sohler.

Each partitions the items into cells whose costs differ little under any centers, and draws
equally many items from each cell. The guarantee is probabilistic with the number of draws from
`compute_draws_for_eps`, and empirical with that from `compute_draws_for_size`.

The authors' talk (2011) gives only the steps, so the radii, classes and sample sizes here are
reconstructions. docs/uncertain.md proves the sample size.

The partition functions share one signature. `masses` are the items' existence probabilities, and
`mass_ratio` is the maximum ratio of two masses in a class.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pithset.coresets.pivotal import draw_independently
from pithset.coresets.sample_sizes import MIN_EPS
from pithset.coresets.samplers import Sample
from pithset.coresets.seeding import find_approximate_solution
from pithset.data.groups import factorize_rows, sort_by_label, split_by_label, sum_by_label
from pithset.data.items import Items
from pithset.objectives.kmedian import compute_item_medians
from pithset.objectives.problem import Problem
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

# With probability 1/2, 6 k centers drawn one at a time by cost are within 8 times the optimum.
_SEEDING_FACTOR = 6
_APPROXIMATION_RATIO = 8


@dataclass(frozen=True, eq=False)
class RingPartition:
    """Item i is in `cells[i]`, within expected distance `radii[i]` of the center `labels[i]`."""

    cells: Array
    labels: Array
    radii: Array


type Partitioner = Callable[[Problem, Items, Array, float, np.random.Generator], RingPartition]


def partition_chen(
    problem: Problem, items: Items, masses: Array, mass_ratio: float, rng: np.random.Generator
) -> RingPartition:
    """Partition each cluster of a bicriteria solution into rings that double from the mean cost."""
    solution = find_approximate_solution(problem, items, rng)
    rings = _compute_rings(solution.costs, solution.cost / items.weights.sum())
    return RingPartition(
        factorize_rows([solution.labels, rings])[1], solution.labels, solution.costs
    )


def partition_lss_metric(
    problem: Problem, items: Items, masses: Array, mass_ratio: float, rng: np.random.Generator
) -> RingPartition:
    """Group the items by mass, in powers of `mass_ratio`, and apply Chen's rings to each group.

    Unlike in the talk, the weights keep the unrounded masses, so the grouping adds no error. No
    transport problem is solved: the earth mover's distance to a point is the expected distance.
    """
    exponents = np.log(masses / masses.min()) / np.log(max(mass_ratio, 1 + MIN_EPS))
    first_rows, classes = factorize_rows([exponents.astype(np.int64)])
    cells, labels = np.empty((2, len(items)), np.int64)
    radii = np.empty(len(items))
    for rows in split_by_label(classes, len(first_rows)):
        part = partition_chen(problem, items.take(rows), masses[rows], mass_ratio, rng)
        cells[rows] = part.cells
        labels[rows] = part.labels
        radii[rows] = part.radii
    return RingPartition(
        factorize_rows([classes, cells])[1], factorize_rows([classes, labels])[1], radii
    )


def partition_lss_euclidean(
    problem: Problem, items: Items, masses: Array, mass_ratio: float, rng: np.random.Generator
) -> RingPartition:
    """Apply Chen's rings to the items' 1-medians, and subdivide by the spread around those.

    Unlike in the talk, each 1-median is approximated by three iterations from the mean.
    """
    medians = compute_item_medians(problem.objective.metric, items, max_iterations=3)
    spreads = problem.objective.compute_assigned_costs(
        items, np.arange(len(items), dtype=np.int32), medians
    )
    rings = partition_chen(problem, Items(medians, items.weights), masses, mass_ratio, rng)
    radii = rings.radii + spreads
    classes = _compute_rings(spreads, items.compute_weighted_sum(radii) / items.weights.sum())
    return RingPartition(factorize_rows([rings.cells, classes])[1], rings.labels, radii)


def _compute_rings(distances: Array, radius: float) -> Array:
    """Return 0 for `distances` below `radius`, and one more for each doubling."""
    return np.asarray(np.frexp(np.clip(distances / (radius or 1.0), 0.5, 1e300))[1])


def sample_cells(
    items: Items, partition: RingPartition, draw_count: int, rng: np.random.Generator
) -> Sample:
    """Draw `draw_count` items by weight, with replacement, from each cell that has more."""
    order, starts = sort_by_label(partition.cells, int(partition.cells.max()) + 1)
    weights = np.array(items.weights)
    for cell in np.flatnonzero(np.diff(starts) > draw_count):
        rows = order[starts[cell] : starts[cell + 1]]
        drawn, multiplicities = draw_independently(weights[rows], draw_count, rng)
        weight_per_draw = weights[rows].sum() / draw_count
        weights[rows] = 0
        weights[rows[drawn]] = multiplicities * weight_per_draw
    indices = np.flatnonzero(weights)
    return Sample(items.take(indices, weights[indices]), indices)


def compute_draws_for_size(partition: RingPartition, size: int) -> int:
    """Return the largest number of draws per cell that keeps the sample within `size`."""
    counts = np.sort(np.bincount(partition.cells))
    if len(counts) > size:
        raise InputError(
            f"size must be at least {len(counts)}, the number of cells for this method; "
            f"got size={size}"
        )
    preceding_counts = np.cumsum(counts) - counts
    return int(((size - preceding_counts) // np.arange(len(counts), 0, -1)).max())


def compute_draws_for_eps(
    problem: Problem,
    items: Items,
    partition: RingPartition,
    eps: float,
    delta: float,
    rng: np.random.Generator,
    min_cost: float | None = None,
) -> int:
    """Return the draws per cell for an error of at most `eps`, with probability 1 - `delta`.

    `min_cost` is a lower bound on the optimum that fails with probability at most `delta` / 2. It
    is computed if it is None.
    """
    widths = np.zeros(partition.cells.max() + 1)
    np.maximum.at(widths, partition.cells, 2 * partition.radii)
    ranges = widths * sum_by_label(partition.cells, items.weights, len(widths))
    if not ranges.any():
        return 1

    def count_draws(lower_bound: float) -> int:
        """Apply Hoeffding's inequality and a union bound, given a `lower_bound` on the optimum."""
        if lower_bound == 0 or eps < MIN_EPS:
            return len(items)
        log_size = _compute_log_net_size(problem, items, partition, ranges.sum(), eps, lower_bound)
        square_sum = np.sum((ranges / (eps * lower_bound / 2)) ** 2)
        draw_count = square_sum * (problem.k * log_size + math.log(4 / delta)) / 2
        return math.ceil(min(draw_count, len(items)))

    if min_cost is not None:
        return count_draws(min_cost)
    # Keeping every item is always valid. If an estimate of the bound requires it, skip the seeding.
    estimate = items.compute_weighted_sum(partition.radii) / _APPROXIMATION_RATIO
    if count_draws(estimate) >= np.bincount(partition.cells).max():
        return len(items)
    return count_draws(bound_optimum_by_seeding(problem, items, delta / 2, rng))


def _compute_log_net_size(
    problem: Problem,
    items: Items,
    partition: RingPartition,
    total_range: float,
    eps: float,
    lower_bound: float,
) -> float:
    """Return the log of the number of centers that the union bound covers: the sites, or a net."""
    if (sites := problem.objective.get_sites(items)) is not None:
        return math.log(len(sites))
    masses = np.bincount(partition.labels, items.weights)
    radius = (1 / eps + 0.5) * total_range / masses[masses > 0].min() + 2 * partition.radii.max()
    spacing = eps * lower_bound / (4 * masses.sum())
    return math.log(len(masses)) + (items.dimension + 1) * math.log1p(4 * radius / spacing)


def bound_optimum_by_seeding(
    problem: Problem, items: Items, delta: float, rng: np.random.Generator
) -> float:
    """Return a lower bound on the optimal cost that holds with probability 1 - `delta`."""
    objective = problem.objective
    min_cost = np.inf
    for _ in range(math.ceil(math.log2(1 / delta))):
        solution = problem.assign_items(
            items, objective.initialize_centers(items, np.zeros(1, np.int64), rng)
        )
        for _ in range(_SEEDING_FACTOR * problem.k):
            if solution.cost > 0:
                drawn = draw_independently(solution.compute_seeding_weights(items), 1, rng)[0]
                solution = problem.add_centers(
                    items, solution, objective.initialize_centers(items, drawn, rng)
                )
        min_cost = min(min_cost, 0.0 if solution.unreachable_count else solution.cost)
    return min_cost / _APPROXIMATION_RATIO
