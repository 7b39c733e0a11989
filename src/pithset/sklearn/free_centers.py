"""The estimators whose centers or lines can lie anywhere."""

from typing import Any

from sklearn import base

from pithset.api import clustering
from pithset.api.klines import klines
from pithset.results.clustering import Clustering
from pithset.results.line_fit import LineFit
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.sklearn.streaming import StreamingEstimator


class KMedian(base.ClusterMixin, StreamingEstimator):  # type: ignore[misc]
    """k-median clustering: minimize the weighted sum of distances to the nearest center.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of centers.
    metric : str or callable, optional
        By default, "haversine" for columns named as latitude and longitude, and else "euclidean".
        "euclidean", "manhattan", "haversine" (latitude and longitude in degrees, distances in
        kilometers), or any other `metric` of `pithset.kmedian`. "haversine" rejects training data
        that lie entirely in the range of radians, and "haversine_degrees" accepts them.
    outliers : float, default=0.0
        Fraction of the total weight that may be excluded from the cost, with label -1.
    capacity, min_load : float or array-like, optional
        Maximum and minimum total weight, or `demand`, of a cluster in `fit`: one number, or one per
        cluster. They do not apply to `predict`, and `partial_fit` rejects them.
    effort : int, default=1
        Multiplier of the search time.
    random_state : int, numpy.random.RandomState or None, default=0
        Seed of the search. An integer gives the same result for every `n_jobs`.
    n_jobs : int, optional
        Number of threads. The default is one per core.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Coordinates of the centers.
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
    pithset.kmedian : The underlying function, which has further options.

    Notes
    -----
    The search is a heuristic whose quality is empirical. `labels_` and `inertia_` are exact for
    the returned centers.

    Examples
    --------
    >>> from pithset.sklearn import KMedian
    >>> model = KMedian(n_clusters=2).fit([[0], [1], [3], [20], [21], [25]])
    >>> model.cluster_centers_.round(6).tolist()
    [[1.0], [21.0]]
    """

    _objective = "kmedian"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = None,
        outliers: float = 0.0,
        capacity: Any = None,
        min_load: Any = None,
        effort: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.outliers = outliers
        self.capacity = capacity
        self.min_load = min_load
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _solve_problem(self, data: Any, weights: Any, demand: Any) -> Clustering:
        return clustering.kmedian(
            data,
            self.n_clusters,
            weights=weights,
            metric=self._get_metric(),
            **self._build_options(),
            **self._build_load_options(demand),
        )

    def _store_result(self, fit: Clustering) -> None:
        super()._store_result(fit)
        self.cluster_centers_ = self._restore_column_order(fit.centers)


class KMeans(base.ClusterMixin, StreamingEstimator):  # type: ignore[misc]
    """k-means clustering: minimize the weighted sum of squared distances to the nearest center.

    Parameters
    ----------
    n_clusters : int, default=8
        Number of centers.
    outliers : float, default=0.0
        Fraction of the total weight that may be excluded from the cost, with label -1.
    capacity, min_load : float or array-like, optional
        Maximum and minimum total weight, or `demand`, of a cluster in `fit`: one number, or one per
        cluster. They do not apply to `predict`, and `partial_fit` rejects them.
    effort : int, default=1
        Multiplier of the search time.
    random_state : int, numpy.random.RandomState or None, default=0
        Seed of the search. An integer gives the same result for every `n_jobs`.
    n_jobs : int, optional
        Number of threads. The default is one per core.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Coordinates of the centers.
    labels_ : ndarray of shape (n_samples,)
        Cluster index of each row in the last call, or -1 for an outlier.
    inertia_ : float
        Weighted sum of the squared distances of those rows, excluding outliers.
    result_ : pithset.Clustering
        The complete result for those rows.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if the training data had string names.

    See Also
    --------
    pithset.kmeans : The underlying function, which has further options.

    Notes
    -----
    The search is a heuristic whose quality is empirical. `labels_` and `inertia_` are exact for
    the returned centers.

    Examples
    --------
    >>> from pithset.sklearn import KMeans
    >>> model = KMeans(n_clusters=2).fit([[0], [1], [5], [20], [21], [25]])
    >>> sorted(model.cluster_centers_.round(6).tolist())
    [[2.0], [22.0]]
    """

    _objective = "kmeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        outliers: float = 0.0,
        capacity: Any = None,
        min_load: Any = None,
        effort: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.outliers = outliers
        self.capacity = capacity
        self.min_load = min_load
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _solve_problem(self, data: Any, weights: Any, demand: Any) -> Clustering:
        return clustering.kmeans(
            data,
            self.n_clusters,
            weights=weights,
            metric="euclidean",
            **self._build_options(),
            **self._build_load_options(demand),
        )

    def _store_result(self, fit: Clustering) -> None:
        super()._store_result(fit)
        self.cluster_centers_ = self._restore_column_order(fit.centers)


class KLines(StreamingEstimator):
    """k-lines clustering: minimize the weighted sum of distances to the nearest line.

    Parameters
    ----------
    n_clusters : int, default=2
        Number of lines.
    outliers : float, default=0.0
        Fraction of the total weight that may be excluded from the cost, with label -1.
    effort : int, default=1
        Multiplier of the search time.
    random_state : int, numpy.random.RandomState or None, default=0
        Seed of the search. An integer gives the same result for every `n_jobs`.
    n_jobs : int, optional
        Number of threads. The default is one per core.

    Attributes
    ----------
    points_ : ndarray of shape (n_clusters, n_features)
        One point on each line.
    directions_ : ndarray of shape (n_clusters, n_features)
        Unit direction of each line.
    labels_ : ndarray of shape (n_samples,)
        Cluster index of each row in the last call, or -1 for an outlier.
    inertia_ : float
        Weighted sum of the distances of those rows, excluding outliers.
    result_ : pithset.LineFit
        The complete result for those rows.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if the training data had string names.

    See Also
    --------
    pithset.klines : The underlying function.

    Notes
    -----
    The search is a heuristic whose quality is empirical. `labels_` and `inertia_` are exact for
    the returned lines. The class is not a `ClusterMixin`, because scikit-learn's checks require
    those to recover spherical clusters.

    Examples
    --------
    >>> from pithset.sklearn import KLines
    >>> model = KLines(n_clusters=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> abs(model.directions_).round(6).tolist()
    [[0.6, 0.8]]
    """

    _objective = "klines"
    _min_feature_count = 2

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        outliers: float = 0.0,
        effort: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.outliers = outliers
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit the lines to `X`, and return the label of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows, with at least two columns.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.

        Returns
        -------
        ndarray of shape (n_samples,)
            Index of each row's line, or -1 for an outlier.

        Raises
        ------
        ValueError
            If `X`, `sample_weight` or a parameter is invalid.

        Examples
        --------
        >>> from pithset.sklearn import KLines
        >>> points = [[0, 0], [1, 1], [2, 2], [3, 3], [0, 3]]
        >>> KLines(n_clusters=1, outliers=0.2).fit_predict(points).tolist()
        [0, 0, 0, 0, -1]
        """
        return self.fit(X, y, sample_weight).labels_

    def _solve_problem(self, data: Any, weights: Any, demand: Any) -> LineFit:
        if demand is not None:
            raise InputError("KLines does not support demand")
        return klines(data, self.n_clusters, weights=weights, **self._build_options())

    def _store_result(self, fit: Clustering) -> None:
        assert isinstance(fit, LineFit)
        super()._store_result(fit)
        self.points_ = fit.points
        self.directions_ = fit.directions
