"""Find sites to which the items have routes, or prove that there are none."""

from typing import NamedTuple

import numpy as np

from pithset.data.items import Items
from pithset.objectives.coverage import CoverageRule
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array
from pithset.search.covering.item_weighting import CoverGoal
from pithset.search.covering.parameters import COVERING
from pithset.search.covering.set_cover import CoverProblem, compute_max_uncovered
from pithset.search.covering.set_systems import SetSystem, build_set_system
from pithset.search.covering.subsets import estimate_sites_per_item, solve_cover
from pithset.search.highs import Constraint, solve_integer_program

_PROOF_MARGIN = 1e-9  # Of the weight; exceeds the rounding error of the integer weights.


class Feasibility(NamedTuple):
    """At most k centers that reach enough items, or None; and whether none can exist."""

    centers: Array | None
    is_infeasible: bool = False


def cover_with_sites(
    problem: Problem,
    rule: CoverageRule,
    items: Items,
    sites: Array,
    start: Array,
    effort: int,
    rng: np.random.Generator,
    needs_proof: bool = True,
) -> Feasibility:
    """Choose k of `sites` that cover all weight under `rule`, except for `problem.outliers`.

    The search begins at `start`, so its result has many of those centers. If it fails and
    `needs_proof`, an integer program decides, within a time limit, or else a longer search follows.
    """
    items = Items(items.locations, items.weights, items.starts, items.probabilities)
    items = items.merge_duplicates()
    goal = CoverGoal(problem.k, problem.k, compute_max_uncovered(items, problem.outliers))
    cover = CoverProblem(rule, items, sites, start[: problem.fixed_count], goal)
    relaxation = _relax_problem(cover, start, rng) if needs_proof else None
    if relaxation is not None and relaxation.has_too_few_sites():
        return Feasibility(None, is_infeasible=True)
    coverage = solve_cover(cover, start, effort, rng)
    if coverage.uncovered > goal.max_uncovered and relaxation is not None:
        selected, is_infeasible = relaxation.solve(effort * COVERING.timeout_seconds)
        if is_infeasible:
            return Feasibility(None, is_infeasible)
        if selected is not None:
            trial = cover.evaluate_centers(np.concatenate([cover.fixed, sites[selected]]))
            coverage = min(coverage, trial, key=cover.rank_coverage)
    if coverage.uncovered > goal.max_uncovered and relaxation is not None:
        coverage = solve_cover(cover, coverage.centers, COVERING.retry_factor * effort, rng)
    return Feasibility(coverage.centers if coverage.uncovered <= goal.max_uncovered else None)


class _Relaxation(NamedTuple):
    """Some or all of the items, with all sites. If these have no solution, the problem has none."""

    system: SetSystem
    fixed_count: int
    free_count: int
    # The fraction of the system's weight that may stay uncovered, which is negative if the items
    # without any site already exceed the allowance.
    max_uncovered: float

    def has_too_few_sites(self) -> bool:
        """Return whether the heaviest sites would cover too little, even without any overlap."""
        system = self.system
        if self.max_uncovered < 0 or not len(system.weights):
            return self.max_uncovered < 0
        weights = system.weights if self.max_uncovered else np.ones(len(system.weights))
        sites = np.repeat(np.arange(system.site_count), np.diff(system.site_starts))
        totals = np.bincount(sites, weights[system.site_items] / weights.sum())
        covered = np.sort(totals)[::-1][: self.free_count].sum()
        return bool(covered < 1 - self.max_uncovered - _PROOF_MARGIN)

    def solve(self, timeout_seconds: float) -> tuple[Array | None, bool]:
        """Return the sites that HiGHS selects or None, and whether it proves that none suffice."""
        from scipy.sparse import csr_array, eye_array, hstack

        system = self.system
        item_count = len(system.weights)
        if item_count == 0:
            return None, False
        sites, columns = np.unique(system.item_sites, return_inverse=True)
        covers = csr_array((np.ones(len(columns)), columns, system.item_starts))
        # There is one variable per site and, if there is an allowance, one per uncovered item.
        slack_count = item_count if self.max_uncovered else 0
        is_site = np.arange(len(sites) + slack_count) < len(sites)
        constraints = [
            Constraint(hstack([covers, eye_array(item_count, slack_count)]), lower=1),
            Constraint(1.0 * is_site[None], upper=self.free_count),
        ]
        if slack_count:
            # The scale makes HiGHS's absolute tolerance negligible.
            scale = COVERING.program_weight_scale
            weights = np.append(np.zeros(len(sites)), system.weights / system.weights.sum())
            constraints.append(Constraint(scale * weights[None], upper=scale * self.max_uncovered))
        # The objective only guides the search, so any solution ends it.
        result = solve_integer_program(
            1.0 * is_site, constraints, timeout_seconds=timeout_seconds, relative_gap=1
        )
        if result.values is None:
            return None, result.is_infeasible
        return sites[result.values[is_site] > 0] - self.fixed_count, False


def _relax_problem(problem: CoverProblem, start: Array, rng: np.random.Generator) -> _Relaxation:
    """Keep all items or, if they have too many pairs, some that `start` covers and some not."""
    items = problem.items
    sites_per_item = max(1, estimate_sites_per_item(problem, problem.sites))
    if len(items) * sites_per_item > COVERING.max_program_entries:
        count = 1 + int(COVERING.program_subset_entries / sites_per_item / 2)
        order = rng.permutation(len(items))
        uncovered = order[problem.evaluate_centers(start).fractions[order] == 0]
        items = items.take(np.union1d(order[:count], uncovered[:count]))
    fixed_count = len(problem.fixed)
    pool = np.concatenate([problem.fixed, problem.sites])
    pairs = problem.rule.find_pairs(items, pool)
    system, coverable, _ = build_set_system(pairs, items.weights, len(pool), fixed_count)
    has_site = np.bincount(pairs.rows, minlength=len(items)) > 0
    slack = problem.goal.max_uncovered - items.weights[~has_site].sum()
    free_count = problem.goal.max_count - fixed_count
    return _Relaxation(system, fixed_count, free_count, slack / (coverable or 1.0))
