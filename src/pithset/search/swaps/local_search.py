"""Local search, in rounds that propose a pool of new centers, swap them in, and refit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pithset.coresets.seeding import FULL_SUPPORT, propose_centers, seed_centers
from pithset.coresets.thinning import thin_items
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.swaps.center_count import adjust_center_count
from pithset.search.swaps.interchange import InterchangeSearch
from pithset.search.swaps.lagrangian import LagrangianDual
from pithset.search.swaps.parameters import LOCAL_SEARCH, OPENING, WORK
from pithset.search.swaps.site_costs import (
    add_cheap_sites,
    build_site_costs,
    choose_site_depth,
    open_cheapest_sites,
)
from pithset.search.swaps.sizing import estimate_refit_work, get_enumerable_sites
from pithset.search.swaps.sparse_costs import build_sparse_costs


def compute_savings(problem: Problem, solution: Solution, proposals: Array) -> Array:
    """Return the weighted saving from adding each proposal alone, of shape (items, proposals)."""
    costs = problem.objective.compute_cost_matrix(solution.served_items, proposals)
    savings = np.maximum(solution.compute_capped_costs()[:, None] - costs, 0)
    return np.asarray(solution.served_items.weights[:, None] * savings)


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """A search on a set of items that is small enough for many passes.

    Attributes
    ----------
    problem : Problem
        The problem to solve. Its capacities are ignored.
    items : Items
        The items, or a summary of them.
    work_budget : float
        Estimated nanoseconds to spend after the first local optimum.
    support : ndarray of shape (items,), optional
        For a summary, each item's support for a new center, as in `propose_centers`.
    site_depth : int
        The `depth` of the sparse cost matrix in the descent among enumerated sites.
    """

    problem: Problem
    items: Items
    work_budget: float = 0.0
    support: Array | None = None
    site_depth: int = LOCAL_SEARCH.depth

    def solve(self, rng: np.random.Generator, start: Array | None = None) -> Solution:
        """Complete `start` to k centers, descend to a local optimum, and try to escape from it."""
        problem = self.problem
        sites = get_enumerable_sites(problem, self.items)
        if (optimum := self._solve_exactly()) is not None:
            if len(optimum) == problem.k and not problem.is_k_free:
                return problem.assign_items(self.items, optimum)
            start = optimum
        support = self.support if sites is None else None
        if problem.is_k_free and start is not None:
            solution = problem.assign_items(self.items, start)
        else:
            solution = seed_centers(problem, self.items, rng, start, support)
        if problem.has_site_costs and not problem.is_k_free:
            solution = problem.assign_items(
                self.items, open_cheapest_sites(problem, solution.centers)
            )
        if not self._has_moves(solution):
            return solution
        if sites is not None:
            return self._search_sites(solution, sites, rng)
        if problem.is_convex:
            return problem.refine_solution(
                self.items, solution, rng, *LOCAL_SEARCH.convex_refinement
            )
        if not problem.is_k_free:
            return self._search_proposals(solution, rng)
        adjust = partial(
            adjust_center_count, problem, self.items, self.support, self.remove_centers, rng
        )
        solution = self._search_proposals(adjust(solution), rng)
        # Without coordinates, refits are slow and move the centers little.
        return adjust(solution) if problem.objective.metric.has_free_centers else solution

    def recombine_solutions(
        self, solutions: Sequence[Solution], rng: np.random.Generator
    ) -> Solution:
        """Search among the centers of all `solutions`, starting from the best of them."""
        best = min(solutions, key=lambda solution: solution.sort_key)
        pool = np.unique(np.concatenate([solution.centers for solution in solutions]), axis=0)
        depth = LOCAL_SEARCH.recombination_depth
        if get_enumerable_sites(self.problem, self.items) is not None:
            return self.swap_centers(best, pool, rng, self.work_budget, depth=depth)
        # Annealing can end where refits gain less, so a plain descent is tried first.
        for work in (0.0, self.work_budget / 2):
            best = self.swap_centers(
                best, pool, rng, work, LOCAL_SEARCH.swap_refinement.max_refits, depth
            )
        return self._perturb_solution(best, rng) if self._has_moves(best) else best

    def relocate_centers(
        self, centers: Array, proposals: Array, savings: Array, loss_factor: float
    ) -> tuple[Array, float]:
        """Move the centers whose removal costs least to the proposals that save most.

        `savings` has a row for each item of any sample, and a column for each proposal. A move is
        made if it saves more than `loss_factor` times the loss. Also returns the net saving.
        """
        solution = self.problem.assign_items(self.items, centers)
        interchange = self._build_interchange(solution, centers[:1])
        cluster_costs = sum_by_label(
            solution.labels, solution.compute_seeding_weights(self.items), len(centers)
        )
        # A refit recovers none of an isolated cluster's distance, and less of its square.
        power = self.problem.objective.power
        is_isolated = (
            interchange.removal_losses > LOCAL_SEARCH.isolation_ratio**power * cluster_costs
        )
        factors = np.where(is_isolated, loss_factor ** (1 - 1 / power), loss_factor)
        centers = centers.copy()
        is_movable = np.arange(len(centers)) >= self.problem.fixed_count
        total_gain = 0.0
        while is_movable.any():
            proposal = savings.sum(axis=0).argmax()
            losses = np.where(is_movable, factors * interchange.removal_losses, np.inf)
            slot = int(losses.argmin())
            gain = savings[:, proposal].sum() - losses[slot]
            if gain <= 0:
                break
            interchange.close_slot(slot)
            centers[slot] = proposals[proposal]
            is_movable[slot] = False
            savings = np.maximum(savings - savings[:, proposal, None], 0)
            total_gain += gain
        return centers, total_gain

    def remove_centers(self, solution: Solution, count: int) -> Solution:
        """Remove `count` centers in turn, each of least loss."""
        is_kept = self._build_interchange(solution, solution.centers[:0]).close_cheapest_slots(
            count
        )
        return self.problem.assign_items(self.items, solution.centers[is_kept])

    def _has_moves(self, solution: Solution) -> bool:
        return self.problem.is_k_free or len(solution.centers) > self.problem.fixed_count

    def _solve_exactly(self) -> Array | None:
        """Return the objective's exact optimum, if it has one, without the unsupported centers."""
        problem = self.problem
        if problem.fixed_count or problem.outliers:
            return None
        centers = problem.objective.solve_exactly(self.items, problem.k)
        if centers is None or self.support is None:
            return centers
        labels = problem.objective.find_nearest_centers(self.items, centers)[0]
        is_supported = sum_by_label(labels, self.support, len(centers)) > FULL_SUPPORT
        return centers[is_supported] if is_supported.any() else None

    def _search_sites(self, solution: Solution, sites: Array, rng: np.random.Generator) -> Solution:
        """Improve `solution` by swaps with all of `sites`."""
        min_gain = LOCAL_SEARCH.min_gain if self.problem.outliers else LOCAL_SEARCH.min_site_gain
        if self.problem.opening_costs is not None:
            min_gain = OPENING.min_site_gain
        # The sparse costs cover only the nearest few centers, so a long move takes several rounds.
        for _ in range(LOCAL_SEARCH.max_rounds):
            previous = solution
            solution = self.swap_centers(solution, sites, rng, depth=self.site_depth)
            if not solution.has_lower_cost(previous, min_gain):
                break
        return self._search_relaxation(solution, sites, rng) if self.work_budget else solution

    def _search_relaxation(
        self, solution: Solution, sites: Array, rng: np.random.Generator
    ) -> Solution:
        """Descend from the sites that the Lagrangian relaxation selects, and then anneal."""
        problem = self.problem
        k = len(solution.centers) if problem.is_k_free else problem.k
        # Where a center has few sites around it, a move must be able to pass more centers.
        is_dense = max(len(sites), len(self.items)) > LOCAL_SEARCH.sparse_sites_per_center * k
        depth = LOCAL_SEARCH.depth if is_dense else LOCAL_SEARCH.sparse_site_depth
        depth = max(depth, choose_site_depth(problem, k, len(self.items) * len(sites)))
        if solution.unreachable_count or solution.total_cost == 0 or len(solution.centers) < k:
            return self.swap_centers(solution, sites, rng, self.work_budget, depth=depth)
        interchange = self._build_interchange(solution, sites, depth)
        site_costs = interchange.cost_matrix.skip_sites(k)
        dual = LagrangianDual(problem, self.items, solution, depth, sites)
        dual.upper_bound = min(solution.total_cost, interchange.cost)
        best_sites = interchange.open_sites
        ascent_work = LOCAL_SEARCH.ascent.max_iterations * (
            WORK.ascent_overhead + len(site_costs.items) + WORK.ascent_per_site * len(sites)
        )
        ascent_count = LOCAL_SEARCH.ascent_budget_fraction * self.work_budget / ascent_work
        for _ in range(int(np.clip(ascent_count, 1, LOCAL_SEARCH.max_ascent_count))):
            dual.maximize_bound(site_costs, LOCAL_SEARCH.ascent)
            if dual.is_gap_closed:
                break
            selected = dual.find_frequent_sites(interchange.slot_count - problem.fixed_count)
            interchange.reset_sites(np.append(np.arange(problem.fixed_count), k + selected))
            interchange.run_descent(rng)
            if interchange.cost < dual.upper_bound:
                best_sites = interchange.open_sites
                dual.upper_bound = interchange.cost
        interchange.reset_sites(best_sites)
        if not dual.is_gap_closed:
            interchange.run_annealing(
                LOCAL_SEARCH.annealing_budget_fraction * self.work_budget, rng
            )
        centers = np.concatenate([solution.centers, sites])[interchange.best_sites]
        trial = problem.assign_items(self.items, centers)
        return trial if trial.has_lower_cost(solution) else solution

    def _search_proposals(self, solution: Solution, rng: np.random.Generator) -> Solution:
        """Improve `solution` by swaps with sampled centers, and by refits."""
        problem = self.problem
        items = self.items
        solution = problem.refine_solution(items, solution, rng, 1)
        uses_splits = bool(self.work_budget) and problem.objective.power > 1
        solution = self._descend_by_swaps(solution, uses_splits, rng)
        if self.work_budget and items.mean_support_size > LOCAL_SEARCH.max_unthinned_locations:
            solution = self._perturb_thinned_items(solution, rng)
        elif self.support is None or not uses_splits:  # On a summary, splits alone gain as much.
            solution = self._perturb_solution(solution, rng)
        if uses_splits and len(solution.centers) > problem.fixed_count:
            solution = self._split_and_merge_clusters(solution, rng)
        if self.work_budget and len(items) <= LOCAL_SEARCH.max_items_for_drawn_centers:
            pool_size = min(len(items) ** 2, LOCAL_SEARCH.drawn_cost_count // len(items))
            if (drawn := problem.objective.draw_centers(items, pool_size, rng)) is not None:
                return self.swap_centers(
                    solution,
                    drawn,
                    rng,
                    self.work_budget / 2,
                    LOCAL_SEARCH.swap_refinement.max_refits,
                )
        return solution

    def _descend_by_swaps(
        self, solution: Solution, uses_splits: bool, rng: np.random.Generator
    ) -> Solution:
        """Propose centers, swap them in and refit, until a round gains little."""
        problem = self.problem
        items = self.items
        pool_size = LOCAL_SEARCH.pool_size.compute_size(problem.k)
        is_high_dimension = items.dimension > LOCAL_SEARCH.max_low_dimension
        draw_count = LOCAL_SEARCH.draws_per_proposal[is_high_dimension]
        refit_count = LOCAL_SEARCH.round_refits[is_high_dimension]
        min_gain = (
            LOCAL_SEARCH.min_high_dimension_gain if is_high_dimension else LOCAL_SEARCH.min_gain
        )
        if self.support is not None:  # The refits that follow on other items gain the rest.
            min_gain = LOCAL_SEARCH.min_summary_gains[uses_splits]
        for _ in range(LOCAL_SEARCH.max_rounds):
            pool = propose_centers(
                problem, items, solution, pool_size, rng, self.support, draw_count
            )
            pool = add_cheap_sites(problem, pool, rng)
            previous = solution
            solution = self.swap_centers(solution, pool, rng, refit_count=refit_count)
            if not solution.has_lower_cost(previous, min_gain):
                break
        return solution

    def _perturb_thinned_items(self, solution: Solution, rng: np.random.Generator) -> Solution:
        """Like `_perturb_solution`, on a few locations of each item, so that more rounds fit."""
        problem = self.problem
        thinned = thin_items(
            problem.objective, self.items, solution.centers, LOCAL_SEARCH.thinned_locations, rng
        )
        start = problem.assign_items(thinned, solution.centers)
        centers = replace(self, items=thinned)._perturb_solution(start, rng).centers
        trial = problem.assign_items(self.items, centers)
        trial = problem.refine_solution(self.items, trial, rng, *LOCAL_SEARCH.restart_refinement)
        return trial if trial.has_lower_cost(solution) else solution

    def _perturb_solution(self, solution: Solution, rng: np.random.Generator) -> Solution:
        """Repeatedly anneal among many proposals and refit, and return the best result.

        A swap is evaluated before the neighboring centers adapt to it, so a descent alone rejects
        some good moves.
        """
        problem = self.problem
        items = self.items
        refit_count = LOCAL_SEARCH.swap_refinement.max_refits
        annealing_work = LOCAL_SEARCH.annealing_work_per_item * len(items)
        round_work = refit_count * estimate_refit_work(problem, items) + annealing_work
        if round_count := int(self.work_budget / round_work):
            solution = problem.refine_solution(
                items, solution, rng, *LOCAL_SEARCH.initial_refinement
            )
        pool_size = LOCAL_SEARCH.perturbation_pool_size.compute_size(problem.k)
        temperature_scale = problem.objective.power**LOCAL_SEARCH.temperature_exponent
        best = solution
        stalled_count = 0
        for _ in range(round_count):
            if stalled_count == LOCAL_SEARCH.max_stalled_rounds:
                seeded = seed_centers(problem, items, rng, support=self.support)
                solution = problem.refine_solution(
                    items, seeded, rng, *LOCAL_SEARCH.restart_refinement
                )
                stalled_count = 0
            pool = propose_centers(problem, items, solution, pool_size, rng, self.support)
            pool = add_cheap_sites(problem, pool, rng)
            if len(pool) == 0:
                break
            interchange = self._build_interchange(solution, pool)
            interchange.run_annealing(annealing_work, rng, temperature_scale)
            trial = self._refit_open_sites(solution, pool, interchange, refit_count, rng)
            stalled_count = (
                0 if trial.has_lower_cost(solution, LOCAL_SEARCH.min_gain) else stalled_count + 1
            )
            solution = trial if trial.has_lower_cost(solution) else solution
            best = solution if solution.has_lower_cost(best) else best
        return best

    def _split_and_merge_clusters(self, solution: Solution, rng: np.random.Generator) -> Solution:
        """Repeatedly add some centers, refit, remove as many, and refit, as breathing k-means does.

        With squared distances, refits double the gain of a split and halve the loss of a merge, so
        a swap undervalues the move by up to four times.
        """
        problem = self.problem
        items = self.items
        schedule = LOCAL_SEARCH.split_schedules[self.support is not None]
        refinement = schedule.refinement
        count = math.ceil(schedule.fraction * (len(solution.centers) - problem.fixed_count))
        round_work = 2 * refinement.max_refits * estimate_refit_work(problem, items)
        failure_count = 0
        for _ in range(math.ceil(schedule.work_budget / round_work)):
            draw_count = math.ceil(LOCAL_SEARCH.split_draws.compute_size(count) / count)
            added = propose_centers(problem, items, solution, count, rng, self.support, draw_count)
            if len(added) == 0:
                break
            grown = problem.add_centers(items, solution, added)
            grown = problem.refine_solution(items, grown, rng, *refinement)
            trial = self.remove_centers(grown, len(added))
            trial = problem.refine_solution(items, trial, rng, *refinement)
            if not trial.has_lower_cost(solution, schedule.min_gain):
                failure_count += 1
                count = math.ceil(schedule.decay * count)
            solution = trial if trial.has_lower_cost(solution) else solution
            if failure_count == schedule.max_failures or solution.sort_key == (0, 0.0):
                break
        return solution

    def swap_centers(
        self,
        solution: Solution,
        pool: Array,
        rng: np.random.Generator,
        annealing_work: float = 0.0,
        refit_count: int = 0,
        depth: int = LOCAL_SEARCH.depth,
    ) -> Solution:
        """Swap centers with `pool` and refit. Returns `solution` unless that lowers the cost."""
        if len(pool) == 0 or not self._has_moves(solution) or solution.sort_key == (0, 0.0):
            return solution
        interchange = self._build_interchange(solution, pool, depth)
        if annealing_work:
            interchange.run_annealing(annealing_work, rng)
            interchange.reset_sites(interchange.best_sites)
        interchange.run_descent(rng)
        trial = self._refit_open_sites(solution, pool, interchange, refit_count, rng)
        return trial if trial.has_lower_cost(solution) else solution

    def _refit_open_sites(
        self,
        solution: Solution,
        pool: Array,
        interchange: InterchangeSearch,
        refit_count: int,
        rng: np.random.Generator,
    ) -> Solution:
        """Refit the open sites of `interchange`, which was built from `solution` and `pool`."""
        problem = self.problem
        centers = np.concatenate([solution.centers, pool])[interchange.open_sites]
        if refit_count:
            # The interchange already has the labels, which saves a pass.
            centers = problem.refit_centers(self.items, interchange.labels, centers, rng)
        trial = problem.assign_items(self.items, centers)
        return problem.refine_solution(
            self.items, trial, rng, refit_count - 1, LOCAL_SEARCH.swap_refinement.min_gain
        )

    def _build_interchange(
        self, solution: Solution, pool: Array, depth: int = LOCAL_SEARCH.depth
    ) -> InterchangeSearch:
        """Return a search whose sites are the centers of `solution`, followed by `pool`."""
        items = self.items
        # In a better solution, no single item costs much more than all items do now.
        limits = np.full(len(items), LOCAL_SEARCH.cost_limit_ratio * solution.total_cost)
        max_cost = min(solution.outlier_threshold, self.problem.objective.max_cost)
        if max_cost < np.inf:
            limits = np.minimum(items.weights * max_cost, limits)
        if solution.unreachable_count:
            limits = np.full(len(items), np.inf)
        matrix = build_sparse_costs(
            self.problem.objective, items, solution.centers, pool, depth, limits
        )
        site_costs = build_site_costs(self.problem, solution.centers, pool)
        if solution.unreachable_count:
            # With these limits, serving one more item outweighs any change in cost.
            max_costs = np.zeros(len(items))
            np.maximum.at(max_costs, matrix.items, matrix.costs)
            max_opening_cost = 0.0 if site_costs is None else site_costs.values.max()
            limits = np.full(len(items), 2 * (max_costs.sum() + max_opening_cost) or 1.0)
        return InterchangeSearch(
            matrix, limits, len(solution.centers), self.problem.fixed_count, site_costs
        )
