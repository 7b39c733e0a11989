"""The certificates of cells against exact arithmetic, at extreme scales and offsets."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from exact_arithmetic import (
    compute_exact_cost,
    compute_exact_distances,
    generate_extreme_points,
    generate_extreme_weights,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import METRICS, compute_distances
from scipy.optimize import linprog

import pithset as ps
from pithset.coresets.cell_costs import bound_cost_above
from pithset.coresets.cells import CellBuilder
from pithset.data.items import Items
from pithset.metrics.registry import get_metric
from pithset.metrics.tangent_planes import bound_hinge, compute_hinge_slopes
from pithset.objectives.registry import get_objective_class
from pithset.search.bounds.box_gains import BoxGains

pytestmark = pytest.mark.filterwarnings("ignore::pithset.FewCentersWarning")
seeds = st.integers(0, 2**32 - 1)
problems = st.sampled_from([*((metric, "kmedian") for metric in METRICS), ("euclidean", "kmeans")])
fewer_examples = settings(max_examples=settings().max_examples // 3)


def generate_data(rng, count, metric, objective):
    """Return extreme points and weights, whose costs are finite."""
    points = generate_extreme_points(
        rng, count, metric, rng.integers(1, 4) + (metric == "haversine")
    )
    if metric == "haversine" and rng.random() < 0.3:  # Cells that span the globe.
        points = rng.uniform((-90, -360), (90, 360), (count, 2))
    weights = generate_extreme_weights(rng, count)
    return points, weights / weights.max() if objective == "kmeans" else weights


def build_summary(rng, points, weights, min_size, **options):
    """Return a few cells, built at once or by repeated merges."""
    parts = np.array_split(np.arange(len(points)), rng.choice([1, 4]))
    size = int(rng.integers(min_size, 6))
    first, *others = (
        ps.coreset(points[rows], 2, method="cells", size=size, weights=weights[rows], **options)
        for rows in parts
    )
    for other in others:
        first = ps.merge(first, other, size=size)
    return first


def draw_adversarial_centers(rng, points, summary, metric, count):
    """Return points, means, their mirror images and antipodes, and pairs that bisect a cell."""
    means = rng.choice(summary.data, 4)
    others = rng.choice(points, 4).astype(float)
    offsets = (others - means) * rng.choice([1e-3, 1, 30])
    pool = np.vstack([means + offsets, means - offsets, means, others])
    if metric == "haversine":
        antipodes = np.column_stack([-pool[:, 0], pool[:, 1] % 360 - 180])
        pool = np.clip(np.vstack([pool, antipodes]), (-90, -360), (90, 360))
    return pool[[0, 4, 1, 5][:count]] if rng.random() < 0.3 else rng.choice(pool, count)


@given(st.floats(-1.2, 1.2), st.floats(0, 1))
@fewer_examples
def test_hinge_bound_exceeds_worst_distribution(value, deviation):
    support = np.linspace(-1, 1, 101)
    worst = linprog(
        -np.maximum(value + support, 0),
        [support**2],
        [deviation**2],
        [support**0, support],
        [1, 0],
    )
    bound = bound_hinge(value, 1.0, deviation, *compute_hinge_slopes(deviation))
    assert -worst.fun - 1e-5 <= bound <= -worst.fun + 0.05


@given(seeds, problems)
def test_interval_contains_exact_cost(seed, problem):
    metric, objective = problem
    rng = np.random.default_rng(seed)
    points, weights = generate_data(rng, 12, metric, objective)
    summary = build_summary(rng, points, weights, 1, metric=metric, objective=objective)
    for count in 1, 2, 4:
        centers = draw_adversarial_centers(rng, points, summary, metric, count)
        distances = compute_exact_distances(points, centers, metric).min(axis=1)
        costs = distances ** (2 if objective == "kmeans" else 1)
        estimate = summary.estimate_cost(centers)
        assert estimate.low <= compute_exact_cost(costs, weights) <= estimate.high
        trimmed = bound_cost_above(summary._get_objective(), summary._get_cells(), centers, 0.25)
        assert compute_exact_cost(costs, weights, 0.25) <= trimmed


@given(seeds, problems)
@fewer_examples
def test_bounds_of_summary_hold_for_data(seed, problem):
    metric, objective = problem
    power = 2 if objective == "kmeans" else 1
    rng = np.random.default_rng(seed)
    points, weights = generate_data(rng, 8, metric, objective)
    summary = build_summary(rng, points, weights, 3, metric=metric, objective=objective)
    sites = draw_adversarial_centers(rng, points, summary, metric, 4)
    data_costs = compute_exact_distances(points, sites, metric) ** power
    summary_costs = compute_exact_distances(summary.data, sites, metric) ** power
    relative, absolute = map(Fraction, summary.bound)
    outliers = rng.choice([0, 0.25])
    candidates = sites if rng.random() < 0.5 else None
    bound = ps.lower_bound(summary, 2, outliers=outliers, candidates=candidates)
    for pair in map(list, itertools.combinations(range(4), 2)):
        expected = compute_exact_cost(data_costs[:, pair].min(axis=1), weights)
        actual = compute_exact_cost(summary_costs[:, pair].min(axis=1), summary.weights)
        assert abs(actual - expected) <= relative * expected + absolute
        assert bound <= compute_exact_cost(data_costs[:, pair].min(axis=1), weights, outliers)


@given(seeds, problems, st.sampled_from(["points", "cells", "uncertain"]))
def test_box_bound_exceeds_gain_of_every_center(seed, problem, kind):
    metric, name = problem
    power = 2 if name == "kmeans" else 1
    objective = get_objective_class(name)(get_metric(metric))
    rng = np.random.default_rng(seed)
    scale = rng.choice([0.01, 1, 30])
    points = np.clip(rng.uniform(-80, 80, 2) + scale * rng.normal(size=(300, 2)), -90, 90)
    points[:, 1] *= 2
    items, moments = Items(points, rng.lognormal(size=300)), None
    weights, labels = items.weights, np.arange(300)
    if kind == "cells":
        builder = CellBuilder(objective, items)
        items, moments = builder.build_cells(int(rng.choice([3, 80])))
        order = builder.tree.table[-1].astype(int)
        labels[order] = np.repeat(np.arange(len(items)), np.diff(builder.tree.get_starts()))
    elif kind == "uncertain" and power == 1:
        items = Items(points, weights[:100], np.arange(0, 301, 3), np.full(300, 1 / 3))
        weights, labels = items.weights, labels[:100]
    unit = np.median(compute_distances(points, points[:1], metric)) ** power
    prices = unit * rng.uniform(0.1, 2) * rng.uniform(0.5, 1, len(items))
    box_gains = BoxGains(objective, items, moments)
    box_gains.set_multipliers(prices * items.weights)
    for size in scale * np.array([0, 0.03, 1, 10]):
        box = rng.choice(points) + size * rng.uniform(size=(2, 2)) * [[-1], [1]]
        box = np.clip(box, (-90, -180), (90, 180))
        centers = box[0] + (box[1] - box[0]) * rng.uniform(-0.2, 1.2, (200, 2)).clip(0, 1)
        costs = compute_distances(points, centers, metric) ** power
        costs = costs.reshape(len(weights), -1, 200).mean(axis=1)
        expected = (weights @ np.maximum(prices[labels, None] - costs, 0)).max()
        actual = box_gains.bound_gains(box_gains.shrink_boxes(box[None]))[0].max(initial=0)
        assert actual >= expected * (1 - 1e-7)
