"""The search for the centers of a capacitated problem.

A set of centers is evaluated by a minimum-cost flow, in which items may be split. New sets come
from refits, from a Lagrangian relaxation (`dual.py`), and from annealing whole items
over a pool of sites (`packing.py`).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pithset.coresets.pivotal import draw_by_score
from pithset.data.groups import sum_by_label
from pithset.objectives.capacities import LoadLimits
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array
from pithset.search.capacitated import sites
from pithset.search.capacitated.candidate_lists import AssignmentCosts, CandidateLists, Clients
from pithset.search.capacitated.dual import propose_open_sites
from pithset.search.capacitated.min_cost_flow import Flow, find_flow
from pithset.search.capacitated.packing import Packing, PackingModel, Schedule, pack_items
from pithset.search.capacitated.parameters import CAPACITATED, CAPACITATED_DUAL
from pithset.search.capacitated.sites import Centers


class Trial(NamedTuple):
    """A set of centers and its flow. The cost includes opening costs, and is inf if infeasible."""

    centers: Centers
    flow: Flow
    cost: float


class Plan(NamedTuple):
    """A feasible assignment of whole items, with the outliers labeled -1."""

    centers: Centers
    labels: Array

    @classmethod
    def from_columns(cls, pool: Centers, open_columns: Array, columns: Array) -> Plan:
        """Select the open sites of `pool`. The column after its last one holds the outliers."""
        labels = np.full(len(pool.indices) + 1, -1, np.int32)
        labels[open_columns] = np.arange(len(open_columns))
        return cls(pool.take(open_columns), labels[columns])


@dataclass(eq=False)
class CapacitatedSearch:
    """Collects `trials` and, unless `clients` are only a summary, `plans`."""

    problem: Problem
    clients: Clients
    is_summary: bool
    rng: np.random.Generator
    trials: list[Trial] = field(default_factory=list, init=False)  # From the best on.
    plans: list[Plan] = field(default_factory=list, init=False)
    work: float = field(default=0.0, init=False)

    def search_from(self, starts: list[Centers], effort: int) -> list[Trial]:
        """Improve on `starts`, whose numbers of centers are valid. Returns their own trials."""
        listed = sites.get_sites(self.problem)
        if (
            self.problem.is_k_free
            and listed is not None
            and len(listed) <= CAPACITATED_DUAL.max_sites
        ):
            self._add_dual_trials(starts[0], effort)
        trials = [self._add_start(centers) for centers in starts]
        if self.problem.fixed_count < self.problem.k:
            self._try_swaps(effort)
            self._anneal_best_trials(effort)
        return trials

    def _try_swaps(self, effort: int) -> None:
        """Swap one center at a time. Annealing underrates a swap, since it allows no refits.

        Once every center has failed, the remaining work goes to random starts.
        """
        problem = self.problem
        max_work = self.work + CAPACITATED.swap_budget * effort
        failure_count = 0
        for _ in range(CAPACITATED.max_swaps * effort):
            best = self.trials[0]
            k = len(best.centers.indices)
            if self.work > max_work or k == problem.fixed_count or self._has_few_sites(k):
                break
            if failure_count < k - problem.fixed_count:
                max_cost = (1 + CAPACITATED.max_swap_loss / k) * best.cost
                centers = self._propose_swap(best, failure_count)
                self._refine_trial(self._evaluate_centers(centers, None, max_cost), max_cost)
            else:
                fixed = best.centers.take(slice(problem.fixed_count))
                items = self.clients.combine_weights()
                self._add_start(sites.append_random_centers(problem, items, fixed, k, self.rng))
            has_gained = self._get_best_cost() < (1 - CAPACITATED.min_swap_gain) * best.cost
            failure_count = 0 if has_gained else failure_count + 1

    def _propose_swap(self, trial: Trial, rank: int) -> Centers:
        """Move the center of `rank` by loss to a site of high gain, both as the prices predict."""
        problem, (items, demands), (centers, flow, _) = self.problem, self.clients, trial
        prices = flow.prices - flow.prices.min()
        priced_costs = flow.candidates.compute_priced_costs(demands, prices)
        max_cost = 2 * priced_costs.max(initial=0.0, where=priced_costs < np.inf) or 1.0
        priced_costs = np.column_stack([priced_costs, np.full(len(items), max_cost)])
        first, second = np.sort(np.minimum(priced_costs, max_cost))[:, :2].T
        labels = flow.labels
        losses = sum_by_label(labels, second - first + demands * prices[labels], len(prices))
        slots = np.arange(problem.fixed_count, len(centers.indices))
        scores = first.copy() if first.any() else np.ones(len(items))
        rows = draw_by_score(scores, CAPACITATED.swap_draw_count, self.rng)[0]
        pool = problem.objective.initialize_centers(items, rows, self.rng)
        costs = items.weights[:, None] * problem.objective.compute_cost_matrix(items, pool)
        targets = centers.locations.copy()
        best = np.minimum(costs, first[:, None]).sum(axis=0).argmin()
        targets[slots[np.argsort(losses[slots])[rank]]] = pool[best]
        return sites.move_centers(problem, centers, targets)

    def _anneal_best_trials(self, effort: int) -> None:
        assert self.problem.capacities is not None
        if self.problem.capacities.is_per_center:  # A site of a pool would have no limits.
            return
        size, work = self._compute_budget(len(self.trials[0].centers.indices), effort)
        round_count = np.clip(CAPACITATED.round_items // size, 1, CAPACITATED.max_rounds)
        round_count = int(round_count * np.sqrt(effort))
        max_cost = CAPACITATED.max_cost_ratio * self._get_best_cost()
        alternatives = [trial for trial in self.trials[: round_count - 1] if trial.cost <= max_cost]
        for index in range(round_count):
            start = alternatives[index] if index < len(alternatives) else self.trials[0]
            self.anneal_trial(start, work / round_count)

    def improve_plan(self, plan: Plan, effort: int) -> None:
        """Record `plan`, and anneal from it."""
        assert self.problem.capacities is not None
        plan = self._add_plan(plan)
        self._record_trial(trial := self._evaluate_centers(plan.centers, None))
        if not self.problem.capacities.is_per_center:
            work = self._compute_budget(len(plan.centers.indices), effort)[1]
            self.anneal_trial(trial, work, plan.labels)

    def add_trial(self, centers: Centers, prices: Array | None = None) -> Trial:
        """Evaluate `centers`, refit them if they are promising, and record the result."""
        max_cost = CAPACITATED.max_cost_ratio * self._get_best_cost()
        return self._refine_trial(self._evaluate_centers(centers, prices, max_cost), max_cost)

    def _add_start(self, centers: Centers) -> Trial:
        """Like `add_trial` for centers that refits may improve much. Returns their own trial."""
        max_cost = CAPACITATED.max_start_ratio * self._get_best_cost()
        self._refine_trial(trial := self._evaluate_centers(centers, None, max_cost), max_cost)
        return trial

    def _refine_trial(self, trial: Trial, max_cost: float) -> Trial:
        """Record `trial`, after refits while they gain enough, if it costs less than `max_cost`."""
        centers = trial.centers
        for _ in range(CAPACITATED.refinement.max_refits):
            if trial.cost >= max_cost or self._has_few_sites(len(centers.indices)):
                break
            if self.work > CAPACITATED.max_refit_work:
                break
            rows, columns = trial.flow.fractions.nonzero()
            parts = self.clients.take(rows, trial.flow.fractions[rows, columns])
            labels = trial.flow.candidates.centers[rows, columns]
            centers = self._refit_centers(trial.centers, parts, labels)
            if np.array_equal(centers.locations, trial.centers.locations):
                break
            previous, trial = trial, self._evaluate_centers(centers, trial.flow.prices)
            if not trial.cost < previous.cost * (1 - CAPACITATED.refinement.min_gain):
                trial = trial if trial.cost < previous.cost else previous
                break
        self._record_trial(trial)
        return trial

    def anneal_trial(self, trial: Trial, work: float, labels: Array | None = None) -> None:
        """Anneal from the flow of `trial`, or from other `labels` for its centers."""
        pool, model = self._build_model(trial.centers)
        k, pool_size = len(trial.centers.indices), len(pool.indices)
        columns = self._get_pool_columns(trial, pool)
        is_open = np.zeros(len(model.is_fixed), np.bool_)
        prices = np.zeros(len(model.is_fixed))
        is_open[columns] = True
        prices[columns] = trial.flow.prices if trial.cost < np.inf else 0
        labels = columns[trial.flow.labels if labels is None else labels]
        # The flow may use candidates that are too distant for the lists of the pool.
        centers, costs = trial.flow.candidates
        candidates = CandidateLists(
            np.hstack([model.candidates.centers, columns[centers]]),
            np.hstack([model.candidates.costs, costs]),
        )
        limits = self._relax_limits(model.limits, k) if self.is_summary else model.limits
        schedule = Schedule(self._compute_cost_unit(trial), CAPACITATED.temperature, work)
        packing, is_feasible = pack_items(
            model._replace(candidates=candidates, limits=limits),
            Packing(labels, is_open),
            prices,
            schedule,
            self.rng,
        )
        open_rows = np.flatnonzero(packing.is_open[:pool_size])
        if len(open_rows) != k and not (self.problem.is_k_free and len(open_rows)):
            return
        opened = pool.take(open_rows)
        if is_feasible and not self.is_summary:
            opened = self._add_plan(Plan.from_columns(pool, open_rows, packing.labels)).centers
        self.add_trial(opened)

    def _compute_budget(self, k: int, effort: int) -> tuple[int, float]:
        """Return the number of items that count toward the work of the annealing, and that work."""
        size = min(len(self.clients.demands), CAPACITATED.annealed_size.compute_size(k))
        work = effort * min(CAPACITATED.work_per_item * size, CAPACITATED.max_work)
        return size, work * (CAPACITATED.summary_work_fraction if self.is_summary else 1)

    def _add_plan(self, plan: Plan) -> Plan:
        """Record `plan`, after refits that keep its labels."""
        centers = plan.centers
        for _ in range(0 if self._has_few_sites(len(centers.indices)) else CAPACITATED.plan_refits):
            previous, centers = centers, self._refit_centers(centers, self.clients, plan.labels)
            if np.array_equal(centers.locations, previous.locations):
                break
        self.plans.append(Plan(centers, plan.labels))
        return self.plans[-1]

    def _add_dual_trials(self, centers: Centers, effort: int) -> None:
        """Evaluate the sets of sites that the relaxation proposes."""
        pool, model = self._build_model(centers)
        items, demands = self.clients
        costs = self.problem.objective.find_nearest_centers(items, centers.locations)[1]
        costs = items.weights * np.where(costs < np.inf, costs, 0)
        opening_rate = sites.get_opening_costs(self.problem, centers).sum() / (demands.sum() or 1.0)
        max_work = self.work + CAPACITATED_DUAL.evaluation_budget * effort
        for is_open in propose_open_sites(model, costs + opening_rate * demands):
            if self.work < max_work and len(rows := np.flatnonzero(is_open[: len(pool.indices)])):
                self.add_trial(pool.take(rows))

    def _get_best_cost(self) -> float:
        return self.trials[0].cost if self.trials else np.inf

    def _has_few_sites(self, k: int) -> bool:
        """Return whether a pool holds all sites, so that annealing needs no refits or restarts."""
        listed = sites.get_sites(self.problem)
        return listed is not None and len(listed) <= CAPACITATED.few_sites.compute_size(k)

    def _get_limits(self, centers: Centers) -> LoadLimits:
        return sites.get_column_limits(self.problem, centers, self.clients.demands.sum())

    def _evaluate_centers(
        self, centers: Centers, prices: Array | None, max_cost: float = np.inf
    ) -> Trial:
        """Return the trial of `centers`. A cost above `max_cost` may be replaced by inf."""
        costs = AssignmentCosts(self.problem, self.clients, centers.locations)
        opening_cost = sites.get_opening_costs(self.problem, centers).sum()
        is_estimate = prices is not None
        prices = np.zeros(costs.column_count) if prices is None else prices
        limits = self._get_limits(centers)
        flow = find_flow(costs, limits, prices, is_estimate, max_cost - opening_cost)
        self.work += flow.work
        return Trial(centers, flow, flow.cost + opening_cost)

    def _record_trial(self, trial: Trial) -> None:
        """Keep the best few trials. Equal finite costs are taken to mean equal centers."""
        if trial.cost == np.inf or all(other.cost != trial.cost for other in self.trials):
            self.trials.append(trial)
            self.trials.sort(key=lambda other: other.cost)
            del self.trials[CAPACITATED.max_trials :]

    def _refit_centers(self, centers: Centers, clients: Clients, labels: Array) -> Centers:
        labels = np.where(labels < len(centers.indices), labels, np.int32(-1))
        targets = self.problem.refit_centers(clients.items, labels, centers.locations, self.rng)
        loads = sum_by_label(labels, clients.demands, len(targets))
        return sites.move_centers(self.problem, centers, targets, loads)

    def _build_model(self, centers: Centers) -> tuple[Centers, PackingModel]:
        """Return a pool of sites that begins with `centers`, and its model."""
        problem, items = self.problem, self.clients.combine_weights()
        k = len(centers.indices)
        listed = sites.get_sites(problem)
        if listed is not None and len(listed) <= CAPACITATED.all_sites.compute_size(k):
            pool = sites.append_all_sites(problem, centers)
        else:
            size = min(CAPACITATED.pool_size.compute_size(k), k + len(items))
            pool = sites.append_random_centers(problem, items, centers, size, self.rng)
        width = max(CAPACITATED.min_width, CAPACITATED.depth * len(pool.indices) // k)
        candidates = AssignmentCosts(problem, self.clients, pool.locations).select_candidates(width)
        limits = self._get_limits(pool)
        opening_costs = np.zeros(len(limits.capacities))
        opening_costs[: len(pool.indices)] = sites.get_opening_costs(problem, pool)
        is_fixed = np.ones(len(opening_costs), np.bool_)
        is_fixed[problem.fixed_count : len(pool.indices)] = False
        return pool, PackingModel(
            self.clients, candidates, limits, opening_costs, is_fixed, problem.is_k_free
        )

    def _get_pool_columns(self, trial: Trial, pool: Centers) -> Array:
        """Return the column in the pool's model of each column of the flow. Outliers are last."""
        columns = np.arange(len(trial.flow.prices), dtype=np.int32)
        columns[len(trial.centers.indices) :] = len(pool.indices)
        return columns

    def _relax_limits(self, limits: LoadLimits, k: int) -> LoadLimits:
        """Leave enough slack for the whole items of a summary, which stand for divisible ones."""
        assert self.problem.capacities is not None
        if self.problem.is_k_free or not self.problem.capacities.is_uniform:
            return limits
        mean_load = self.clients.demands.sum() * (1 - self.problem.outliers) / k
        slack = CAPACITATED.summary_slack * self.clients.demands.mean()
        is_site = np.arange(len(limits.capacities)) < len(limits.capacities) - bool(
            self.problem.outliers
        )
        return LoadLimits(
            np.minimum(limits.min_loads, mean_load - slack),
            np.maximum(limits.capacities, is_site * (mean_load + slack)),
        )

    def _compute_cost_unit(self, trial: Trial) -> float:
        """Return the mean cost of an item or, if that is 0 or infinite, of a candidate."""
        if 0 < trial.cost < np.inf:
            return trial.cost / len(self.clients.demands)
        costs = trial.flow.candidates.costs
        opening_cost = sites.get_opening_costs(self.problem, trial.centers).sum() / len(costs)
        return float(np.where(costs < np.inf, costs, 0).mean() + opening_cost) or 1.0
