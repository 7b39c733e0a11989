"""The base of the readers of text and sheets, which may have titles, comments and totals."""

from abc import abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data import arrow_columns
from pithset.data.column_roles import Columns, exclude_names
from pithset.runtime.kernels import Array
from pithset.storage.blocks import Block
from pithset.storage.chunks import Chunk, Indices, NumberColumn, TextColumn
from pithset.storage.data_rows import DataRowFilter, TotalRowDetector
from pithset.storage.decimal_marks import DecimalMarks
from pithset.storage.grid import Grid, wrap_indices
from pithset.storage.header_detection import find_layout
from pithset.storage.number_parsing import parse_decimals
from pithset.storage.tables import TableReader, convert_read_errors

_MIN_ROWS_FOR_TOTAL = 5  # With fewer, the last row can equal the sum of the others by coincidence.
_COLOR_CHANNELS = 3


@dataclass(frozen=True)
class ReadOptions:
    """The options of the same names on the command line. `has_header` is inferred if None."""

    decimal: str | None = None
    sheet: str | None = None
    keep_totals: bool = False
    has_header: bool | None = None
    is_matrix: bool = False


class GridReader(TableReader):
    """Finds the table in the `head` of a grid, and reads its data rows up to the footer."""

    def __init__(self, head: Grid, display_name: str, delimiter: str, options: ReadOptions) -> None:
        super().__init__(display_name)
        self._layout = layout = find_layout(
            head, display_name, delimiter, options.has_header, options.is_matrix
        )
        self._delimiter = delimiter
        self._keep_totals = options.keep_totals
        self._sample = head.cells.take(wrap_indices(np.array(layout.data_rows)))
        self._first_line = int([*head.lines, head.lines[-1] + 1][layout.first_row])
        first_rows = (head.get_row(row) for row in layout.data_rows[:1])
        self._stored_width = max([len(layout.names), *map(len, first_rows)])
        self.has_header = layout.has_header
        self.column_names = tuple(name or f"column{i + 1}" for i, name in enumerate(layout.names))
        # A sheet's own numbers say nothing about the mark in its text cells.
        marks = layout.decimal_marks if head.values is None else []
        sample_marks = dict(zip(self.column_names, marks, strict=False))
        self._decimal_marks = DecimalMarks(options.decimal, sample_marks, delimiter == ";")
        if layout.has_header and not layout.names[0] and len(layout.names) > 1:
            self.index_columns = self.column_names[:1]
        if layout.may_skip_data:
            self.add_note(
                f"skipped the lines above the table, whose data start at line {self._first_line:,}"
            )

    @abstractmethod
    def _read_grids(self, first_line: int) -> Generator[Grid]:
        """Yield the rows from the line with the number `first_line` on."""

    def find_numeric_columns(self) -> Columns:
        return self._numeric_columns

    @cached_property
    def _numeric_columns(self) -> Columns:
        """The numeric columns. One that starts with missing values is judged by its later rows."""
        indices = set(self._layout.numeric_columns)
        undecided = np.flatnonzero(self._layout.is_missing.all(axis=0)).tolist()
        with convert_read_errors(self.display_name), closing(self._read_data()) as grids:
            while undecided and (entry := next(grids, None)):
                for index in undecided.copy():
                    cells = arrow_columns.decode_column(entry[0].cells[index])
                    values = np.maximum(*(parse_decimals(cells, mark) for mark in ".,"))
                    if len(values := values[~np.isnan(values)]):
                        undecided.remove(index)
                        indices |= {index} if np.isfinite(values).mean() >= 0.5 else set()
        return tuple(self.column_names[index] for index in sorted(indices))

    def get_sample_cells(self, name: str) -> Any:
        return arrow_columns.convert_to_text(self._sample[self.column_names.index(name)])

    def get_sample_numbers(self, names: Columns) -> Array:
        return self._layout.values[:, list(map(self.find_column, names))]

    def find_code_columns(self, names: Columns) -> Columns:
        """Also return zero-padded columns, and the colors after the coordinates of a point."""
        values = self.get_sample_numbers(names)
        is_integer = (np.floor(values) == values).all(axis=0) & (len(values) >= 3)
        integer_names = [names[index] for index in np.flatnonzero(is_integer)]
        codes = super().find_code_columns(names)
        if integer_names:
            cells = pa.concat_arrays(
                [self._sample[self.find_column(name)].combine_chunks() for name in integer_names]
            )
            is_padded = arrow_columns.convert_to_mask(pc.match_substring_regex(cells, r"^ *0\d"))
            is_padded = is_padded.reshape(len(integer_names), -1).any(axis=1)
            codes += tuple(integer_names[index] for index in np.flatnonzero(is_padded))
        is_byte = is_integer & ((values >= 0) & (values <= 255)).all(axis=0)
        if not self.has_header and len(names) in (6, 7) and not is_integer[:3].all():
            codes += names[3:] if is_byte[-_COLOR_CHANNELS:].all() else ()
        return codes

    def find_text_columns(self, names: Sequence[str]) -> Columns:
        is_excluded = self._layout.is_missing.all(axis=0)
        is_excluded[self._layout.numeric_columns] = True
        return exclude_names(names, (self.column_names[i] for i in np.flatnonzero(is_excluded)))

    def read_chunks(
        self, numbers: Sequence[NumberColumn], texts: Sequence[TextColumn] = ()
    ) -> Generator[Chunk]:
        detector = TotalRowDetector(len(numbers))
        with closing(super().read_chunks(numbers, texts)) as chunks:
            for chunk in chunks:
                detector.add_rows(chunk.numbers)
                yield chunk
        if self.row_count >= _MIN_ROWS_FOR_TOTAL and detector.is_last_row_total:
            self._row_filter.reject_last_row()

    def _read_blocks(
        self, number_indices: list[int], cell_indices: list[int], block_rows: int
    ) -> Generator[Block]:
        with closing(self._read_data()) as grids:
            for grid, rows in grids:
                yield self._build_block(grid, rows, number_indices, cell_indices)

    def _build_block(
        self, grid: Grid, rows: Indices, number_indices: list[int], cell_indices: list[int]
    ) -> Block:
        unparsed, cells = (
            [arrow_columns.decode_column(grid.cells.column(index)) for index in indices]
            for indices in (number_indices, cell_indices)
        )
        numbers = np.full((len(rows), len(number_indices)), np.nan)
        return Block(numbers, dict(enumerate(unparsed)), cells, rows, grid.lines)

    def _read_data(self) -> Generator[tuple[Grid, Indices]]:
        """Yield the data rows with their indices, and then note the rows that were skipped."""
        self._row_filter = row_filter = DataRowFilter(
            self.display_name,
            self._delimiter,
            len(self.column_names),
            self._layout.numeric_columns,
            self._keep_totals,
        )
        with closing(self._read_grids(self._first_line)) as grids:
            yield from filter(None, map(row_filter.select_data, grids))
        if count := row_filter.comment_count:
            self.add_note(f"skipped {count:,} comment line(s) that start with # or //")
        if len(lines := row_filter.get_inner_blank_lines()):
            self._note_skipped_rows(lines, "without a value")
        if footer := row_filter.footer:
            first_cell = next(filter(None, footer.cells), "")
            self.add_note(f"skipped the footer from line {footer.line:,} ({first_cell!r:.40})")
