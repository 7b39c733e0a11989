"""Estimate and adjust the number of centers that opening costs justify."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pithset.coresets.pivotal import subsample_items
from pithset.coresets.seeding import propose_centers, seed_centers
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array
from pithset.search.swaps.parameters import OPENING
from pithset.search.swaps.sizing import estimate_refit_work


def estimate_center_count(problem: Problem, items: Items, rng: np.random.Generator) -> int:
    """Double the centers on growing samples, until their opening costs exceed their savings.

    The result is within a factor of about 2, and at most `problem.k`.
    """
    k = max(1, problem.fixed_count)
    best_k, best_key, centers = k, None, None
    while k <= OPENING.max_overshoot * best_k:
        sample = subsample_items(items, OPENING.sample_size.compute_size(k), rng)
        solution = seed_centers(replace(problem, k=k), sample, rng, centers)
        solution = problem.refine_solution(sample, solution, rng, *OPENING.estimate_refinement)
        centers = solution.centers
        if best_key is None or best_key[0] or solution.sort_key < best_key:
            best_k, best_key = len(centers), solution.sort_key
        if len(centers) < k or k == problem.k:
            break
        k = min(2 * k, problem.k)
    return best_k


def adjust_center_count(
    problem: Problem,
    items: Items,
    support: Array | None,
    remove_centers: Callable[[Solution, int], Solution],
    rng: np.random.Generator,
    solution: Solution,
) -> Solution:
    """Add or remove several centers and refit, in steps that halve once neither gains.

    Before a refit, an addition seems to gain too little and a removal to lose too much, so the
    moves of a swap search stop well short of the best number.
    """
    step = math.ceil(OPENING.step_fraction * len(solution.centers))
    max_refits, min_gain = OPENING.step_refinement
    refit_count = int(
        np.clip(
            OPENING.step_work / estimate_refit_work(problem, items),
            OPENING.min_step_refits,
            max_refits,
        )
    )
    solution = problem.refine_solution(items, solution, rng, refit_count, min_gain)
    has_failed = False
    for _ in range(OPENING.max_steps):
        if step > 0:
            draw_count = OPENING.draws_per_center.compute_size(step) // step
            added = propose_centers(problem, items, solution, step, rng, support, draw_count)
            trial = problem.add_centers(items, solution, added) if len(added) else solution
        else:
            count = min(-step, len(solution.centers) - max(1, problem.fixed_count))
            trial = remove_centers(solution, count) if count else solution
        trial = problem.refine_solution(items, trial, rng, refit_count, min_gain)
        if len(trial.centers) != len(solution.centers) and trial.has_lower_cost(solution):
            solution, has_failed = trial, True  # The opposite step would only undo this one.
        elif has_failed and abs(step) == 1:
            break
        else:
            step, has_failed = (int(step / 2), False) if has_failed else (-step, True)
    return solution
