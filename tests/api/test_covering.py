"""`solve_covering` against enumeration and integer programs."""

import itertools
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from reference import compute_distances, generate_uncertain_items
from scipy.optimize import milp
from scipy.sparse import coo_array, eye_array, hstack, random_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

import pithset as ps
from pithset.search.covering import set_systems
from pithset.search.covering import subsets as covering_subsets
from pithset.search.covering.parameters import COVERING

POINTS = np.random.default_rng(0).random((300, 2))


def compute_min_uncovered(covers, weights, k):
    """Solve the standard model of maximal covering, with a variable per site and per item."""
    item_count, site_count = covers.shape
    is_site = np.arange(site_count + item_count) < site_count
    constraints = [(hstack([covers * 1.0, eye_array(item_count)]), 1, np.inf), (1 * is_site, 0, k)]
    costs = np.append(np.zeros(site_count), weights)
    options = {"mip_rel_gap": 0}
    return milp(costs, integrality=is_site, constraints=constraints, options=options).fun


def enumerate_min_uncovered(fractions, weights, k, fixed=()):
    choices = itertools.combinations(range(fractions.shape[1]), k)
    covered = fractions[:, [row for row in choices if set(fixed) <= set(row)]].max(axis=2)
    return (weights @ (1 - covered)).min()


@pytest.mark.parametrize("seed", range(4))
def test_maximal_covering_matches_integer_program(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.random((120, 2)), rng.lognormal(0, seed / 2, 120)
    covers = cdist(points, points) <= 0.15
    fit = ps.solve_covering(points, 0.15, 8, weights=weights)
    assert fit.cost == pytest.approx(weights[~covers[:, fit.center_indices].any(axis=1)].sum())
    assert fit.cost == pytest.approx(compute_min_uncovered(covers, weights, 8))


@pytest.mark.parametrize("min_coverage", [1, 0.95, 0.6])
def test_center_count_matches_integer_program(min_coverage):
    points, weights = POINTS[:150], np.random.default_rng(1).integers(1, 20, 150)
    fit = ps.solve_covering(points, 0.12, min_coverage=min_coverage, weights=weights)
    covers = cdist(points, points) <= 0.12
    allowance = (1 - min_coverage) * weights.sum()
    assert weights[~covers[:, fit.center_indices].any(axis=1)].sum() <= allowance
    assert compute_min_uncovered(covers, weights, len(fit.centers) - 1) > allowance + 1e-6


@pytest.mark.parametrize("is_sparse", [False, True])
def test_matrix_with_fixed_sites_matches_enumeration(is_sparse):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        costs = np.where(rng.random((15, 8)) < 0.3, np.inf, rng.integers(0, 9, (15, 8)))
        weights = rng.integers(0, 5, 15)
        rows, columns = np.nonzero(np.isfinite(costs))
        table = coo_array((costs[rows, columns], (rows, columns)), costs.shape)
        k, fixed = 1 + seed % 4, [5] * (seed % 3 == 0)
        fit = ps.solve_covering(
            ps.Matrix(table if is_sparse else costs), 3, k, weights=weights, fixed=fixed
        )
        assert fit.cost == enumerate_min_uncovered(costs <= 3, weights, k, fixed)
        assert len(set(fit.centers)) == k
        assert fit.centers[: len(fixed)].tolist() == fixed


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("client_count", [10, 60])
def test_graph_matches_enumeration(directed, client_count):
    adjacency = random_array((40, 40), density=0.08, rng=0)
    clients = np.random.default_rng(0).integers(40, size=client_count)
    covers = dijkstra(adjacency.tocsr(), directed)[clients] <= 0.5
    fit = ps.solve_covering(clients, 0.5, 2, metric=ps.Graph(adjacency, directed))
    assert fit.cost == enumerate_min_uncovered(covers, np.ones(client_count), 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "haversine"])
def test_full_cover_reaches_every_point(metric):
    points = 20 * np.random.default_rng(0).random((1500, 2))
    radius = 700 if metric == "haversine" else 6
    fit = ps.solve_covering(points, radius, metric=metric, candidates=points[:400])
    distances = compute_distances(points, fit.centers, metric).min(axis=1)
    assert fit.distances == pytest.approx(distances)
    assert (fit.cost, fit.coverage, distances.max() <= radius) == (0, 1, True)


def compute_fractions(items, sites, radius):
    """Return the probability that each item, given that it exists, is within `radius` of a site."""
    covered = (cdist(items.locations, sites) <= radius) * items.probabilities[:, None]
    masses = np.add.reduceat(items.probabilities, items.starts[:-1])
    return np.add.reduceat(covered, items.starts[:-1]) / masses[:, None], masses


def test_uncertain_items_match_enumeration():
    for seed in range(10):
        items = generate_uncertain_items(12, 2, seed=seed)
        sites = items.locations[:: len(items.locations) // 8]
        fractions, masses = compute_fractions(items, sites, 25)
        fit = ps.solve_covering(items, 25, 3, candidates=sites)
        optima = [enumerate_min_uncovered(fractions, masses, k) for k in (2, 3)]
        assert fit.cost == pytest.approx(optima[1])
        assert (fit.labels < 0).tolist() == (~fractions[:, fit.center_indices].any(1)).tolist()
        fewest = ps.solve_covering(items, 25, min_coverage=fit.coverage, candidates=sites)
        assert len(fewest.centers) == 3 or optima[0] == pytest.approx(optima[1])


def test_rounded_probabilities_still_meet_min_coverage(monkeypatch):
    monkeypatch.setattr(set_systems, "_MIN_EXPANDED_ENTRIES", 0)
    monkeypatch.setattr(set_systems, "_MAX_EXPANSION", 1)
    items = generate_uncertain_items(30, 2)
    fractions, masses = compute_fractions(items, items.locations, 5)
    max_coverage = masses @ fractions.max(axis=1) / masses.sum()
    fit = ps.solve_covering(items, 5, min_coverage=max_coverage)
    assert fit.coverage == pytest.approx(max_coverage)


def test_uncertain_item_counts_only_at_one_center():
    items = ps.Uncertain.from_rows(["a", "a"], [0, 10], [0.7, 0.3])
    assert ps.solve_covering(items, 1, 2).cost == pytest.approx(0.3)
    assert ps.solve_covering(items.flatten(), 1, 2).cost == 0
    with pytest.raises(ps.UnreachableError, match=r"'a'.* 0.3 of the weight"):
        ps.solve_covering(items, 1)


@pytest.mark.parametrize("options", [{}, {"min_coverage": 0.8}, {"k": 6}])
def test_subsets_approach_search_on_all_pairs(monkeypatch, options):
    points = np.random.default_rng(0).random((1000, 2))
    covers = cdist(points, points) <= 0.2
    expected = ps.solve_covering(points, 0.2, **options)
    limits = COVERING._replace(base_entry_count=covers.sum() // 5, round_budget_factor=0.05)
    monkeypatch.setattr(covering_subsets, "COVERING", limits)
    fit = ps.solve_covering(points, 0.2, **options)
    coverage = covers[:, fit.center_indices].any(axis=1).mean()
    assert fit.coverage == pytest.approx(coverage)
    assert coverage >= options.get("min_coverage", 0.98 * expected.coverage if options else 1)
    assert len(fit.centers) <= len(expected.centers) + ("k" not in options)


def test_groups_of_centers_approach_search_on_all_pairs(monkeypatch):
    points = np.random.default_rng(0).random((1500, 2))
    expected_count = len(ps.solve_covering(points, 0.05, fixed=points[:2]).centers)
    limits = COVERING._replace(base_entry_count=10_000, entries_per_item=1, group_size=40)
    monkeypatch.setattr(covering_subsets, "COVERING", limits)
    fit = ps.solve_covering(points, 0.05, fixed=points[:2])
    assert cdist(points, fit.centers).min(axis=1).max() <= 0.05
    assert fit.center_indices[:2].tolist() == [0, 1]
    assert len(fit.centers) <= 1.06 * expected_count


def test_result_is_independent_of_thread_count():
    first, second = (ps.solve_covering(POINTS[:80], 0.1, 9, n_jobs=count) for count in (1, 3))
    assert np.array_equal(first.centers, second.centers)


def test_radius_is_inclusive_despite_rounding():
    assert len(ps.solve_covering([0.1, 0.4, 0.7], 0.3).centers) == 1
    assert len(ps.solve_covering([1, 1, 2, 3], 0).centers) == 3


def test_min_coverage_is_inclusive_despite_rounding():
    fit = ps.solve_covering(np.arange(10), 0, min_coverage=0.9, weights=np.full(10, 0.1))
    assert len(fit.centers) == 9


def test_fixed_centers_count_toward_result():
    fit = ps.solve_covering([0, 1, 2, 9], 1, fixed=[50, 8.5])
    assert (fit.centers.ravel().tolist(), fit.center_indices.tolist()) == (
        [50, 8.5, 1],
        [-1, -1, 1],
    )


def test_k_above_distinct_sites_warns():
    with pytest.warns(ps.FewCentersWarning, match="2 distinct sites"):
        assert len(ps.solve_covering([0, 0, 1], 5, 3).centers) == 2


def test_uncoverable_items_are_listed():
    with pytest.raises(ps.UnreachableError, match="radius=1") as caught:
        ps.solve_covering([0, 5, 9, 7], 1, weights=[1, 1, 1, 0], candidates=[0, 10])
    assert (caught.value.clients, caught.value.is_infeasible) == ([1], True)
    assert ps.solve_covering([0, 5, 9], 1, min_coverage=0.6, candidates=[0, 10]).cost == 1
    assert ps.solve_covering([0, 5, 9], 1, 1, candidates=[20, 30]).coverage == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "radius=-1"),
        ({"radius": np.nan}, "radius=nan"),
        ({"k": 0}, "k=0"),
        ({"min_coverage": 0}, "min_coverage=0"),
        ({"min_coverage": 90}, "min_coverage=90"),
        ({"k": 2, "min_coverage": 0.5}, "k and min_coverage"),
        ({"k": 1, "fixed": POINTS[:2]}, "2 fixed centers"),
        ({"data": da.from_array(POINTS)}, "solve_covering requires the data in memory"),
    ],
)
def test_invalid_option_is_named(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.solve_covering(**{"data": POINTS, "radius": 0.1} | options)


def test_coreset_is_rejected():
    with pytest.raises(ps.InputError, match="objective='covering'"):
        ps.solve_covering(ps.coreset(POINTS, 3, size=50), 0.1, 3)


def test_result_applies_radius_to_other_data(tmp_path):
    fit = ps.solve_covering(POINTS[:60], 0.2, 3)
    fit.save(tmp_path / "cover.pith")
    distances = cdist(POINTS, fit.centers)
    expected = np.where(distances.min(axis=1) <= 0.2, distances.argmin(axis=1), -1)
    for result in fit, ps.load(tmp_path / "cover.pith"), pickle.loads(pickle.dumps(fit)):
        assert isinstance(result, ps.Covering)
        assert (repr(result), result.to_table()) == (repr(fit), fit.to_table())
        assert result.compute_distances(POINTS) == pytest.approx(distances)
        for data in POINTS, da.from_array(POINTS, chunks=(100, 2)):
            assert np.array_equal(np.asarray(result.predict(data)), expected)
            assert result.assign(data).cost == (expected < 0).sum()


def test_result_names_sites():
    costs = pd.DataFrame([[1, 9], [2, 9], [9, 9]], columns=["north", "south"])
    fit = ps.solve_covering(ps.Matrix(costs), 2, 1)
    assert fit.labels_table()["name"].to_pylist() == ["north", "north", None]
    assert repr(fit) == (
        "Covering(radius=2, k=1, 3 items, metric=matrix, coverage=0.666667, cost=1)"
    )
