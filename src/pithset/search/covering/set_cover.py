"""Covering problems, and the search among given items and sites."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pithset.data.items import Items
from pithset.objectives.coverage import CoverageRule
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks
from pithset.search.covering.item_weighting import Cover, CoverGoal, search_cover
from pithset.search.covering.parameters import COVERING, WEIGHTING, Budget, WeightingStrategy
from pithset.search.covering.set_systems import SetSystem, build_set_system, expand_partial_coverage

_WEIGHT_TOLERANCE = 1e-9  # Relative; covers the rounding of a sum of weights.


class Coverage(NamedTuple):
    """Centers, each item's values from `CoverageRule.assign_items`, and the uncovered weight."""

    centers: Array
    labels: Array
    costs: Array
    fractions: Array
    uncovered: float


@dataclass(frozen=True, eq=False)
class CoverProblem:
    """Cover `items`, whose weights are positive, from `fixed` and a choice of `sites`.

    Attributes
    ----------
    fixed : ndarray
        The first centers of every solution. It may have no rows.
    goal : CoverGoal
        Its counts include the fixed centers.
    maximizes_weight : bool
        Whether a solution that misses the goal is of use too.
    """

    rule: CoverageRule
    items: Items
    sites: Array
    fixed: Array
    goal: CoverGoal
    maximizes_weight: bool = False

    @property
    def requires_full_cover(self) -> bool:
        return self.goal.max_uncovered == 0 and not self.maximizes_weight

    def evaluate_centers(self, centers: Array) -> Coverage:
        items = self.items
        if len(centers):
            labels, costs, fractions = self.rule.assign_items(items, centers)
        else:
            labels = np.zeros(len(items), np.int32)
            costs, fractions = np.full(len(items), np.inf), np.zeros(len(items))
        return Coverage(
            centers, labels, costs, fractions, items.compute_weighted_sum(1 - fractions)
        )

    def rank_coverage(self, coverage: Coverage) -> tuple[float, int, float]:
        return self.goal.rank_cover(len(coverage.centers), coverage.uncovered)

    def search_sites(
        self, start: Array, budget_factor: float, repeat_count: int, rng: np.random.Generator
    ) -> Array:
        """Return the best centers found from `start`, which begins with the fixed ones.

        This lists every pair of an item and a site that covers it.
        """
        fixed_count = len(self.fixed)
        pool = np.concatenate([start, self.sites])
        pairs, weights = expand_partial_coverage(
            self.rule.find_pairs(self.items, pool), self.items.weights
        )
        system, coverable, fixed_weight = build_set_system(pairs, weights, len(pool), fixed_count)
        del pairs
        if coverable == 0:
            return self.fixed
        max_uncovered = 0.0
        if self.goal.max_uncovered:
            total = self.items.weights.sum()
            slack = self.goal.max_uncovered - (total - fixed_weight - coverable)
            # The margin keeps rounding from taking the exact evaluation past the goal.
            slack -= total * _WEIGHT_TOLERANCE / 2
            max_uncovered = np.clip(slack / coverable, 0, 1) * system.weights.sum()
        goal = CoverGoal(
            max(self.goal.min_count - fixed_count, 0),
            self.goal.max_count - fixed_count,
            int(max_uncovered),
        )
        sites = np.arange(fixed_count, len(start))
        search = _find_full_cover if self.requires_full_cover else _find_partial_cover
        for _ in range(repeat_count):
            sites = search(system, sites, goal, budget_factor, rng).sites
        return np.concatenate([self.fixed, pool[sites]])


def compute_max_uncovered(items: Items, fraction: float) -> float:
    """Return the weight that is `fraction` of all, with a tolerance for rounding unless it is 0."""
    return fraction and float(items.weights.sum()) * (fraction + _WEIGHT_TOLERANCE)


def _find_full_cover(
    system: SetSystem, start: Array, goal: CoverGoal, factor: float, rng: np.random.Generator
) -> Cover:
    budget = COVERING.full_budget._replace(factor=factor)
    return search_cover(system, start, goal, WEIGHTING.full_cover, budget, rng)


def _find_partial_cover(
    system: SetSystem, start: Array, goal: CoverGoal, factor: float, rng: np.random.Generator
) -> Cover:
    def anneal_covers(
        covers: list[Cover], goal: CoverGoal, strategy: WeightingStrategy, budget: Budget
    ) -> list[Cover]:
        """Continue from each of `covers` with a share of `budget`, and sort the results."""
        share = budget._replace(factor=factor * budget.factor / len(covers))
        covers = map_tasks(
            lambda task: search_cover(system, task[0].sites, goal, strategy, share, task[1]),
            [*zip(covers, rng.spawn(len(covers)), strict=True)],
        )
        return sorted(covers, key=lambda cover: goal.rank_cover(len(cover.sites), cover.uncovered))

    cover = _find_full_cover(system, start, goal, 0.0, rng)  # Without a budget, this is greedy.
    if factor == 0 or goal.is_reached(len(cover.sites), cover.uncovered):
        return cover
    exploration, refinement = COVERING.exploration_budget, COVERING.refinement_budget
    work = factor * exploration.compute_limits(len(system.weights), len(cover.sites))[0]
    run_work = COVERING.run_work_per_entry * (1 + np.diff(system.site_starts)[cover.sites].sum())
    min_count = COVERING.run_counts[0]
    covers = [cover] * int(np.clip(work // run_work // 2 * 2, *COVERING.run_counts))
    covers = anneal_covers(covers, goal, WEIGHTING.exploration, exploration)
    covers = covers[: max(min_count, len(covers) // COVERING.runs_per_refinement)]
    cover = anneal_covers(covers, goal, WEIGHTING.refinement, refinement)[0]
    if cover.uncovered < COVERING.near_full_fraction * system.weights.sum():
        cover = _find_full_cover(system, cover.sites, goal, factor / 4, rng)
    if goal.min_count < (count := len(cover.sites)) and cover.uncovered <= goal.max_uncovered:
        # The search went on to fewer sites at once, so these can still cover more.
        goal = CoverGoal(count, count, 0)
        budget = refinement._replace(factor=1 / 4)
        cover = anneal_covers([cover] * min_count, goal, WEIGHTING.refinement, budget)[0]
    return cover
