"""Find where a table starts among the first rows of a grid, below any titles or metadata."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from pithset.data.arrow_columns import decode_column
from pithset.data.column_roles import Schema
from pithset.runtime.kernels import Array
from pithset.storage.grid import COMMENT_PREFIX, Grid
from pithset.storage.number_parsing import parse_decimals

_MAX_METADATA_ROWS = 10
VALUE_PATTERN = re.compile(r"\W*\d.*|#\S+|-?inf(inity)?", re.I)  # Invalid, but not a name.


class HeadSample:
    """The first rows of a table.

    The width and the numeric columns are inferred from the last two thirds of the rows with
    numbers, because the first ones may be titles or metadata.
    """

    def __init__(self, grid: Grid) -> None:
        cells = pa.concat_arrays(list(map(decode_column, grid.cells.columns)))
        shape = (grid.cells.num_columns, len(grid.lines))
        self.with_point, self.with_comma = (
            parse_decimals(cells, mark).reshape(shape).T for mark in ".,"
        )
        values = np.where(np.isfinite(self.with_point), self.with_point, self.with_comma)
        self.is_number = np.isfinite(values)
        self.is_missing = np.isnan(values)
        self.values = np.where(self.is_number, values, np.nan)
        texts = cells.to_pylist()
        self.rows = [
            [cell.strip(" \t\n\u00a0") for cell in texts[row :: shape[1]] if cell is not None]
            for row in range(shape[1])
        ]
        self.nonempty = [
            index
            for index, row in enumerate(self.rows)
            if any(row) and not row[0].startswith(COMMENT_PREFIX)
        ]
        self.has_number = self.is_number.any(axis=1)
        with_numbers = [index for index in self.nonempty if self.has_number[index]] or self.nonempty
        tail = with_numbers[len(with_numbers) // 3 :]
        widths = Counter(len(self.rows[index]) for index in tail)
        self.width = max(widths, key=lambda width: (widths[width], -width), default=0)
        self.is_numeric = self.find_numeric_columns(tail)
        self.is_numeric[self.width :] = False
        self.has_fractions = self.is_number & (np.floor(self.values) != self.values)

    def find_numeric_columns(self, rows: list[int]) -> Array:
        """Return a mask of the columns in which at least half of the values are numbers."""
        number_counts = self.is_number[rows].sum(axis=0)
        value_counts = (~self.is_missing[rows]).sum(axis=0)
        return np.asarray((number_counts > 0) & (2 * number_counts >= value_counts))

    def find_first_row(self) -> int:
        """Return the first row of the table, which is either its header or data."""
        numeric_rows = [i for i in self.nonempty if (self.is_number[i] & self.is_numeric).any()]
        if not numeric_rows:
            return next((i for i in self.nonempty if not self._is_metadata(i)), self.nonempty[0])
        candidates = [index for index in self.nonempty if self._could_be_header(index)]
        # A lone number above wider rows is a count or a year.
        wide_rows = (i for i in numeric_rows if len(self.rows[i]) >= min(2, self.width))
        start = next(wide_rows, numeric_rows[0])
        # Numbers above the first candidate may be export metadata instead of data.
        preamble = [index for index in numeric_rows if candidates and index < candidates[0]]
        if preamble and len(preamble) < len(numeric_rows):
            is_separated = candidates[0] - 1 not in self.nonempty
            if (is_separated and len(preamble) < _MAX_METADATA_ROWS) or all(
                map(self._is_metadata, preamble)
            ):
                start = numeric_rows[len(preamble)]
        if above := [index for index in candidates if index < start]:
            # Take the first candidate of the last contiguous block. Later ones are read as data.
            block = [i for i in above if set(range(i, above[-1])) <= set(self.nonempty)]
            block = [index for index in block if not self._is_directive(index)] or block[-1:]
            return next(filter(self._has_axis_names, block), block[0])
        # Metadata may precede a header of numbers, such as years or site ids.
        is_detached = self._is_directive(start) or start + 1 not in self.nonempty
        if is_detached and self.find_names(start).any():
            start = next(
                (i for i in self.nonempty if i >= start and not self._is_metadata(i)), start
            )
        while start - 1 in self.nonempty and self._has_only_values(start - 1):
            start -= 1  # Rows of missing values are data too.
        return start

    def find_names(self, index: int) -> Array:
        """Return a mask of the cells in row `index` that are names instead of values."""
        is_name = ~self.is_number[index] & ~self.is_missing[index]
        for column in np.flatnonzero(is_name):
            is_name[column] = not VALUE_PATTERN.fullmatch(self.rows[index][column])
        return np.asarray(is_name)

    def names_numeric_column(self, index: int) -> bool:
        """Return whether row `index` has a name in a column of numbers."""
        return bool((self.find_names(index) & self.is_numeric).any())

    def _could_be_header(self, index: int) -> bool:
        if self.has_number[index] or len(self.rows[index]) < self.width:
            return False
        # Any word names a column here, even "NA" or "2nd". The first may be an unnamed index.
        is_named = np.array([*map(bool, self.rows[index])])[1 : self.width]
        is_complete = is_named[self.is_numeric[1 : self.width]].all()
        return self.is_index_header(index) or bool(is_complete and self.names_numeric_column(index))

    def is_index_header(self, index: int) -> bool:
        """Return whether row `index` names text columns, after an index that is the only number."""
        has_only_index = np.flatnonzero(self.is_numeric).tolist() == [0] and self.width > 2
        is_named = self.find_names(index)[1 : self.width].all()
        return bool(has_only_index and is_named and not self.rows[index][0])

    def _has_axis_names(self, index: int) -> bool:
        """Return whether row `index` names coordinates, unlike a title or a row of units."""
        schema = Schema(tuple(self.rows[index]), "")
        return bool(schema.find_lat_lon() or schema.find_planar_axes())

    def _has_only_values(self, index: int) -> bool:
        row = self.rows[index]
        return (
            len(row) == self.width
            and not self._is_metadata(index)
            and (all(row) or not self.names_numeric_column(index))
        )

    def _is_directive(self, index: int) -> bool:
        return bool(re.match("```|sep=|.*:", self.rows[index][0]))

    def _is_metadata(self, index: int) -> bool:
        """Return whether row `index` is short, mostly empty or a pair such as "Exported:,2024"."""
        row = self.rows[index]
        return row[0].endswith(":") or len(row) < self.width or 2 * sum(map(bool, row)) < self.width
