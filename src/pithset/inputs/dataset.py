"""Convert a user's data, weights and metric to validated items."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pithset.coresets.cells import CellMoments
from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.compact_items import convert_to_dense, is_compact, read_compact_items
from pithset.data.frames import get_column_names, get_index, is_lazy, is_table
from pithset.data.geometry import check_array_order
from pithset.data.items import Items
from pithset.data.labels import (
    LabelColumns,
    align_series,
    convert_labels,
    find_site_names,
    is_text,
    name_invalid_row,
)
from pithset.data.point_tables import Points, read_points, select_axes
from pithset.data.uncertain import Uncertain, Weighted
from pithset.inputs.node_names import read_node_names
from pithset.metrics.base import Metric
from pithset.metrics.function import CallableMetric
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.pairwise import PairwiseMetric, RowFunctionMetric
from pithset.metrics.registry import (
    DEFAULT_METRIC,
    GEOGRAPHIC_METRIC,
    METRIC_ALIASES,
    METRICS,
    ROAD_METRIC,
    get_metric,
)
from pithset.metrics.scipy_metrics import SCALED_METRICS
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

type Data = ArrayLike | Uncertain | Weighted | DatasetProvider | IndexedMetric
type MetricLike = str | Metric | PairwiseMetric | Callable[[Array, Array], ArrayLike] | None


@dataclass(frozen=True, eq=False)
class CoresetScope:
    """The problems whose costs an inexact coreset approximates."""

    k: int
    objective: str
    outliers: float
    bound: tuple[float, float] | None
    weights: Array
    moments: CellMoments | None = None  # Set if the items are cells.
    has_means: bool = False  # Whether some items are means of the data's rows, and so not rows.

    def check_problem(self, k: int, objective: str, outliers: float) -> None:
        """Raise unless the coreset was built for this problem."""
        if k > self.k or objective != self.objective or outliers < self.outliers:
            raise InputError(
                f"the coreset was built for objective={self.objective!r}, k={self.k} and "
                f"outliers={self.outliers:g}, so its costs are not valid for "
                f"objective={objective!r}, k={k} and outliers={outliers:g}. Build another, or pass "
                "Weighted(coreset.data, coreset.weights) to treat its points as the data"
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Validated items and their metric, with what is needed to report on them."""

    items: Items
    metric: Metric
    columns: Columns | None = None
    ids: Array | None = None
    masses: Array | None = None  # The existence probability of each uncertain item.
    coreset: CoresetScope | None = None  # Set if the items only approximate other data.
    row_column: tuple[str, Array] | None = None  # Replaces 0, 1, 2... in output tables.
    is_flattened: bool = False  # Whether the weights include probabilities; see `flatten`.
    index: Any = None  # The labels of the items, to which a Series is aligned.
    label_columns: LabelColumns = ()  # The input's ids and names, for output tables.

    @property
    def has_means(self) -> bool:
        """Whether the items are a coreset with means of the original rows."""
        return self.coreset is not None and self.coreset.has_means

    def promote_to_float64(self) -> Dataset:
        """Return the dataset without float32 locations, whose distances round near a limit."""
        if self.items.dtype != np.float32:
            return self
        locations = self.items.locations.astype(np.float64)
        return replace(self, items=self.items.replace_locations(locations))

    def get_moments(self) -> CellMoments | None:
        """Return the moments of the items, if they are the cells of a coreset with its weights."""
        if self.coreset is None or not np.array_equal(self.items.weights, self.coreset.weights):
            return None
        return self.coreset.moments

    def get_item_names(self, indices: Array) -> list[object]:
        """Return the id of each of these items, or else its name, or else its index."""
        if self.ids is not None:
            return list(self.ids[indices].tolist())
        if not self.label_columns:
            return list(indices.tolist())
        names = convert_labels(self.label_columns[-1][1])[indices].astype(object)
        return list(np.where(names == "", indices.astype(object), names).tolist())

    def align_item_values(self, values: Any, name: str) -> Any:
        """Return `values`, of which there is one per item, in the order of the items."""
        return align_series(values, self.index, name, self.label_columns)

    def parse_sites(self, values: Any, name: str, columns: Columns | None = None) -> Array:
        """Return the locations of `read_sites`."""
        return self.read_sites(values, name, columns).rows

    def read_sites(self, values: Any, name: str, columns: Columns | None = None) -> Points:
        """Validate centers, candidates or fixed sites, and match their columns to the data's."""
        site_names = self.metric.site_names if isinstance(self.metric, IndexedMetric) else None
        if site_names is not None and is_text(values):
            values = find_site_names(np.atleast_1d(np.asarray(values, object)), site_names, name)
        values = convert_to_dense(values) if hasattr(values, "tocsr") else values
        index = get_index(values)
        is_row = index is not None and not is_table(values) and self.items.dimension > 1
        if is_row and index.inferred_type == "string" and not hasattr(values, "crs"):
            values = values.to_frame().T.infer_objects()
        nodes = read_node_names(self.metric, values, name)
        points = nodes or read_points(
            values, name, self.metric.is_geographic, self.columns, columns
        )
        if points.rows.shape == (self.items.dimension, 1) and np.ndim(values) == 1:
            points = Points(points.rows.reshape(1, -1))  # A single center.
        with name_invalid_row(points.label_columns):
            rows = self.metric.check_centers(points.rows, name, self.items.dimension)
        if nodes is None and points.axes is None and self.metric.is_geographic:
            check_array_order(rows, self.items.locations, self.columns)
        return points._replace(rows=rows)


class DatasetProvider(ABC):
    """A result that can be passed as `data`, and brings its own weights and metric."""

    metric: str | Metric

    @abstractmethod
    def _get_dataset(self, expected_columns: Columns | None) -> Dataset:
        """Return the items, with their columns in the order of `expected_columns`."""


def resolve_metric(metric: MetricLike, is_geographic: bool = False) -> Metric:
    """Return the `Metric` for a name or a function. None selects the default for the data."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, PairwiseMetric):
        return RowFunctionMetric(metric)
    if isinstance(metric, str) and metric in (*SCALED_METRICS, "precomputed"):
        raise InputError(f"metric={metric!r} requires all the data at once, in memory")
    if callable(metric):
        return CallableMetric(metric)
    checks.reject_networkx_graph(metric, "metric")
    if isinstance(metric, str | os.PathLike) and {".osm", ".pbf"} & {*PurePath(metric).suffixes}:
        raise InputError(
            f"metric={os.fspath(metric)!r} is a file name; pass "
            f"metric=Graph.from_osm({os.fspath(metric)!r})"
        )
    default_name = GEOGRAPHIC_METRIC if is_geographic else DEFAULT_METRIC
    name = default_name if metric is None else metric
    name = METRIC_ALIASES.get(name, name) if isinstance(name, str) else name
    return get_metric(checks.check_choice(name, "metric", METRICS))


def resolve_metric_for(metric: MetricLike, name: str) -> Metric:
    """Like `resolve_metric`, for a result whose metric has this `name`."""
    resolved = resolve_metric(metric)
    return resolved.get_point_metric() if name == ROAD_METRIC else resolved


def read_dataset(
    data: Data | Dataset,
    weights: ArrayLike | None,
    metric: MetricLike,
    expected_columns: Columns | None = None,
    allow_all_zero: bool = False,
) -> Dataset:
    """Validate `data`. The columns of a table are matched by name to any `expected_columns`."""
    if is_compact(data):
        metric = resolve_metric(metric)
        if metric.has_free_centers:
            prepare_rows = partial(metric.check_locations, name="data")
            data = Dataset(read_compact_items(data, prepare_rows), metric)
        else:
            data = convert_to_dense(data)
    if weights is None and type(data) is np.ndarray:  # A fast path, for streams of single rows.
        metric = resolve_metric(metric)
        locations = metric.check_locations(checks.check_points(data, "data"), "data")
        return Dataset(Items.from_points(locations), metric)
    if isinstance(data, Dataset):
        dataset = data
    elif isinstance(data, IndexedMetric):
        _check_same_metric(metric, data)
        dataset = Dataset(
            Items.from_points(data.get_clients()), data, ids=data.client_names, index=data.index
        )
    elif isinstance(data, DatasetProvider):
        _check_same_metric(metric, resolve_metric(data.metric))
        dataset = data._get_dataset(expected_columns)
    elif isinstance(data, Weighted):
        dataset = read_items(data.data, data.weights, data.columns, metric, expected_columns)
        dataset = replace(dataset, is_flattened=data._is_flattened)
    else:
        dataset = read_items(data, None, None, metric, expected_columns)
    if weights is None:
        return dataset
    weights = dataset.align_item_values(weights, "weights")
    return replace(dataset, items=_scale_weights(dataset.items, weights, allow_all_zero))


def read_items(
    data: Any,
    weights: Array | None,
    columns: Columns | None,
    metric: MetricLike,
    expected_columns: Columns | None,
) -> Dataset:
    """Validate points or an `Uncertain`, whose `weights` are valid already.

    If `metric` is None, the columns select it.
    """
    metric = None if metric is None else resolve_metric(metric)
    is_geographic = None if metric is None else metric.is_geographic
    if isinstance(data, Uncertain):
        points = select_axes(
            Points(data.locations, columns or data.columns), "data", is_geographic, expected_columns
        )
    else:
        points = read_points(data, "data", is_geographic, expected_columns, columns)
    metric = resolve_metric(metric, points.is_geographic)
    if isinstance(data, Uncertain):
        items = replace(
            data._items,
            locations=metric.check_locations(points.rows, "locations"),
            weights=data.masses if weights is None else weights * data.masses,
        )
        return Dataset(items, metric, points.axes, data.ids, data.masses, index=data.ids)
    with name_invalid_row(points.label_columns):
        items = Items.from_points(metric.check_locations(points.rows, "data"))
    items = items if weights is None else items.replace_weights(weights)
    return Dataset(
        items, metric, points.axes, index=points.index, label_columns=points.label_columns
    )


def check_exact_coordinates(**arguments: Any) -> None:
    """Raise if an argument has integers that float64 rounds, which no certificate covers."""
    for name, values in arguments.items():
        values = values.data if isinstance(values, Weighted) else values
        is_array = isinstance(values, list | tuple) or hasattr(values, "__array__")
        if is_array and not is_lazy(values):
            # Columns are checked separately, since converting a mixed table would round them.
            for column in [values[key] for key in get_column_names(values) or ()] or [values]:
                if (array := np.asarray(column)).dtype.kind in "iu" and array.itemsize > 4:
                    checks.check_exact_numbers(array, name)


def _check_same_metric(metric: MetricLike, expected: Metric) -> None:
    if (
        metric is not None
        and (name := resolve_metric_for(metric, expected.name).name) != expected.name
    ):
        raise InputError(
            f"the data have their own metric, {expected.name!r}; got metric={name!r}. Omit metric"
        )


def _scale_weights(items: Items, weights: ArrayLike, allow_all_zero: bool) -> Items:
    """Multiply the weights of `items` by the user's `weights`."""
    factors = checks.check_non_negative_array(
        weights, len(items), "weights", allow_all_zero=allow_all_zero
    )
    if items.has_uniform_weights and items.weights[0] == 1:
        return items.replace_weights(factors)
    products = factors * items.weights
    if not (allow_all_zero or products.any()):
        raise InputError("weights are zero for every item that has a positive probability")
    return items.replace_weights(products)
