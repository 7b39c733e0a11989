"""A clustering coreset of points that can be inserted and deleted."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.base_stream import check_same_traits, has_no_rows
from pithset.coresets import samplers
from pithset.coresets.dynamic_sketch import (
    MAX_ROW_COUNT,
    DynamicSketch,
    compute_bucket_count,
    find_strata,
)
from pithset.coresets.lattices import BoxLattice, SphereLattice
from pithset.coresets.lookup_tables import COUNT, FIELD_COUNT
from pithset.coresets.sample_sizes import ITEMS_PER_CENTER, SamplingParameters
from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.geometry import get_crs
from pithset.data.hashing import encode_ids, hash_rows
from pithset.data.items import Items
from pithset.data.labels import align_series
from pithset.inputs.dataset import Data, Dataset, MetricLike, read_dataset, resolve_metric
from pithset.inputs.problem import FitOptions, build_problem
from pithset.objectives.problem import Problem
from pithset.results import serialization
from pithset.results.coreset import EMPIRICAL_GUARANTEE, Coreset, build_coreset
from pithset.results.serialization import Record, Saveable
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.locks import get_lock
from pithset.runtime.threads import use_thread_pool

_MAX_DIMENSION = 3
_WEIGHT_LIMITS = np.array([np.nextafter(0, 1), checks.MAX_MAGNITUDE])


class DynamicStream(Saveable):
    """A coreset of points that are inserted and deleted, in memory independent of their number.

    Parameters
    ----------
    k : int
        The largest number of centers for which the coreset will be used.
    size : int, optional
        The maximum number of points in the coreset; by default ``200 * k``.
    extent : array_like of shape (2, d), optional
        The lower and upper corners of a box that contains every point, in up to 3 dimensions.
        It is required, except under "haversine".
    metric : {"euclidean", "manhattan", "haversine"}, optional
        The default is "euclidean".
    objective : {"kmedian", "kmeans"}, default "kmedian"
        The cost to preserve.
    seed : int or None, default 0
        Selects the hash functions. Only streams with the same seed can be merged.

    Attributes
    ----------
    count : int
        The number of rows that were inserted and not deleted, including those of weight 0.
    columns : tuple of str or None
        The column names of the first table seen. Later tables are matched to them by name.

    Raises
    ------
    InputError
        If an argument is invalid.

    Notes
    -----
    The coreset depends only on the remaining rows, whatever the order of the updates and merges.
    Its error is empirical. Coordinates are rounded to at most 1e-9 of the longest side of `extent`,
    or to about a centimeter under "haversine". Threads may share a stream.

    Examples
    --------
    >>> import pithset as ps
    >>> stream = ps.DynamicStream(2, extent=[[0, 0], [10, 10]])
    >>> stream = stream.insert_points([[0, 0], [1, 1], [5, 5]], ids=["a", "b", "c"])
    >>> stream.delete_points([[1, 1]], ids=["b"]).coreset().data.tolist()
    [[0.0, 0.0], [5.0, 5.0]]
    """

    def __init__(
        self,
        k: int,
        size: int | None = None,
        *,
        extent: ArrayLike | None = None,
        metric: MetricLike = None,
        objective: str = "kmedian",
        seed: int | None = 0,
    ) -> None:
        self.k = checks.check_center_count(k)
        self.size = checks.check_integer(ITEMS_PER_CENTER * k if size is None else size, "size")
        self.metric = resolve_metric(metric)
        self._has_default_metric = metric is None
        if not self.metric.supports_grids:
            raise InputError(
                "DynamicStream requires a true metric with free centers, such as 'euclidean'; "
                f"got metric={self.metric.name!r}"
            )
        self.extent = _check_extent(extent, self.metric.is_geographic)
        self.objective = checks.check_choice(objective, "objective", ("kmedian", "kmeans"))
        self._build_problem()  # Raises if the objective does not support the metric.
        rng = checks.create_rng(seed)  # Also validates `seed`.
        self.seed = int(rng.integers(2**63) if seed is None else seed)
        self.columns: Columns | None = None
        hash_seed = self.seed % 2**64
        self._lattice = (
            SphereLattice(hash_seed) if self.extent is None else BoxLattice(self.extent, hash_seed)
        )
        self._sketch = DynamicSketch.create_empty(
            hash_seed, compute_bucket_count(self.k, self.size, self._point_dimension)
        )

    @property
    def count(self) -> int:
        """The number of rows that were inserted and not deleted."""
        return self._sketch.row_count

    @property
    def is_empty(self) -> bool:
        """Whether the stream holds no row of positive weight."""
        with get_lock(self):
            return self._sketch.is_empty

    def insert_points(self, points: Data, ids: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Insert rows. If this raises or is interrupted, no partial batch is inserted.

        Parameters
        ----------
        points : array_like, table or Weighted
            The coordinates, which the stream neither modifies nor references afterward.
        ids : array_like
            An integer or a string for each row. Rows that have the same point and weight need
            distinct ids, or they are sampled together, which raises the error of the coreset. The
            ids 5, 5.0 and "5" are equal.
        weights : array_like, optional
            A non-negative weight for each row.

        Returns
        -------
        DynamicStream
            This stream.

        Raises
        ------
        InputError
            If an argument is invalid, or a point is outside `extent`.

        Examples
        --------
        >>> import pithset as ps
        >>> stream = ps.DynamicStream(2, metric="haversine")
        >>> stream.insert_points([[48.9, 2.4], [35.7, 139.7]], ["Paris", "Tokyo"], [2, 14]).count
        2
        """
        return self._add_rows(points, ids, weights, sign=1)

    def delete_points(self, points: Data, ids: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Delete rows. If this raises or is interrupted, no partial batch is deleted.

        Parameters
        ----------
        points, ids, weights
            Exactly the values with which the rows were inserted, in any order and any batches.

        Returns
        -------
        DynamicStream
            This stream.

        Raises
        ------
        InputError
            If an argument is invalid, a point is outside `extent`, or the stream detects that a
            deleted row was never inserted.

        Notes
        -----
        A false deletion is detected if it leaves a negative count, or an empty cell with a
        remainder, either here or in `coreset`. One among many similar rows may go undetected until
        those are deleted too. Inserting the same row cancels it. A valid deletion raises only after
        an undetected false one.

        Examples
        --------
        >>> import pithset as ps
        >>> stream = ps.DynamicStream(2, extent=[[0], [10]]).insert_points([1, 2, 3], [7, 8, 9])
        >>> stream.delete_points([2], [8]).count
        2
        """
        return self._add_rows(points, ids, weights, sign=-1)

    def merge(self, other: DynamicStream) -> Self:
        """Insert all rows that another stream holds.

        Parameters
        ----------
        other : DynamicStream
            A stream with the same parameters, including `seed`. It is not modified.

        Returns
        -------
        DynamicStream
            This stream, from which the rows of both can be deleted.

        Raises
        ------
        InputError
            If `other` is this stream, or differs in its class, parameters or columns.

        Examples
        --------
        >>> import pithset as ps
        >>> east = ps.DynamicStream(2, extent=[[0], [10]]).insert_points([8, 9], ["a", "b"])
        >>> west = ps.DynamicStream(2, extent=[[0], [10]]).insert_points([1], ["c"])
        >>> east.merge(west).count
        3
        """
        if other is self:
            raise InputError("cannot merge a stream with itself: every row would count twice")
        if not isinstance(other, DynamicStream):
            raise InputError(f"cannot merge a {type(other).__name__} into a DynamicStream")
        other = copy(other)
        with get_lock(self):
            check_same_traits(self._get_merge_traits(), other._get_merge_traits())
            sketch = self._sketch.merge(other._sketch)
            vars(self).update(_sketch=sketch, columns=self.columns or other.columns)
        return self

    def coreset(self) -> Coreset:
        """Return a coreset of the rows that were inserted and not deleted.

        Returns
        -------
        Coreset
            At most `size` points, with the total weight of the rows. Each is the mean of some rows,
            so `indices` is None, and `kmedoids` rejects the coreset.

        Raises
        ------
        InputError
            If the stream is empty, or is found to have deleted a row that was never inserted.

        Examples
        --------
        >>> import pithset as ps
        >>> stream = ps.DynamicStream(1, extent=[[0], [10]]).insert_points([4, 4, 6], [1, 2, 3])
        >>> stream.coreset().weights.tolist()
        [2.0, 1.0]
        """
        with get_lock(self):
            if self.is_empty:
                raise InputError("the stream is empty: it holds no row of positive weight")
            coordinates, weights = self._sketch.estimate_points()
        points = self._lattice.decode_points(coordinates[:, : self._lattice.dimension])
        items = Items(points, weights).merge_duplicates()
        problem = self._build_problem()
        rng = checks.create_rng(self.seed)
        with use_thread_pool(1):
            sample, _ = samplers.sample_if_large(
                problem, items, SamplingParameters(self.size), samplers.sample_stratified, rng
            )
        dataset = Dataset(items, self.metric, self.columns)
        summary = build_coreset(dataset, problem, sample.items, None, EMPIRICAL_GUARANTEE)
        return replace(summary, _has_means=True)

    @property
    def _point_dimension(self) -> int:
        return 2 if self.extent is None else int(self.extent.shape[1])

    def _build_problem(self) -> Problem:
        empty_dataset = Dataset(
            Items(np.empty((0, self._point_dimension)), np.empty(0)), self.metric
        )
        return build_problem(empty_dataset, FitOptions(self.k, self.objective))

    def _add_rows(self, points: Data, ids: ArrayLike, weights: ArrayLike | None, sign: int) -> Self:
        if has_no_rows(points) and np.size(ids) == 0:
            return self
        with get_lock(self):
            dataset = self._read_points(points, weights)
            # Adding 0 converts -0.0 to 0.0, so that equal rows have equal bits.
            values = np.column_stack([dataset.items.locations, dataset.items.weights]) + 0.0
            id_codes = encode_ids(align_series(ids, dataset.index, "ids"), len(values))
            words = np.column_stack([id_codes, values.view(np.uint64)])
            coordinates = self._lattice.encode_points(self._check_in_extent(values[:, :-1]))
            hashes = hash_rows(words, self._sketch.seed)
            sketch = self._sketch.add_rows(coordinates, values[:, -1], hashes, sign)
            vars(self).update(_sketch=sketch, columns=self.columns or dataset.columns)
        return self

    def _read_points(self, points: Data, weights: ArrayLike | None) -> Dataset:
        metric = None if self._has_default_metric and self.columns is None else self.metric
        dataset = read_dataset(points, weights, metric, self.columns, allow_all_zero=True)
        if dataset.metric.identity != self.metric.identity:
            raise InputError(
                f"points select metric={dataset.metric.name!r}, and the stream has the default, "
                f"{self.metric.name!r}; pass metric to DynamicStream"
            )
        if dataset.ids is not None:
            raise InputError("points must be certain; got uncertain items")
        if dataset.items.dimension != self._point_dimension:
            raise InputError(
                f"points has {dataset.items.dimension} columns, and extent has "
                f"{self._point_dimension}; each point must be a row, as in [[x, y]]"
            )
        return dataset

    def _check_in_extent(self, points: Array) -> Array:
        if self.extent is not None:
            is_outside = (points < self.extent[0]) | (points > self.extent[1])
            if is_outside.any():
                row = int(is_outside.any(axis=1).argmax())
                raise InputError(
                    f"points has {points[row].tolist()} in row {row}, outside "
                    f"extent, whose lower corner is {self.extent[0].tolist()} and whose upper "
                    f"corner is {self.extent[1].tolist()}"
                )
        return points

    def _get_merge_traits(self) -> dict[str, Any]:
        names = ("k", "size", "objective", "seed", "columns")
        return {name: getattr(self, name) for name in names} | {
            "metric": self.metric.identity,
            "extent": None if self.extent is None else self.extent.tolist(),
            "the CRS": get_crs(self.columns),
        }

    def _build_record(self) -> Record:
        with get_lock(self):
            sketch = self._sketch
            buckets = sketch.tables.reshape(-1, FIELD_COUNT)
            indices = np.flatnonzero(buckets.any(axis=1))
            return {
                "kind": "dynamic_stream",
                **{name: getattr(self, name) for name in ("k", "size", "objective", "seed")},
                "extent": self.extent,
                **serialization.encode_columns(self.columns),
                "metric": serialization.encode_metric(self.metric),
                "strata": [sketch.strata.start, sketch.strata.stop],
                "bucket_count": sketch.bucket_count,
                "totals": sketch.totals.copy(),
                "indices": indices.astype(np.uint32),
                "buckets": buckets[indices],
            }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        metric = serialization.parse_metric(record["metric"], metric)
        seed = checks.check_integer(record["seed"], "seed", minimum=0)
        names = ("k", "size", "extent", "objective")
        stream = cls(**{name: record[name] for name in names}, metric=metric, seed=seed)
        stream.columns = serialization.parse_columns(record, stream._point_dimension)
        if record["bucket_count"] != stream._sketch.bucket_count:
            raise ValueError(f"bucket_count={record['bucket_count']} does not match k and size")
        valid_strata = find_strata(_WEIGHT_LIMITS)
        start, stop = (
            checks.check_integer(value, "strata", valid_strata.start, valid_strata.stop)
            for value in record["strata"]
        )
        row_count = len(record["buckets"])
        buckets = serialization.parse_array(record["buckets"], (row_count, FIELD_COUNT), np.uint64)
        indices = serialization.parse_array(record["indices"], (row_count,), np.uint32)
        totals = serialization.parse_array(record["totals"], (1, FIELD_COUNT), np.uint64)
        checks.check_integer(totals[0, COUNT], "the row count", 0, MAX_ROW_COUNT)
        stream._sketch = stream._sketch.copy(range(start, stop))
        stream._sketch.tables.reshape(-1, FIELD_COUNT)[indices] = buckets
        stream._sketch.totals[:] = totals
        return stream

    def __getstate__(self) -> dict[str, Any]:
        # Small updates modify the sketch in place, so even a shallow copy needs its own.
        with get_lock(self):
            return vars(self) | {"_sketch": self._sketch.copy()}

    def __repr__(self) -> str:
        return (
            f"DynamicStream({self.objective}, k={self.k}, size={self.size:,}, "
            f"{self.count:,} rows held)"
        )


def _check_extent(extent: ArrayLike | None, is_geographic: bool) -> Array | None:
    if is_geographic:
        if extent is not None:
            raise InputError(f"metric='haversine' takes no extent; got extent={extent!r:.80}")
        return None
    if extent is None:
        raise InputError(
            "extent=[lower corner, upper corner] is required unless metric='haversine'"
        )
    corners = checks.check_points(extent, "extent").astype(np.float64)
    if len(corners) != 2 or corners.shape[1] > _MAX_DIMENSION or (corners[0] > corners[1]).any():
        raise InputError(
            f"extent must be a lower and an upper corner in up to {_MAX_DIMENSION} dimensions; "
            f"got extent={corners.tolist()!r:.80}"
        )
    return get_readonly_view(corners)
