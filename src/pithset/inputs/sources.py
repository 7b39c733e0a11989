"""Wrap any `data` argument as a source."""

from collections.abc import Callable, Iterable
from typing import Any

from pithset.data.frames import is_lazy
from pithset.inputs.batches import Batch, Source
from pithset.inputs.dask_source import create_dask_source


class MemorySource(Source):
    """Data in memory: a source of one batch."""

    def __init__(self, data: Any, weights: Any = None) -> None:
        self._batch = Batch(data, weights)

    @classmethod
    def from_batch(cls, batch: Batch) -> MemorySource:
        source = cls(None)
        source._batch = batch
        return source

    def fold_shards[Result](
        self,
        process_shard: Callable[[Iterable[Batch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return process_shard([self._batch])

    def load_batch(self) -> Batch:
        return self._batch


def create_source(data: Any, weights: Any) -> Source:
    """Return the source for `data`, which may be one already."""
    if isinstance(data, Source):
        return data
    return create_dask_source(data, weights) if is_lazy(data) else MemorySource(data, weights)
