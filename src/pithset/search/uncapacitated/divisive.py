"""Divisive search, for problems in which a pass over all pairs of item and center is slow.

The swap search makes dozens of such passes. This search grows a few centers to k by repeatedly
splitting the clusters that gain most. A split reads only its own cluster, and an assignment only
the neighboring centers, so the work per item grows with log k.

At k centers, it keeps splitting clusters and then removing as many centers, like breathing k-means.
That corrects the early splits which cut through a natural cluster. Outliers are not supported.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_score, subsample_items
from pithset.coresets.seeding import seed_centers
from pithset.coresets.sensitivity import SensitivityModel
from pithset.coresets.thinning import thin_items
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution, build_solution
from pithset.runtime.kernels import Array
from pithset.search.swaps.interchange import InterchangeSearch
from pithset.search.swaps.parameters import DIVISIVE, LOCAL_SEARCH
from pithset.search.swaps.sparse_costs import compress_costs
from pithset.search.uncapacitated.neighbors import NeighborGraph
from pithset.search.uncapacitated.parameters import UNCAPACITATED
from pithset.search.uncapacitated.splits import find_splits


class _State(NamedTuple):
    """A solution whose labels are approximate, and the graph of its centers."""

    solution: Solution
    graph: NeighborGraph


def solve_divisively(
    problem: Problem, items: Items, effort: int, rng: np.random.Generator, start: Array | None
) -> Solution:
    """Complete `start` to k centers, and improve them. The result's labels are approximate."""
    centers = _find_coarse_centers(problem, items, rng) if start is None else start
    size = effort * DIVISIVE.sample_size.compute_size(problem.k)
    search, state = _grow_on_sample(problem, items, centers, size, rng)
    solution = search.relocate_centers(state, effort).solution
    if search.items is not items:
        solution = problem.assign_items(items, solution.centers)
    return problem.refine_solution(items, solution, rng, effort - 1, DIVISIVE.min_gain / effort**2)


def _find_coarse_centers(problem: Problem, items: Items, rng: np.random.Generator) -> Array:
    """Return a fraction of the k centers, from a sample whose size is in proportion to them."""
    coarse = replace(problem, k=max(int(problem.k / DIVISIVE.stage_ratio), problem.fixed_count))
    size = DIVISIVE.sample_size.compute_size(coarse.k)
    if coarse.k <= max(DIVISIVE.degree / 2, problem.fixed_count):
        return seed_centers(coarse, subsample_items(items, size, rng), rng).centers
    pool = subsample_items(items, size + DIVISIVE.pool_items_per_center * coarse.k, rng)
    centers = _find_coarse_centers(coarse, pool, rng)
    return _grow_on_sample(coarse, pool, centers, size, rng)[1].solution.centers


def _grow_on_sample(
    problem: Problem, items: Items, centers: Array, size: int, rng: np.random.Generator
) -> tuple[_DivisiveSearch, _State]:
    """Draw `size` items by their scores under `centers`, and grow those to k on that sample."""
    solution = problem.assign_items(items, centers)
    if len(items) > size:
        scores = SensitivityModel(problem.objective, items, solution).compute_scores()
        rows, probabilities = draw_by_score(scores, size, rng)
        items = items.take(rows, items.weights[rows] / probabilities)
        nearest = solution.labels[rows], solution.costs[rows]
        solution = build_solution(items, centers, *nearest)
    if not items.is_certain:
        items = thin_items(problem.objective, items, centers, UNCAPACITATED.max_locations, rng)
        solution = problem.assign_items(items, centers)
    search = _DivisiveSearch(problem, items, rng)
    return search, search.grow_centers(solution)


@dataclass(frozen=True, eq=False)
class _DivisiveSearch:
    """The steps of the search on one set of items."""

    problem: Problem
    items: Items
    rng: np.random.Generator

    def grow_centers(self, solution: Solution) -> _State:
        """Split clusters until there are k centers, or no split lowers the cost."""
        count = self.problem.k
        objective = self.problem.objective
        state = _State(
            solution, NeighborGraph.from_centers(objective, solution.centers, DIVISIVE.degree)
        )
        while (k := len(state.solution.centers)) < count:
            step_count = math.ceil(math.log(count / k, DIVISIVE.max_growth))
            added_count = round(k * (count / k) ** (1 / step_count)) - k
            state = self._split_clusters(state, max(1, added_count))
            if len(state.solution.centers) == k:
                break
        return state

    def relocate_centers(self, state: _State, effort: int) -> _State:
        """Add centers and remove as many, for as long as that lowers the cost enough."""
        k = len(state.solution.centers)
        for _ in range(DIVISIVE.max_rounds if k > self.problem.fixed_count else 0):
            previous = state.solution
            grown = self._split_clusters(state, math.ceil(DIVISIVE.relocated_fraction * k))
            if len(grown.solution.centers) == k or previous.cost == 0:
                break
            trial = self._remove_centers(grown, k, LOCAL_SEARCH.cost_limit_ratio * previous.cost)
            state = trial if trial.solution.has_lower_cost(previous) else state
            # In a balanced solution, the removals lose most of what the splits gain.
            split_gain = 1 - grown.solution.cost / previous.cost
            min_gain = max(DIVISIVE.min_gain, DIVISIVE.min_retained_gain * split_gain) / effort**2
            if not trial.solution.has_lower_cost(previous, min_gain):
                break
        return state

    def _refit_centers(self, solution: Solution, graph: NeighborGraph) -> _State:
        """Refit the centers, and reassign the items. The costs in `solution` are not read."""
        problem = self.problem
        labels = solution.labels
        centers = problem.refit_centers(self.items, labels, solution.centers, self.rng)
        nearest = graph.find_nearest_centers(self.items, labels, centers)
        return _State(build_solution(self.items, centers, *nearest), graph)

    def _split_clusters(self, state: _State, count: int) -> _State:
        """Split the `count` clusters that gain most, and refit."""
        solution = state.solution
        k = len(solution.centers)
        splits = find_splits(self.problem, self.items, solution, DIVISIVE.draw_count, self.rng)
        parents = np.argsort(-splits.gains, kind="stable")[:count]
        parents = parents[splits.gains[parents] > 0]
        centers = np.concatenate([solution.centers, splits.pairs[parents, 1]])
        centers[parents] = splits.pairs[parents, 0]
        children = np.arange(k, dtype=np.int32)
        children[parents] = np.arange(k, len(centers))
        labels = np.where(splits.prefers_second, children[solution.labels], solution.labels)
        return self._refit_centers(
            replace(solution, centers=centers, labels=labels),
            state.graph.add_centers(centers, parents),
        )

    def _remove_centers(self, state: _State, count: int, cost_limit: float) -> _State:
        """Remove the center that loses least until `count` remain, and refit.

        An item that loses all the neighbors of its center is charged `cost_limit`.
        """
        solution, graph = state
        problem = self.problem
        labels = solution.labels
        centers = problem.refit_centers(self.items, labels, solution.centers, self.rng)
        costs = graph.compute_costs(self.items, labels, centers)
        rows, columns = np.nonzero(np.isfinite(costs))
        costs = costs[rows, columns] * self.items.weights[rows]
        matrix = compress_costs(rows, graph.indices[labels[rows], columns], costs, len(centers))
        limits = np.full(len(self.items), cost_limit)
        interchange = InterchangeSearch(matrix, limits, len(centers), problem.fixed_count)
        is_open = interchange.close_cheapest_slots(len(centers) - count)
        new_indices = np.where(is_open, np.cumsum(is_open, dtype=np.int32) - 1, np.int32(-1))
        centers = centers[is_open]
        # An item without an open slot gets an arbitrary center, and the cost shows that.
        labels = np.maximum(new_indices[interchange.labels], 0)
        return self._refit_centers(
            replace(solution, centers=centers, labels=labels),
            graph.remove_centers(centers, new_indices),
        )
