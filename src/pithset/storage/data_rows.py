"""Separate the data rows of a table from its comments, empty rows and footer."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.chunks import Indices, convert_indices
from pithset.storage.grid import NO_DELIMITER, Grid, RowClass, classify_rows


class Row(NamedTuple):
    line: int
    cells: list[str]
    row_class: RowClass


@dataclass
class DataRowFilter:
    """The state of one pass over the grids of a table.

    The `footer` starts at the first total, footnote or malformed row. It is an error if that row is
    malformed, or if data follow it.
    """

    display_name: str
    delimiter: str
    width: int
    numeric_columns: list[int]
    keep_totals: bool
    comment_count: int = 0
    footer: Row | None = None
    _row_count: int = 0
    _last_row: Row | None = None
    _blank_lines: list[int] = field(default_factory=list)

    def select_data(self, grid: Grid) -> tuple[Grid, Indices] | None:
        """Return the data rows of the next `grid` with their indices, or None if it has none."""
        # A row that ends early may lack any cell, which would shift the numbers after it.
        min_length = max(self.numeric_columns, default=0) + 1
        min_length = self.width if self.delimiter == " " else min_length
        classes = classify_rows(
            grid, self.width, min_length, bool(self.numeric_columns), self.keep_totals
        )
        self.comment_count += int(np.count_nonzero(classes == RowClass.COMMENT))
        self._check_footer(grid, classes)
        rows = np.flatnonzero(classes == RowClass.DATA)
        indices: Indices = range(self._row_count, self._row_count + len(rows))
        # In a single column, a blank line may be a null, so it keeps its row index.
        if self.delimiter == NO_DELIMITER and (is_blank := classes == RowClass.EMPTY).any():
            indices = convert_indices(indices) + np.cumsum(is_blank)[rows]
            self._blank_lines += convert_indices(grid.lines)[is_blank].tolist()
            self._row_count += int(np.count_nonzero(is_blank))
        self._row_count += len(rows)
        if not len(rows):
            return None
        self._last_row = _get_row(grid, classes, int(rows[-1]))
        return grid.take_rows(rows), indices

    def get_inner_blank_lines(self) -> Array:
        """Return the blank lines of a single column that precede its last value."""
        lines = np.array(self._blank_lines, np.int64)
        return np.asarray(lines[lines < (self._last_row.line if self._last_row else 0)])

    def reject_last_row(self) -> None:
        """Raise for a last row that sums the others, unless the table has a footer of its own."""
        if self._last_row and not (self.footer or self.keep_totals):
            raise self._build_error(self._last_row._replace(row_class=RowClass.TOTAL))

    def _check_footer(self, grid: Grid, classes: Array) -> None:
        start = 0
        if self.footer is None:
            if not (is_footer := classes >= RowClass.TOTAL).any():
                return
            start = int(is_footer.argmax())
            self.footer = _get_row(grid, classes, start)
        if np.isin(classes[start:], (RowClass.DATA, RowClass.MALFORMED)).any():
            raise self._build_error(self.footer)

    def _build_error(self, row: Row) -> InputError:
        cause = {
            RowClass.TOTAL: "looks like a total; remove it, or pass --keep-totals if it is data",
            RowClass.FOOTNOTE: "is a footnote within the data; remove it, or start it with #",
            RowClass.MALFORMED: f"has {len(row.cells)} cells, not {self.width}; "
            f"fill in every cell, and quote any that contains {self.delimiter!r}",
        }[row.row_class]
        text = self.delimiter.join(row.cells)
        return InputError(f"{self.display_name}, line {row.line:,}: {text!r:.80} {cause}")


def _get_row(grid: Grid, classes: Array, index: int) -> Row:
    return Row(int(grid.lines[index]), grid.get_row(index), RowClass(classes[index]))


class TotalRowDetector:
    """Detects an unlabeled last row that equals the sum of the other rows."""

    def __init__(self, width: int) -> None:
        self._last_row = np.zeros(width)
        # The sums and the maximum exclude the last row.
        self._sums = np.zeros(width)
        self._maximum = 0.0

    def add_rows(self, rows: Array) -> None:
        self._sums += self._last_row + np.einsum("ij->j", rows[:-1])
        self._maximum = max(self._maximum, self._last_row.max(initial=0), rows[:-1].max(initial=0))
        self._last_row = rows[-1].copy()

    @property
    def is_last_row_total(self) -> bool:
        """Whether the last row matches the sums, and is clearly larger than every other row."""
        is_largest = self._last_row.max(initial=0) > 1.2 * self._maximum > 0
        return bool(is_largest and np.allclose(self._last_row, self._sums, rtol=1e-6, atol=0))
