"""`partial_fit`, and the summary of earlier data from which it continues."""

from copy import copy
from typing import Any, Self

import numpy as np

from pithset.api.streams import Stream
from pithset.api.training_summary import (
    TrainingSummary,
    aggregate_rows,
    compute_summary_size,
    sample_rows,
)
from pithset.data import checks
from pithset.inputs.dataset import resolve_metric
from pithset.inputs.sources import create_source
from pithset.results.clustering import Clustering
from pithset.results.coreset import Coreset
from pithset.results.fit_updates import complete_streamed_fit
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.locks import get_lock
from pithset.runtime.threads import use_thread_pool
from pithset.sklearn.estimator import Estimator, align_weights

# The fraction of the cost that new centers must save in `partial_fit`. It exceeds the sampling
# noise of a few rows, and bounds the loss from keeping the current centers.
_MIN_GAIN = 0.002


class StreamingEstimator(Estimator):
    """Base class of the estimators that have `partial_fit`."""

    _objective: str
    # The earlier data are in `_summary` after `fit` or unpickling, and otherwise in `_stream`.
    _summary: TrainingSummary | None = None
    _stream: Stream | None = None
    _aggregate_count = 0  # The number of leading items of `_stream` that came from a pickle.
    _pending_gain = 0.0  # See `_select_fit`.
    _fitted_parameters: dict[str, Any]

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch to a coreset of all the data so far, and fit that coreset.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The batch. Afterward, `labels_` and `inertia_` describe only these rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.

        Returns
        -------
        Self
            This estimator.

        Raises
        ------
        ValueError
            If the batch is invalid, `n_clusters` has increased, or `metric` or `outliers` has
            changed. The estimator is then unchanged.

        Notes
        -----
        After `fit`, the coreset starts from a weighted sample of the training rows. A pickle
        stores aggregates of at least three rows instead, or only the centers if the metric has
        no free centers, like a callable. The accuracy of both is empirical. Free centers move
        only when that lowers the cost by more than 0.2%.

        Examples
        --------
        >>> from pithset.sklearn import KMedian
        >>> model = KMedian(n_clusters=2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.partial_fit([[100], [101], [102]]).predict([[0], [12], [100]]).tolist()
        [0, 0, 1]
        """
        if self.capacity is not None or self.min_load is not None:
            raise InputError("partial_fit does not support capacity or min_load; call fit")
        with get_lock(self):
            clone = copy(self)
            is_fitted = hasattr(self, "result_")
            batch = clone._validate_input(X, reset=not is_fitted)
            sample_weight = align_weights(sample_weight, X)
            if is_fitted:
                self._check_parameters()
            stream = copy(self._stream) or clone._create_stream(is_fitted)
            stream.n_jobs = self.n_jobs
            coreset = stream.update(batch, sample_weight).coreset()
            fit = clone._solve_problem(coreset, None, None)
            if is_fitted and stream.metric.has_free_centers:
                fit = clone._select_fit(fit, coreset, batch, sample_weight)
            clone._store_result(fit.assign(batch, weights=sample_weight, n_jobs=self.n_jobs))
            clone._store_history(None, stream)
            return self._commit_state(clone)

    def _select_fit(
        self, candidate: Clustering, coreset: Coreset, batch: Array, weights: Any
    ) -> Clustering:
        """Return `candidate` or the current centers, as a fit on `coreset`.

        `candidate` overfits the coreset, so a lower cost there is not sufficient. The current
        centers were chosen for the earlier data, so a true gain must come from the batches since
        then, on which it is measured exactly and accumulated in `_pending_gain`.
        """
        if len(candidate.centers) == len(self.result_.centers):
            source = create_source(coreset.data, coreset.weights)
            with use_thread_pool(self.n_jobs):
                current = complete_streamed_fit(self.result_, source, None)
            # An outlier displaces another one, so it adds only the radius to the cost.
            current_costs, candidate_costs = (
                np.minimum(fit.assign(batch, n_jobs=self.n_jobs).distances, current.radius)
                for fit in (current, candidate)
            )
            weights = np.ravel(1 if weights is None else np.asarray(weights))
            batch_gain = np.sum(weights * (current_costs - candidate_costs))
            self._pending_gain = max(self._pending_gain + batch_gain, 0.0)
            if min(self._pending_gain, current.cost - candidate.cost) <= _MIN_GAIN * current.cost:
                return current
        self._pending_gain = 0.0
        return candidate

    def _fit_data(self, data: Any, weights: Any, demand: Any) -> None:
        super()._fit_data(data, weights, demand)
        has_locations = resolve_metric(self._get_metric()).locations_are_sites
        summary = sample_rows(self.result_, data, weights) if has_locations else None
        self._store_history(summary, None)
        self._pending_gain = 0.0

    def _create_stream(self, is_fitted: bool) -> Stream:
        """Return a stream that contains the summary of the earlier data, if there are any."""
        stream = Stream(
            self.n_clusters,
            compute_summary_size(checks.check_center_count(self.n_clusters)),
            metric=self._get_metric(),
            objective=self._objective,
            outliers=self.outliers,
            seed=self._build_options()["seed"],
            n_jobs=self.n_jobs,
        )
        if self._summary is not None:
            stream.update(self._summary.points, self._summary.weights)
            self._aggregate_count = int(np.count_nonzero(~self._summary.is_row))
        elif is_fitted:
            raise InputError(
                f"partial_fit cannot continue from fit or a pickle with metric={stream.metric!r}"
            )
        return stream

    def _store_history(self, summary: TrainingSummary | None, stream: Stream | None) -> None:
        self._summary = summary
        self._stream = stream
        self._fitted_parameters = self.get_params(deep=False)

    def _aggregate_history(self) -> TrainingSummary | None:
        """Return a summary of the earlier data that contains no training row."""
        summary = self._summary
        if self._stream is not None and self._stream.metric.locations_are_sites:
            coreset = self._stream.coreset()
            assert coreset.indices is not None
            is_row = coreset.indices >= self._aggregate_count
            summary = TrainingSummary(np.asarray(coreset.data), coreset.weights, is_row)
        if summary is None or not summary.is_row.any():
            return summary
        metric = resolve_metric(self._convert_metric(self._fitted_parameters.get("metric")))
        return aggregate_rows(summary, self.result_, metric, self._fitted_parameters["outliers"])

    def _check_parameters(self) -> None:
        """Raise if `set_params` has invalidated the summary of the earlier data."""
        previous = self._fitted_parameters
        current = self.get_params(deep=False)
        current["n_clusters"] = max(
            checks.check_center_count(self.n_clusters), previous["n_clusters"]
        )
        for name in ("n_clusters", "metric", "outliers"):
            if current.get(name) != previous.get(name):
                raise InputError(
                    f"partial_fit cannot continue with {name}={current[name]!r}: the earlier data "
                    f"were summarized for {name}={previous[name]!r}; call fit to start again"
                )

    def __copy__(self) -> Self:
        """Return a shallow copy. The default would aggregate the rows in `__getstate__`."""
        clone: Self = object.__new__(type(self))
        clone.__dict__.update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        # A pickle must not disclose training rows, and pickling must not change `self`.
        snapshot = copy(self)
        if hasattr(snapshot, "result_"):
            snapshot._summary = snapshot._aggregate_history()
            snapshot._stream = None
        return dict(super(StreamingEstimator, snapshot).__getstate__())
