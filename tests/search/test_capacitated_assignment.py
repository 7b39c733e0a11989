"""Capacitated assignment to fixed centers, against linear and integer programs."""

from dataclasses import replace

import numpy as np
import pytest
from reference import solve_transport_program

import pithset as ps
from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.objectives.capacities import Capacities, LoadLimits
from pithset.search.capacitated import min_cost_flow
from pithset.search.capacitated.min_cost_flow import solve_min_cost_flow
from pithset.search.location_program import Infeasibility
from pithset.search.solver import assign_with_capacities


def assign_points(points, centers, capacities, weights=None, outliers=0.0):
    dataset = read_dataset(np.asarray(points, float), weights, None)
    centers = np.asarray(centers, float).reshape(len(centers), -1)
    problem = build_problem(dataset, FitOptions(len(centers), fixed=centers, outliers=outliers))
    limits = LoadLimits(np.zeros(len(centers)), np.array(capacities, float))
    problem = replace(problem, capacities=Capacities(limits, None))
    return assign_with_capacities(problem, dataset.items)


@pytest.mark.parametrize("noise", [0, 1e-12], ids="noise={}".format)
@pytest.mark.parametrize("weight_sigma", [0, 1], ids="weight_sigma={}".format)
@pytest.mark.parametrize("outliers", [0, 0.05], ids="outliers={}".format)
def test_duplicates_are_assigned_optimally_with_small_flows(
    monkeypatch, noise, weight_sigma, outliers
):
    item_counts = []

    def record_item_count(candidates, *arguments):
        item_counts.append(len(candidates.costs))
        return solve_min_cost_flow(candidates, *arguments)

    monkeypatch.setattr(min_cost_flow, "solve_min_cost_flow", record_item_count)
    rng = np.random.default_rng(0)
    locations = np.indices((3, 3)).reshape(2, -1).T.astype(float)
    indices = rng.integers(9, size=100_000)
    points = locations[indices] + noise * rng.random((100_000, 2))
    weights = rng.lognormal(0, weight_sigma, 100_000)
    centers = locations[[0, 0, 1, 4, 8]]
    capacities = np.full(5, 0.201 * weights.sum())
    solution = assign_points(points, centers, capacities, weights, outliers)
    costs = np.column_stack([np.linalg.norm(locations[:, None] - centers, axis=2), np.zeros(9)])
    capacities = np.append(capacities, outliers * weights.sum())
    expected = solve_transport_program(costs, np.bincount(indices, weights), capacities)
    assert weights @ costs[indices, solution.labels] == pytest.approx(expected, rel=2e-4)
    assert (np.bincount(solution.labels % 6, weights, 6) <= capacities * (1 + 1e-9)).all()
    assert max(item_counts) < 5000


def test_tied_matrix_is_assigned_optimally():
    rng = np.random.default_rng(0)
    patterns = rng.integers(3, size=(30, 4)) + np.arange(4.0)
    patterns[:10, 1] = np.inf
    indices = rng.integers(30, size=20_000)
    expected = solve_transport_program(patterns, np.bincount(indices), np.full(4, 5000))
    assert ps.kmedian(ps.Matrix(patterns[indices]), 4, capacity=5000).cost == round(expected)


def test_assignment_uses_nearest_centers_that_fit():
    assert assign_points([0, 1, 9], [0, 10], [2, 1]).labels.tolist() == [0, 0, 1]


def test_assignment_respects_each_capacity():
    assert assign_points([0, 1, 2, 9], [0, 10], [1, 3]).labels.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "weights",
    [[1, 1, 11], [5, 5, 5], [4, 4, 4]],
    ids=["oversized item", "excess total demand", "no packing"],
)
def test_infeasible_assignment_returns_proof(weights):
    assert assign_points([0, 1, 2], [0, 2], [6, 6], weights) == Infeasibility(("capacity",))


def test_assignment_labels_an_oversized_item_as_an_outlier():
    solution = assign_points([0, 1, 2, 3], [0, 3], [2, 2], [1, 3, 1, 1], outliers=0.5)
    assert (solution.labels.tolist(), solution.cost) == ([0, -1, 1, 1], 1)


def test_assignment_labels_no_outlier_at_distance_zero():
    solution = assign_points(np.zeros(5000), [0, 0], [3000, 3000], outliers=0.1)
    assert solution.labels.min() == 0


@pytest.mark.parametrize("seed", range(6), ids="seed={}".format)
def test_assignment_is_near_the_integer_optimum(seed):
    rng = np.random.default_rng(seed)
    points = rng.random(20)
    centers = rng.random(3)
    weights = rng.integers(1, 9, 20).astype(float)
    capacities = weights.sum() * np.array([0.2, 0.3, 0.55, 0.1 * (seed % 2)])
    costs = np.column_stack([abs(points[:, None] - centers), np.zeros(20)])
    solution = assign_points(points, centers, capacities[:3], weights, 0.1 * (seed % 2))
    expected = solve_transport_program(costs, weights, capacities, integrality=1)
    assert solution.cost == pytest.approx(expected, rel=0.01)
    assert (np.bincount(solution.labels % 4, weights, 4) <= capacities * (1 + 1e-9)).all()
