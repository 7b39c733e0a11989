"""Points that are snapped to a network."""

import itertools
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from road_networks import compute_road_distances, generate_streets

import pithset as ps
from pithset.data.items import Items


class Town:
    """Directed streets, with customers and candidate sites between them."""

    def __init__(self, side, subdivisions):
        self.adjacency, self.coordinates = generate_streets(side, subdivisions, is_directed=True)
        self.roads = ps.Graph(self.adjacency, True, self.coordinates)
        rng = np.random.default_rng(1)
        bounds = self.coordinates.min(axis=0), self.coordinates.max(axis=0)
        self.points, self.sites = rng.uniform(*bounds, (150, 2)), rng.uniform(*bounds, (9, 2))
        self.customers = pd.DataFrame(self.points, columns=["lat", "lon"])
        self.distances, self.snap_distances = self.compute_distances(self.sites)

    def compute_distances(self, sites):
        return compute_road_distances(self.adjacency, self.coordinates, self.points, sites)

    def check_fit(self, fit):
        expected = self.compute_distances(fit.centers)[0]
        assert fit.distances == pytest.approx(expected.min(axis=1))
        assert fit.labels.tolist() == expected.argmin(axis=1).tolist()


@pytest.fixture(scope="module", params=[(8, 1), (20, 4)], ids=["all pairs", "searches"])
def town(request):
    return Town(*request.param)


def test_candidates_give_optimum_with_snap_distances(town):
    fit = ps.kmedian(town.customers[["lon", "lat"]], 3, metric=town.roads, candidates=town.sites)
    subsets = itertools.combinations(range(9), 3)
    assert fit.cost == pytest.approx(min(town.distances[:, s].min(axis=1).sum() for s in subsets))
    assert fit.centers.tolist() == town.sites[fit.center_indices].tolist()
    assert fit.labels_table()["snap_distance"].to_numpy() == pytest.approx(town.snap_distances)
    town.check_fit(fit)


def test_centers_are_vertices_or_medoids(town):
    fit = ps.kmedian(town.points, 4, metric=town.roads, fixed=town.sites[:1])
    assert fit.centers[0].tolist() == town.sites[0].tolist()
    assert fit.centers[1:].tolist() == town.coordinates[fit.center_indices[1:]].tolist()
    town.check_fit(fit)
    medoids = ps.kmedoids(town.points, 4, metric=town.roads)
    assert medoids.centers.tolist() == town.points[medoids.center_indices].tolist()
    town.check_fit(medoids)


@pytest.mark.parametrize(
    "options",
    [{"capacity": 52}, {"opening_cost": np.arange(9.0)}, {"outliers": 0.1}, {"max_distance": 9}],
    ids=lambda options: next(iter(options)),
)
def test_options_match_matrix_of_distances(town, options):
    fit = ps.kmedian(town.points, 3, metric=town.roads, candidates=town.sites, **options)
    assert fit.cost == pytest.approx(ps.kmedian(ps.Matrix(town.distances), 3, **options).cost)


def test_covering_counts_snap_distances(town):
    radius = np.quantile(town.distances, 0.2)
    fit = ps.solve_covering(town.points, radius, 2, metric=town.roads, candidates=town.sites)
    pairs = itertools.combinations(range(9), 2)
    expected = max((town.distances[:, pair].min(axis=1) <= radius).mean() for pair in pairs)
    assert fit.coverage == pytest.approx(expected)
    fit = ps.solve_covering(town.points, radius, metric=town.roads)
    assert town.compute_distances(fit.centers)[0].min(axis=1).max() <= radius * (1 + 1e-6)


def test_point_has_distance_zero_to_itself(town):
    assert ps.kmedoids(town.points[:1], 1, metric=town.roads).cost == 0
    points = town.points[[0, 1, 2, 1]]
    fit = ps.solve_covering(points, 1e-6, candidates=points, metric=town.roads)
    assert (len(fit.centers), fit.distances.tolist()) == (3, [0, 0, 0, 0])


@pytest.mark.parametrize("row_count", [5, 150])
@pytest.mark.parametrize("is_prepared", [False, True])
def test_all_queries_give_zero_for_equal_points(town, row_count, is_prepared):
    points = np.vstack([town.points[:row_count], town.points[:2]])
    sites = np.vstack([town.sites, town.points[[3, 1, 0, 1]], town.coordinates[:2]])
    expected = compute_road_distances(town.adjacency, town.coordinates, points, sites)[0]
    items, metric = Items.from_points(points), town.roads.get_point_metric()
    metric = metric.prepare(items, sites, needs_table=True) if is_prepared else metric
    assert metric.compute_distance_matrix(points, sites) == pytest.approx(expected)
    labels, distances = metric.find_nearest_centers(items, sites)
    assert labels.tolist() == expected.argmin(axis=1).tolist()
    assert distances == pytest.approx(expected.min(axis=1))
    for radius in (0, 0.7):
        rows, columns, values = metric.find_pairs_within(points, sites, radius)
        assert sorted(np.c_[rows, columns].tolist()) == np.argwhere(expected <= radius).tolist()
        assert values == pytest.approx(expected[rows, columns])
    if pairs := metric.find_near_pairs(items, sites, 4, 2):
        assert pairs.values == pytest.approx(expected[pairs.rows, pairs.columns])
        assert np.count_nonzero(pairs.values == 0) == np.count_nonzero(expected == 0)


def test_saved_fit_predicts_with_its_network(town, tmp_path):
    fit = ps.kmedian(town.customers, 3, metric=town.roads, candidates=town.sites)
    fit.save(path := tmp_path / "fit.pith")
    loaded = ps.load(path)
    assert loaded.labels_table() == fit.labels_table()
    assert loaded.to_table() == fit.to_table()
    with pytest.raises(ps.InputError, match="pass it again"):
        loaded.predict(town.customers)
    for copy in (ps.load(path, metric=town.roads), pickle.loads(pickle.dumps(fit))):
        assert copy.predict(town.customers).tolist() == fit.labels.tolist()
        assert copy.assign(town.points[:5]).snap_distances == pytest.approx(town.snap_distances[:5])
    with pytest.raises(ps.InputError, match="another metric"):
        ps.load(path, metric=ps.Graph(town.adjacency, True, town.coordinates + 0.001))


def test_other_functions_accept_points(tmp_path):
    town = Town(8, 1)
    options = {"metric": town.roads, "candidates": town.sites}
    fit = ps.kmedian(town.points, 3, **options)
    assert ps.cost(town.points, fit.centers, metric=town.roads) == pytest.approx(fit.cost)
    assert 0.9 * fit.cost < ps.lower_bound(town.points, 3, **options) <= fit.cost
    assert ps.kcenter(town.points, 9, **options).cost == pytest.approx(town.distances.min(1).max())
    lazy = dd.from_pandas(town.customers, npartitions=2)
    assert ps.kmedian(lazy, 3, **options).cost == pytest.approx(fit.cost)
    uncertain = ps.Uncertain.from_rows(np.arange(150) // 2, town.points, np.full(150, 0.5))
    expected = town.distances.reshape(75, 2, 9).mean(axis=1).sum(axis=0).min()
    assert ps.kmedian(uncertain, 1, **options).cost == pytest.approx(expected)
    ps.coreset(town.points, 3, size=200, metric=town.roads).save(tmp_path / "coreset.pith")
    summary = ps.load(tmp_path / "coreset.pith", metric=town.roads)
    assert ps.kmedian(summary, 3, **options).cost == pytest.approx(fit.cost)


def test_points_snap_to_largest_strong_component():
    adjacency, coordinates = generate_streets(4)
    adjacency = adjacency.tolil()
    adjacency[0] = 0  # No arc leaves vertex 0.
    fit = ps.kmedian(coordinates[:1], 1, metric=ps.Graph(adjacency, True, coordinates))
    assert fit.centers[0].tolist() in coordinates[[1, 4]].tolist()
    assert fit.cost == fit.snap_distances[0] > 0


def test_error_names_far_point():
    town = Town(8, 1)
    table = pd.DataFrame({"name": ["Inn", "Farm"], "lat": [48.0, 48.2], "lon": [11.0, 11.0]})
    with pytest.raises(ps.InputError, match=r"row 1 \(name 'Farm'\) of data at \(48.2, 11\) is 20"):
        ps.kmedian(table, 1, metric=town.roads)
    with pytest.raises(ps.InputError, match=r"'Farm'\) of candidates .* max_snap_distance is 5 km"):
        ps.kmedian(town.points, 1, metric=town.roads, candidates=table)
    roads = ps.Graph(town.adjacency, True, town.coordinates, max_snap_distance=30)
    assert ps.kmedian(table, 1, metric=roads).snap_distances[1] > 20


def test_graph_reports_invalid_coordinates():
    adjacency, coordinates = generate_streets(3)
    with pytest.raises(ps.InputError, match=r"coordinates must have shape \(9, 2\)"):
        ps.Graph(adjacency, coordinates=coordinates[1:])
    with pytest.raises(ps.InputError, match="max_snap_distance=0"):
        ps.Graph(adjacency, coordinates=coordinates, max_snap_distance=0)
    with pytest.raises(ps.InputError, match="has no coordinates"):
        ps.kmedian(coordinates, 1, metric=ps.Graph(adjacency))
    assert ps.kmedian([0, 0, 8], 1, metric=ps.Graph(adjacency, False, coordinates)).centers == [0]
