"""Maximize the Lagrangian bound over a small working set of sites, by the method of multipliers.

With site fractions y that sum to k, the bound is min_y [sum(p) - y.gains(p)]. One step adds
proximal terms around the current p and y, and smooths the hinges in the gains. That gives a
smooth, strongly concave function of p, which L-BFGS maximizes. No certificate depends on this
module: any multipliers are valid.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pithset.coresets.cells import CellMoments
from pithset.data.items import Items
from pithset.metrics.coordinate import EuclideanMetric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import map_chunks
from pithset.search.bounds.parameters import BOUNDS, PROXIMAL
from pithset.search.swaps.lagrangian import LagrangianDual, rank_costs
from pithset.search.swaps.sparse_costs import SparseCostMatrix, build_sparse_costs

_MIN_SCALE = 1e-30  # As a fraction of a cluster's cost. It keeps the reciprocals finite.
_MIN_DECREASE = 1e-4  # The fraction of the predicted change that a line search accepts.


class ProximalDual:
    """The multipliers of `items`, and the working set of sites with their fractions.

    Attributes
    ----------
    multipliers, max_multipliers : ndarray of shape (items,)
        As in `LagrangianDual`.
    outlier_threshold : float
        The multiplier of the limit on the outliers' weight, or inf if there are no outliers.
    sites, fractions : ndarray
        The working set, which starts with the fixed centers, and how far each site is open.
    center_cost : float or None
        The opening cost of a center if their number is free. The fractions then have no fixed sum.
    work : float
        The estimated nanoseconds that all steps have taken.
    """

    def __init__(
        self,
        problem: Problem,
        items: Items,
        solution: Solution,
        moments: CellMoments | None = None,
        center_cost: float | None = None,
    ) -> None:
        """`solution` initializes the multipliers. The items are cells if `moments` is not None."""
        self.problem = problem
        self.items = items
        self.center_cost = center_cost
        self.solution = solution
        start = LagrangianDual(problem, items, solution, BOUNDS.depth)
        self.multipliers: Array = start.multipliers
        self.max_multipliers: Array = start.max_multipliers
        if problem.outliers:  # Here their threshold varies, so it limits no multiplier.
            unlimited = replace(solution, outlier_threshold=np.inf)
            max_costs = rank_costs(problem, items, unlimited, BOUNDS.depth)[-1]
            self.max_multipliers = items.weights * max_costs
        self.outlier_threshold = solution.outlier_threshold
        self.sites = solution.centers
        self.fractions = np.ones(len(self.sites))
        self.work = 0.0
        self._unit = solution.cost / problem.k
        self._weight_fractions = items.weights / items.weights.sum()
        self._min_widths = np.zeros(len(items))
        if moments is not None:  # The certified hinge of a cell is itself smooth.
            deviations = np.sqrt(moments.variances / items.dimension)
            if problem.objective.power == 2:
                deviations *= 2 * np.sqrt(solution.costs)
            self._min_widths = PROXIMAL.cell_width * (items.weights * deviations) / self._unit

    def lift_multipliers(self, source: ProximalDual) -> None:
        """Continue from the dual of a coreset, whose solution has the same centers.

        An item's multiplier exceeds its cost by as much as that of the nearest item of `source`.
        """
        objective, centers = self.problem.objective, self.solution.centers
        nearest, _ = EuclideanMetric().find_nearest_centers(
            Items.from_points(objective.compute_embedding(self.items, centers)),
            objective.compute_embedding(source.items, centers),
        )
        margins = source.multipliers / source.items.weights - source.solution.compute_capped_costs()
        lifted = self.items.weights * (self.solution.compute_capped_costs() + margins[nearest])
        self.multipliers = np.clip(lifted, 0, self.max_multipliers)
        self.outlier_threshold = source.outlier_threshold
        self.sites = source.sites
        self.fractions = source.fractions

    def get_feasible_multipliers(self) -> Array:
        """Return multipliers whose value per unit of weight is at most `outlier_threshold`."""
        return np.asarray(np.minimum(self.multipliers, self.outlier_threshold * self.items.weights))

    def replace_sites(self, kept: Array, added: Array) -> None:
        """Keep the sites at the indices `kept`, and append the closed sites `added`."""
        self.sites = np.concatenate([self.sites[kept], added])
        self.fractions = np.append(self.fractions[kept], np.zeros(len(added)))

    def take_step(self, gains: Array, smoothing: float) -> None:
        """Update the multipliers and fractions, given the certified `gains` of the `sites`.

        `smoothing` is the half-width of a smoothed hinge, as a fraction of the item's multiplier.
        """
        problem, unit = self.problem, self._unit
        start = self.multipliers / unit
        scales = np.maximum(start, PROXIMAL.min_scale * problem.k * self._weight_fractions)
        scales = np.maximum(scales, _MIN_SCALE)
        widths = np.maximum(smoothing * scales, self._min_widths)
        slopes = 0.5 / widths
        # No subgradient exceeds 1, so the proximal term keeps each multiplier below its limit.
        limits = unit * (start + PROXIMAL.step_size * scales + widths)
        centers = self.solution.centers
        matrix = build_sparse_costs(
            problem.objective, self.items, centers, self.sites, BOUNDS.depth, limits
        ).skip_sites(len(centers))
        entries = SparseCostMatrix(
            matrix.starts,
            matrix.items,
            # The position in the hinge is then one multiplication and one subtraction.
            (matrix.costs / unit * slopes[matrix.items] - 0.5).astype(np.float32),
        )
        self.work += PROXIMAL.build_work * len(entries.items)
        # Gains are corrected for the smoothing, so that it is the certified ones that become equal.
        feasible = self.get_feasible_multipliers() / unit
        offsets = gains / unit - _compute_smoothed_gains(entries, feasible * slopes, widths)
        offsets[problem.fixed_count :] -= (self.center_cost or 0.0) / unit
        previous_fractions = self.fractions
        item_count = len(start)
        if problem.outliers:  # The last variable is the cost of the outliers at the threshold.
            outlier_cost = problem.outliers * self.items.weights.sum() * self.outlier_threshold
            shares = self._weight_fractions / problem.outliers
            start = np.append(start, outlier_cost / unit)
            scales = np.append(scales, max(start[-1], problem.outliers * problem.k))
        roots = np.sqrt(scales)

        def evaluate(step: Array) -> tuple[float, Array]:
            values = start + roots * step
            multipliers = values[:item_count]
            positions = multipliers * slopes
            site_gains = _compute_smoothed_gains(entries, positions, widths) + offsets
            self.fractions = fractions = _update_fractions(
                problem, previous_fractions, site_gains, self.center_cost is not None
            )
            gradient = np.full(len(values), -1.0)
            self.work += PROXIMAL.entry_work * len(entries.items) + PROXIMAL.item_work * item_count
            _add_gradient(entries, fractions, positions, gradient)
            changes = fractions - previous_fractions
            value = fractions @ site_gains - changes @ changes * PROXIMAL.penalty / 2
            value -= multipliers.sum()
            if problem.outliers:
                excess = positions - values[-1] * shares * slopes + 0.5
                served = np.clip(excess, 0, 1)
                value += values[-1] + widths @ (served * (2 * excess - served))
                gradient[:-1] += served
                gradient[-1] = 1 - shares @ served
            value += step @ step / (2 * PROXIMAL.step_size)
            return float(value), roots * gradient + step / PROXIMAL.step_size

        values = start + roots * _minimize_function(evaluate, len(start), smoothing)
        self.multipliers = np.clip(unit * values[:item_count], 0, self.max_multipliers)
        if problem.outliers:
            outlier_weight = problem.outliers * self.items.weights.sum()
            self.outlier_threshold = max(values[-1], 0.0) * unit / outlier_weight


def _update_fractions(problem: Problem, fractions: Array, gains: Array, is_k_free: bool) -> Array:
    """Move the `fractions` along the `gains`, and project those of the free sites on a simplex."""
    fixed_count = problem.fixed_count
    moved = fractions + gains / PROXIMAL.penalty
    ranked = -np.sort(-moved[fixed_count:])
    excess = np.cumsum(ranked) - (problem.k - fixed_count)
    level = 0.0 if is_k_free else (excess / np.arange(1, len(ranked) + 1)).max(initial=-np.inf)
    moved = np.maximum(moved - level, 0)
    moved[:fixed_count] = 1
    return np.asarray(moved)


def _minimize_function(
    evaluate: Callable[[Array], tuple[float, Array]], size: int, scale: float
) -> Array:
    """Run L-BFGS from 0, and return a point at which `evaluate` was called last.

    `scale` is the initial estimate of the inverse Hessian.
    """
    point = np.zeros(size)
    value, gradient = evaluate(point)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=PROXIMAL.history_length)
    length = 1.0
    for _ in range(PROXIMAL.evaluation_count):
        if length == 1:
            direction = -gradient
            coefficients = []
            for step, change, curvature in reversed(history):
                coefficients.append(step @ direction / curvature)
                direction -= coefficients[-1] * change
            direction *= scale
            for step, change, curvature in history:
                direction += (coefficients.pop() - change @ direction / curvature) * step
        step = length * direction
        trial_value, trial_gradient = evaluate(point + step)
        if not trial_value <= value + _MIN_DECREASE * (gradient @ step):
            length /= 4
            continue
        change = trial_gradient - gradient
        point, value, gradient, length = point + step, trial_value, trial_gradient, 1.0
        if not (curvature := float(step @ change)) > PROXIMAL.min_curvature:
            break
        history.append((step, change, curvature))
        scale = curvature / float(change @ change)
    if length < 1:
        evaluate(point)
    return point


def _compute_smoothed_gains(entries: SparseCostMatrix, positions: Array, widths: Array) -> Array:
    gains = np.empty(len(entries.starts) - 1)
    map_chunks(
        lambda sites: _sum_smoothed_gains(entries, sites.start, positions, widths, gains[sites]),
        len(gains),
        1 + len(entries.items) / len(gains) / 2,
    )
    return gains


@kernel
def _sum_smoothed_gains(
    entries: SparseCostMatrix, first_site: int, positions: Array, widths: Array, gains: Array
) -> None:
    """Write the gains of consecutive sites. A hinge is quadratic while its excess is in [0, 1]."""
    for site in range(len(gains)):
        rows = slice(entries.starts[first_site + site], entries.starts[first_site + site + 1])
        items = entries.items[rows]
        costs = entries.costs[rows]
        gain = 0.0
        for entry in range(len(items)):
            excess = positions[items[entry]] - costs[entry]
            served = min(max(excess, 0.0), 1.0)
            gain += widths[items[entry]] * served * (2 * excess - served)
        gains[site] = gain


@kernel
def _add_gradient(
    entries: SparseCostMatrix, fractions: Array, positions: Array, gradient: Array
) -> None:
    """Add the gradient of the sum of the smoothed gains, weighted by `fractions`."""
    for site in range(len(fractions)):
        fraction = fractions[site]
        if fraction > 0:
            rows = slice(entries.starts[site], entries.starts[site + 1])
            items = entries.items[rows]
            costs = entries.costs[rows]
            for entry in range(len(items)):
                excess = positions[items[entry]] - costs[entry]
                gradient[items[entry]] += fraction * min(max(excess, 0.0), 1.0)
