"""Table files as a `Source`, which the pipeline loads at once or streams in batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from pithset.cli.columns import build_number_columns, get_weight_columns
from pithset.cli.console import create_progress_bar
from pithset.cli.settings import Settings
from pithset.data.column_roles import Columns
from pithset.data.coordinate_columns import Coordinates
from pithset.data.uncertain import Uncertain, Weighted, collect_item_weights
from pithset.inputs.batches import Batch, Source, number_batches
from pithset.inputs.dask_source import DelayedSource
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.threads import prefetch_results
from pithset.storage.chunks import (
    Chunk,
    TextColumn,
    concatenate_chunks,
    convert_indices,
    shift_indices,
)
from pithset.storage.tables import TableReader

MAX_IN_MEMORY_CELLS = 12_000_000  # Larger inputs are streamed.


def build_batch(
    locations: Any, weight_values: Any, ids: Any, columns: Any, settings: Settings
) -> Batch:
    """Convert rows to items. If `ids` is not None, rows that share an id form an uncertain item.

    `weight_values` has the columns of `get_weight_columns`. `columns` names the coordinates.
    """
    weights = weight_values[:, -1] if settings.weight else None
    demands = weight_values[:, int(bool(settings.prob))] if settings.demand else None
    if ids is None:
        points = Weighted(locations, np.broadcast_to(1.0, len(locations)), columns)
        return Batch(points, weights, demands=demands)
    probabilities = weight_values[:, 0] if settings.prob else None
    items = replace(
        Uncertain.from_rows(ids, locations, probabilities, settings.normalize), columns=columns
    )
    weights = None if weights is None else collect_item_weights(ids, weights)
    demands = None if demands is None else collect_item_weights(ids, demands)
    if settings.unassigned:
        return Batch(items.flatten(weights), demands=demands)
    return Batch(items, weights, demands=demands)


@dataclass
class FileSource(Source):
    """The items in `tables`. `label_columns` identify them in the file of --labels."""

    tables: list[TableReader]
    coordinates: Coordinates
    settings: Settings
    label_columns: Columns = ()

    @property
    def estimated_row_count(self) -> int:
        return sum(table.estimated_row_count for table in self.tables)

    def __post_init__(self) -> None:
        self.dimension = len(self.coordinates.axes)
        width = self.dimension + 2 * bool(self.settings.id)
        self.is_large = self.estimated_row_count * max(2, width) > MAX_IN_MEMORY_CELLS
        self.is_uncertain = bool(self.settings.id)

    def load_batch(self) -> Batch:
        return self._convert_chunk(
            concatenate_chunks(self._read_chunks(), self.tables[0].display_name)
        )

    def distribute(self) -> Source:
        """Return these files as a source on the cluster of --scheduler, if there is one."""
        return _ClusterSource(self) if self.settings.scheduler else self

    def fold_shards[Result](
        self,
        process_shard: Callable[[Iterable[Batch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return process_shard(number_batches(self, 0))

    def __iter__(self) -> Iterator[Batch]:
        if not self.settings.id:
            yield from map(self._convert_chunk, self._read_chunks())
            return
        from pithset.storage.external_sort import sort_chunks_by_id  # Imports DuckDB.

        numeric_count = len(self.coordinates.axes) + len(get_weight_columns(self.settings))
        item_count = 0
        for chunk in sort_chunks_by_id(self._read_chunks(), numeric_count):
            batch = self._convert_chunk(chunk)
            yield batch._replace(rows=item_count + np.arange(len(batch.data)))
            item_count += len(batch.data)

    def _read_chunks(self) -> Iterator[Chunk]:
        """Yield the chunks of all tables, with their rows numbered consecutively."""
        texts = [TextColumn(self.settings.id)] if self.settings.id else []
        texts += [TextColumn(name, is_optional=True) for name in self.label_columns]
        first_row = 0
        with create_progress_bar(self.estimated_row_count) as progress_bar:
            for table in self.tables:
                numbers = build_number_columns(self.coordinates.adapt_to(table))
                numbers += get_weight_columns(self.settings)
                for chunk in prefetch_results(table.read_chunks(numbers, texts)):
                    yield chunk._replace(rows=shift_indices(chunk.rows, first_row))
                    progress_bar.update(len(chunk.numbers))
                first_row += table.row_count

    @cached_property
    def _label_types(self) -> list[Any]:
        """The output type of each label column: the integer type of all files, or else strings."""
        label_types = []
        for name in self.label_columns:
            samples = (table.get_sample_cells(table.get_column_name(name)) for table in self.tables)
            first_type, *other_types = {cells.type for cells in samples}
            is_integer = pa.types.is_integer(first_type) and not other_types
            label_types.append(first_type if is_integer else pa.string())
        return label_types

    def _convert_chunk(self, chunk: Chunk) -> Batch:
        axes = self.coordinates.axes
        locations, weight_values = np.hsplit(chunk.numbers, [len(axes)])
        if self.settings.id:
            return build_batch(locations, weight_values, chunk.texts[0], axes, self.settings)
        batch = build_batch(locations, weight_values, None, axes, self.settings)
        if self.settings.labels and chunk.rows[-1] >= len(chunk.rows):
            batch = batch._replace(rows=convert_indices(chunk.rows))
        columns = zip(self.label_columns, chunk.texts, self._label_types, strict=True)
        return batch._replace(
            label_columns=tuple((name, cells.cast(kind)) for name, cells, kind in columns)
        )


class _ClusterSource(DelayedSource):
    """Files that the workers of a Dask cluster read, one shard in each task."""

    load_advice = "omit --scheduler"

    def __init__(self, files: FileSource) -> None:
        if pipes := [table.display_name for table in files.tables if table.is_temporary_copy]:
            raise InputError(
                f"--scheduler requires files that the workers can open; {pipes[0]} is a pipe"
            )
        groups = [files.tables]  # The rows of an uncertain item can be in any of the files.
        if not files.is_uncertain:
            groups = [[shard] for table in files.tables for shard in table.split_shards()]
        delayed = import_optional("dask", "dask").delayed
        super().__init__(
            [delayed(replace(files, tables=group), traverse=False) for group in groups]
        )
        self.is_uncertain = files.is_uncertain
        self.dimension = files.dimension
        self._files = files

    def fold_shards[Result](
        self,
        process_shard: Callable[[Iterable[Batch]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        # A worker adds notes to its own copy of a table, so they return with its result.
        result: Result
        result, notes = self._fold_tasks(
            partial(_run_with_notes, process_shard), partial(_merge_with_notes, merge)
        )
        self._files.tables[0].notes += notes
        return result

    def get_local_source(self) -> Source:
        return self._files


def _run_with_notes[Result](
    process_shard: Callable[[Iterable[Batch]], Result], files: FileSource, shard_index: int
) -> tuple[Result, list[str]]:
    result = process_shard(number_batches(files, shard_index))
    return result, [note for table in files.tables for note in table.notes]


def _merge_with_notes[Result](
    merge: Callable[[Result, Result], Result],
    first: tuple[Result, list[str]],
    second: tuple[Result, list[str]],
) -> tuple[Result, list[str]]:
    return merge(first[0], second[0]), first[1] + second[1]
