"""The result of `coreset`."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset import plotting
from pithset.coresets.item_reducer import ItemPart
from pithset.data import checks
from pithset.data.column_roles import Columns, deduplicate_names
from pithset.data.items import Items
from pithset.data.uncertain import Uncertain
from pithset.inputs.dataset import (
    CoresetScope,
    Dataset,
    DatasetProvider,
    MetricLike,
    check_exact_coordinates,
    read_items,
    resolve_metric,
)
from pithset.inputs.problem import check_coreset_objective, check_outliers, create_objective
from pithset.metrics.base import Metric
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.registry import get_name_or_metric
from pithset.metrics.rounding import EPSILON, ErrorBound
from pithset.objectives.base import Objective
from pithset.objectives.problem import Problem
from pithset.results import serialization
from pithset.results.coreset1d import Estimate
from pithset.results.mergeable import MergeableSummary
from pithset.results.serialization import Record
from pithset.runtime.aliases import Axes, Table
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool
from pithset.search.bounds.lower_bound import bound_original_cost

EXACT_GUARANTEE = "Certified: every item is kept, so the error is 0."
EMPIRICAL_GUARANTEE = "Empirical: no bound is proved; measure the error with pithset.distortion."


@dataclass(frozen=True, eq=False, repr=False)
class Coreset(MergeableSummary[ItemPart], DatasetProvider):
    """Weighted items that approximate the cost of a data set. Pass it in place of `data`.

    `coreset`, `Stream.coreset`, `merge` and `load` create instances. Unless it is exact, a coreset
    raises `InputError` in a problem with a larger `k`, another `objective`, or fewer outliers than
    it was built for. ``Weighted(summary.data, summary.weights)`` treats it as ordinary data.

    Attributes
    ----------
    data : ndarray or Uncertain
        The m items. Under a `Matrix` or `Graph`, certain items are row or vertex indices.
    weights : ndarray of shape (m,)
        The weight of each item.
    indices : ndarray of shape (m,) or None
        Each item's index in the input. None after `merge`, and for "cells", "grid" and "snap",
        whose points are not rows of the input.
    guarantee : str
        What is known of the error, and whether that is certified, probabilistic or empirical.
    k : int
        The largest number of centers that the coreset was built for.
    metric : str or object
        The name of a built-in metric, or else the metric itself.
    objective : str
        "kmedian", "kmeans" or "klines".
    columns : tuple of str or None
        The names of the coordinates, if the data had any.
    bound : (float, float) or None
        If it is ``(a, b)``, then every cost without outliers is certified to be within
        ``a * true_cost + b`` of the true cost. An exact coreset has ``(0, 0)``.

    Examples
    --------
    >>> import pithset as ps
    >>> summary = ps.coreset([[0, 0], [1, 1], [5, 5]], 2)
    >>> len(summary), summary.guarantee
    (3, 'Certified: every item is kept, so the error is 0.')
    """

    data: Array | Uncertain
    weights: Array
    indices: Array | None
    guarantee: str
    k: int
    metric: str | Metric
    objective: str
    columns: Columns | None = None
    bound: tuple[float, float] | None = None
    _outliers: float | None = field(kw_only=True, default=None)  # None if a file omits it.
    _has_means: bool = field(kw_only=True, default=False)  # See `CoresetScope.has_means`.

    def estimate_cost(self, centers: ArrayLike) -> Estimate:
        """Estimate the cost of the original data under `centers`, with certified bounds.

        Parameters
        ----------
        centers : array_like or table
            As in `pithset.cost`. With ``method="cells"``, there may be more than `k`.

        Returns
        -------
        Estimate
            The coreset's cost as `value`. The data's cost is between `low` and `high`, including
            rounding errors. With ``method="cells"``, the interval is much narrower than `bound`.

        Raises
        ------
        InputError
            If `centers` is invalid, or the coreset is one for lines or has no certified `bound`.

        Examples
        --------
        >>> import numpy as np
        >>> import pithset as ps
        >>> points = np.random.default_rng(0).normal(size=(10_000, 2))
        >>> summary = ps.coreset(points, 2, method="cells", size=1000)
        >>> value, low, high = summary.estimate_cost([[-1, 0], [1, 0]])
        >>> low <= ps.cost(points, [[-1, 0], [1, 0]]) <= high < 1.01 * low
        True
        """
        dataset = self._get_dataset(None)
        objective = create_objective(dataset, self.objective)
        check_exact_coordinates(centers=centers)
        items = dataset.items.replace_locations(dataset.items.locations.astype(np.float64))
        rows = objective.parse_centers(centers, items.dimension, dataset.parse_sites)
        rows = rows.astype(np.float64)
        with use_thread_pool(None), np.errstate(over="ignore"):
            cost = objective.evaluate_centers(items, dataset.masses, rows).cost
            low, high = self._bound_cost(objective, dataset.items, rows, cost)
        return Estimate(cost, min(low, cost), max(high, cost))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the locations, with areas that grow with their weights.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.coreset([[0, 0], [1, 1]], 1).plot().get_title()
        '2 locations, sized by weight'
        """
        dataset = self._get_dataset(None)
        points = dataset.items.flatten()
        return plotting.plot_weighted_points(ax, points, self.columns, dataset.metric.is_geographic)

    def to_table(self) -> Table:
        """Return a table with one row per location.

        Returns
        -------
        pyarrow.Table
            The coordinates, and the ``weight`` of the location's item. Uncertain items also have
            the columns ``id`` and ``prob``.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.coreset([[0, 0], [1, 1]], 1, weights=[2, 3]).to_table()["weight"].to_pylist()
        [2.0, 3.0]
        """
        import pyarrow as pa

        data = self.data
        leading_columns = []
        trailing_columns = [("weight", self.weights)]
        if isinstance(data, Uncertain):
            repeat = data._items.repeat_per_location
            leading_columns = [("id", repeat(data.ids))]
            trailing_columns = [("prob", data.probabilities), ("weight", repeat(self.weights))]
            data = data.locations
        axes = data.reshape(len(data), -1).T
        axis_names = self.columns or resolve_metric(self.metric).get_axis_names(len(axes))
        names, arrays = zip(
            *leading_columns, *zip(axis_names, axes, strict=True), *trailing_columns, strict=True
        )
        return pa.table(list(map(np.ascontiguousarray, arrays)), names=deduplicate_names(names))

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        kind = "uncertain items" if isinstance(self.data, Uncertain) else "points"
        return f"Coreset({len(self):,} {kind} for {self.objective}, k={self.k}. {self.guarantee})"

    @property
    def _is_exact(self) -> bool:
        return self.bound == (0, 0)

    def _has_error_below(self, eps: float) -> bool:
        """Return whether the relative error is certified to be at most `eps`."""
        return self.bound is not None and self.bound[0] <= eps and self.bound[1] == 0

    def _get_scope(self) -> CoresetScope | None:
        """Return the problems that this coreset is valid for, or None if it is valid for all."""
        if self._is_exact:
            return None
        outliers = self._outliers or 0.0
        return CoresetScope(
            self.k, self.objective, outliers, self.bound, self.weights, has_means=self._has_means
        )

    def _get_dataset(self, expected_columns: Columns | None) -> Dataset:
        metric = resolve_metric(self.metric)
        expected_columns = expected_columns or self.columns  # Their order is final already.
        dataset = read_items(self.data, self.weights, self.columns, metric, expected_columns)
        row_column = (
            ("coreset_row", np.arange(len(self))) if self.indices is None else ("row", self.indices)
        )
        return replace(dataset, coreset=self._get_scope(), row_column=row_column)

    def _bound_cost(
        self, objective: Objective, items: Items, centers: Array, cost: float
    ) -> tuple[float, float]:
        """Bound the data's cost under `centers`, given the `cost` of `items` in float64."""
        if self.bound is None or not objective.supports_lower_bound:
            reason = "no certified bound" if self.bound is None else f"objective={self.objective!r}"
            raise InputError(f'estimate_cost requires method="cells"; this coreset has {reason}')
        if not items.is_certain and objective.power > 1:
            raise InputError("estimate_cost does not support objective='kmeans' on uncertain items")
        if scope := self._get_scope():
            scope.check_problem(len(centers), self.objective, scope.outliers)
        relative, absolute = objective.metric.compute_error_bound(items)
        error = ErrorBound(2 * objective.power * relative, absolute).propagate_to_sum(items.weights)
        relative, absolute = self.bound
        high = (error.round_up(cost) + absolute) / (1 - relative) if relative < 1 else np.inf
        return bound_original_cost(error.round_down(cost), *self.bound), high * (1 + 4 * EPSILON)

    def _get_public_arrays(self) -> list[Any]:
        if isinstance(self.data, Uncertain):
            return [self.data.locations, self.data.probabilities, self.weights]
        return [self.data, self.weights]

    def _build_record(self) -> Record:
        claims: Record = {"guarantee": self.guarantee, "bound": self.bound}
        claims |= {"has_means": True} if self._has_means else {}
        return {"kind": "coreset"} | claims | self._encode_points()

    def _encode_points(self) -> Record:
        record: Record = {
            "weights": self.weights,
            "indices": self.indices,
            "k": self.k,
            "objective": self.objective,
            **serialization.encode_columns(self.columns),
            "outliers": self._outliers,
            "levels": serialization.encode_item_levels(self._get_levels()),
            "metric": serialization.encode_metric(resolve_metric(self.metric)),
        }
        if not isinstance(self.data, Uncertain):
            return record | {"points": self.data}
        return record | {
            "items": serialization.encode_items(self.data._items),
            "ids": self.data.ids,
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        metric = serialization.parse_metric(record["metric"], metric)
        is_certain = "items" not in record
        if is_certain:
            data = record["points"]
            dimension = serialization.parse_locations(data, metric).shape[1]
            columns = serialization.parse_columns(record, dimension)
        else:
            items = serialization.parse_items(record["items"], metric)
            dimension = items.dimension
            columns = serialization.parse_columns(record, dimension)
            data = Uncertain(
                items, serialization.parse_array(record["ids"], (len(items),)), columns
            )
        objective = check_coreset_objective(record["objective"])
        bound = record["bound"]
        outliers = record.get("outliers")
        coreset = cls(
            data,
            checks.check_non_negative_array(record["weights"], len(data), "weights"),
            serialization.parse_optional_array(record["indices"], (len(data),), np.int64),
            str(record["guarantee"]),
            checks.check_center_count(record["k"]),
            get_name_or_metric(metric),
            objective,
            columns,
            None if bound is None else (float(bound[0]), float(bound[1])),
            _outliers=None if outliers is None else check_outliers(outliers, objective),
            _has_means=bool(record.get("has_means")),
        )
        levels = record.get("levels", [])
        return coreset._attach_levels(
            serialization.parse_item_levels(levels, metric, (dimension, is_certain))
        )


def build_coreset(
    dataset: Dataset,
    problem: Problem,
    items: Items,
    indices: Array | None,
    guarantee: str,
    bound: tuple[float, float] | None = None,
) -> Coreset:
    """Return `items`, a summary of `dataset`, in the form in which the user passed the data."""
    metric = dataset.metric
    weights = np.array(items.weights)
    data: Array | Uncertain
    if dataset.masses is None or dataset.ids is None:
        data = np.array(
            items.locations[:, 0] if isinstance(metric, IndexedMetric) else items.locations
        )
    else:
        items = items.replace_weights(dataset.masses[indices])
        data = Uncertain(items, dataset.ids[indices], dataset.columns)
        weights /= data.masses
    if guarantee == EXACT_GUARANTEE:
        bound = (0.0, 0.0)
    elif not metric.has_triangle_inequality:
        guarantee += " The sampler assumes the triangle inequality, which is not assured here."
    return Coreset(
        data,
        weights,
        indices,
        guarantee,
        problem.k,
        get_name_or_metric(metric),
        problem.objective.name,
        dataset.columns,
        bound,
        _outliers=problem.outliers,
    )
