"""Stratified, calibrated sensitivity sampling, and two baselines. All have empirical guarantees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pithset.coresets.ordering import order_spatially
from pithset.coresets.pivotal import (
    compute_inclusion_probabilities,
    draw_by_score,
    draw_independently,
    draw_pivotal_sample,
)
from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.seeding import find_approximate_solution
from pithset.coresets.sensitivity import RING_COUNT, SensitivityModel
from pithset.coresets.thinning import thin_items, thin_without_centers
from pithset.data.groups import sort_by_label
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array


@dataclass(frozen=True, eq=False)
class Sample:
    """Reweighted items, and the index of each in the input."""

    items: Items
    indices: Array


Sampler = Callable[[Problem, Items, SamplingParameters, np.random.Generator], Sample]


def sample_stratified(
    problem: Problem,
    items: Items,
    parameters: SamplingParameters,
    rng: np.random.Generator,
    solution: Solution | None = None,
) -> Sample:
    """Draw by sensitivity, evenly over clusters, rings and coordinates; then thin and calibrate.

    `solution` is an approximate solution for `items`, which is computed if omitted. Before thinning
    and calibration, the sample's cost under fixed centers is unbiased.
    """
    objective = problem.objective
    size = parameters.size
    solution = solution or find_approximate_solution(problem, items, rng)
    centers = solution.centers
    model = SensitivityModel(objective, items, solution)
    # A first stage limits the number of items to order. Dividing the scores by its probabilities
    # makes the product of both stages' probabilities proportional to the scores.
    rows, first_stage = draw_by_score(
        model.compute_scores(), parameters.oversampling_factor * size, rng
    )
    second_stage = compute_inclusion_probabilities(model.compute_scores(rows) / first_stage, size)
    cells = solution.labels[rows] * RING_COUNT + model.compute_rings(rows)
    order, starts = sort_by_label(np.where(second_stage < 1, cells, -1), len(centers) * RING_COUNT)
    if parameters.uses_geometry and len(order):
        embedding = objective.compute_embedding(items.take(rows), centers)
        order_spatially(embedding, second_stage, order, starts)
    drawn = order[draw_pivotal_sample(second_stage[order], size, rng)]
    selected = np.sort(np.concatenate([np.flatnonzero(second_stage >= 1), drawn]))
    indices = rows[selected]
    probabilities = (second_stage * first_stage)[selected]
    sample = items.take(indices, items.weights[indices] / probabilities)
    thinned = thin_items(objective, sample, centers, parameters.max_locations, rng)
    if parameters.calibrate and len(drawn):
        # With fewer items in a cluster than dimensions, matching its moments only skews weights.
        matches_moments = parameters.uses_geometry and size >= len(centers) * items.dimension
        weights = model.calibrate_weights(thinned, indices, probabilities, matches_moments)
        thinned = thinned.replace_weights(weights)
    return Sample(thinned, indices)


def sample_if_large(
    problem: Problem,
    items: Items,
    parameters: SamplingParameters,
    sampler: Sampler,
    rng: np.random.Generator,
) -> tuple[Sample, bool]:
    """Apply `sampler` only if there are too many items. Also return whether nothing was lost."""
    if len(items) > parameters.size and (
        items.has_uniform_weights or np.count_nonzero(items.weights) > parameters.size
    ):
        return sampler(problem, items, parameters, rng), False
    weighted_items = items.take(indices := np.flatnonzero(items.weights))
    thinned = thin_without_centers(problem, weighted_items, parameters.max_locations, rng)
    return Sample(thinned, indices), thinned is weighted_items


def sample_by_sensitivity(
    problem: Problem, items: Items, parameters: SamplingParameters, rng: np.random.Generator
) -> Sample:
    """Draw by sensitivity with replacement. Duplicates merge, so the sample may be smaller."""
    solution = find_approximate_solution(problem, items, rng)
    scores = SensitivityModel(problem.objective, items, solution).compute_scores()
    indices, counts = draw_independently(scores, parameters.size, rng)
    weights = counts * items.weights[indices] * (scores.sum() / parameters.size / scores[indices])
    sample = items.take(indices, weights)
    thinned = thin_items(problem.objective, sample, solution.centers, parameters.max_locations, rng)
    return Sample(thinned, indices)


def sample_uniformly(
    problem: Problem, items: Items, parameters: SamplingParameters, rng: np.random.Generator
) -> Sample:
    """Draw by weight without replacement, from the items in random order."""
    order = rng.permutation(len(items))
    drawn, probabilities = draw_by_score(items.weights[order], parameters.size, rng)
    ascending = np.argsort(order[drawn])
    indices = order[drawn][ascending]
    sample = items.take(indices, items.weights[indices] / probabilities[ascending])
    return Sample(thin_without_centers(problem, sample, parameters.max_locations, rng), indices)
