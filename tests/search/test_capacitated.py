"""k-median with capacities."""

import numpy as np
import pytest
from reference import (
    METRICS,
    compute_capacitated_optimum,
    compute_cost_matrix,
    compute_distances,
    generate_points,
    generate_uncertain_items,
    solve_transport_program,
)

import pithset as ps


def test_capacitated_fit_is_near_integer_optimum():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        costs = compute_distances(rng.random((30, 2)), rng.random((8, 2)))
        weights = rng.integers(1, 20, 30).astype(float)
        capacities = weights.sum() / 3 * (rng.uniform(0.8, 1.4, 8) if seed % 2 else 1.08)
        fit = ps.kmedian(ps.Matrix(costs), 3, weights=weights, capacity=capacities)
        site_indices = fit.centers[fit.labels]
        assert (np.bincount(site_indices, weights, 8) <= capacities).all()
        assert fit.cost == pytest.approx(weights @ costs[np.arange(30), site_indices])
        ratios.append(fit.cost / compute_capacitated_optimum(costs, weights, capacities, 3))
    assert 1 - 1e-9 <= min(ratios) <= np.mean(ratios) <= 1.01


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("outliers", [0, 0.05], ids="outliers={}".format)
def test_capacity_combines_with_uncertain_items_and_all_options(metric, outliers):
    items = generate_uncertain_items(9000)
    weights = np.random.default_rng(0).lognormal(size=9000)
    demands = weights * items.masses
    capacity = demands.sum() / 5.9
    options = {"weights": weights, "metric": metric, "fixed": [[0, 0]], "outliers": outliers}
    fit = ps.kmedian(items, 6, capacity=capacity, **options)
    is_assigned = fit.labels >= 0
    assert np.bincount(fit.labels[is_assigned], demands[is_assigned]).max() <= capacity
    assert demands[~is_assigned].sum() <= outliers * demands.sum() * (1 + 1e-9)
    costs = compute_cost_matrix(items, fit.centers, metric)[np.arange(9000), fit.labels]
    assert fit.cost == pytest.approx(weights[is_assigned] @ costs[is_assigned])
    assert fit.centers[0].tolist() == [0, 0]


def test_capacity_moves_item_to_more_distant_site():
    fit = ps.kmedian([0, 1, 2, 10], 2, weights=[2, 2, 2, 1], candidates=[0, 10], capacity=4)
    assert (fit.cost, fit.centers[fit.labels, 0].tolist()) == (18, [0, 0, 10, 10])


def test_kmedian_assigns_demand_equal_to_total_capacity():
    assert ps.kmedian(generate_points(20_000), 8, capacity=2500).counts.tolist() == [2500] * 8


def test_kmedian_terminates_without_spare_capacity():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        points = np.repeat(rng.uniform(0, 1000, (4, 2)), 1500, axis=0) + rng.normal(size=(6000, 2))
        assert ps.kmedian(points, 15, capacity=400).counts.tolist() == [400] * 15


def test_capacity_tolerates_rounding_of_loads():
    fit = ps.kmedian(np.zeros(30), 3, weights=np.full(30, 0.1), capacity=1)
    assert fit.counts.tolist() == [10] * 3


def test_demand_above_total_capacity_raises_capacity_error():
    with pytest.raises(ps.CapacityError, match="demand 7 exceeds 6"):
        ps.kmedian([0, 1, 2, 10], 2, weights=[2, 2, 2, 1], candidates=[0, 10], capacity=3)


def test_oversized_item_raises_capacity_error():
    with pytest.raises(ps.CapacityError, match="item 1 has demand 9"):
        ps.kmedian([0, 1, 2], 3, weights=[1, 9, 1], capacity=5)


def test_infeasible_packing_raises_capacity_error():
    with pytest.raises(ps.CapacityError, match="without splitting"):
        ps.kmedian([0, 1, 2], 2, weights=[4, 4, 4], capacity=6)


def test_oversized_item_becomes_outlier():
    fit = ps.kmedian([0, 1, 2, 50], 2, weights=[1, 1, 1, 3], capacity=2, outliers=0.5)
    assert (fit.cost, fit.labels[-1]) == (1, -1)


def test_capacitated_medoids_may_have_equal_coordinates():
    assert ps.kmedoids([0, 0, 0, 0, 9, 9], 3, capacity=2).cost == 0


def test_capacitated_candidates_may_have_equal_coordinates():
    assert ps.kmedian([0, 0, 0, 0, 1], 2, candidates=[0, 0, 50], capacity=[3, 3, 3]).cost == 1


@pytest.mark.parametrize(
    ("capacity", "fixed", "expected"),
    [
        (3, None, {1: 3, 2: 3}),
        (3, [0], {1: 3, 2: 3}),
        ([6, 3, 3, 3], None, {1: 3, 2: 3}),
        ([6, 2, 1, 4], None, {1: 2, 3: 4}),
        ([6, 1, 4, 2], [0], {2: 4, 3: 2}),
        ([6, 1, 2, 4], [0, 0], {2: 2, 3: 4}),
        ([1, 1, 5, 2], [50], {0: 1, 2: 5}),
    ],
)
def test_colocated_candidates_open_at_most_once(capacity, fixed, expected):
    fit = ps.kmedian(np.arange(6), 2, candidates=[50, 0, 0, 0], capacity=capacity, fixed=fixed)
    assert dict(zip(fit.center_indices, fit.capacities, strict=True)) == expected
    assert (fit.loads == fit.capacities).all()


def test_colocated_fixed_centers_keep_the_order_of_their_capacities():
    fit = ps.kmedian(np.arange(6), 2, fixed=[0, 0], capacity=[2, 4])
    assert fit.capacities.tolist() == fit.loads.tolist() == [2, 4]


def test_site_with_its_own_capacity_cannot_be_fixed_twice():
    with pytest.raises(ps.InputError, match="fixed has 2 centers at site 1"):
        ps.kmedian(np.arange(6), 2, candidates=[9, 0], capacity=[6, 3], fixed=[0, 0])


def test_kmedian_packs_triples_with_little_spare_capacity():
    rng = np.random.default_rng(0)
    cuts = np.sort([rng.choice(np.arange(1, 100), 2, replace=False) for _ in range(20)])
    demands = np.diff(cuts, prepend=0, append=100).ravel()
    assert ps.kmedian(rng.random((60, 2)), 20, weights=demands, capacity=103).loads.max() <= 103


def test_demand_fills_capacity_and_weights_scale_cost():
    options = {"weights": [1, 5, 0, 1], "candidates": [0, 10], "capacity": 4}
    fit = ps.kmedian([0, 1, 2, 9], 2, demand=[3, 2, 1, 0], **options)
    assert fit.centers[fit.labels, 0].tolist() == [10, 0, 0, 10]
    assert (fit.cost, sorted(fit.loads)) == (16, [3, 3])


def test_demand_alone_changes_only_loads():
    fit = ps.kmedoids([0, 1, 2, 9], 2, demand=2)
    assert (fit.cost, sorted(fit.loads), fit.capacities) == (2, [2, 6], None)


def test_demand_of_uncertain_item_is_expected_demand():
    items = generate_uncertain_items(50)
    assert ps.kmedian(items, 2, demand=3).loads.sum() == pytest.approx(3 * items.masses.sum())


@pytest.mark.parametrize("item_count", [300, 12_000], ids="item_count={}".format)
def test_min_load_matches_linear_program(item_count):
    rng = np.random.default_rng(0)
    locations, centers = rng.random((300, 2)) ** 3, rng.random((4, 2))
    counts = np.full(300, item_count // 300)
    min_load = 0.2 * item_count
    fit = ps.kmedian(np.repeat(locations, counts, 0), 4, fixed=centers, min_load=min_load)
    costs = compute_distances(locations, centers)
    expected = solve_transport_program(costs, counts, np.full(4, item_count), min_load)
    assert fit.cost == pytest.approx(expected, rel=1e-4)
    assert fit.loads.min() == fit.min_loads.min() == min_load


def test_free_centers_have_own_capacities():
    points = np.repeat([0, 10, 20], [5, 2, 3])
    fit = ps.kmeans(points, 3, capacity=[2, 3, 5])
    assert fit.centers[:, 0] == pytest.approx([10, 20, 0])
    assert fit.loads.tolist() == fit.capacities.tolist() == [2, 3, 5]
    assert ps.kmeans(points, 3, capacity=[5, 3, 2], previous=fit).loads.tolist() == [5, 3, 2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"capacity": 2, "opening_cost": 100}, 3), ({"min_load": 3, "opening_cost": 0.01}, 2)],
)
def test_load_limits_decide_number_of_free_centers(options, expected):
    assert len(ps.kmedian(np.arange(6), **options).centers) == expected


def test_summary_search_opens_enough_sites_for_demand():
    rng = np.random.default_rng(0)
    points, candidates = rng.random((5000, 2)), rng.random((30, 2))
    demands, capacities = rng.random(5000), rng.uniform(200, 500, 30)
    fit = ps.kmedian(
        points,
        candidates=candidates,
        demand=demands,
        capacity=capacities,
        opening_cost=3 * capacities,
    )
    open_capacities = capacities[fit.center_indices]
    assert (np.bincount(fit.labels, demands) <= open_capacities).all()
    assert open_capacities.sum() < 1.03 * demands.sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_load": 3}, "demand 4 is below 6, the least total min_load"),
        ({"demand": 3, "capacity": [5, 7]}, "cannot serve the demand 12 within capacity"),
        ({"min_load": 3, "capacity": 2}, "min_load=3 exceeds capacity=2"),
        ({"min_load": -1}, "min_load must be at least 0"),
        ({"demand": [1, 2]}, "demand must have one value per item"),
        ({"demand": 1, "outliers": 0.3}, "demand cannot be combined with outliers"),
    ],
)
def test_invalid_load_options_raise_input_error(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.kmedian([0, 1, 2, 3], 2, **options)


def test_saved_fit_keeps_loads_and_assigns_by_demand(tmp_path):
    options = {"fixed": [0, 10], "capacity": 4, "min_load": 1}
    ps.kmedian([0, 1, 9], 2, demand=[3, 3, 1], **options).save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    assert (fit.loads.tolist(), fit.min_loads.tolist()) == ([3, 4], [1, 1])
    assert fit.assign([1, 2], demand=[4, 2]).loads.tolist() == [4, 2]
    with pytest.raises(ps.InputError, match="requires demand"):
        fit.assign([1, 2])


def test_cost_curve_is_infinite_where_min_load_is_too_high():
    assert ps.cost_curve([0, 0, 5, 5], [1, 2, 3], min_load=2).costs.tolist() == [10, 0, np.inf]
