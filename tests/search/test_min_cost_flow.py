"""The minimum-cost flow against linear programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import compute_distances, solve_transport_program

from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.objectives.capacities import LoadLimits
from pithset.search.capacitated.candidate_lists import AssignmentCosts, CandidateLists, Clients
from pithset.search.capacitated.min_cost_flow import find_flow, solve_min_cost_flow


def solve_dense_flow(costs, weights, capacities, prices, min_loads=0):
    order = np.argsort(costs + prices, axis=1)
    weighted_costs = np.take_along_axis(costs, order, 1) * weights[:, None]
    limits = LoadLimits(min_loads + np.zeros(len(capacities)), capacities)
    candidates = CandidateLists(order.astype(np.int32), weighted_costs)
    return solve_min_cost_flow(candidates, weights, limits, prices)


def compute_loads(flow, weights):
    amounts = flow.fractions * weights[:, None]
    return np.bincount(flow.candidates.centers.ravel(), amounts.ravel(), len(flow.prices))


@given(st.integers(0, 10_000), st.floats(1, 1.5))
def test_flow_cost_matches_linear_program(seed, slack):
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 20, (25, 5)).astype(float)
    weights = rng.random(25)
    capacities = rng.dirichlet(np.ones(5)) * weights.sum() * slack
    flow = solve_dense_flow(costs, weights, capacities, rng.random(5) * 5)
    assert flow.cost == pytest.approx(solve_transport_program(costs, weights, capacities))


@settings(max_examples=max(150, settings().max_examples))
@given(
    seed=st.integers(0, 2**32),
    cost_levels=st.sampled_from([2, 5, 10**9]),
    distinct_count=st.sampled_from([2, 6, 40]),
    missing_fraction=st.sampled_from([0, 0.3]),
    weight_sigma=st.sampled_from([0, 1, 30]),
    weight_scale=st.sampled_from([1e-290, 0.1, 1, 1e60]),
    slack=st.sampled_from([1, 1.01, 3]),
    price_scale=st.sampled_from([0, 1, 1e20]),
)
def test_flow_is_optimal_with_ties_missing_routes_and_extreme_weights(
    seed,
    cost_levels,
    distinct_count,
    missing_fraction,
    weight_sigma,
    weight_scale,
    slack,
    price_scale,
):
    rng = np.random.default_rng(seed)
    k = rng.integers(1, 8)
    costs = rng.integers(cost_levels, size=(distinct_count, k)) / cost_levels
    costs[rng.random(costs.shape) < missing_fraction] = np.inf
    costs = costs[rng.integers(distinct_count, size=40)]
    weights = rng.lognormal(0, weight_sigma, 40)
    weights = np.maximum(weights / weights.max(), 1e-25)
    capacities = rng.dirichlet(np.full(k, 5)) * weights.sum() * slack
    expected = solve_transport_program(costs, weights, capacities)
    prices = price_scale * rng.random(k)
    flow = solve_dense_flow(costs, weights * weight_scale, capacities * weight_scale, prices)
    assert (flow.cost == np.inf) == (expected is None)
    if expected is not None:
        assert flow.cost / weight_scale == pytest.approx(expected, abs=1e-6)
        assert flow.fractions.sum(axis=1) == pytest.approx(np.ones(40), rel=1e-7)
        assert (compute_loads(flow, weights) <= capacities + 1e-10 * weights.sum()).all()


@given(st.integers(0, 10_000), st.floats(0.5, 1), st.sampled_from([0, 5]))
def test_flow_with_min_loads_matches_linear_program(seed, fill, price_scale):
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 20, (25, 5)).astype(float)
    weights = rng.random(25)
    loads = rng.dirichlet(np.ones(5)) * weights.sum()
    prices = price_scale * rng.normal(size=5)
    flow = solve_dense_flow(costs, weights, 1.3 * loads, prices, fill * loads)
    expected = solve_transport_program(costs, weights, 1.3 * loads, fill * loads)
    assert flow.cost == pytest.approx(expected)
    assert (compute_loads(flow, weights) >= fill * loads - 1e-9).all()


def test_candidate_lists_grow_until_flow_is_optimal():
    rng = np.random.default_rng(0)
    points, centers, capacities = rng.random((120, 2)) ** 4, rng.random((40, 2)), np.full(40, 3.1)
    dataset = read_dataset(points, None, None)
    clients = Clients(dataset.items, np.ones(120))
    costs = AssignmentCosts(build_problem(dataset, FitOptions(40)), clients, centers)
    flow = find_flow(costs, LoadLimits(np.zeros(40), capacities), np.zeros(40))
    expected = solve_transport_program(compute_distances(points, centers), np.ones(120), capacities)
    assert flow.cost == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("residual", [3e-14, 1e-9], ids="residual={}".format)
def test_flow_augments_through_center_with_tiny_capacity(residual):
    # Center 1 takes `residual` of the item, and then lies on a shortest path to center 2.
    costs = np.array([[0.1, 0.2, 1.1]])
    flow = solve_dense_flow(costs, np.array([2.0]), np.array([1, residual, 1]), np.zeros(3))
    assert flow.cost == pytest.approx(1.2)
