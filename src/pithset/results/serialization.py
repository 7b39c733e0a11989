"""Encode and validate the fields of `.pith` records. docs/file-format.md specifies the keys.

A loaded record is validated like any other input. Parsers raise `InputError` or a built-in
exception, which `load` reports as an invalid file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from pithset.coresets.cells import CellMoments, supports_planes
from pithset.coresets.item_reducer import ItemPart
from pithset.coresets.value_reducer import ValuePart
from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.geometry import Axes, get_crs
from pithset.data.items import Items
from pithset.inputs.dataset import MetricLike, resolve_metric_for
from pithset.inputs.values import check_interval, read_values
from pithset.metrics.base import Metric
from pithset.metrics.missing import MissingMetric
from pithset.metrics.registry import METRICS, ROAD_COST_UNITS, ROAD_METRIC, get_metric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage import container
from pithset.storage.atomic import PathLike

type Record = dict[str, Any]

_UNSTORED_METRICS = ("matrix", "graph", "callable", "objects", "sparse rows", ROAD_METRIC)


class Saveable(ABC):
    """An object that a `.pith` file can hold."""

    def save(self, path: PathLike) -> None:
        """Write this object to a ``.pith`` file, which `pithset.load` reads.

        The file is replaced atomically, so a failure leaves an existing file intact. A `Matrix`, a
        `Graph` or a callable metric is not stored. Neither are the lazy labels of a fit on Dask
        input, nor the sample of the data that `Clustering.plot` shows.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Raises
        ------
        InputError
            If the object exceeds the format's size limits, or has ids that are not text, numbers
            or times.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.coreset1d([1, 2, 3], "convex").save("summary.pith")
        >>> ps.load("summary.pith").family
        'convex'
        """
        container.write_record(path, self._build_record())

    @abstractmethod
    def _build_record(self) -> Record:
        """Return the fields to store, including `kind`."""

    @classmethod
    @abstractmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        """Validate `record`. `metric` is the one that the user passed to `load`."""


def encode_metric(metric: Metric) -> Record:
    record: Record = {"name": metric.name, "fingerprint": metric.fingerprint}
    if metric.name == ROAD_METRIC:
        record |= {"unit": metric.unit, "is_geographic": metric.is_geographic}
    return record


def parse_metric(record: Record, user_metric: MetricLike) -> Metric:
    """Return the metric of a file. One that is neither stored nor passed is a `MissingMetric`."""
    name = checks.check_choice(record["name"], "the metric", [*METRICS, *_UNSTORED_METRICS])
    if user_metric is None:
        if name in METRICS:
            return get_metric(name)
        return MissingMetric(
            name,
            parse_text(record["fingerprint"]),
            parse_text(record.get("unit")) or "",
            bool(record.get("is_geographic")),
        )
    metric = resolve_metric_for(user_metric, name)
    if encode_metric(metric) != record:
        raise InputError(f"the file was written with {_describe_mismatch(record, metric)}")
    return metric


def _describe_mismatch(record: Record, metric: Metric) -> str:
    if record["name"] != metric.name:
        return f"another metric ({record['name']}) than metric={metric.name!r}"
    costs = {unit: cost for cost, unit in ROAD_COST_UNITS.items()}
    saved_cost, cost = costs.get(parse_text(record.get("unit")) or ""), costs.get(metric.unit)
    if saved_cost and cost and saved_cost != cost:
        return (
            f"the road cost {saved_cost!r}, and this network has {cost!r}; pass "
            f"--road-cost {saved_cost}, or cost={saved_cost!r} to Graph.from_osm"
        )
    return f"another metric of the same kind ({metric.name}): its costs or coordinates differ"


def has_indices(record: Record) -> bool:
    """Return whether the locations and centers under the metric of `record` are indices."""
    return bool(record["fingerprint"]) and record["name"] != ROAD_METRIC


def parse_text(value: Any) -> Any:
    if not isinstance(value, str | None):
        raise TypeError(f"{value!r} is not text")
    return value


def encode_columns(columns: Columns | None) -> Record:
    return {"columns": columns, "crs": get_crs(columns)}


def parse_columns(record: Record, dimension: int | None) -> Columns | None:
    if (names := record["columns"]) is None:
        return None
    if len(names) != dimension or None in names:
        raise ValueError(f"columns has {len(names)} names, for data of dimension {dimension}")
    columns = tuple(map(parse_text, names))
    return Axes(columns, crs) if (crs := parse_text(record.get("crs"))) else columns


def parse_array(value: Any, shape: tuple[int, ...], dtype: Any = None) -> Any:
    """Return `value`, or raise unless it has this `shape` and, if it is given, this `dtype`."""
    if value.shape != shape or value.dtype != (dtype or value.dtype):
        raise ValueError(f"expected an array of {dtype} {shape}; got {value.dtype} {value.shape}")
    return value


def parse_optional_array(value: Any, shape: tuple[int, ...], dtype: Any = None) -> Any:
    return None if value is None else parse_array(value, shape, dtype)


def parse_locations(values: Array, metric: Metric) -> Array:
    """Validate stored locations, as far as that is possible if `metric` is missing."""
    rows = checks.check_points(values, "locations")
    if not isinstance(metric, MissingMetric):
        return metric.check_locations(rows, "locations")
    if not has_indices(encode_metric(metric)):
        return rows
    return checks.check_indices(rows, checks.MAX_EXACT_INTEGER, "locations", "row")


def encode_items(items: Items) -> Record:
    return {
        "locations": items.locations,
        "weights": items.weights,
        "starts": items.starts,
        "shares": items.probabilities,
    }


def parse_items(record: Record, metric: Metric) -> Items:
    locations = parse_locations(record["locations"], metric)
    starts = record["starts"]
    count = len(locations) if starts is None else len(starts) - 1
    weights = checks.check_non_negative_array(record["weights"], count, "weights")
    if not weights.all():
        raise ValueError(f"item {weights.argmin()} has weight 0")
    if starts is None:
        return Items(locations, weights)
    parse_array(starts, (count + 1,), np.int64)
    if starts[0] != 0 or starts[-1] != len(locations) or (starts[1:] <= starts[:-1]).any():
        raise ValueError(f"starts does not partition the {len(locations)} locations")
    probabilities = checks.check_non_negative_array(record["shares"], len(locations), "shares")
    if not np.allclose(np.add.reduceat(probabilities, starts[:-1]), 1):
        raise ValueError("an item's shares do not sum to 1")
    return Items(locations, weights, starts, probabilities)


def encode_moments(moments: CellMoments | None) -> Record | None:
    return moments and moments._asdict()


def parse_moments(record: Record | None, points: Items, metric: Metric) -> CellMoments | None:
    """Validate the moments of the cells at `points`."""
    if record is None:
        return None
    if not (points.is_certain and supports_planes(metric, points.dimension)):
        raise ValueError(
            f"cells of dimension {points.dimension} do not suit metric={metric.name!r}"
        )
    count = len(points)
    dimension = metric.compute_embedding(points.locations[:1], points.locations[:0]).shape[1]
    moments = CellMoments(
        parse_array(record["means"], (count, dimension), np.float64),
        parse_array(record["covariances"], (count, dimension, dimension), np.float64),
        parse_array(record["radii"], (count,), np.float64),
        parse_array(record["drifts"], (count,), np.float64),
        checks.check_fraction(record["weight_error"], "weight_error", allow_zero=True),
        bool(record.get("is_float32")),
    )
    checks.check_points(moments.means, "means")
    variances = np.einsum("ijj->ij", moments.covariances)
    if not all(np.isfinite(array).all() for array in moments) or any(
        (array < 0).any() for array in (variances, moments.radii, moments.drifts)
    ):
        raise ValueError("a cell has a moment that is not finite, or a negative size")
    return moments


def check_cell_levels(levels: Sequence[ItemPart | None]) -> None:
    """Raise unless each of `levels` has either original points or cells."""
    if any(part.is_exact == (part.moments is not None) for part in levels if part):
        raise ValueError("a level has neither original points nor cells")


def encode_item_levels(levels: Sequence[ItemPart | None]) -> list[Record | None]:
    return [
        None
        if part is None
        else {
            "rows": part.rows,
            "ids": part.ids,
            "masses": part.masses,
            "exact": part.is_exact,
            "items": encode_items(part.items),
        }
        | ({"moments": encode_moments(part.moments)} if part.moments else {})
        | ({"has_means": True} if part.has_means else {})
        for part in levels
    ]


def parse_item_levels(
    records: list[Record | None], metric: Metric, form: tuple[int, bool] | None
) -> list[ItemPart | None]:
    """Validate a merge tree. `form` is the dimension, and whether the items are certain."""

    def parse_level(record: Record) -> ItemPart:
        items = parse_items(record["items"], metric)
        if (items.dimension, items.is_certain) != form:
            raise ValueError(f"a level does not have the summary's form {form}")
        rows = parse_array(np.abs(record["rows"]), (len(items),), np.int64)
        if items.is_certain:
            moments = parse_moments(record.get("moments"), items, metric)
            has_means = bool(record.get("has_means"))
            return ItemPart(items, rows, None, None, bool(record["exact"]), moments, has_means)
        ids = parse_array(record["ids"], (len(items),))
        masses = checks.check_non_negative_array(record["masses"], len(items), "masses")
        return ItemPart(items, rows, ids, masses, bool(record["exact"]))

    return _parse_levels(records, parse_level)


def encode_value_part(part: ValuePart) -> Record:
    return {
        "points": part.points,
        "weights": part.weights,
        "error": part.error,
        "interval": part.interval,
    }


def parse_value_part(record: Record) -> ValuePart:
    points, weights = read_values(record["points"], np.asarray(record["weights"]))
    if (points[1:] <= points[:-1]).any() or not 0 <= record["error"] < np.inf:
        raise ValueError(f"points do not ascend, or error={record['error']} is not a bound")
    interval = check_interval(tuple(record["interval"]), (points[0], points[-1]))
    return ValuePart(points, weights, float(record["error"]), interval)


def encode_value_levels(levels: Sequence[ValuePart | None]) -> list[Record | None]:
    return [None if part is None else encode_value_part(part) for part in levels]


def parse_value_levels(records: list[Record | None]) -> list[ValuePart | None]:
    return _parse_levels(records, parse_value_part)


def _parse_levels[Part](
    records: list[Record | None], parse_level: Callable[[Record], Part]
) -> list[Part | None]:
    if records and records[-1] is None:
        raise ValueError("the highest level is empty")
    return [None if record is None else parse_level(record) for record in records]
