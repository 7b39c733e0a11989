"""Dask arrays and DataFrames as a source of batches. Only summaries and totals leave a worker."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from pithset.data.frames import is_lazy
from pithset.data.uncertain import LazyUncertain, Uncertain, collect_item_weights
from pithset.inputs.batches import Batch, BatchLabels, Source, number_batches
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.kernels import Array

_ID_COLUMN = "__id"
_PROBABILITY_COLUMN = "__probability"
_WEIGHT_COLUMN = "__weight"
_LABEL_DTYPES: dict[str, Any] = {"label": np.int32, "distance": np.float64, "tie": np.int32}


class DelayedSource(Source):
    """Delayed iterables of batches, merged by a tree whose shape no scheduler can change."""

    n_jobs: int | None = 1  # Dask distributes the tasks over the cores.
    is_large = True
    load_advice: str | None = "call .compute() first"

    def __init__(self, shards: Sequence[Any]) -> None:
        self._shards = shards

    def fold_shards[Result](
        self,
        process_shard: Callable[[Iterable[Batch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return self._fold_tasks(partial(_run_shard, process_shard), merge)

    def _fold_tasks[Result](
        self, run_task: Callable[[Any, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Call `run_task` with each shard and its index, and merge the results."""
        delayed = import_optional("dask", "dask").delayed
        run_shard = delayed(run_task, name=f"pithset-shard-{uuid4().hex}")
        nodes = [run_shard(shard, index) for index, shard in enumerate(self._shards)]
        while len(nodes) > 1:
            starts = range(0, len(nodes) - 1, 2)
            parents = [delayed(merge)(*nodes[start : start + 2]) for start in starts]
            nodes = parents + nodes[2 * len(parents) :]
        result: Result = nodes[0].compute()
        return result


def _run_shard[Result](
    process_shard: Callable[[Iterable[Batch]], Result], batches: Iterable[Batch], shard_index: int
) -> Result:
    return process_shard(number_batches(batches, shard_index))


class DaskSource(DelayedSource):
    """The partitions of a collection. `frame` is their DataFrame, if they keep its rows."""

    def __init__(
        self,
        shards: Sequence[Any],
        row_counts: Sequence[float] | None = None,
        id_dtype: Any = None,
        frame: Any = None,
    ) -> None:
        super().__init__(shards)
        self._row_counts = row_counts or [np.nan] * len(shards)
        self._id_dtype = id_dtype
        self._frame = frame
        self.is_uncertain = id_dtype is not None

    def label_lazily(
        self, label_batch: Callable[[Batch], BatchLabels], served_counts: Sequence[int]
    ) -> tuple[Array, Array, Array | None]:
        dtypes = _LABEL_DTYPES | ({"id": self._id_dtype} if self.is_uncertain else {})
        labeler = _Labeler(label_batch, dtypes)
        columns = self._map_shards(labeler) if self._frame is None else self._map_frame(labeler)
        labels = columns["label"]
        # The optimizer may fuse partitions, so ties are counted along the rows, not by partition.
        for index, served_count in enumerate(served_counts):
            is_tied = columns["tie"] == index
            is_outlier = is_tied & (is_tied.astype(np.int64).cumsum(axis=0) > served_count)
            labels = (labels * ~is_outlier - is_outlier).astype(np.int32)
        return labels, columns["distance"], columns["id"] if self.is_uncertain else None

    def _map_shards(self, labeler: _Labeler) -> dict[str, Any]:
        """Return a lazy array for each field of `BatchLabels`."""
        import dask.array as da
        from dask import delayed

        shared = delayed(labeler, traverse=False)
        parts = [delayed(_Labeler.label_shard)(shared, shard) for shard in self._shards]
        pairs = list(zip(parts, self._row_counts, strict=True))
        return {
            name: da.concatenate([da.from_delayed(part[name], (n,), dtype) for part, n in pairs])
            for name, dtype in labeler.dtypes.items()
        }

    def _map_frame(self, labeler: _Labeler) -> Any:
        """Extend the frame's own expression, since a shuffle that reran would reorder the rows."""
        meta = labeler.label_partition(self._frame._meta)
        return self._frame.map_partitions(labeler.label_partition, meta=meta)


@dataclass(frozen=True, eq=False)
class _Labeler:
    """A wrapper that Dask can put in a task graph without hashing `label_batch`."""

    label_batch: Callable[[Batch], BatchLabels]
    dtypes: dict[str, Any]

    def __dask_tokenize__(self) -> str:
        return uuid4().hex  # Hashing the function would read all of a Matrix.

    def label_shard(self, batches: list[Batch]) -> dict[str, Any]:
        # Dask allocates a result with the dtype of its first chunk, so all chunks must agree.
        columns = self.label_batch(batches[0])._asdict() if batches else {}
        return {
            name: np.asarray(columns.get(name, ()), dtype) for name, dtype in self.dtypes.items()
        }

    def label_partition(self, partition: Any) -> Any:
        import pandas as pd

        columns = self.label_shard(_split_weights(partition))
        return pd.DataFrame({name: columns[name] for name in _LABEL_DTYPES}, index=partition.index)


def create_dask_source(data: Any, weights: Any) -> DaskSource:
    """Return the source for a Dask array, a Dask DataFrame, or lazy uncertain items."""
    import dask.array as da
    from dask import delayed

    if isinstance(data, LazyUncertain):
        return _create_uncertain_source(data, weights)
    if isinstance(data, da.Array):
        return _create_array_source(data, weights)
    frame = _attach_weights(data, weights)
    return DaskSource([delayed(_split_weights)(part) for part in frame.to_delayed()], frame=frame)


def _create_array_source(data: Any, weights: Any) -> DaskSource:
    import dask.array as da
    from dask import delayed

    if data.ndim not in (1, 2):
        raise InputError(f"data must have shape (n, d) or (n,); got {data.shape}")
    if data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    # Unoptimized graphs share their keys, so the data and the weights come from one computation.
    blocks = data.to_delayed(optimize_graph=weights is None).ravel()
    row_counts = data.chunks[0]
    weight_blocks = [None] * len(blocks)
    if weights is not None:
        if np.isfinite([*row_counts, *getattr(weights, "chunks", [[]])[0]]).all():
            weights = da.asarray(weights)
            if weights.shape != (sum(row_counts),):
                raise InputError(
                    f"weights must have shape ({sum(row_counts)},); got {weights.shape}"
                )
            weights = weights.rechunk((row_counts,))
        _check_partition_count(weights, len(blocks))
        weight_blocks = list(weights.to_delayed(optimize_graph=False))
    pairs = zip(blocks, weight_blocks, strict=True)
    return DaskSource([delayed(_build_point_shard)(*pair) for pair in pairs], row_counts)


def _check_partition_count(weights: Any, expected: int) -> None:
    if not is_lazy(weights) or weights.npartitions != expected:
        raise InputError(
            f"weights must be a Dask array or column with {expected} partitions, like the data; "
            f"got a {type(weights).__name__} with {getattr(weights, 'npartitions', 'none')}"
        )


def _attach_weights(frame: Any, weights: Any) -> Any:
    """Return one expression for the data and the weights, so that they share any shuffle."""
    if weights is None:
        return frame
    _check_partition_count(weights, frame.npartitions)
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if not hasattr(weights, "divisions"):
        weights = weights.to_dask_dataframe()
    meta = frame._meta.assign(**{_WEIGHT_COLUMN: 0.0})
    return frame.map_partitions(_append_weights, weights, meta=meta)


def _append_weights(partition: Any, weights: Any) -> Any:
    if len(weights) != len(partition):
        raise InputError(f"a partition has {len(partition)} rows and {len(weights)} weights")
    return partition.assign(**{_WEIGHT_COLUMN: weights.to_numpy()})


def _split_weights(partition: Any) -> list[Batch]:
    """Return the shard for a partition, undoing `_attach_weights`."""
    if partition.ndim == 2 and _WEIGHT_COLUMN in partition.columns:
        return _build_point_shard(partition.drop(columns=_WEIGHT_COLUMN), partition[_WEIGHT_COLUMN])
    return _build_point_shard(partition, None)


def _build_point_shard(block: Any, weights: Any) -> list[Batch]:
    return [Batch(block, weights)] if len(block) else []


def _create_uncertain_source(rows: LazyUncertain, weights: Any) -> DaskSource:
    """Shuffle a long table, so that each item lies in one partition."""
    from dask import delayed

    arguments = {"ids": rows.ids, "locations": rows.locations, "weights": weights}
    for name, values in arguments.items():
        if values is not None and not hasattr(values, "divisions"):
            raise InputError(
                f"{name} of lazy uncertain items must be columns of one Dask DataFrame; "
                f"got a {type(values).__name__}"
            )
    table = rows.locations.to_frame() if rows.locations.ndim == 1 else rows.locations
    columns = list(table.columns)
    added = {_ID_COLUMN: rows.ids, _PROBABILITY_COLUMN: rows.probabilities, _WEIGHT_COLUMN: weights}
    table = table.assign(**{name: values for name, values in added.items() if values is not None})
    partitions = table.shuffle(on=_ID_COLUMN, ignore_index=True).to_delayed()
    shards = [delayed(_build_item_shard)(part, columns, rows.normalize) for part in partitions]
    id_dtype = rows.ids.dtype if isinstance(rows.ids.dtype, np.dtype) else object
    return DaskSource(shards, id_dtype=id_dtype)


def _build_item_shard(partition: Any, columns: list[Any], normalize: bool) -> list[Batch]:
    if len(partition) == 0:
        return []
    # A shuffle keeps no order, so sorting makes every pass see the same batch.
    partition = partition.sort_values([_ID_COLUMN, *partition.columns.drop(_ID_COLUMN)])
    ids = partition[_ID_COLUMN]
    probabilities = partition.get(_PROBABILITY_COLUMN)
    items = Uncertain.from_rows(ids, partition[columns], probabilities, normalize)
    if _WEIGHT_COLUMN not in partition:
        return [Batch(items)]
    return [Batch(items, collect_item_weights(ids, partition[_WEIGHT_COLUMN]))]
