"""The scikit-learn estimators."""

import pickle
from copy import copy

import numpy as np
import pytest
import reference
from scipy.sparse import diags_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pithset as ps
from pithset.runtime.extras import import_optional
from pithset.sklearn import KLines, KMeans, KMedian, KMedoids

POINTS = reference.generate_points(300)
SORTED_POINTS = POINTS[np.argsort(POINTS[:, 0])]
STREAMING_ESTIMATORS = [
    KMedian(4),
    KMedian(4, outliers=0.05),
    KLines(3),
    KLines(3, outliers=0.05),
]


def generate_skewed_points(seed=0):
    return np.random.default_rng(seed).lognormal(0, 2, (20_000, 2))


def round_trip_pickle(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [KMedian(), KMeans(), KMedoids(), KLines()], ids=str)
def test_estimator_passes_sklearn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failures = [result for result in results if result["status"] == "failed"]
    assert {failure["check_name"]: failure["exception"] for failure in failures} == {}


def test_grid_search_selects_cluster_count_in_worker_processes():
    pipeline = make_pipeline(StandardScaler(), KMedian())
    search = GridSearchCV(pipeline, {"kmedian__n_clusters": [1, 5]}, cv=2, n_jobs=2).fit(POINTS)
    assert search.best_params_ == {"kmedian__n_clusters": 5}


@pytest.fixture(params=["euclidean", "cosine"])
def kmedoids_models(request):
    """Return `KMedoids` fitted on coordinates, and fitted on their precomputed distances."""
    distances = cdist(POINTS, POINTS, request.param).clip(0)
    return KMedoids(5, request.param).fit(POINTS), KMedoids(5, "precomputed").fit(distances)


def test_precomputed_distances_select_same_medoids(kmedoids_models):
    direct, precomputed = kmedoids_models
    assert sorted(precomputed.medoid_indices_) == sorted(direct.medoid_indices_)


def test_precomputed_distances_predict_same_medoids(kmedoids_models):
    direct, precomputed = kmedoids_models
    queries = POINTS[:7] + 1
    labels = precomputed.predict(cdist(queries, POINTS, direct.metric))
    expected = direct.medoid_indices_[direct.predict(queries)]
    assert precomputed.medoid_indices_[labels].tolist() == expected.tolist()


def test_precomputed_distances_transform_to_same_distances(kmedoids_models):
    direct, precomputed = kmedoids_models
    queries = POINTS[:7] + 1
    distances = precomputed.transform(cdist(queries, POINTS, direct.metric))
    assert distances.min(axis=1) == pytest.approx(direct.transform(queries).min(axis=1))


def test_kmedoids_ignores_sklearn_extra_parameters():
    model = KMedoids(5, method="pam", init="k-medoids++", max_iter=1).fit(POINTS)
    assert model.medoid_indices_.tolist() == KMedoids(5).fit(POINTS).medoid_indices_.tolist()


def test_fit_advances_random_state_instance():
    random_state = np.random.RandomState(0)
    KMedian(2, random_state=random_state).fit(POINTS)
    assert random_state.rand() != np.random.RandomState(0).rand()


def test_partial_fit_of_sorted_batches_matches_fit():
    model = KMedian(5)
    for batch in np.split(SORTED_POINTS, 3):
        model.partial_fit(batch)
    assert -model.score(POINTS) == pytest.approx(ps.kmedian(POINTS, 5).cost, rel=1e-4)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_invalid_input_leaves_estimator_unchanged(method):
    model = KMedian(5).partial_fit(POINTS)
    expected_score = model.score(POINTS)
    with pytest.raises(ValueError, match=r"NaN|features"):
        getattr(model, method)(np.full((9, 3), np.nan))
    assert model.score(POINTS) == expected_score


@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "estimator",
    [*(KMedian(5, metric=name) for name in reference.METRICS), KMedian(5, outliers=0.1), KLines(3)],
    ids=str,
)
def test_partial_fit_continues_after_unpickling(estimator, first_method):
    model = getattr(clone(estimator), first_method)(SORTED_POINTS[:270])
    model = round_trip_pickle(model).partial_fit(SORTED_POINTS[270:])
    expected_score = clone(estimator).fit(SORTED_POINTS).score(POINTS)
    assert model.score(POINTS) == pytest.approx(expected_score, rel=0.1)


@pytest.mark.parametrize("estimator", STREAMING_ESTIMATORS, ids=str)
def test_partial_fit_of_one_row_preserves_cost_of_skewed_data(estimator):
    points = generate_skewed_points()
    model = clone(estimator).fit(points)
    expected_score = model.score(points)
    assert model.partial_fit(points[:1]).score(points) == pytest.approx(expected_score, rel=0.01)


@pytest.mark.parametrize("estimator", STREAMING_ESTIMATORS, ids=str)
def test_repeated_pickling_preserves_cost_and_outlier_fraction(estimator):
    points = generate_skewed_points()
    model = clone(estimator).fit(points)
    expected_score = model.score(points)
    for batch in points[:40, None]:
        model = round_trip_pickle(model).partial_fit(batch)
    assert model.score(points) == pytest.approx(expected_score, rel=0.01)
    assert np.mean(model.predict(points) < 0) == pytest.approx(estimator.outliers, abs=0.01)


@pytest.mark.parametrize("restore_model", [copy, round_trip_pickle])
def test_partial_fit_balances_skewed_data_with_shifted_batch(restore_model):
    points = generate_skewed_points()
    batch = generate_skewed_points(seed=1)[:5000] + 100
    model = restore_model(KMedian(4).fit(points)).partial_fit(batch)
    all_points = np.vstack([points, batch])
    assert -model.score(all_points) < 1.02 * ps.kmedian(all_points, 4).cost


def test_small_gains_accumulate_across_pickles():
    points = np.random.default_rng(0).normal(size=(2300, 2))
    points[2000:] += 3
    model = KMedian(1).fit(points[:2000])
    for batch in np.split(points[2000:], 60):
        model = round_trip_pickle(model).partial_fit(batch)
    assert -model.score(points) < 1.003 * ps.kmedian(points, 1).cost


def test_partial_fit_continues_from_fit_on_graph():
    graph = ps.Graph(diags_array([np.ones(100)], offsets=[1]).tocsr())
    vertices = np.arange(101)[:, None]
    model = KMedian(1, metric=graph).fit(vertices[:90]).partial_fit(vertices[90:])
    assert model.cluster_centers_.tolist() == [50]


@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
def test_pickling_does_not_change_estimator(first_method):
    models = [getattr(KMedian(5), first_method)(POINTS) for _ in range(2)]
    pickle.dumps(models[0])
    actual, expected = (model.partial_fit(POINTS + 3).cluster_centers_ for model in models)
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("estimator", STREAMING_ESTIMATORS, ids=str)
def test_pickle_excludes_training_rows(estimator):
    points = generate_skewed_points()[:5000]
    model = round_trip_pickle(clone(estimator).fit(points[:4900])).partial_fit(points[4900:])
    serialized = pickle.dumps(model)
    assert sum(row.tobytes() in serialized for row in points) <= estimator.n_clusters


def test_fit_does_not_reference_training_array():
    points = POINTS.copy()
    model = KMedian(5).fit(points)
    points += 1e4
    assert np.abs(model.partial_fit(POINTS).cluster_centers_).max() < 200


def test_partial_fit_weights_earlier_data_by_their_load():
    model = KMedian(1).fit(POINTS[:10], sample_weight=np.full(10, 100))
    assert np.abs(model.partial_fit(POINTS + 1e4).cluster_centers_).max() < 200


def test_fit_discards_earlier_batches():
    model = KMedian(5).partial_fit(POINTS + 1e4).fit(POINTS).partial_fit(POINTS)
    assert np.abs(model.cluster_centers_).max() < 200


@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
@pytest.mark.parametrize("change", [{"n_clusters": 6}, {"metric": "manhattan"}, {"outliers": 0.1}])
def test_partial_fit_rejects_changed_parameters(change, first_method):
    model = getattr(KMedian(5), first_method)(POINTS).set_params(**change)
    with pytest.raises(ps.InputError, match=next(iter(change))):
        model.partial_fit(POINTS)


def test_partial_fit_accepts_fewer_clusters():
    model = KMedian(5).fit(POINTS).set_params(n_clusters=2).partial_fit(POINTS[:1])
    assert -model.score(POINTS) == pytest.approx(ps.kmedian(POINTS, 2).cost, rel=0.01)


def test_pickle_excludes_earlier_batches():
    serialized = pickle.dumps(KMedian(5).partial_fit(POINTS).partial_fit(POINTS[:1]))
    assert sum(row.tobytes() in serialized for row in POINTS) <= 6


def test_pickle_excludes_precomputed_matrix():
    distances = cdist(POINTS, POINTS)
    assert len(pickle.dumps(KMedoids(5, "precomputed").fit(distances))) < distances.nbytes / 20


def test_unpickled_kmedoids_predicts_from_precomputed_distances():
    distances = cdist(POINTS, POINTS)
    model = KMedoids(5, "precomputed").fit(distances)
    assert (round_trip_pickle(model).predict(distances[:50]) == model.labels_[:50]).all()


def test_missing_extra_reports_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        import_optional("no_such_module", "plot")


@pytest.mark.parametrize("estimator_class", [KMedian, KMedoids])
def test_haversine_rejects_radians_unless_degrees_are_declared(estimator_class):
    X = np.array([[0.0, -3], [0, 0], [0, 1]])
    with pytest.raises(ValueError, match=r"radians.*haversine_degrees"):
        estimator_class(1, metric="haversine").fit(X)
    model = pickle.loads(pickle.dumps(estimator_class(1, metric="haversine_degrees").fit(X)))
    assert -model.score(X) == pytest.approx(4 * 111.195, rel=1e-4)
    assert estimator_class(1, metric="haversine").fit(X * 10).predict(X).tolist() == [0, 0, 0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_kmedoids_distinguishes_distances_from_square_features(metric):
    X = np.random.default_rng(0).random((6, 6))
    distances = pairwise_distances(X, metric=metric)
    with pytest.raises(ValueError, match="metric='precomputed'"):
        KMedoids(2, metric=metric).fit(distances)
    for features in (X, X @ X.T, 1 - np.eye(6)):
        assert len(KMedoids(2, metric=metric).fit(features).medoid_indices_) == 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "nan_euclidean"])
def test_kmedoids_keeps_the_metric_of_its_training_data(metric, dtype):
    X = (np.random.default_rng(0).normal(size=(40, 3)) * [1, 5, 20]).astype(dtype)
    if metric == "nan_euclidean":
        X[::2, 0] = X[1::2, 1] = np.nan
    model = pickle.loads(pickle.dumps(KMedoids(3, metric=metric).fit(X)))
    expected = pairwise_distances(X, metric=metric)[:, model.medoid_indices_]
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    np.testing.assert_allclose(model.transform(X[:5]), expected[:5], atol=1e-2)
    assert model.transform(X[:5]).dtype == dtype
    assert (model.predict(X[:5]) == expected[:5].argmin(axis=1)).all()
    assert -model.score(X[:5]) == pytest.approx(expected[:5].min(axis=1).sum(), rel=1e-3)
    assert model.inertia_ == pytest.approx(expected.min(axis=1).sum(), rel=1e-3)


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("seuclidean", [[0, 1], [2, 1]], "column 1 is constant"),
        ("mahalanobis", [[0, 0], [1, 2], [3, 6]], "rank is 1 for 2 columns"),
    ],
)
def test_kmedoids_rejects_data_that_leave_the_metric_undefined(metric, X, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(1, metric=metric).fit(X)


@pytest.mark.parametrize("estimator_class", [KMedian, KMeans, KMedoids])
def test_estimator_limits_loads_of_demand(estimator_class):
    demands = np.arange(40) % 3
    model = estimator_class(3, capacity=14, min_load=12)
    loads = np.bincount(model.fit_predict(POINTS[:40], demand=demands), demands)
    assert 12 <= loads.min() <= loads.max() <= 14


def test_partial_fit_rejects_load_limits():
    with pytest.raises(ps.InputError, match="partial_fit does not support capacity"):
        KMedian(3, capacity=200).partial_fit(POINTS)
