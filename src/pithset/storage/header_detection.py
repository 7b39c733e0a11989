"""Decide whether a table has a header, and derive the names and kinds of its columns."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.decimal_marks import find_required_marks
from pithset.storage.grid import COMMENT_PREFIX, Grid
from pithset.storage.head_sample import VALUE_PATTERN, HeadSample
from pithset.storage.number_parsing import parse_decimals

# Times, angles and geometries are values too, though they are not decimal numbers.
_NOTATION_PATTERN = re.compile(r"\d:\d\d|\d ?°|POINT ?\(")


@dataclass(frozen=True)
class Layout:
    """The structure of a table. Row indices refer to the grid of its first rows."""

    names: list[str]  # Empty where a column has no name.
    has_header: bool
    data_rows: list[int]
    first_row: int  # The row after the header, or the first data row.
    numeric_columns: list[int]
    values: Array  # The numbers in `data_rows`, and NaN for other cells.
    is_missing: Array  # Which cells of `data_rows` are empty, or have a word such as n/a.
    decimal_marks: list[str]  # As from `find_required_marks`.
    may_skip_data: bool  # Whether a row above the table may be data instead of a title.


def is_single_column(grid: Grid, delimiter: str) -> bool:
    """Return whether `delimiter` occurs inside the cells of one column, as in 12,5 or "Depot 1".

    That requires a header of one cell, directly above the first row that `delimiter` splits.
    """
    if delimiter not in ", " or not len(grid.lines):
        return False
    sample = HeadSample(grid)
    rows = [index for index in sample.nonempty if re.search(r"\d", "".join(sample.rows[index]))]
    if not rows or rows[0] - 1 not in sample.nonempty or len(sample.rows[rows[0] - 1]) > 1:
        return False
    lines = pa.array([delimiter.join(sample.rows[index]) for index in rows], pa.string())
    is_number = np.isfinite(parse_decimals(lines, ".")) | np.isfinite(parse_decimals(lines, ","))
    has_words = delimiter == " " and not sample.is_numeric[0]
    return bool(has_words or 2 * is_number.sum() > len(rows))


def find_layout(
    grid: Grid, display_name: str, delimiter: str, has_header: bool | None, is_matrix: bool
) -> Layout:
    """Find the table in `grid`. If `has_header` is None, it is inferred."""
    if not len(grid.lines) or not (sample := HeadSample(grid)).nonempty:
        raise InputError(f"{display_name} has no rows")
    start = sample.find_first_row()
    names = None if has_header is False else _find_names_above(sample, start, delimiter)
    if names is None and has_header is None:
        has_header = _is_header(sample, start, is_matrix)
        if has_header is None:
            raise InputError(
                f"{display_name}, line {grid.lines[start]:,}: "
                f"{delimiter.join(sample.rows[start])!r:.80} may be a header or data; "
                "pass --header or --no-header"
            )
    skipped_rows = [index for index in sample.nonempty if index < start]
    if names is None and has_header:
        names = sample.rows[start]
        names[0] = names[0].lstrip("# ") or names[0]
        units = sample.rows[start + 1] if start + 1 in sample.nonempty else ["?"]
        start += 1 + all(re.fullmatch(r"|[(\[]\D.*[)\]]", cell) for cell in units)
    rows = [index for index in sample.nonempty if index >= start]
    header = names or [""] * sample.width
    # A delimiter at the end of each line adds no column.
    is_used = np.array(list(map(bool, header))) | ~sample.is_missing[rows, : len(header)].all(
        axis=0
    )
    width = 1 + int(np.flatnonzero(is_used).max(initial=0))
    is_numeric = sample.find_numeric_columns(rows)[:width]
    return Layout(
        names=header[:width],
        has_header=names is not None,
        data_rows=rows,
        first_row=start,
        numeric_columns=np.flatnonzero(is_numeric).tolist(),
        values=sample.values[rows, :width],
        is_missing=sample.is_missing[rows, :width],
        decimal_marks=find_required_marks(
            sample.with_point[rows, :width], sample.with_comma[rows, :width]
        ),
        may_skip_data=any(names is None or sample.has_number[row] for row in skipped_rows),
    )


def _find_names_above(sample: HeadSample, start: int, delimiter: str) -> list[str] | None:
    """Return a header that is a comment or lacks cells, directly above the data row `start`."""
    if not start or not sample.has_number[start] or not any(row := sample.rows[start - 1]):
        return None
    if row[0].startswith(COMMENT_PREFIX):  # As NumPy and CloudCompare write it.
        names = [name.strip() for name in row[0][1:].split(delimiter.strip(" ") or None)]
        has_numbers = any(map(VALUE_PATTERN.fullmatch, names))
        is_complete = len(names) == sample.width and not has_numbers
        return names if is_complete and not sample.names_numeric_column(start) else None
    if sample.has_number[start - 1] or sum(map(bool, row)) < 2:
        return None
    is_serial = (np.diff(sample.values[start:][:10, 0]) == 1).all()
    has_row_names = is_serial or not sample.is_numeric[0]
    if has_row_names and len(row) == sample.width - 1 and delimiter != ",":
        return ["", *row]  # R writes no name for the column of row names.
    return None if delimiter == " " else row  # With spaces, any title has several cells.


def _is_header(sample: HeadSample, index: int, is_matrix: bool) -> bool | None:
    """Return whether row `index`, the first of the table, is its header, or None if in doubt."""
    row = sample.rows[index]
    if not sample.is_numeric.any():
        return not any(map(_NOTATION_PATTERN.search, row))
    values = sample.values[index, sample.is_numeric]
    if sample.names_numeric_column(index) or sample.is_index_header(index):
        return True
    is_text = ~(sample.is_number[index] | sample.is_missing[index])[sample.is_numeric]
    if len(values) > 1 and is_text.all():  # Names may start with digits, as in 2024-01.
        return True
    are_labels = all(
        re.fullmatch(r"\d+", cell)
        for cell, flag in zip(row, sample.is_number[index], strict=False)
        if flag
    )
    has_fractions = sample.has_fractions[index + 1 :, sample.is_numeric].any(axis=0)
    if is_matrix:
        return _is_matrix_header(sample, index, are_labels, bool(has_fractions.any()))
    if not row[0] and sample.is_numeric[0]:  # The first column is an unnamed index.
        values, has_fractions = values[1:], has_fractions[1:]
    if not (
        are_labels and len(values) and np.isfinite(values).all() and (np.diff(values) > 0).all()
    ):
        return False
    is_year = (sample.values[index:, sample.is_numeric] - 1900) // 200 == 0
    if len(values) > 1 and is_year[0, -len(values) :].all() and not is_year[1:].all():
        return True
    if values[0] > 1 or (np.diff(values) != 1).any():
        return False
    # A data frame's default header is 0,1,2 and so on, but a short one is also a plausible row.
    if (not row[0] and values[0] == 0) or (len(values) > 2 and has_fractions[0]):
        return True
    if values[0] == 0 and len(values) > 3:
        return True if has_fractions.any() else None
    is_plausible = has_fractions.any() if values[0] == 0 else has_fractions.all()
    return None if is_plausible and len(values) > 1 else False


def _is_matrix_header(
    sample: HeadSample, index: int, are_labels: bool, has_fractions: bool
) -> bool | None:
    """Like `_is_header`, for a cost matrix whose sites may have numbers as names."""
    offset = int(not sample.is_number[index, 0])  # Whether there is a column of client names.
    values = sample.values[index, offset : sample.width]
    diagonal = np.diagonal(sample.values[index:, offset:])
    if not sample.rows[index][0] and not sample.is_missing[index, 1 : sample.width].any():
        return True
    if len(diagonal) > 1 and not diagonal.any():
        return False
    if offset:
        return True if are_labels else None
    if not are_labels or len(np.unique(values)) < len(values):
        return False
    return None if has_fractions or (np.diff(values[1:]) > 0).all() else False
