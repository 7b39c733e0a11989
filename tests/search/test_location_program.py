"""Problems that combine the location options, against an independent integer program."""

from dataclasses import replace

import numpy as np
import pytest
from location_problems import (
    check_location_fit,
    compute_location_optimum,
    generate_location_problem,
)

import pithset as ps
from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.objectives.solution import build_solution
from pithset.search import location_program, solver
from pithset.search.verification import find_violations


def compare_with_optimum(seed, max_gap):
    problem = generate_location_problem(seed, max_client_count=14)
    if (expected := compute_location_optimum(problem)) is None:
        with pytest.raises((ps.CapacityError, ps.UnreachableError)) as error:
            problem.solve()
        assert error.value.is_infeasible
    else:
        check_location_fit(problem, fit := problem.solve())
        assert 1 - 1e-6 <= fit.cost / expected <= 1 + max_gap


@pytest.mark.parametrize("seed", range(20), ids="seed={}".format)
def test_small_problem_is_solved_or_proved_infeasible(seed):
    compare_with_optimum(seed, max_gap=0.002)


@pytest.mark.parametrize("seed", range(20, 32), ids="seed={}".format)
def test_search_is_near_optimum_without_improvement_by_highs(seed, monkeypatch):
    parameters = location_program.PROGRAM._replace(max_small_items=0)
    monkeypatch.setattr(location_program, "PROGRAM", parameters)
    compare_with_optimum(seed, max_gap=0.01)


@pytest.mark.parametrize("seed", range(32, 40), ids="seed={}".format)
def test_last_resort_solves_problem_on_which_search_fails(seed, monkeypatch):
    monkeypatch.setattr(solver, "solve_capacitated", lambda *arguments: None)
    compare_with_optimum(seed, max_gap=0.002)


def test_last_resort_places_free_centers(monkeypatch):
    monkeypatch.setattr(solver, "solve_capacitated", lambda *arguments: None)
    fit = ps.kmedian([0, 1, 10, 11], 2, demand=[3, 3, 1, 1], capacity=4)
    assert (fit.loads.tolist(), fit.cost) == ([4, 4], pytest.approx(20))


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_last_resort_places_free_centers_between_items(metric, monkeypatch):
    monkeypatch.setattr(solver, "solve_capacitated", lambda *arguments: None)
    points = [[0, 10], [0, 12], [0, 14], [0, 16]]
    max_distance = 1.01 * ps.cost(points[:1], [[0, 11]], metric=metric)
    options = {"weights": [9, 1, 1, 1], "demand": 1, "capacity": 2, "metric": metric}
    fit = ps.kmedian(points, 2, max_distance=max_distance, **options)
    assert fit.distances.max() <= max_distance
    assert fit.loads.tolist() == [2, 2]


def test_failure_beyond_size_limit_claims_no_proof(monkeypatch):
    monkeypatch.setattr(location_program, "PROGRAM", location_program.PROGRAM._replace(max_pairs=0))
    with pytest.raises(ps.CapacityError, match="one may exist") as error:
        ps.kmedian([0, 1, 2], 2, weights=[4, 4, 3], capacity=6)
    assert not error.value.is_infeasible


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"capacity": 6, "min_load": 1, "max_distance": 50}, "satisfies capacity=6 without"),
        ({"capacity": 9, "min_load": 5}, "satisfies min_load=5 without"),
        ({"capacity": 7, "max_distance": 2}, "satisfies capacity=7 and max_distance=2 without"),
        (
            {"capacity": 7, "max_distance": 2, "service_level": 0.9},
            "satisfies capacity=7 and service_level=0.9 within max_distance=2 without",
        ),
    ],
)
def test_proof_names_only_binding_constraints(options, expected):
    with pytest.raises(ps.CapacityError, match=expected) as error:
        ps.kmedian([0, 1, 10], 2, weights=[4, 4, 3], candidates=[0, 10, 99], **options)
    assert error.value.is_infeasible


@pytest.mark.parametrize(
    ("options", "centers", "labels", "expected"),
    [
        ({"capacity": 2, "min_load": 2, "max_distance": 1}, [0, 10], [0, 0, 1, 1], []),
        ({}, [0, 1, 10], [0, 1, 2, 2], ["k"]),
        ({"fixed": [1]}, [0, 10], [0, 0, 1, 1], ["fixed"]),
        ({"capacity": 2}, [0, 10], [0, 1, 1, 1], ["capacity"]),
        ({"min_load": 2}, [0, 10], [0, 1, 1, 1], ["min_load"]),
        ({"capacity": 2}, [0, 9], [0, 0, 1, 1], ["candidates"]),
        ({"capacity": [2, 2, 2]}, [0, 0], [0, 0, 1, 1], ["candidates"]),
        ({"capacity": 2, "outliers": 0.3}, [0, 10], [0, -1, -1, 1], ["outliers"]),
        ({"max_distance": 1, "service_level": 0.8}, [0, 10], [0, 1, 1, 1], ["service_level"]),
        ({"max_distance": 1, "capacity": 3}, [0, 10], [0, 1, 1, 1], ["routes", "service_level"]),
    ],
)
def test_verification_names_violated_constraints(options, centers, labels, expected):
    dataset = read_dataset([0, 1, 10, 11], None, None)
    problem = build_problem(dataset, FitOptions(2, candidates=[0, 1, 10], **options))
    centers, labels = np.array(centers, float)[:, None], np.array(labels, np.int32)
    costs = problem.objective.compute_assigned_costs(dataset.items, labels, centers)
    solution = build_solution(dataset.items, centers, labels, costs)
    assert find_violations(problem, dataset.items, solution) == expected


def test_fit_rejects_invalid_solution_of_solver(monkeypatch):
    def overload_center(problem, items, best, effort):
        return replace(best, labels=np.zeros(len(items), np.int32))

    monkeypatch.setattr(solver, "improve_small_solution", overload_center)
    with pytest.raises(RuntimeError, match="violates capacity"):
        ps.kmedian([0, 1, 10, 11], 2, capacity=2)
