"""The estimator whose centers are rows of the training data."""

from typing import Any

from scipy.sparse import issparse
from sklearn import base

from pithset.api import clustering
from pithset.data.compact_items import convert_to_dense
from pithset.inputs.metric_binding import build_distance_matrix
from pithset.metrics.matrix import Matrix
from pithset.metrics.pairwise import PairwiseMetric
from pithset.metrics.registry import METRIC_ALIASES
from pithset.metrics.sparse_rows import SPARSE_METRICS, SparseRowMetric
from pithset.results.clustering import Clustering
from pithset.results.fit_updates import detach_metric
from pithset.sklearn.estimator import Estimator
from pithset.sklearn.input_checks import check_features, check_matrix_labels
from pithset.sklearn.pairwise import NAN_METRIC, PairwiseDistance, decode_nan, encode_nan

# scikit-learn computes the others, since it treats Boolean data unlike SciPy.
_NATIVE_METRICS = ("euclidean", "manhattan", "haversine", "cosine", "jensenshannon")
_MAX_SPARSE_DENSITY = 0.2  # Above it, the dense kernels are faster.


class KMedoids(base.ClusterMixin, Estimator):  # type: ignore[misc]
    """k-medoids clustering: k-median whose centers are rows of the training data.

    The interface is that of scikit-learn-extra's `KMedoids`.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of medoids.
    metric : str or callable, optional
        By default, "haversine" for columns named as latitude and longitude, and else "euclidean".
        "precomputed", or any metric of `sklearn.metrics.pairwise_distances`. Unlike there,
        "haversine" takes degrees and returns kilometers. It rejects training data that lie entirely
        in the range of radians, and "haversine_degrees" accepts them. "seuclidean" and
        "mahalanobis" take their parameters from the unweighted training data. Only "precomputed"
        accepts a distance matrix.
    method, init, max_iter : optional
        Ignored. They are accepted for compatibility with scikit-learn-extra.
    random_state : int, numpy.random.RandomState or None, default=0
        Seed of the search. An integer gives the same result for every `n_jobs`.
    metric_params : dict, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for "minkowski".
    outliers : float, default=0.0
        Fraction of the total weight that may be excluded from the cost, with label -1.
    capacity, min_load : float or array-like, optional
        Maximum and minimum total weight, or `demand`, of a cluster in `fit`: one number, or one per
        training row as a medoid. They do not apply to `predict`.
    effort : int, default=1
        Multiplier of the search time.
    n_jobs : int, optional
        Number of threads. The default is one per core.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        Row index of each medoid in the training data.
    cluster_centers_ : ndarray of shape (n_clusters, n_features) or None
        The medoids, or None with ``metric="precomputed"``.
    n_iter_ : int
        Always 1, for compatibility with scikit-learn-extra.
    labels_ : ndarray of shape (n_samples,)
        Cluster index of each row in the last call, or -1 for an outlier.
    inertia_ : float
        Weighted sum of the distances of those rows, excluding outliers.
    result_ : pithset.Clustering
        The complete result for those rows.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if the training data had string names.

    See Also
    --------
    pithset.kmedoids : The underlying function, which has further options.

    Notes
    -----
    The search is a heuristic whose quality is empirical. `labels_` and `inertia_` are exact for
    the returned medoids.

    Examples
    --------
    >>> from pithset.sklearn import KMedoids
    >>> model = KMedoids(n_clusters=2).fit([[0], [1], [3], [20], [21], [25]])
    >>> sorted(model.medoid_indices_.tolist())
    [1, 4]
    """

    _distance: PairwiseDistance | None = None  # Set by `fit`, unless pithset has the metric.
    _row_metric: SparseRowMetric | None = None  # Set if the training data were sparse.

    def __init__(
        self,
        n_clusters: int = 8,
        metric: Any = None,
        method: Any = None,
        init: Any = None,
        max_iter: int | None = None,
        random_state: Any = 0,
        *,
        metric_params: dict[str, Any] | None = None,
        outliers: float = 0.0,
        capacity: Any = None,
        min_load: Any = None,
        effort: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state
        self.outliers = outliers
        self.capacity = capacity
        self.min_load = min_load
        self.effort = effort
        self.n_jobs = n_jobs

    def _validate_input(self, X: Any, reset: bool) -> Any:
        data = self._validate_array(X, reset)
        if self.metric == "precomputed":
            if reset:
                check_matrix_labels(X)
            return build_distance_matrix(data) if reset else Matrix(data)
        if reset and issparse(data) and not self.metric_params:
            is_sparse = data.nnz <= _MAX_SPARSE_DENSITY * data.shape[0] * data.shape[1]
            if is_sparse and (metric := self._get_metric()) in SPARSE_METRICS:
                self._row_metric = SparseRowMetric(metric, data)
        if self._row_metric is not None:
            return self._row_metric if reset else self._row_metric.adapt_to(data)
        data = convert_to_dense(data)
        if reset:
            check_features(data, self.metric or self._default_metric)
        return encode_nan(data) if self.metric == NAN_METRIC else data

    def _get_metric(self) -> Any:
        if self.metric == "precomputed" or self._row_metric is not None:
            return None
        return self._distance or METRIC_ALIASES.get(self.metric, super()._get_metric())

    def _fit_data(self, data: Any, weights: Any, demand: Any) -> None:
        metric = self._get_metric()
        if self.metric_params and metric is not None:
            self._distance = PairwiseDistance.from_training_data(
                self.metric or metric, data, self.metric_params
            )
        elif not (metric in (None, *_NATIVE_METRICS) or isinstance(metric, PairwiseMetric)):
            self._distance = PairwiseDistance.from_training_data(metric, data, None)
        super()._fit_data(data, weights, demand)
        if self._row_metric is None and self.metric == "cosine":  # The fit has unit vectors.
            self.cluster_centers_ = data[self.medoid_indices_]

    def _solve_problem(self, data: Any, weights: Any, demand: Any) -> Clustering:
        options = (
            self._build_options()
            | self._build_load_options(demand)
            | {"metric": self._get_metric()}
        )
        return clustering.kmedoids(data, self.n_clusters, weights=weights, **options)

    def _store_result(self, fit: Clustering) -> None:
        super()._store_result(fit)
        self.medoid_indices_ = fit.center_indices
        if self._row_metric is not None:
            self.cluster_centers_ = self._row_metric.get_original_rows(fit.centers)
        elif self.metric == "precomputed":
            self.cluster_centers_ = None
        else:
            centers = decode_nan(fit.centers) if self.metric == NAN_METRIC else fit.centers
            self.cluster_centers_ = self._restore_column_order(centers)
        self.n_iter_ = 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == NAN_METRIC
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        fit = state.get("result_")
        # The training distances are not needed, because `predict` receives its own matrix.
        if fit is not None and fit.metric == Matrix.name:
            state["result_"] = detach_metric(fit)
        return state
