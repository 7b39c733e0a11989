"""The exponential grid of Har-Peled and Mazumdar (2004), for certain points in few dimensions.

Around each center of an approximate solution lie rings of doubling radius, each with a grid whose
cells grow with the ring. The points of a cell move to their mean.

The guarantee is certified: by the triangle inequality, no k-median cost changes by more than the
total weighted displacement. The construction is a reconstruction from the talk that
docs/uncertain.md cites. It measures the displacement and adapts the resolution, instead of
deriving a worst-case resolution from eps.
"""

import functools
from dataclasses import dataclass

import numpy as np

from pithset.coresets.seeding import find_approximate_solution
from pithset.data.groups import factorize_rows, sum_by_label
from pithset.data.items import Items
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.rounding import compute_summation_error
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array

_MAX_RESOLUTION = 1e15  # Smaller cells are below the precision of float64.


@dataclass(frozen=True, eq=False)
class SnappedItems:
    """A cost on `items` is within `weight_error` * cost + `total_displacement` of the exact one."""

    items: Items
    total_displacement: float
    weight_error: float = 0.0  # The relative rounding error of the cells' summed weights.


class ExponentialGrid:
    """The points' `offsets` (n, d) from their centers in `solution`, to divide at any resolution.

    Weights must be positive.
    """

    def __init__(self, solution: Solution, offsets: Array) -> None:
        self.solution = solution
        self.offsets = offsets
        radius = solution.cost / solution.served_items.weights.sum() or 1.0
        # Beside a large value, rounding can make an offset from a line exceed the point's cost.
        distances = functools.reduce(np.maximum, np.abs(offsets.T), solution.costs)
        self._rings = np.maximum(np.frexp(distances / radius)[1], 0)
        self._scaled_offsets = offsets / np.ldexp(radius, self._rings)[:, None]

    def assign_cells(self, resolution: float) -> tuple[Array, Array]:
        """Return each cell's first point and each point's cell, at `resolution` cells a radius."""
        steps = np.rint(self._scaled_offsets * min(resolution, _MAX_RESOLUTION)).astype(np.int64)
        return factorize_rows([self.solution.labels, self._rings, *steps.T])

    def compute_cell_means(self, cells: Array, cell_count: int) -> tuple[Array, Array]:
        """Return each cell's weight and mean offset."""
        weights = self.solution.served_items.weights
        masses = sum_by_label(cells, weights, cell_count)
        sums = [sum_by_label(cells, weights * column, cell_count) for column in self.offsets.T]
        return masses, np.column_stack(sums) / masses[:, None]


def snap_to_size(
    problem: Problem, items: Items, size: int, rng: np.random.Generator
) -> SnappedItems:
    """Snap to the finest grid tried that has at most `size` cells, or else to the clusters."""
    metric, grid = _build_grid(problem, items, rng)
    resolution = (size / len(grid.solution.centers) / 4) ** (1 / items.dimension) / 2
    best = None
    # The number of cells grows as resolution^d. Aim for 95% of `size`, and accept 90%.
    for _ in range(6):
        first_rows, cells = grid.assign_cells(resolution)
        if len(first_rows) <= size and (best is None or len(first_rows) > len(best[0])):
            best = first_rows, cells
            if len(first_rows) > 0.9 * size:
                break
        resolution *= (0.95 * size / len(first_rows)) ** (1 / items.dimension)
    return _snap_to_cells(metric, grid, *(best or factorize_rows([grid.solution.labels])))


def snap_to_displacement(
    problem: Problem, items: Items, max_displacement: float, rng: np.random.Generator
) -> SnappedItems:
    """Snap to a grid whose total weighted displacement is at most `max_displacement`."""
    metric, grid = _build_grid(problem, items, rng)
    # The displacement is roughly proportional to cost / resolution.
    resolution = 0.3 * grid.solution.cost / max_displacement if max_displacement > 0 else np.inf
    while resolution < _MAX_RESOLUTION:
        snapped = _snap_to_cells(metric, grid, *grid.assign_cells(resolution))
        if snapped.total_displacement <= max_displacement:
            return snapped
        resolution *= 1.05 * snapped.total_displacement / max_displacement
    merged = items.merge_duplicates()
    return SnappedItems(merged, 0.0, _compute_weight_error(items, len(merged)))


def _build_grid(
    problem: Problem, items: Items, rng: np.random.Generator
) -> tuple[CoordinateMetric, ExponentialGrid]:
    metric = problem.objective.metric
    assert isinstance(metric, CoordinateMetric)
    solution = find_approximate_solution(Problem(problem.objective, problem.k), items, rng)
    offsets = metric.compute_offsets(items, solution.labels, solution.centers)
    return metric, ExponentialGrid(solution, offsets)


def _snap_to_cells(
    metric: CoordinateMetric, grid: ExponentialGrid, first_rows: Array, cells: Array
) -> SnappedItems:
    """Move each point to its cell's mean, and bound the displacement, including its rounding."""
    items = grid.solution.served_items
    weights, offsets = grid.compute_cell_means(cells, len(first_rows))
    centers = grid.solution.centers[grid.solution.labels[first_rows]]
    means = metric.move_centers(centers.astype(np.float64), offsets)
    is_singleton = np.bincount(cells) == 1
    means[is_singleton] = items.locations[first_rows[is_singleton]]
    displacement = items.compute_weighted_sum(
        metric.compute_assigned_distances(items.locations, cells, means)
    )
    weight_error = _compute_weight_error(items, len(means))
    # A total of 0 is exact only if no point moved: distances and products can underflow.
    if displacement > 0 or (items.locations != means[cells]).any():
        error = metric.compute_error_bound(items).propagate_to_sum(items.weights)
        displacement = error.round_up(displacement) * (1 + weight_error)
    return SnappedItems(Items(means, weights), displacement, weight_error)


def _compute_weight_error(items: Items, cell_count: int) -> float:
    return compute_summation_error(items.weights) if cell_count < len(items) else 0.0
