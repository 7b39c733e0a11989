"""Opening costs, service levels and re-planning, against integer programs and brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from planning_reference import (
    INPUT_KINDS,
    assert_valid_plan,
    compute_planning_optimum,
    draw_options,
    generate_instance,
)
from reference import compute_distances, generate_points
from scipy.sparse import csr_array

import pithset as ps
from pithset.inputs.dataset import read_dataset
from pithset.inputs.problem import FitOptions, build_problem
from pithset.search.verification import find_violations


@pytest.mark.parametrize("seed", range(48))
def test_combined_options_match_integer_program(seed, monkeypatch):
    # The search itself is under test, so HiGHS does not improve its result.
    monkeypatch.setattr(
        "pithset.search.solver.improve_small_solution", lambda _, items, solution, effort: solution
    )
    rng = np.random.default_rng(seed)
    instance = generate_instance(INPUT_KINDS[seed % len(INPUT_KINDS)], rng)
    options = draw_options(instance, rng)
    if (optimum := compute_planning_optimum(instance, **options)) is None:
        with pytest.raises(ps.UnreachableError, match="max_distance") as error:
            instance.solve(**options)
        assert error.value.is_infeasible
        return
    fit = instance.solve(**options)
    assert_valid_plan(instance, fit, **options)
    assert optimum * (1 - 1e-9) <= fit.cost <= optimum * 1.01


@pytest.mark.parametrize("k", [None, 2, 7])
@pytest.mark.parametrize("is_per_site", [False, True])
def test_lower_bound_with_opening_costs_brackets_optimum(k, is_per_site):
    rng = np.random.default_rng(1)
    instance = generate_instance("points", rng, 40, 12)
    opening_cost = rng.uniform(5, 90, 12 if is_per_site else None)
    optimum = compute_planning_optimum(instance, k, opening_cost)
    options = {"weights": instance.weights, "opening_cost": 3 * opening_cost, "unit_cost": 3}
    assert 0.98 <= ps.lower_bound(ps.Matrix(instance.costs), k, **options) / (3 * optimum) <= 1


@pytest.mark.parametrize("opening_cost", [0.3, 3, 300])
def test_lower_bound_with_free_k_brackets_univariate_optimum(opening_cost):
    values = np.random.default_rng(0).exponential(size=60)
    # Univariate k-median has an exact algorithm.
    optimum = min(ps.kmedian(values, k).cost + k * opening_cost for k in range(1, 25))
    assert ps.kmedian(values, opening_cost=opening_cost).cost <= 1.01 * optimum
    assert 0.97 * optimum <= ps.lower_bound(values, opening_cost=opening_cost) <= optimum


def test_sites_at_one_location_keep_their_opening_costs():
    options = {"candidates": [0, 0, 0, 10], "opening_cost": [7, 1, 2, 50]}
    assert ps.kmedian([0, 10], **options).center_indices.tolist() == [1]
    fit = ps.kmedian([0, 10], 2, **options)
    assert (fit.center_indices.tolist(), fit.cost) == ([1, 2], 13)
    assert 12.9 < ps.lower_bound([0, 10], 2, **options) <= 13


def test_fixed_center_stays_open_and_pays():
    costs = pd.DataFrame([[9, 1, 2], [9, 2, 1]], columns=list("ABC"))
    opening_cost = pd.Series({"C": 5, "B": 3, "A": 100})
    fit = ps.kmedian(ps.Matrix(costs), fixed=["A"], opening_cost=opening_cost)
    assert (fit.center_names.tolist(), fit.service_cost, fit.opening_cost) == (["A", "B"], 3, 103)


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmedoids, ps.kmeans])
def test_free_k_matches_best_fixed_k_on_sampled_data(solve):
    points = np.random.default_rng(0).random((30_000, 2))
    costs = {k: solve(points, k).cost for k in (9, 12, 16)}
    opening_cost = (costs[9] - costs[16]) / 7
    best_total = min(cost + k * opening_cost for k, cost in costs.items())
    assert solve(points, opening_cost=opening_cost).cost <= 1.01 * best_total


def test_free_center_moves_to_boundary_of_max_distance():
    fit = ps.kmedian([[0, 0], [10, 0]], 1, weights=[9, 1], max_distance=6)
    np.testing.assert_allclose(fit.centers, [[4, 0]], atol=1e-4)
    assert fit.distances.max() <= 6


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmedoids, ps.kmeans])
def test_service_level_holds_on_sampled_data(solve):
    points = generate_points(10_000).astype(np.float32)
    max_distance = float(np.quantile(solve(points, opening_cost=300).distances, 0.9))
    fit = solve(points, opening_cost=300, max_distance=max_distance, service_level=0.95)
    distances = compute_distances(points.astype(float), fit.centers).min(axis=1)
    assert 0.95 <= np.mean(distances <= max_distance) == pytest.approx(fit.service_level)
    assert fit.service_level < 0.97


def test_outliers_are_exempt_from_max_distance():
    fit = ps.kmedoids([0, 1, 2, 50], 1, max_distance=1, outliers=0.25)
    assert (fit.labels.tolist(), fit.distances[-1], fit.service_level) == ([0, 0, 0, -1], 49, 0.75)


@pytest.mark.parametrize("columns", [["x", "y"], None])
@pytest.mark.parametrize("reassignment_cost", [0, 1])
def test_replanning_keeps_labels_of_items_matched_by_index(columns, reassignment_cost):
    rng = np.random.default_rng(0)
    towns = pd.DataFrame(generate_points(12_000, k=9), columns=columns)
    previous = ps.kmedian(towns, 9)
    remaining = towns.sample(frac=0.97, random_state=0)
    weights = rng.lognormal(0, 0.1, len(remaining))
    options = {"previous": previous, "reassignment_cost": reassignment_cost}
    fit = ps.kmedian(remaining, 9, weights=weights, **options)
    assert np.mean(fit.labels != previous.labels[remaining.index]) <= 0.01
    assert fit.service_cost <= 1.01 * ps.kmedian(remaining, 9, weights=weights).cost
    assert len(fit.compare_to(previous).kept) == (9 if reassignment_cost else 0)


def test_replanning_detects_shifted_positions():
    points = generate_points(100)
    options = {"previous": ps.kmedian(points, 3), "reassignment_cost": 1}
    assert ps.kmedian(np.vstack([points, points[:5] + 0.1]), 3, **options).reassignment_cost == 0
    with pytest.raises(ps.InputError, match="give both an id column or index"):
        ps.kmedian(points[5:], 3, **options)


def test_comparison_lists_changes_and_survives_saving(tmp_path):
    costs = pd.DataFrame([[1, 9, 9], [9, 1, 2], [9, 9, 1]], list("xyz"), list("ABC"))
    previous = ps.kmedian(ps.Matrix(costs), 2, fixed=["B", "A"])
    options = {"opening_cost": 4, "unit_cost": 2, "max_distance": 5, "reassignment_cost": 0.5}
    ps.kmedian(ps.Matrix(costs[::-1]), previous=previous, **options).save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    assert fit.center_names.tolist() == ["C", "A"]
    assert (fit.service_cost, fit.opening_cost, fit.reassignment_cost) == (8, 8, 1)
    assert (fit.cost, fit.max_distance, fit.service_level) == (17, 5, 1)
    fit.compare_to(previous).save(tmp_path / "changes.pith")
    changes = ps.load(tmp_path / "changes.pith")
    centers = changes.to_table().to_pydict()
    assert (centers["name"], centers["status"]) == (list("CAB"), ["opened", "kept", "closed"])
    items = changes.items_table().to_pydict()
    assert (items["id"], items["previous_center_name"]) == (["z", "y"], ["B", "B"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "k=None requires opening_cost"),
        ({"k": None, "opening_cost": 0}, "opening_cost must be positive"),
        ({"opening_cost": -1}, "opening_cost must be at least 0"),
        ({"opening_cost": [1, 2]}, "one value per site requires candidates"),
        ({"opening_cost": [1], "candidates": [1, 2]}, "one value per site, shape"),
        ({"opening_cost": [1, 2], "candidates": [1, 2], "fixed": [3]}, "row 0 of fixed"),
        ({"unit_cost": 0}, "unit_cost must be at least"),
        ({"max_distance": np.nan}, "max_distance must be a finite number"),
        ({"service_level": 0.9}, "service_level=0.9 requires max_distance"),
        ({"service_level": 93, "max_distance": 1}, r"in \(0, 1\]"),
        ({"service_level": 0.9, "max_distance": 1, "outliers": 0.1}, "combined with outliers"),
        ({"reassignment_cost": 1}, "requires previous"),
        ({"previous": "fit.pith"}, "previous must be a Clustering"),
    ],
)
def test_kmedian_rejects_invalid_planning_options(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.kmedian([0, 1, 2, 3], **({"k": 2} | options))


def test_coreset_rejects_options_that_it_does_not_approximate():
    summary = ps.coreset(generate_points(2000), 5, size=100)
    with pytest.raises(ps.InputError, match="Coreset as data does not support k=None or max_dis"):
        ps.kmedian(summary, opening_cost=1, max_distance=9)


@pytest.mark.parametrize("options", [{}, {"opening_cost": 10}, {"max_distance": 20}])
def test_replanning_opens_each_site_once(options):
    costs = ps.Matrix(np.array([[1.0, 5, 9], [2, 5, 9]]))
    fit = ps.kmedian(costs, 3, previous=ps.kmedian(costs, 1), **options)
    assert fit.centers.tolist() == [0, 1, 2]
    sites = pd.DataFrame({"name": list("ABC"), "x": [0.0, 5, 9]})
    customers = pd.DataFrame({"x": [-1.0, -2]})
    previous = ps.kmedian(customers, 1, candidates=sites)
    fit = ps.kmedian(customers, 3, candidates=sites, previous=previous, **options)
    assert fit.center_names.tolist() == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"candidates": [0, 5]}, ["candidates"]),
        ({"candidates": [0, 5], "fixed": [0]}, ["candidates"]),
        ({"candidates": [0, 5], "capacity": 9}, ["candidates"]),
        ({"candidates": [0, 5], "opening_cost": [1, 2]}, ["candidates"]),
        ({"candidates": [0, 0], "opening_cost": [1, 2]}, []),
        ({"candidates": [0, 5], "fixed": [0, 0]}, []),
    ],
)
def test_verification_detects_site_that_opens_twice(options, expected):
    dataset = read_dataset([1.0, 2], None, None)
    problem = build_problem(dataset, FitOptions(2, **options))
    solution = problem.assign_items(dataset.items, np.zeros((2, 1)))
    assert find_violations(problem, dataset.items, solution) == expected


@pytest.mark.parametrize("candidates", [[0, 2, 3], pd.Series([0, 2, 3], index=[7, 8, 9])])
@pytest.mark.parametrize("solve", [ps.kmedian, ps.kcenter, partial(ps.solve_covering, radius=0.5)])
@pytest.mark.parametrize("kind", [ps.Matrix, ps.Graph])
def test_unnamed_sites_accept_both_candidates_and_fixed(kind, solve, candidates):
    costs = 1 - np.eye(4)
    data = kind(costs if kind is ps.Matrix else csr_array(costs))
    centers = solve(data, k=2, candidates=candidates, fixed=[3]).centers.tolist()
    assert centers in ([3, 0], [3, 2])


def test_replanning_rejects_data_without_matching_item():
    towns = pd.DataFrame({"name": ["a", "b"], "x": [0.0, 1], "y": [0.0, 1]})
    renamed, previous = towns.assign(name=["A", "B"]), ps.kmedian(towns, 1)
    with pytest.raises(ps.InputError, match=r"no item matches.*'A', 'B'.*'a', 'b'"):
        ps.kmedian(renamed, 1, previous=previous, reassignment_cost=1)
    fit = ps.kmedian(renamed, 1, previous=previous)
    with pytest.raises(ps.InputError, match="no item matches"):
        fit.compare_to(previous)


def test_replanning_accepts_matches_that_were_all_outliers():
    towns = pd.DataFrame({"name": list("abc"), "x": [0.0, 1, 50], "y": 0.0})
    previous = ps.kmedian(towns, 1, outliers=0.4)
    assert ps.kmedian(towns[2:], 1, previous=previous, reassignment_cost=1).cost == 0


@pytest.mark.parametrize("option", ["candidates", "fixed"])
def test_replanning_matches_centers_by_name(option):
    rng = np.random.default_rng(0)
    towns = pd.DataFrame(rng.random((40, 2)), columns=["x", "y"])
    sites = pd.DataFrame(rng.random((4, 2)), columns=["x", "y"]).assign(name=list("ABCD"))
    previous = ps.kmedian(towns, 4, **{option: sites})
    rounded = sites.round(5)[::-1]
    fit = ps.kmedian(towns, 4, **{option: rounded}, previous=previous, reassignment_cost=1)
    assert fit.reassignment_cost == 0
    assert fit.center_names.tolist() == previous.center_names.tolist()
    changes = fit.compare_to(previous)
    assert (len(changes.kept), len(changes.reassigned)) == (4, 0)


@pytest.mark.parametrize("has_names", [True, False])
def test_ambiguous_names_do_not_match_centers(has_names, tmp_path):
    sites = pd.DataFrame({"x": [0.0, 9]}, index=[5, 6])
    sites = sites.assign(name="depot") if has_names else sites
    ps.kmedian(pd.DataFrame({"x": [0.0]}), 1, candidates=sites).save(tmp_path / "fit.pith")
    previous = ps.load(tmp_path / "fit.pith")
    options = {"candidates": sites.assign(x=[9.0, 20]), "reassignment_cost": 1}
    if has_names:
        options["candidates"] = options["candidates"][:1]
    fit = ps.kmedian(pd.DataFrame({"x": [9.0]}), 1, previous=previous, **options)
    assert (fit.reassignment_cost, len(fit.compare_to(previous).kept)) == (1, 0)


def test_series_align_to_id_and_name_columns():
    sites = pd.DataFrame({"name": list("ABC"), "x": [0.0, 1, 10], "y": 0.0})
    towns = pd.DataFrame({"id": [1, 2, 0], "name": list("abc"), "x": [0.0, 0, 10], "y": 0.0})
    solve = partial(ps.kmedian, towns[["name", "x", "y"]], candidates=sites)
    fit = solve(opening_cost=pd.Series({"C": 1, "B": 1, "A": 9}))
    assert fit.center_names.tolist() == ["B", "C"]
    fit = solve(2, capacity=pd.Series({"C": 1, "B": 2, "A": 0.5}))
    assert (fit.center_names.tolist(), fit.capacities.tolist()) == (["B", "C"], [2, 1])
    fit = solve(2, min_load=pd.Series({"C": 1, "B": 2, "A": 3}))
    assert dict(zip(fit.center_names, fit.min_loads, strict=True)) == {"B": 2, "C": 1}
    values = pd.Series({"c": 7, "b": 2, "a": 1})
    assert solve(2, weights=values).loads.tolist() == [3, 7]
    assert solve(2, demand=values).loads.tolist() == [3, 7]
    assert solve(2).assign(towns, weights=values).loads.tolist() == [3, 7]
    assert ps.Weighted(towns, values).weights.tolist() == [1, 2, 7]
    by_id = pd.Series([7, 1, 2]).rename_axis("id")
    assert solve(2).assign(towns, weights=by_id).loads.tolist() == [3, 7]
    with pytest.raises(ps.InputError, match="opening_cost lacks 'C'"):
        solve(opening_cost=pd.Series({"A": 1, "B": 1}))


def test_assign_respects_min_load():
    fit = ps.kmedian([0.0, 1, 9, 10], 2, min_load=2)
    assigned = fit.assign([0.0, 1, 2, 10])
    assert (assigned.labels.tolist(), assigned.min_loads.tolist()) == ([0, 0, 1, 1], [2, 2])
    with pytest.raises(ps.CapacityError, match="min_loads, which total 4") as caught:
        fit.assign([0.0, 1, 2])
    assert caught.value.is_infeasible
    assert fit.predict([0.0, 1, 2]).tolist() == [0, 0, 0]


def test_assign_reports_service_level_without_enforcing_it():
    fit = ps.kmedian([0.0, 10], 2, max_distance=1, opening_cost=3).assign([0.0, 4])
    assert (fit.service_level, fit.opening_cost) == (0.5, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"candidates": [[0, 0], [100, 0]]},
            "client 'c' is farther than max_distance=5 from any site",
        ),
        ({}, "farther than max_distance=5 .* proved that no k=1 centers reach every client"),
        (
            {"candidates": [[0, 0], [100, 0]], "service_level": 0.9},
            "farther than max_distance=5 .* proved that no k=1 centers reach service_level=0.9",
        ),
    ],
)
def test_distance_error_names_clients_and_states_proof(options, message):
    towns = pd.DataFrame({"name": list("abc"), "x": [0.0, 100, 200], "y": 0.0})
    with pytest.raises(ps.UnreachableError, match=message) as caught:
        ps.kmedian(towns, 1, max_distance=5, **options)
    assert caught.value.is_infeasible
    assert set(caught.value.clients) <= set("abc")


def test_medoid_closes_when_its_row_leaves_unless_it_is_a_candidate():
    towns = pd.DataFrame({"name": list("abc"), "x": [0.0, 1, 2], "y": 0.0})
    options = {"previous": ps.kmedoids(towns, 1), "reassignment_cost": 5}
    remaining = towns.drop(index=1)
    assert ps.kmedoids(remaining, 1, **options).reassignment_cost == 10
    assert ps.kmedian(remaining, 1, candidates=towns, **options).reassignment_cost == 0
