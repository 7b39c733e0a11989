"""Readers of formats whose columns are typed: Parquet, GIS layers and .npy."""

import re
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from copy import copy
from itertools import groupby
from pathlib import Path
from tokenize import TokenError
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from pithset.data import arrow_columns
from pithset.data.column_roles import Columns, format_names, normalize_name
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.kernels import Array
from pithset.storage.blocks import Block
from pithset.storage.tables import MAX_COLUMNS, TableReader, convert_read_errors

_SAMPLE_ROWS = 200
_ROWS_PER_SHARD = 8_000_000
_BUFFER_BYTES = 1 << 16
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _ArrowReader(TableReader):
    """A table that a library reads as Arrow batches. `sample` is a table of its first rows."""

    _first_row = 0  # The index in the file of this shard's first row.

    def __init__(self, sample: Any, display_name: str, decimal: str | None) -> None:
        super().__init__(display_name, decimal)
        self._sample = sample
        self._stored_names = sample.column_names
        self._types = sample.schema.types
        self.column_names = tuple(name.strip() for name in self._stored_names)
        is_numeric = map(arrow_columns.is_numeric_type, self._types)
        self._numeric_columns = tuple(
            name for name, flag in zip(self.column_names, is_numeric, strict=True) if flag
        )

    @abstractmethod
    def _read_batches(self, names: list[str], batch_rows: int) -> Iterator[dict[str, Any]]:
        """Yield the columns `names` of consecutive rows."""

    def find_numeric_columns(self) -> Columns:
        return self._numeric_columns

    def get_sample_cells(self, name: str) -> Any:
        with convert_read_errors(self.display_name):
            return _validate_cells(self._sample[self.column_names.index(name)])

    def get_sample_numbers(self, names: Columns) -> Array:
        columns = (self._sample[self.find_column(name)] for name in names)
        return np.column_stack(list(map(arrow_columns.convert_to_numbers, columns)))

    def find_text_columns(self, names: Sequence[str]) -> Columns:
        types = (self.get_sample_cells(name).type for name in names)
        return tuple(name for name, kind in zip(names, types, strict=True) if kind == pa.string())

    def _read_blocks(
        self, number_indices: list[int], cell_indices: list[int], block_rows: int
    ) -> Generator[Block]:
        names = [self._stored_names[index] for index in number_indices + cell_indices]
        is_float32 = all(self._types[i] in (pa.float16(), pa.float32()) for i in number_indices)
        start = self._first_row
        for batch in self._read_batches(list(dict.fromkeys(names)), block_rows):
            columns = [_validate_cells(batch[name]) for name in names]
            rows = range(start, start := start + len(columns[0]))
            numbers = np.empty((len(rows), len(number_indices)), "f4" if is_float32 else "f8")
            unparsed = {}
            for index, cells in enumerate(columns[: len(number_indices)]):
                if arrow_columns.is_numeric_type(cells.type) or cells.type == pa.bool_():
                    numbers[:, index] = arrow_columns.convert_to_numbers(cells)
                else:
                    numbers[:, index] = np.nan
                    unparsed[index] = arrow_columns.convert_to_text(cells).cast(pa.string())
            if rows:
                positions = range(rows.start + 1, rows.stop + 1)
                yield Block(numbers, unparsed, columns[len(number_indices) :], rows, positions)


def _validate_cells(cells: Any) -> Any:
    cells.validate(full=True)  # Reading does not check that text is UTF-8.
    return arrow_columns.convert_to_arrow(cells, is_strict=True)


class ParquetReader(_ArrowReader):
    """Reads a Parquet file. The Hive partition keys in its directory names are columns too."""

    def __init__(self, path: Path, display_name: str, decimal: str | None) -> None:
        self._path = path
        with self._open_file() as file:
            schema = file.schema_arrow
            self.estimated_row_count = file.metadata.num_rows
            self._row_groups = list(range(file.num_row_groups))
            self._group_starts = np.cumsum(
                [0, *(file.metadata.row_group(group).num_rows for group in self._row_groups)]
            )
            head = next(file.iter_batches(_SAMPLE_ROWS, use_threads=False), None)
        matches = (re.fullmatch("([^=]+)=(.*)", part) for part in path.parent.parts)
        self._partition_keys = {
            match[1]: None if match[2] == _HIVE_NULL else unquote(match[2])
            for match in matches
            if match and match[1] not in schema.names
        }
        sample = pa.Table.from_batches([head] if head else [], head.schema if head else schema)
        for name, value in self._partition_keys.items():
            sample = sample.append_column(name, _repeat_text(value, len(sample)))
        super().__init__(sample, display_name, decimal)
        with convert_read_errors(display_name, ValueError, LookupError, TypeError, AttributeError):
            self.index_columns = arrow_columns.find_index_columns(schema)
            self.geometry = arrow_columns.find_geometry_column(schema)

    def _open_file(self) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self._path, buffer_size=_BUFFER_BYTES, pre_buffer=False)

    def split_shards(self) -> list[TableReader]:
        shards: list[TableReader] = []
        for _, groups in groupby(
            self._row_groups, lambda i: self._group_starts[i] // _ROWS_PER_SHARD
        ):
            shards.append(shard := copy(self))
            shard._row_groups = list(groups)
            shard._first_row = int(self._group_starts[shard._row_groups[0]])
        return shards

    def _read_batches(self, names: list[str], batch_rows: int) -> Iterator[dict[str, Any]]:
        keys = {name: self._partition_keys[name] for name in names if name in self._partition_keys}
        stored_names = [name for name in names if name not in keys]
        with self._open_file() as file:
            for batch in file.iter_batches(batch_rows, self._row_groups, stored_names):
                constants = {name: _repeat_text(value, len(batch)) for name, value in keys.items()}
                yield dict(zip(batch.schema.names, batch.columns, strict=True)) | constants


def _repeat_text(value: str | None, count: int) -> Any:
    return pa.repeat(pa.scalar(value, pa.string()), count)


class LayerReader(_ArrowReader):
    """Holds a layer of a GIS file in memory: the one named `layer`, or else the only one."""

    def __init__(
        self, source: str, display_name: str, layer: str | None, decimal: str | None
    ) -> None:
        pyogrio = import_optional("pyogrio", "geo")
        with convert_read_errors(display_name, RuntimeError):
            layers = pyogrio.list_layers(source).tolist()
            if layer is None:  # A GeoPackage also stores styles, in layers without geometry.
                matches = [
                    name for name, geometry_type in layers if geometry_type or len(layers) == 1
                ]
            else:
                matches = [
                    name for name, _ in layers if normalize_name(name) == normalize_name(layer)
                ]
            if len(matches) != 1:
                raise InputError(
                    f"{display_name} has the layers {format_names([name for name, _ in layers])}; "
                    "choose one with FILE#LAYER"
                )
            metadata, self._table = pyogrio.read_arrow(source, layer=matches[0])
        super().__init__(self._table[:_SAMPLE_ROWS], display_name, decimal)
        self.estimated_row_count = len(self._table)
        if metadata["geometry_type"]:
            self.geometry = (metadata["geometry_name"] or "wkb_geometry", metadata["crs"])

    def _read_batches(self, names: list[str], batch_rows: int) -> Iterator[dict[str, Any]]:
        for batch in self._table.to_batches(batch_rows):
            yield {name: batch[name] for name in names}


class NpyReader(TableReader):
    """Reads a numeric array of shape (n, d) or (n,) through a memory map."""

    has_header = False

    def __init__(self, path: Path, display_name: str) -> None:
        super().__init__(display_name)
        self._path = path
        array = self._map_array()
        self.estimated_row_count, column_count = array.shape
        if array.itemsize > 8:  # Extended precision is rounded at any magnitude.
            self._exact_limit = 0
        self.column_names = tuple(f"column{index + 1}" for index in range(column_count))

    def _map_array(self) -> Array:
        """Return a new memory map. Using one per block releases the pages that have been read."""
        header_errors = ValueError, OverflowError, SyntaxError, TokenError, TypeError
        with convert_read_errors(self.display_name, *header_errors):
            array = np.lib.format.open_memmap(self._path, "r")
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.size == 0:
            raise InputError(
                f"{self.display_name} must contain numbers of shape (n, d) or (n,); "
                f"got {array.dtype} of shape {array.shape}"
            )
        if array[0].size > MAX_COLUMNS:
            raise InputError(
                f"{self.display_name} has more than {MAX_COLUMNS:,} columns; got {array[0].size:,}"
            )
        return np.asarray(array.reshape(len(array), -1))

    def get_sample_numbers(self, names: Columns) -> Array:
        return self._map_array()[:_SAMPLE_ROWS].take(list(map(self.find_column, names)), 1)

    def _read_blocks(
        self, number_indices: list[int], cell_indices: list[int], block_rows: int
    ) -> Generator[Block]:
        for start in range(0, self.estimated_row_count, block_rows):
            array = self._map_array()[start : start + block_rows]
            dtype = array.dtype.newbyteorder("=")
            yield Block(
                array.take(number_indices, 1).astype("f4" if dtype == np.float32 else "f8"),
                {},
                [array[:, index].astype(dtype) for index in cell_indices],
                range(start, start + len(array)),
                range(start + 1, start + len(array) + 1),
            )
