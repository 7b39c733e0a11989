"""Search for the centers at which a summary's cost has the largest relative error."""

from dataclasses import dataclass

import numpy as np

from pithset.coresets.pivotal import draw_by_score, subsample_items
from pithset.coresets.seeding import seed_centers
from pithset.coresets.sensitivity import compute_total_moments
from pithset.data.groups import divide_or_zero, sum_by_label
from pithset.data.items import Items
from pithset.metrics.base import compute_row_norms
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.parameters import DISTORTION
from pithset.search.swaps.local_search import LocalSearch


def search_distortion(
    problem: Problem, data: Items, summary: Items, effort: int, rng: np.random.Generator
) -> float:
    """Return the largest |cost(summary) / cost(data) - 1| found, a lower bound on the worst."""
    search = _DistortionSearch(problem, data, summary, rng)
    max_error = 0.0
    for _ in range(effort):
        starts = search.generate_starts()
        order = np.argsort([search.evaluate_centers(centers).error for centers in starts])
        for sign, indices in ((1, order[-2:]), (-1, order[:2])):
            for index in indices:
                max_error = max(max_error, search.maximize_error(starts[index], sign))
    return float(max_error)


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """The assignments of the data and of the summary to the same centers."""

    on_data: Solution
    on_summary: Solution

    @property
    def error(self) -> float:
        """The signed relative error of the summary's cost."""
        exact, estimate = (
            np.inf if solution.unreachable_count else solution.cost
            for solution in (self.on_data, self.on_summary)
        )
        if exact == estimate:
            return 0.0
        return estimate / exact - 1 if exact > 0 else np.inf


@dataclass(frozen=True, eq=False)
class _DistortionSearch:
    problem: Problem
    data: Items
    summary: Items
    rng: np.random.Generator

    def evaluate_centers(self, centers: Array) -> _Evaluation:
        return _Evaluation(
            self.problem.assign_items(self.data, centers),
            self.problem.assign_items(self.summary, centers),
        )

    def generate_starts(self) -> list[Array]:
        """Return sets of centers at which summaries tend to have large errors.

        They are local optima, random seedings, subsets of an optimum, and extreme summary items.
        """
        problem = self.problem
        summary = self.summary
        rng = self.rng
        data_sample = subsample_items(
            self.data, DISTORTION.data_sample_size.compute_size(problem.k), rng
        )
        summary_sample = subsample_items(
            summary, DISTORTION.summary_sample_size.compute_size(problem.k), rng
        )
        samples = summary_sample, data_sample
        starts = [LocalSearch(problem, items).solve(rng).centers for items in samples]
        starts += [seed_centers(problem, items, rng).centers for items in samples for _ in range(2)]
        if len(best := starts[0]) > 1:
            omitted = rng.permutation(len(best))[: DISTORTION.omission_count]
            starts += [np.delete(best, index, axis=0) for index in omitted]
            starts += [best[rng.permutation(len(best))[:count]] for count in (1, len(best) // 2)]
        costs = problem.assign_items(summary, best).compute_capped_costs()
        return starts + [
            problem.objective.initialize_centers(summary, np.argsort(-scores)[: problem.k], rng)
            for scores in (summary.weights, summary.weights * costs, costs)
        ]

    def maximize_error(self, start: Array, sign: int) -> float:
        """Return the largest `sign * error` that gradient steps and swaps find from `start`."""
        best = self.evaluate_centers(start)
        step_size = DISTORTION.initial_step_size
        for step in range(1, DISTORTION.step_count + 1):
            centers = (
                self._follow_gradient(best, sign * step_size)
                if step % DISTORTION.swap_period
                else None
            )
            trial = self.evaluate_centers(self._swap_center(best) if centers is None else centers)
            is_better = sign * trial.error > sign * best.error
            if centers is not None:
                step_size *= DISTORTION.step_growth if is_better else DISTORTION.step_decay
            best = trial if is_better else best
        return sign * best.error

    def _follow_gradient(self, evaluation: _Evaluation, step_size: float) -> Array | None:
        """Move each center by `step_size` cluster radii. Returns None if there is no gradient."""
        objective = self.problem.objective
        solution = evaluation.on_data
        centers = solution.centers
        summary_moments = objective.compute_moments(
            self.summary, evaluation.on_summary.labels, centers
        )
        if summary_moments is None or not np.isfinite(evaluation.error):
            return None
        data_moments = compute_total_moments(objective, self.data, solution)
        gradient = (1 + evaluation.error) * data_moments[:, 0] - summary_moments[:, 0]
        loads = sum_by_label(solution.labels, self.data.weights, len(centers))
        costs = sum_by_label(solution.labels, self.data.weights * solution.costs, len(centers))
        radii = divide_or_zero(costs, loads) ** (1 / objective.power)
        scales = (
            step_size * radii / np.where(gradient.any(axis=1), compute_row_norms(gradient), np.inf)
        )
        return objective.move_centers(centers, gradient * scales[:, None]).astype(centers.dtype)

    def _swap_center(self, evaluation: _Evaluation) -> Array:
        """Move a random center to a summary item that is drawn by cost."""
        centers = evaluation.on_data.centers.copy()
        rows, _ = draw_by_score(
            evaluation.on_summary.compute_seeding_weights(self.summary), 1, self.rng
        )
        if len(rows):
            added = self.problem.objective.initialize_centers(self.summary, rows, self.rng)
            centers[self.rng.integers(len(centers))] = added[0]
        return centers
