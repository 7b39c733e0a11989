"""The validation, fitting and prediction that all the estimators share."""

from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from pithset.api.costs import cost
from pithset.data.column_roles import Columns
from pithset.data.compact_items import convert_to_dense
from pithset.data.frames import get_column_names, get_index
from pithset.data.labels import align_series
from pithset.data.point_tables import read_points
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.registry import DEFAULT_METRIC, GEOGRAPHIC_METRIC
from pithset.results.clustering import Clustering
from pithset.runtime.kernels import Array
from pithset.runtime.locks import get_lock
from pithset.sklearn.input_checks import check_degrees

_NAME_METRICS = (None, "haversine", "haversine_degrees")  # These depend on column names.


def align_weights(sample_weight: Any, X: Any) -> Any:
    return align_series(sample_weight, get_index(X), "sample_weight")


class Estimator(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.BaseEstimator,  # type: ignore[misc]
):
    """Base class of the estimators.

    A fit modifies a clone and then commits its attributes, so a failure changes nothing.
    """

    _min_feature_count = 1
    _axes: Columns | None = None  # Set if the coordinates were chosen by their names.
    _default_metric = DEFAULT_METRIC
    # The defaults for an estimator without these parameters.
    capacity: Any = None
    min_load: Any = None
    n_clusters: int
    outliers: float
    effort: int
    random_state: Any
    n_jobs: int | None
    result_: Clustering

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, demand: Any = None) -> Self:
        """Fit the clusters to `X`, discarding any earlier data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows. With ``metric="precomputed"``, their pairwise distances.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.
        demand : array-like of shape (n_samples,), optional
            What each row adds to the load that `capacity` and `min_load` limit. The default is its
            weight. `KLines` does not support it.

        Returns
        -------
        Self
            This estimator.

        Raises
        ------
        ValueError
            If `X`, `sample_weight` or a parameter is invalid. The estimator is then unchanged.

        Examples
        --------
        >>> from pithset.sklearn import KMedian
        >>> model = KMedian(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.labels_.tolist()
        [0, 0, 0, 1, 1, 1]
        """
        with get_lock(self):
            # `base.clone` would deep-copy a `Graph` or a `RandomState`.
            clone = type(self)(**self.get_params(deep=False))
            data = clone._validate_input(X, reset=True)
            demand = align_series(demand, get_index(X), "demand")
            clone._fit_data(data, align_weights(sample_weight, X), demand)
            return self._commit_state(clone)

    def predict(self, X: Any) -> Array:
        """Return the index of the nearest center for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to label.
            With ``metric="precomputed"``, their distances to the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster indices, with -1 for a row beyond the outlier threshold `result_.radius`.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If the estimator is not fitted.
        ValueError
            If `X` is not finite, or its columns differ from those of the training data.

        Examples
        --------
        >>> from pithset.sklearn import KMedian
        >>> model = KMedian(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.predict([[3], [9]]).tolist()
        [0, 1]
        """
        check_is_fitted(self)
        return self.result_.predict(self._validate_input(X, reset=False), n_jobs=self.n_jobs)

    def transform(self, X: Any) -> Array:
        """Return the distance from each row to each center.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to transform.
            With ``metric="precomputed"``, their distances to the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Distances. They are float32 for float32 coordinates, and otherwise float64.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If the estimator is not fitted.
        ValueError
            If `X` is not finite, or its columns differ from those of the training data.

        Examples
        --------
        >>> from pithset.sklearn import KMedian
        >>> model = KMedian(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.transform([[3]]).round(6).tolist()
        [[2.0, 8.0]]
        """
        check_is_fitted(self)
        data = self._validate_input(X, reset=False)
        distances = self.result_.compute_distances(data, n_jobs=self.n_jobs)
        return (
            distances
            if isinstance(data, IndexedMetric)
            else distances.astype(data.dtype, copy=False)
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative cost of `X`, so that a greater score is better.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.
            With ``metric="precomputed"``, their distances to the training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.

        Returns
        -------
        float
            Minus the weighted sum of distances to the nearest centers. The farthest `outliers`
            fraction of the weight of `X` is excluded.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If the estimator is not fitted.
        ValueError
            If `X` is not finite, or its columns differ from those of the training data.

        Examples
        --------
        >>> from pithset.sklearn import KMedian
        >>> model = KMedian(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> round(model.score([[3], [10]]), 6)
        -3.0
        """
        check_is_fitted(self)
        return -cost(
            self._validate_input(X, reset=False),
            self.result_.centers,
            weights=align_weights(sample_weight, X),
            metric=self._get_metric(),
            objective=self.result_.objective,
            outliers=self.outliers,
            n_jobs=self.n_jobs,
        )

    def _fit_data(self, data: Any, weights: Any, demand: Any) -> None:
        self._store_result(self._solve_problem(data, weights, demand))

    def _solve_problem(self, data: Any, weights: Any, demand: Any) -> Clustering:
        raise NotImplementedError

    def _store_result(self, fit: Clustering) -> None:
        """Set the fitted attributes."""
        self.result_ = fit
        self.labels_ = fit.labels
        self.inertia_ = fit.cost
        self._n_features_out = len(fit.centers)

    def _commit_state(self, clone: Estimator) -> Self:
        """Take the fitted attributes of `clone` in one update. The caller holds the lock."""
        self.__dict__.update(vars(clone) | self.get_params(deep=False))
        if not hasattr(clone, "feature_names_in_"):
            self.__dict__.pop("feature_names_in_", None)
        return self

    def _validate_input(self, X: Any, reset: bool) -> Any:
        """Return `X` in the form that the solver takes."""
        data = self._validate_array(X, reset)
        return convert_to_dense(data)

    def _validate_array(self, X: Any, reset: bool) -> Any:
        """Convert `X`. With `reset`, record its columns instead of comparing them."""
        metric = getattr(self, "metric", DEFAULT_METRIC)
        if reset:
            self._axes = None
            self._default_metric = DEFAULT_METRIC
        uses_names = self._axes or (reset and metric in _NAME_METRICS and get_column_names(X))
        # pithset's own check for NaN and inf is faster, and reports the row index.
        data = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=bool(uses_names and get_column_names(X)),
            dtype=[np.float64, np.float32],
            accept_sparse="csr",
            ensure_all_finite=False,
            ensure_min_features=self._min_feature_count if reset else 1,
        )
        if uses_names:
            data = self._select_coordinates(data, metric)
        if reset and metric != "haversine_degrees" and self._get_metric() == GEOGRAPHIC_METRIC:
            check_degrees(convert_to_dense(data))
        return data

    def _select_coordinates(self, X: Any, metric: Any) -> Array:
        """Return the coordinates by their names. An array has the columns of the training data."""
        is_inferred = metric is None and self._axes is None
        is_geographic = None if is_inferred else self._get_metric() == GEOGRAPHIC_METRIC
        names = None if get_column_names(X) else tuple(self.feature_names_in_)
        points = read_points(X, "X", is_geographic, self._axes, names)
        if self._axes is None:
            self._axes = points.axes
            self._default_metric = GEOGRAPHIC_METRIC if points.is_geographic else DEFAULT_METRIC
        return points.rows

    def _restore_column_order(self, centers: Array) -> Array:
        """Return `centers` with their coordinates in the order that the training data had."""
        if self._axes is None:
            return centers
        positions = {name: index for index, name in enumerate(self.feature_names_in_)}
        return centers[:, np.argsort([positions.get(name, 0) for name in self._axes], stable=True)]

    def _get_metric(self) -> Any:
        """Return the `metric` argument of pithset's functions."""
        return self._convert_metric(getattr(self, "metric", None))

    def _convert_metric(self, metric: Any) -> Any:
        if metric is None:
            return self._default_metric
        return GEOGRAPHIC_METRIC if metric == "haversine_degrees" else metric

    def _build_options(self) -> dict[str, Any]:
        """Return the keyword arguments that all solvers share."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return {
            "outliers": self.outliers,
            "effort": self.effort,
            "seed": seed,
            "n_jobs": self.n_jobs,
        }

    def _build_load_options(self, demand: Any) -> dict[str, Any]:
        return {"demand": demand, "capacity": self.capacity, "min_load": self.min_load}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.pairwise = getattr(self, "metric", None) == "precomputed"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = tags.input_tags.pairwise
        return tags
