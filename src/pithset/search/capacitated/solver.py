"""Clustering in which the load of each center is limited.

Centers are searched on all items or on a summary of them (`site_search.py`). The prices of
the best flows then assign all items except those near a cluster boundary, which are packed whole
(`assignment.py`). Outliers are modeled as one more center of zero cost, whose capacity
is their maximum weight.
"""

from dataclasses import replace

import numpy as np

from pithset.coresets.pivotal import subsample_items
from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.samplers import sample_stratified
from pithset.data import checks
from pithset.data.groups import sum_by_label
from pithset.data.items import Items
from pithset.objectives.capacities import CAPACITY_TOLERANCE
from pithset.objectives.outliers import select_outliers
from pithset.objectives.penalized import replace_metric
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.capacitated import sites
from pithset.search.capacitated.assignment import assign_from_flow
from pithset.search.capacitated.candidate_lists import AssignmentCosts, Clients
from pithset.search.capacitated.parameters import CAPACITATED
from pithset.search.capacitated.site_search import CapacitatedSearch, Plan, Trial
from pithset.search.capacitated.sites import Centers
from pithset.search.parameters import OUTLIERS
from pithset.search.uncapacitated.solver import solve_uncapacitated

# An item that has only a demand gets this fraction of the mean weight, to prefer a near center.
_MIN_RELATIVE_WEIGHT = 1e-9


def solve_capacitated(
    problem: Problem, items: Items, effort: int, seed: int | None
) -> Solution | None:
    """Return the best feasible solution found, with outliers labeled -1, or None."""
    solutions = []
    # Effort 1 is always included, so that a higher effort never has a higher cost.
    for level in sorted({1, effort}):
        solver = CapacitatedSolver(problem, items, level, checks.create_rng(seed, 2, level))
        solutions += solver.solve(seed)
    return select_best_solution(solutions)


def select_best_solution(solutions: list[Solution]) -> Solution | None:
    return min(solutions, key=lambda solution: solution.total_cost, default=None)


def _prepare_problem(problem: Problem, summaries: list[Items]) -> Problem:
    """Let the metric store the distances of `summaries`, where those of all items are too many."""
    objective, items = problem.objective, Items.concatenate(summaries)
    sites = None if objective.sites_include_locations else objective.get_sites(items)
    if sites is not None and problem.fixed is not None:
        sites = np.concatenate([sites, problem.fixed])
    metric = objective.metric.prepare(items, sites, needs_table=sites is not None)
    return replace(problem, objective=replace_metric(objective, metric))


class CapacitatedSolver:
    """One run on `items`. Each method returns feasible solutions, with outliers labeled -1."""

    def __init__(
        self, problem: Problem, items: Items, effort: int, rng: np.random.Generator
    ) -> None:
        assert problem.capacities is not None
        self._items = items
        self._effort = effort
        self._rng = rng
        demands = np.ascontiguousarray(problem.capacities.get_demands(items), np.float64)
        # An item that exceeds every capacity can only be an outlier.
        max_capacity = problem.capacities.limits.capacities.max() * (1 + CAPACITY_TOLERANCE)
        self._is_oversized = (demands > max_capacity) & bool(problem.outliers)
        self._rows = np.flatnonzero(((items.weights > 0) | (demands > 0)) & ~self._is_oversized)
        self._clients = Clients(items, demands)
        if len(self._rows) < len(items):
            self._clients = self._clients.take(self._rows)
        if not (weights := self._clients.items.weights).all():
            weights = np.where(weights > 0, weights, _MIN_RELATIVE_WEIGHT * (weights.mean() or 1))
            self._clients = self._clients._replace(
                items=self._clients.items.replace_weights(weights)
            )
        allowance = problem.outliers * demands.sum() - demands[self._is_oversized].sum()
        self._has_oversized_excess = allowance < -CAPACITY_TOLERANCE * demands.sum()
        if self._is_oversized.any() and len(self._rows):
            problem = replace(problem, outliers=max(allowance, 0) / self._clients.demands.sum())
        assert problem.capacities is not None
        limits = problem.capacities.limits.round_to_demands(demands)
        self._problem = replace(problem, capacities=replace(problem.capacities, limits=limits))

    def solve(self, seed: int | None) -> list[Solution]:
        """Search from the solution without limits, unless that satisfies them."""
        problem, items = self._problem, self._clients.items
        relaxed = solve_uncapacitated(problem, items, self._effort, seed)
        centers = sites.locate_centers(problem, relaxed.centers)
        is_complete = len(centers.indices) == len(relaxed.centers) and (
            problem.is_k_free or len(centers.indices) == problem.k or self._allows_fewer_centers()
        )
        if is_complete and not problem.outliers and self._is_feasible(centers, relaxed):
            return self._build_solutions([Plan(centers, relaxed.labels)])
        starts = self._choose_starts(centers, seed)
        size = CAPACITATED.summary_size.compute_size(len(starts[0].indices))
        solutions = []
        if len(items) > 2 * size:
            solutions = self._search_summary(starts, relaxed, size)
            if solutions or len(items) > CAPACITATED.max_searched_items:
                return solutions
        search = CapacitatedSearch(problem, self._clients, False, self._rng)
        search.search_from(starts, self._effort)
        return self._pack_trials(search)

    def assign_items(self, locations: Array) -> list[Solution]:
        """Assign the items to the nearest of the fixed centers if possible, and else by a flow."""
        problem, items = self._problem, self._clients.items
        if self._has_oversized_excess:
            return []
        centers = sites.locate_centers(problem, locations)
        if len(items) == 0:
            return self._build_solutions([Plan(centers, np.empty(0, np.int32))])
        nearest = problem.assign_items(items, locations)
        labels = nearest.labels
        if (
            is_outlier := select_outliers(nearest.costs, items.weights, problem.outliers)
        ) is not None:
            labels = np.where(is_outlier, -1, labels)
        rounded = sites.build_whole_solution(problem, items, centers, labels)
        plans = [Plan(centers, labels)] if self._is_feasible(centers, rounded) else []
        # If rounding the outliers raised the cost, packing may choose better ones.
        if plans and rounded.cost <= OUTLIERS.assignment_cost_ratio * nearest.cost:
            return self._build_solutions(plans)
        summary = self._summarize_clients(nearest, CAPACITATED.summary_size.compute_size(problem.k))
        trial = CapacitatedSearch(problem, summary, True, self._rng).add_trial(centers)
        return self._build_solutions(plans + self._pack_trial(trial))

    def adopt_plan(self, plan: Plan, should_anneal: bool) -> list[Solution]:
        """Return the solution of `plan`, which labels all items, and any that annealing finds."""
        plan = Plan(plan.centers, plan.labels[self._rows])
        search = CapacitatedSearch(self._problem, self._clients, False, self._rng)
        if should_anneal:
            search.improve_plan(plan, self._effort)
        return self._build_solutions([plan]) + self._pack_trials(search)

    def _build_solutions(self, plans: list[Plan]) -> list[Solution]:
        """Extend `plans` to all items, and omit those in which a client has no route."""
        problem, items = self._problem, self._items
        solutions = []
        for centers, labels in plans:
            if len(self._rows) < len(items):
                nearest = problem.objective.find_nearest_centers(items, centers.locations)[0]
                nearest[self._rows] = labels
                labels = np.where(self._is_oversized, -1, nearest)
            solution = sites.build_whole_solution(problem, items, centers, labels)
            if np.isfinite(solution.costs[self._rows]).all():
                solutions.append(solution)
        return solutions

    def _allows_fewer_centers(self) -> bool:
        """Return whether the result can be padded with unused sites, whichever they are."""
        capacities = self._problem.capacities
        assert capacities is not None
        is_uniform = capacities.is_uniform and not self._problem.has_site_costs
        return is_uniform and not capacities.limits.min_loads

    def _is_feasible(self, centers: Centers, solution: Solution) -> bool:
        loads = sum_by_label(solution.labels, self._clients.demands, len(centers.indices))
        is_reachable = not solution.unreachable_count and np.isfinite(solution.cost)
        violations = sites.get_limits(self._problem, centers).compute_violations(loads)
        return bool(is_reachable and not violations.any())

    def _choose_starts(self, relaxed: Centers, seed: int | None) -> list[Centers]:
        """Return sets of centers whose number is k or, if k is free, plausible for the limits."""
        problem, (items, demands) = self._problem, self._clients
        assert problem.capacities is not None
        demand = demands.sum() * (1 - problem.outliers)
        k = problem.k
        starts = [relaxed]
        if problem.is_k_free:
            k = len(relaxed.indices)
            min_loads, capacities = problem.capacities.limits.add_tolerance()
            with np.errstate(divide="ignore", invalid="ignore"):
                k = np.fmin(k, np.floor(demand / min_loads.mean()))
                k = np.fmax(k, np.ceil(demand / capacities.mean()))
            k = int(np.clip(k, max(1, problem.fixed_count), problem.k))
            if k != len(relaxed.indices):
                resized = replace(problem, k=k, is_k_free=False, start=None)
                size = CAPACITATED.sample_ratio * CAPACITATED.summary_size.compute_size(k)
                sample = subsample_items(items, size, self._rng)
                locations = solve_uncapacitated(resized, sample, 1, seed).centers
                starts = [sites.locate_centers(problem, locations)]
        elif problem.capacities.is_per_center and len(relaxed.indices) == k:
            starts.append(self._match_limits_to_loads(relaxed))
        starts = [
            sites.append_random_centers(problem, items, start, k, self._rng) for start in starts
        ]
        if problem.start is not None:
            start = sites.locate_centers(problem, problem.start)
            count = 1 if problem.is_k_free else k
            starts.append(sites.append_random_centers(problem, items, start, count, self._rng))
        if problem.capacities.sites is not None and not problem.capacities.is_uniform:
            starts.append(sites.select_largest_sites(problem, demand))
        return starts

    def _match_limits_to_loads(self, centers: Centers) -> Centers:
        """Reorder free `centers`, so that the larger clusters have the larger capacities."""
        problem, (items, demands) = self._problem, self._clients
        labels = problem.objective.find_nearest_centers(items, centers.locations)[0]
        loads = sum_by_label(labels, demands, problem.k)
        capacities = sites.get_limits(problem, centers).capacities
        slots = np.arange(problem.fixed_count, problem.k)
        locations = centers.locations.copy()
        locations[slots[np.argsort(capacities[slots])]] = locations[slots[np.argsort(loads[slots])]]
        return Centers(locations, centers.indices)

    def _search_summary(
        self, starts: list[Centers], relaxed: Solution, size: int
    ) -> list[Solution]:
        """Search a summary, and then compare the best centers on a larger sample."""
        problem, clients = self._problem, self._clients
        summaries = [
            self._summarize_clients(relaxed, ratio * size)
            for ratio in (1, CAPACITATED.sample_ratio)
        ]
        for _ in range(CAPACITATED.max_summary_count):
            prepared = _prepare_problem(problem, [summary.items for summary in summaries])
            search, validation = (
                CapacitatedSearch(prepared, summary, summary is not clients, self._rng)
                for summary in summaries
            )
            start_trials = search.search_from(starts, self._effort)
            best_cost = search.trials[0].cost
            finalists = [
                trial
                for trial in search.trials[: CAPACITATED.finalist_count]
                if trial.cost <= CAPACITATED.max_cost_ratio * best_cost
            ]
            # The starts come from more items than the summary has, so they overfit it less.
            finalists += [
                trial
                for trial in start_trials
                if trial.cost <= CAPACITATED.max_overfit_ratio * best_cost
                and all(trial is not other for other in finalists)
            ]
            for trial in finalists:
                validation.add_trial(trial.centers, trial.flow.prices)
            if solutions := self._pack_trials(validation):
                return solutions
            best = validation.trials[0].centers
            costs = problem.objective.find_nearest_centers(clients.items, best.locations)[1]
            if len(rows := np.flatnonzero(np.isinf(costs))) == 0:
                break
            added = clients.take(self._rng.permutation(rows)[: CAPACITATED.added_item_count])
            summaries = [
                summary if summary is clients else self._scale_clients(summary.append(added))
                for summary in summaries
            ]
        return []

    def _summarize_clients(self, solution: Solution, size: int) -> Clients:
        """Return a sample of about `size` clients with the same total demand, or all if few."""
        items, demands = clients = self._clients
        if len(items) <= 2 * size:
            return clients
        scored = clients.combine_weights()
        sampling = SamplingParameters(size, oversampling_factor=CAPACITATED.oversampling_factor)
        sample = sample_stratified(self._problem, scored, sampling, self._rng, solution)
        factors = sample.items.weights / scored.weights[sample.indices]
        summary = sample.items.replace_weights(items.weights[sample.indices] * factors)
        return self._scale_clients(Clients(summary, demands[sample.indices] * factors))

    def _scale_clients(self, summary: Clients) -> Clients:
        """Scale the demands of `summary` to the true total."""
        total = summary.demands.sum()
        return summary._replace(
            demands=summary.demands * (total and self._clients.demands.sum() / total)
        )

    def _pack_trials(self, search: CapacitatedSearch) -> list[Solution]:
        """Return the plans of `search`, and the packings of its trials that may be better."""
        solutions = self._build_solutions(search.plans)
        count = 1 + int(self._effort * CAPACITATED.max_extra_items / len(self._rows))
        for index, trial in enumerate(search.trials):
            # On all items, the flow's cost is a lower bound on the packed cost.
            is_dominated = not search.is_summary and any(
                solution.total_cost <= trial.cost for solution in solutions
            )
            if solutions and (index >= count or is_dominated):
                break
            if trial.cost < np.inf or (search.is_summary and index == 0):
                solutions += self._build_solutions(self._pack_trial(trial))
        return solutions

    def _pack_trial(self, trial: Trial) -> list[Plan]:
        problem, centers = self._problem, trial.centers
        costs = AssignmentCosts(problem, self._clients, centers.locations)
        limits = sites.get_column_limits(problem, centers, self._clients.demands.sum())
        labels = assign_from_flow(costs, limits, trial.flow, self._effort, self._rng)
        if labels is None:
            return []
        return [Plan(centers, np.where(labels < len(centers.indices), labels, -1))]
