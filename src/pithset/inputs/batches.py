"""The interface through which arrays, files and Dask collections are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pithset.data.column_roles import Columns
from pithset.data.labels import LabelColumns, name_invalid_row
from pithset.inputs.dataset import Dataset, MetricLike, read_dataset
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_BATCH_INDEX_BITS = 24  # The higher bits of `Batch.index_in_source` are the shard's index.


class Batch(NamedTuple):
    """Some items and their weights, as a user would pass them."""

    data: Any
    weights: Any = None
    index_in_source: int = 0  # Ascends along the source, and is the same in every pass.
    rows: Array | None = None  # The row of each item in the input, unless that is 0, 1, 2...
    label_columns: LabelColumns = ()
    demands: Array | None = None  # A column of the input, for the option `demand`.

    def read_dataset(
        self,
        metric: MetricLike,
        expected_columns: Columns | None = None,
        allow_all_zero: bool = False,
    ) -> Dataset:
        """Validate the items, and attach what identifies them in output tables."""
        with name_invalid_row(self.label_columns):
            dataset = read_dataset(
                self.data, self.weights, metric, expected_columns, allow_all_zero
            )
        return replace(
            dataset,
            row_column=dataset.row_column if self.rows is None else ("row", self.rows),
            label_columns=self.label_columns or dataset.label_columns,
        )


class BatchLabels(NamedTuple):
    """One value per item. `tie` is the index of the item's group of tied outliers, or -1."""

    label: Array
    distance: Array
    tie: Array
    id: Array | None


def number_batches(batches: Iterable[Batch], shard_index: int) -> Iterator[Batch]:
    """Set `index_in_source` for the batches of one shard."""
    for index, batch in enumerate(batches, shard_index << _BATCH_INDEX_BITS):
        yield batch._replace(index_in_source=index)


class Source(ABC):
    """Items that can be read repeatedly, as a sequence of shards.

    A shard is the unit of parallel work: a sequence of batches that one task reads in order. An
    array in memory is one shard of one batch.
    """

    n_jobs: int | None = None  # The threads that each shard may use.
    is_large = False  # Whether streaming is preferable to loading.
    is_uncertain = False  # Whether the items are known to be uncertain.
    dimension: int | None = None  # The number of coordinates, if it is known in advance.
    load_advice: str | None = None  # Set if `load_batch` is unavailable: what a user can do.

    @abstractmethod
    def fold_shards[Result](
        self,
        process_shard: Callable[[Iterable[Batch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Apply `process_shard` to each shard, then `merge`. Neither may change its arguments."""

    def should_stream(self, unsupported: str | None = None, is_inferior: bool = False) -> bool:
        """Decide between passes over batches and loading all items.

        `unsupported` names an option that cannot be streamed. `is_inferior` says that streaming
        works, but gives a worse result.
        """
        if self.load_advice is None:
            return self.is_large and not (unsupported or is_inferior)
        if unsupported:
            raise InputError(f"{unsupported} requires the data in memory; {self.load_advice}")
        return True

    def load_batch(self) -> Batch:
        """Return all items as one batch. Call it only where `should_stream` is False."""
        raise NotImplementedError

    def load_dataset(self, metric: MetricLike) -> Dataset:
        """Return all items, validated."""
        return self.load_batch().read_dataset(metric)

    def get_local_source(self) -> Source:
        """Return the same items as a source whose batches are read in this process, in order."""
        return self

    def label_lazily(
        self, label_batch: Callable[[Batch], BatchLabels], served_counts: Sequence[int]
    ) -> tuple[Array, Array, Array | None] | None:
        """Return lazy labels, distances and ids, or None if the source has no lazy form.

        Of the items in tie group i, only the first `served_counts[i]` keep their label.
        """
        return None
