"""Sparse items with a proof: the transport cost, the bounds on the optimum, and their use."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import diags_array
from scipy.spatial.distance import cdist

import pithset as ps
from pithset.coresets import ring_sampling
from pithset.coresets.transport_thinning import thin_by_transport
from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.search.bounds.uncertain_items import bound_uncertain_optimum


def compute_costs(items, centers, metric):
    """Return each item's weighted cost at each center, in extended precision."""
    locations = items.locations.astype(np.longdouble)[:, None]
    centers = centers.astype(np.longdouble)
    if metric == "haversine":
        sines = np.sin(np.radians(locations - centers) / 2) ** 2
        cosines = np.cos(np.radians(locations[..., 0])) * np.cos(np.radians(centers[:, 0]))
        distances = 2 * 6371.0088 * np.arcsin(np.sqrt(sines[..., 0] + cosines * sines[..., 1]))
    else:
        distances = np.linalg.norm(locations - centers, 1 if metric == "manhattan" else 2, axis=2)
    sums = np.add.reduceat(distances * items.probabilities[:, None], items.starts[:-1])
    return items.weights[:, None] * sums


@st.composite
def draw_problems(draw):
    """Return a problem with k = 2 and its items, at an extreme scale and offset."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    metric = draw(st.sampled_from(["euclidean", "manhattan", "haversine"]))
    dimension = 2 if metric == "haversine" else draw(st.sampled_from([1, 2, 3, 8]))
    ids = np.repeat(np.arange(5), rng.integers(1, 30, 5))
    spread = draw(st.sampled_from([1e-6, 0.2, 5]))
    offsets = rng.normal(size=(len(ids), dimension)).round(draw(st.sampled_from([0, 9])))
    locations = rng.normal(size=(5, dimension))[ids] + spread * offsets
    if metric == "haversine":
        locations = locations * draw(st.sampled_from([1e-7, 1])) + [60, 180]
    else:
        locations += draw(st.sampled_from([0, 5e6, 1e13]))
        locations *= draw(st.sampled_from([1e-100, 1, 1e100]))
    probabilities = rng.random(len(ids)) ** draw(st.sampled_from([0, 1, 40])) / 30
    weights = rng.lognormal(0, 2, 5) * draw(st.sampled_from([1e-100, 1, 1e100]))
    dataset = read_dataset(ps.Uncertain.from_rows(ids, locations, probabilities), weights, metric)
    return build_problem(dataset, FitOptions(2)), dataset.items


def compute_pair_costs(costs):
    """Return the total cost of every pair of centers."""
    return np.minimum(costs[:, :, None], costs[:, None, :]).sum(axis=0)


@given(draw_problems(), st.sampled_from([1e-9, 0.01, 0.1, 3]))
def test_transport_cost_bounds_error_at_every_pair_of_locations(case, fraction):
    problem, items = case
    metric = problem.objective.metric.name
    centers = np.vstack([items.locations, items.compute_expectation(items.locations)])
    expected = compute_pair_costs(compute_costs(items, centers, metric))
    max_cost = fraction * float(expected.min())
    thinned = thin_by_transport(problem, items, max_cost, np.random.default_rng(0))
    if thinned is None:
        assert fraction < 3 or expected.min() == 0 or items.location_count == len(items)
        return
    errors = abs(compute_pair_costs(compute_costs(thinned.items, centers, metric)) - expected)
    assert thinned.transport_cost <= max_cost
    assert (errors <= thinned.weight_error * expected + thinned.transport_cost).all()


@settings(max_examples=settings().max_examples // 4)
@given(draw_problems())
def test_bound_is_below_cost_of_every_partition(case):
    problem, items = case
    metric = problem.objective.metric.name
    # The optimal centers are the medians of the two parts of some partition.
    centers = [items.locations]
    for mask in itertools.product([False, True], repeat=5):
        if any(mask):
            part = items.take(np.flatnonzero(mask)).flatten()
            center = part.locations[:1].copy()
            for _ in range(10):
                center = problem.objective.metric.update_medians(
                    part, np.zeros(len(part), np.int32), center
                )
            centers.append(center)
    min_cost = compute_pair_costs(compute_costs(items, np.vstack(centers), metric)).min()
    assert 0 <= bound_uncertain_optimum(problem, items) <= min_cost


@pytest.fixture(scope="module")
def draws():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(60, 1, 2)) + 20 * rng.integers(2, size=(60, 1, 1)) + 5e6
    return means + rng.normal(size=(60, 1000, 2)) / 5


@pytest.mark.parametrize("method", ["lss-metric", "lss-euclidean"])
def test_eps_thins_items_with_certified_bound(draws, method):
    items = ps.Uncertain.from_draws(draws)
    summary = ps.coreset(items, 2, eps=0.1, method=method, max_locations=100)
    assert np.diff(summary.data.starts).max() <= 100
    assert summary.guarantee.startswith("Certified")
    assert "at most 0.1 of any cost with 2 centers" in summary.guarantee
    centers = ps.kmedian(summary, 2).centers
    cost = np.array([cdist(item, centers).mean(axis=0).min() for item in draws]).sum()
    assert abs(ps.cost(summary, centers) - cost) <= summary.bound[1] <= 0.1 * cost


def test_small_max_locations_forfeits_proof(draws):
    items = ps.Uncertain.from_draws(draws[:10])
    summary = ps.coreset(items, 1, eps=0.001, method="lss-metric", max_locations=4)
    assert np.diff(summary.data.starts).max() <= 4
    assert (summary.guarantee[:9], summary.bound) == ("Empirical", None)


def test_drawn_items_are_thinned_within_half_of_eps(draws, monkeypatch):
    requested_eps = []

    def return_few_draws(problem, items, partition, eps, *_):
        requested_eps.append(eps)
        return 3

    monkeypatch.setattr(ring_sampling, "compute_draws_for_eps", return_few_draws)
    items = ps.Uncertain.from_draws(draws[:, :100])
    summary = ps.coreset(items, 1, eps=0.02, method="lss-euclidean")
    assert (requested_eps, summary.guarantee[:13], summary.bound) == ([0.01], "Probabilistic", None)
    assert len(summary) < 60
    assert np.diff(summary.data.starts).max() < 100
    kept_locations = np.split(summary.data.locations, summary.data.starts[1:-1])
    distances = [
        cdist(draws[index, :100], kept).min(axis=1).mean()
        for index, kept in zip(summary.indices, kept_locations, strict=True)
    ]
    assert summary.weights @ distances <= 0.01 * ps.kmedian(items, 1).cost


def test_eps_thins_items_on_graph():
    graph = ps.Graph(diags_array(np.ones(599), offsets=1, shape=(600, 600)).tocsr())
    vertices = np.arange(0, 580, 20)[:, None] + np.arange(20)
    items = ps.Uncertain.from_draws(vertices[:, :, None])
    summary = ps.coreset(items, 1, eps=0.9, method="lss-metric", metric=graph)
    assert len(summary.data.locations) < vertices.size / 2
    assert summary.guarantee.startswith("Probabilistic")
    for center in range(0, 600, 13):
        cost = np.abs(vertices - center).mean(axis=1).sum()
        assert abs(ps.cost(summary, [center]) - cost) <= summary.bound[1] <= 0.9 * cost


def test_chen_keeps_all_locations(draws):
    summary = ps.coreset(ps.Uncertain.from_draws(draws), 2, eps=0.1, method="chen")
    assert summary.bound == (0, 0)
