"""Cosine, SciPy's metrics, sparse rows and pairwise functions, against SciPy and brute force."""

import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import pairwise_distances

import pithset as ps
from pithset.metrics.registry import METRICS
from pithset.sklearn import KMeans, KMedoids

RNG = np.random.default_rng(0)
POINTS = RNG.random((14, 6))
FLAGS = np.eye(14, 6, dtype=bool) | (POINTS < 0.5)
BOOLEAN_METRICS = {"dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}
NAMES = sorted(
    {*METRICS, "cityblock", "mahalanobis", "minkowski", "seuclidean"} - {"haversine", "manhattan"}
)
SPARSE_ROWS = random_array((300, 40), density=0.08, rng=0, format="csr")  # Some rows are empty.


def compute_optimum(distances, k):
    subsets = combinations(range(distances.shape[1]), k)
    return min(distances[:, list(subset)].min(axis=1).sum() for subset in subsets)


@pytest.mark.parametrize("name", NAMES)
def test_kmedoids_is_optimal_under_scipy_metric(name):
    data = FLAGS if name in BOOLEAN_METRICS else POINTS
    expected = compute_optimum(
        cdist(data, data, name) if name == "russellrao" else squareform(pdist(data, name)), 2
    )
    assert ps.kmedoids(data, 2, metric=name).cost == pytest.approx(expected)


def test_data_dependent_metric_is_rejected_for_streams():
    with pytest.raises(ps.InputError, match="all the data at once"):
        ps.Stream(2, metric="seuclidean")


def test_precomputed_distances_are_fitted_and_predicted():
    distances = cdist(POINTS, POINTS)
    fit = ps.kmedoids(distances, 3, metric="precomputed")
    assert fit.cost == pytest.approx(compute_optimum(distances, 3))
    assert (fit.predict(distances[:5]) == fit.labels[:5]).all()


@pytest.mark.parametrize(("row_count", "dimension"), [(300, 3), (20_000, 70)])
def test_cosine_centers_recover_directions(row_count, dimension):
    rng = np.random.default_rng(1)
    directions = np.eye(3, dimension)
    points = directions[rng.integers(3, size=row_count)] + 0.05 * rng.normal(
        size=(row_count, dimension)
    )
    points *= rng.lognormal(0, 2, (row_count, 1))
    fit = ps.kmedian(points, 3, metric="cosine")
    distances = cdist(points, fit.centers, "cosine")
    assert fit.distances == pytest.approx(distances.min(axis=1), abs=1e-9)
    assert fit.cost < 1.005 * cdist(points, directions, "cosine").min(axis=1).sum()


def test_cosine_bound_needs_listed_sites():
    optimum = compute_optimum(cdist(POINTS[:, :3], POINTS[:, :3], "cosine"), 2)
    assert (
        0.9 * optimum < ps.lower_bound(POINTS[:, :3], 2, metric="cosine", medoids=True) <= optimum
    )
    with pytest.raises(ps.InputError, match="true metric"):
        ps.lower_bound(POINTS[:, :3], 2, metric="cosine")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("solve", [ps.kmedoids, ps.kmedian], ids=["medoids", "free"])
def test_sparse_rows_match_dense_distances(metric, solve):
    fit = solve(SPARSE_ROWS, 5, metric=metric)
    dense = SPARSE_ROWS.toarray()
    centers = dense[fit.centers] if fit.centers.ndim == 1 else fit.centers
    distances = pairwise_distances(dense, centers, metric=metric)
    assert fit.distances == pytest.approx(distances.min(axis=1), abs=1e-7)
    assert fit.assign(SPARSE_ROWS[:50]).distances == pytest.approx(fit.distances[:50], abs=1e-7)
    assert ps.cost(SPARSE_ROWS, fit.centers, metric=metric) == pytest.approx(fit.cost)


def test_sparse_nan_is_rejected():
    with pytest.raises(ps.InputError, match="nan in row 1"):
        ps.kmedoids(csr_array([[1.0, 0], [0, np.nan]]), 1)


def test_screening_finds_a_site_that_is_near_many_items():
    # Row 0 shares a feature with every other row, and no two of those share one.
    rows = np.eye(5000, dtype=np.float32)
    rows[0] = 1
    assert 0 in ps.kmedoids(csr_array(rows), 2, metric="cosine").centers


@pytest.mark.parametrize("kind", ["rows", "objects"])
def test_pairwise_function_is_called_once_per_pair(kind):
    values = list(range(0, 240, 3))
    data = np.array(values)[:, None] if kind == "rows" else [(value,) for value in values]
    calls = Counter()

    def compute_distance(first, second):
        calls[frozenset((first[0], second[0]))] += 1
        return abs(first[0] - second[0]) ** 0.5

    fit = ps.kmedoids(data, 2, metric=ps.PairwiseMetric(compute_distance))
    assert max(calls.values()) == 1
    assert fit.cost == pytest.approx(
        compute_optimum(np.abs(np.subtract.outer(values, values)) ** 0.5, 2)
    )


def test_pairwise_function_must_return_a_distance():
    with pytest.raises(ps.InputError, match="at least 0"):
        ps.kmedoids(["a", "b"], 1, metric=ps.PairwiseMetric(lambda *_: -1))


def test_fit_of_objects_is_saved(tmp_path):
    fit = ps.kmedoids(
        ["a", "bb", "cccc"], 1, metric=ps.PairwiseMetric(lambda a, b: abs(len(a) - len(b)))
    )
    fit.save(tmp_path / "fit.pith")
    assert ps.load(tmp_path / "fit.pith").centers.tolist() == [1]


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_cosine_estimator_returns_original_rows(is_sparse):
    dense = SPARSE_ROWS.toarray()
    data = SPARSE_ROWS if is_sparse else dense
    model = pickle.loads(pickle.dumps(KMedoids(4, metric="cosine").fit(data)))
    centers = dense[model.medoid_indices_]
    assert model.cluster_centers_ == pytest.approx(centers)
    expected = pairwise_distances(dense[:30], centers, metric="cosine")
    assert model.transform(data[:30]) == pytest.approx(expected, abs=1e-7)
    assert model.score(data[:30]) == pytest.approx(-expected.min(axis=1).sum())


def test_estimator_passes_metric_params():
    model = KMedoids(2, metric="minkowski", metric_params={"p": 3}).fit(POINTS)
    assert model.inertia_ == pytest.approx(
        compute_optimum(cdist(POINTS, POINTS, "minkowski", p=3), 2)
    )


def test_kmeans_estimator_reports_squared_distances():
    model = KMeans(3).fit(POINTS)
    assert model.inertia_ == pytest.approx(
        cdist(POINTS, model.cluster_centers_, "sqeuclidean").min(axis=1).sum()
    )


def test_sparse_distances_are_accurate_far_from_the_origin():
    rows = csr_array(POINTS * FLAGS + 1.7e9 * np.eye(1, 6))
    expected = compute_optimum(cdist(rows.toarray(), rows.toarray()), 2)
    assert ps.kmedoids(rows, 2).cost == pytest.approx(expected, rel=1e-9)


def test_sparse_precomputed_distances_have_a_zero_diagonal():
    distances = cdist(POINTS, POINTS)
    fit = ps.kmedoids(csr_array(distances), 3, metric="precomputed")
    assert fit.cost == pytest.approx(compute_optimum(distances, 3))


def test_integer_centers_of_sparse_data_must_be_unambiguous():
    rows = csr_array([[0.0, 1], [3, 5]])
    with pytest.raises(ps.InputError, match="row indices or coordinates"):
        ps.cost(rows, [0, 1])
    assert (ps.cost(rows, rows[[0, 1]]), ps.cost(rows, [0.0, 1.0])) == (0, 5)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("dice", [[0, 0], [0, 0]]), ("jensenshannon", np.outer(range(1, 40), POINTS[0]))],
    ids=["zero rows", "proportional rows"],
)
def test_equivalent_rows_are_at_distance_zero(name, rows):
    assert ps.kmedoids(rows, 1, metric=name).cost == pytest.approx(0, abs=1e-6)


def test_weights_of_objects_align_by_index():
    words = pd.Series(["a", "bb", "ccc"], list("xyz"))
    metric = ps.PairwiseMetric(lambda a, b: abs(len(a) - len(b)))
    weights = pd.Series({"z": 1, "y": 1, "x": 9})
    assert ps.kmedoids(words, 1, metric=metric, weights=weights).centers.tolist() == [0]


def test_pairwise_metric_rejects_integers_that_floats_round():
    with pytest.raises(ps.InputError, match="float64 rounds"):
        ps.kmedoids(2**60 + np.arange(4)[:, None], 1, metric=ps.PairwiseMetric(lambda *_: 1))


def test_medoids_of_small_clusters_are_near_those_of_the_full_matrix():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 4)) @ rng.normal(size=(4, 300))
    expected = ps.kmedoids(cdist(rows, rows, "chebyshev"), 30, metric="precomputed").cost
    assert ps.kmedoids(rows, 30, metric="chebyshev").cost < 1.006 * expected
