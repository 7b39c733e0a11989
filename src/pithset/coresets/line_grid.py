"""Har-Peled's Theorem 6.6: a coreset for k lines, by snapping to a grid of parallel lines.

The guarantee is certified. If the total weighted displacement of the points is D, and each grid
line's summary has relative error e, then under any k lines
|cost(summary) - cost(data)| <= e cost(data) + (1 + e) D.

The paper starts from the optimal lines, so its bound is relative. This construction starts from
the best lines that the search finds, and reports D as an absolute term. Each grid line gets the
default univariate summary, which is smaller than the paper's.
"""

from dataclasses import dataclass

import numpy as np

from pithset.coresets.exponential_grid import ExponentialGrid
from pithset.data.groups import split_by_label
from pithset.data.items import Items
from pithset.metrics.base import compute_row_norms
from pithset.metrics.rounding import EPSILON
from pithset.objectives.klines import project_points
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.errors import InputError
from pithset.runtime.threads import map_tasks
from pithset.univariate.construction import summarize_values
from pithset.univariate.values import SortedValues

MAX_GRID_LINES = 5000  # Each one needs its own univariate summary.


@dataclass(frozen=True, eq=False)
class LineGrid:
    """A cost on `items` is within `relative` * cost + `absolute` of the exact one."""

    items: Items
    relative_error: float
    absolute_error: float


def check_grid_size(k: int, d: int, eps: float) -> None:
    """Raise if the grid around `k` lines in `d` dimensions would have too many lines."""
    with np.errstate(over="ignore"):
        line_count = k * np.float64(4 / eps) ** (d - 1)
    if line_count > MAX_GRID_LINES:
        raise InputError(
            f"method='snap' with k={k} and eps={eps:g} needs about {line_count:.0e} grid lines "
            f"in {d} dimensions, and the limit is {MAX_GRID_LINES:,}; "
            "it is practical in the plane. Use the default method"
        )


def snap_to_lines(problem: Problem, items: Items, solution: Solution, eps: float) -> LineGrid:
    """Summarize `items` on a grid around the lines of `solution`.

    Each grid line's summary has an error of `eps` / 2, and the displacement adds at most `eps` / 2
    of the solution's cost.
    """
    anchors, directions = np.hsplit(solution.centers[solution.labels], 2)
    positions = project_points(items, solution.labels, solution.centers)[0]
    grid = ExponentialGrid(solution, items.locations - anchors - positions[:, None] * directions)
    max_displacement = eps / 2 * solution.cost / (1 + eps / 2)
    resolution = 0.4 / eps
    for _ in range(20):
        first_rows, cells = grid.assign_cells(resolution)
        shifts = grid.compute_cell_means(cells, len(first_rows))[1]
        displacement = items.compute_weighted_sum(compute_row_norms(grid.offsets - shifts[cells]))
        if displacement <= max_displacement or solution.cost == 0:
            break
        resolution *= 1.2
    cell_rows = split_by_label(cells, len(first_rows))

    def summarize_cell(cell: int) -> tuple[Items, float, float]:
        """Return a grid line's summary, its error, and the weighted magnitude of its operands."""
        rows = cell_rows[cell]
        anchor, direction = anchors[first_rows[cell]], directions[first_rows[cell]]
        values = SortedValues.from_samples(positions[rows], items.weights[rows])
        summary = summarize_values(values, "lines", problem.k, values.value_range, eps / 2, None)
        points = anchor + shifts[cell] + summary.points[:, None] * direction
        magnitudes = np.abs(anchor).sum() + np.abs(shifts[cell]).sum() + abs(summary.points)
        return Items(points, summary.weights), summary.error, float(summary.weights @ magnitudes)

    parts, errors, magnitudes = zip(*map_tasks(summarize_cell, range(len(first_rows))), strict=True)
    # Each offset and each output point takes three operations, whose errors are relative to
    # their operands. Summing these per point keeps one large value from inflating the others.
    input_magnitude = items.compute_weighted_sum(
        compute_row_norms(items.locations - anchors) + np.abs(positions)
    )
    rounding = 4 * EPSILON * (input_magnitude + sum(magnitudes))
    error = problem.objective.metric.compute_error_bound(items).propagate_to_sum(items.weights)
    absolute = (1 + max(errors)) * error.round_up(displacement + rounding)
    return LineGrid(Items.concatenate(parts), max(errors), absolute)
