"""Rows of text cells, from delimited text or a sheet, and the classes of those rows."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data.arrow_columns import convert_to_mask, convert_to_text, decode_column
from pithset.runtime.kernels import Array
from pithset.storage.chunks import Indices, convert_indices

COMMENT_PREFIX = "\x1e"  # A comment is a row of one cell, which starts with this character.
NO_DELIMITER = "\x1f"  # The delimiter of a single column: a character that text does not contain.

_TOTAL_PATTERN = (
    "^(?i)((grand |sub-? ?)?(totals?|totaal|totale|sum|summe|gesamt)|average|mean|.* total) *:?$"
)
_FOOTNOTE_PATTERN = r"^(?i)(source|note|generated|exported|\*|©)"
_LABEL_COLUMN_COUNT = 3  # The label of a total is the first cell with text, among this many.


class RowClass(IntEnum):
    DATA = 0
    EMPTY = 1
    COMMENT = 2
    TOTAL = 3
    FOOTNOTE = 4
    MALFORMED = 5


class Grid(NamedTuple):
    """An Arrow table of strings, with null past the end of a row, and each row's line number.

    In a sheet, `values` has the numbers that cells store, and NaN elsewhere.
    """

    cells: Any
    lines: Indices
    values: Array | None = None

    def take_rows(self, rows: Array) -> Grid:
        """Return the rows with the ascending indices `rows`."""
        if len(rows) == len(self.lines):
            return self
        values = None if self.values is None else self.values[rows]
        return Grid(self.cells.take(wrap_indices(rows)), convert_indices(self.lines)[rows], values)

    def get_row(self, row: int) -> list[str]:
        cells = (column[row].as_py() for column in self.cells.columns)
        return [cell.strip() for cell in cells if cell is not None]


def wrap_indices(indices: Array) -> Any:
    """Return `indices` as an Arrow array. `pyarrow.array` would import pandas, which is slow."""
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer])


def classify_rows(
    grid: Grid, width: int, min_length: int, has_numbers: bool, keep_totals: bool
) -> Array:
    """Return the `RowClass` of each row. Data have from `min_length` to `width` cells."""
    columns = grid.cells.columns
    is_malformed = _has_text(columns[width:], len(grid.lines))
    if columns[min_length - 1].null_count:
        is_malformed |= convert_to_mask(columns[min_length - 1].is_null())
    classes = is_malformed * np.int8(RowClass.MALFORMED)
    rows = np.flatnonzero(is_malformed | ~_is_plain_number(decode_column(columns[0])))
    if not len(rows):
        return classes
    first_cells = convert_to_text(decode_column(columns[0]).take(wrap_indices(rows)))
    special_pattern = f"{_TOTAL_PATTERN}|{_FOOTNOTE_PATTERN}|^```|^{COMMENT_PREFIX}"
    is_ordinary = convert_to_mask(pc.invert(pc.match_substring_regex(first_cells, special_pattern)))
    rows = rows[is_malformed[rows] | ~is_ordinary]
    if len(rows):
        special_classes = _classify_special_rows(grid.take_rows(rows), has_numbers, keep_totals)
        classes[rows] = np.where(special_classes, special_classes, classes[rows])
    return classes


def _classify_special_rows(grid: Grid, has_numbers: bool, keep_totals: bool) -> Array:
    first_column, *other_columns = grid.cells.columns
    labels = pc.coalesce(*map(convert_to_text, grid.cells.columns[:_LABEL_COLUMN_COUNT]))
    is_alone = ~_has_text(other_columns, len(grid.lines))
    # In a single column, only a blank line is an empty row. The cell "" is a missing value.
    first_cells = convert_to_text(first_column) if other_columns else first_column
    conditions = {
        RowClass.COMMENT: convert_to_mask(pc.starts_with(first_column, COMMENT_PREFIX)),
        RowClass.EMPTY: is_alone
        & (convert_to_mask(first_cells.is_null()) | _match_pattern(first_column, r"^\s+$")),
        RowClass.TOTAL: _match_pattern(labels, _TOTAL_PATTERN) & (has_numbers and not keep_totals),
        RowClass.FOOTNOTE: is_alone
        & (
            _match_pattern(labels, "^```")
            | (_match_pattern(labels, _FOOTNOTE_PATTERN) & has_numbers)
        ),
    }
    return np.select(list(conditions.values()), list(conditions), RowClass.DATA)


def _match_pattern(cells: Any, pattern: str) -> Array:
    return convert_to_mask(pc.match_substring_regex(cells, pattern))


def _has_text(columns: list[Any], row_count: int) -> Array:
    has_text = np.zeros(row_count, np.bool_)
    for cells in columns:
        has_text |= convert_to_mask(convert_to_text(cells).is_valid())
    return has_text


def _is_plain_number(cells: Any) -> Array:
    """Return which cells start and end like a number. This is far faster than a pattern."""
    _, offset_buffer, text_buffer = cells.buffers()
    if text_buffer is None or not text_buffer.size:
        return np.zeros(len(cells), np.bool_)
    offsets = np.frombuffer(offset_buffer, np.int32)[cells.offset :][: len(cells) + 1]
    codes = np.frombuffer(text_buffer, np.uint8)
    first_codes = codes.take(offsets[:-1], mode="clip")
    last_codes = codes.take(offsets[1:] - 1, mode="clip")
    # The characters from "+" to "9" are signs, decimal marks, "/" and digits.
    is_numeric = (first_codes - ord("+") < 15) & (last_codes - ord("0") < 10)
    return np.asarray(is_numeric & (offsets[1:] > offsets[:-1]))
