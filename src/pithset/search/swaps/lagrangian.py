"""A certified lower bound for k-median over a finite list of sites, by Lagrangian relaxation.

Give each item i a multiplier p_i, and let site j gain g_j = sum_i max(0, p_i - cost_ij). For any
multipliers, no k sites cost less than sum(p) minus the k largest gains. Subgradient ascent
maximizes that bound. Each multiplier has a maximum, so only the costs below it need to be stored.

With opening costs, a site's gain is less its own. If k is free, every positive gain is subtracted.
"""

import numpy as np

from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.metrics.rounding import EPSILON
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import map_chunks
from pithset.search.parameters import Ascent
from pithset.search.swaps.parameters import LAGRANGIAN
from pithset.search.swaps.site_costs import split_opening_costs
from pithset.search.swaps.sparse_costs import SparseCostMatrix

# Estimated nanoseconds per cost that is computed and sorted.
_SORT_WORK = 10
# The roundings in a bound, beyond one for each item and each center.
_EXTRA_ROUNDING_COUNT = 8


def rank_costs(problem: Problem, items: Items, solution: Solution, depth: int) -> Array:
    """Return each item's lowest, second lowest and `depth`-th lowest cost at the centers.

    None exceeds the cost of being assigned to a fixed center, or of being an outlier.
    """
    objective, centers = problem.objective, solution.centers
    ranks = [0, 1, depth - 1]

    def rank_chunk(rows: slice) -> Array:
        costs = objective.compute_cost_matrix(items.slice_rows(rows), centers)
        fallback = costs[:, : problem.fixed_count].min(axis=1, initial=solution.outlier_threshold)
        costs = np.hstack([costs, np.full((len(costs), depth), np.inf)])
        return np.asarray(np.minimum(np.sort(costs)[:, ranks].T, fallback))

    if (pairs := objective.find_near_costs(items, centers, len(centers), depth)) is None:
        return np.hstack(map_chunks(rank_chunk, len(items), _SORT_WORK * (depth + len(centers))))
    pairs = pairs.take(np.lexsort((pairs.values, pairs.rows)))
    starts = np.searchsorted(pairs.rows, np.arange(len(items) + 1))
    indices = starts[:-1] + np.array(ranks)[:, None]
    ranked = np.append(pairs.values, np.inf)[np.where(indices < starts[1:], indices, -1)]
    fallback = np.full(len(items), solution.outlier_threshold)
    fixed_pairs = pairs.take(pairs.columns < problem.fixed_count)
    np.minimum.at(fallback, fixed_pairs.rows, fixed_pairs.values)
    return np.asarray(np.minimum(ranked, fallback))


class LagrangianDual:
    """Multipliers that are initialized from a good solution, and the best bound so far.

    Attributes
    ----------
    multipliers, max_multipliers : ndarray of shape (items,)
        No multiplier exceeds the item's weighted cost at its `depth`-th nearest center.
    lower_bound, upper_bound : float
        The best certified bound, and the cost of the best known solution.
    step_size : float
        The fraction of the duality gap that a step is expected to close.
    selection_scores : ndarray of shape (sites,)
        How often the last ascent selected each site, with more weight on later iterations.
    """

    def __init__(
        self,
        problem: Problem,
        items: Items,
        solution: Solution,
        depth: int,
        sites: Array | None = None,
    ) -> None:
        """`sites` are those of the matrices to come. Only opening costs require them."""
        self._opening_costs = None
        self._fixed_cost = 0.0
        if problem.opening_costs is not None:
            assert sites is not None
            self._opening_costs, self._fixed_cost = split_opening_costs(problem, sites)
        self._is_k_free = problem.is_k_free
        self._free_count = problem.k - problem.fixed_count
        self.lower_bound = 0.0
        self.upper_bound = solution.total_cost
        self.step_size = LAGRANGIAN.initial_step_size
        self.selection_scores = np.zeros(0)

        self._outlier_term = (
            problem.outliers and problem.outliers * items.weights.sum() * solution.outlier_threshold
        )
        center_count = len(solution.centers)
        ranked = rank_costs(problem, items, solution, depth)
        # An outlier's multiplier is its weight times the threshold, which can exceed any total.
        threshold = solution.outlier_threshold if np.isfinite(solution.outlier_threshold) else 0.0
        first, second, self.max_multipliers = np.minimum(
            items.weights * ranked, 2 * solution.total_cost + items.weights * threshold
        )
        # At the optimum every open site has the same gain, which is at most its removal loss.
        losses = sum_by_label(solution.labels, second - first, center_count)
        small_loss = (
            np.quantile(losses[losses > 0], LAGRANGIAN.initial_gain_quantile) if losses.any() else 0
        )
        # It must also match the gain of a site among the outliers.
        max_gain = min(small_loss, solution.cost + self._outlier_term)
        gain = LAGRANGIAN.initial_gain_fraction * max_gain
        if problem.is_k_free:
            gain = min(gain, solution.opening_cost / center_count)
        fractions = gain / np.maximum(losses, gain or 1.0)
        self.multipliers = np.minimum(
            first + fractions[solution.labels] * (second - first), self.max_multipliers
        )
        # The multipliers, the gains and the outlier term are sums of non-negative terms.
        max_count = problem.k if sites is None else max(problem.k, len(sites) * problem.is_k_free)
        self._relative_error = (len(items) + max_count + _EXTRA_ROUNDING_COUNT) * EPSILON
        min_scale = LAGRANGIAN.min_scale_fraction * solution.total_cost / items.weights.sum()
        self._scales = np.maximum(first, items.weights * min_scale)

    @property
    def is_gap_closed(self) -> bool:
        """Whether the lower bound has reached the cost of the best known solution."""
        return self.lower_bound >= self.upper_bound * (1 - LAGRANGIAN.gap_tolerance)

    def maximize_bound(self, matrix: SparseCostMatrix, ascent: Ascent) -> None:
        """Raise `lower_bound`, and leave `multipliers` at their best value.

        `matrix` must have every cost below its item's maximum multiplier.
        """
        direction = np.zeros(len(self.multipliers))
        best_value = -np.inf
        best_multipliers = self.multipliers
        stalled_count = 0
        self.selection_scores = np.zeros(len(matrix.starts) - 1)
        for iteration in range(ascent.max_iterations):
            gains = sum_gains(matrix, self.multipliers)
            if self._opening_costs is not None:
                # A gain that rounding has lowered must not hide behind its opening cost.
                gains = gains * (1 + self._relative_error) - self._opening_costs
            selected = self._select_sites(gains)
            self.selection_scores[selected] += iteration + 1
            multiplier_sum = self.multipliers.sum()
            gain_sum = gains[selected].sum() + self._outlier_term - self._fixed_cost
            value = multiplier_sum - gain_sum
            magnitude = np.abs(gains[selected]).sum() + self._outlier_term + self._fixed_cost
            rounding_error = self._relative_error * (multiplier_sum + magnitude)
            self.lower_bound = max(self.lower_bound, value - rounding_error)
            stalled_count += 1
            if value > best_value:
                best_value = value
                best_multipliers = self.multipliers
                stalled_count = 0
            elif stalled_count == ascent.max_stalled_iterations:
                self.step_size *= LAGRANGIAN.step_decay
                stalled_count = 0
            if self.is_gap_closed or self.step_size < LAGRANGIAN.min_step_size:
                break
            increase = self.step_size * (self.upper_bound - multiplier_sum + gain_sum)
            self.multipliers = _step_multipliers(
                matrix,
                selected,
                self.multipliers,
                self.max_multipliers,
                self._scales,
                direction,
                increase,
            )
        self.multipliers = best_multipliers

    def find_frequent_sites(self, max_count: int) -> Array:
        """Return the sites that the last ascent selected most often, as many as a solution has."""
        scores = self.selection_scores
        count = max_count
        if self._is_k_free:
            count = int(np.clip(round(scores.sum() / max(1, scores.max())), 1, max_count))
        if self._opening_costs is not None:
            scores = np.where(np.isinf(self._opening_costs), -1, scores)
        order = np.argsort(-scores, kind="stable")[:count]
        return order[scores[order] >= 0]

    def _select_sites(self, gains: Array) -> Array:
        """Return the sites that maximize the sum of `gains`."""
        if self._is_k_free:
            return np.flatnonzero(gains > 0)
        selected = (-gains).argpartition(min(self._free_count, len(gains) - 1))[: self._free_count]
        return selected[gains[selected] > -np.inf]


def sum_gains(matrix: SparseCostMatrix, multipliers: Array) -> Array:
    """Return the gain of each site of `matrix`."""
    gains = np.empty(len(matrix.starts) - 1)
    map_chunks(
        lambda sites: _sum_gains(matrix, sites.start, multipliers, gains[sites]),
        len(gains),
        1 + len(matrix.items) / len(gains),
    )
    return gains


@kernel
def _sum_gains(matrix: SparseCostMatrix, first_site: int, multipliers: Array, gains: Array) -> None:
    """Write the gains of consecutive sites, starting at `first_site`, to `gains`."""
    for site in range(len(gains)):
        entries = slice(matrix.starts[first_site + site], matrix.starts[first_site + site + 1])
        items = matrix.items[entries]
        costs = matrix.costs[entries]
        gain = 0.0
        for entry in range(len(items)):
            gain += max(multipliers[items[entry]] - costs[entry], 0.0)
        gains[site] = gain


@kernel
def _step_multipliers(
    matrix: SparseCostMatrix,
    selected: Array,
    multipliers: Array,
    max_multipliers: Array,
    scales: Array,
    direction: Array,
    increase: float,
) -> Array:
    """Return the multipliers after one projected subgradient step, which updates `direction`.

    An item's subgradient is 1 minus the number of `selected` sites that it contributes to. The step
    would raise a linear bound by about `increase`. The other arrays have shape (items,), and the
    result lies between 0 and `max_multipliers`.
    """
    momentum = LAGRANGIAN.momentum
    slopes = np.ones(len(multipliers))
    updated = np.empty(len(multipliers))
    for site in selected:
        for entry in range(matrix.starts[site], matrix.starts[site + 1]):
            slopes[matrix.items[entry]] -= matrix.costs[entry] < multipliers[matrix.items[entry]]
    direction_square = slope_square = 0.0
    for item in range(len(multipliers)):
        slope = (
            min(slopes[item], 0.0) if multipliers[item] >= max_multipliers[item] else slopes[item]
        )
        direction[item] = momentum * direction[item] + (1 - momentum) * slope
        direction_square += scales[item] * direction[item] ** 2
        slope_square += scales[item] * slope**2
    squared_norm = max(direction_square, LAGRANGIAN.min_norm_fraction * slope_square)
    length = increase / squared_norm if slope_square > 0 else 0.0
    for item in range(len(multipliers)):
        change = length * scales[item] * direction[item]
        updated[item] = min(max(multipliers[item] + change, 0.0), max_multipliers[item])
    return updated
