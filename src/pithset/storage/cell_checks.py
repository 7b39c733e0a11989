"""Validate the cells of a block."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data.arrow_columns import convert_to_mask
from pithset.data.checks import find_inexact
from pithset.data.column_roles import format_names
from pithset.runtime.kernels import Array
from pithset.storage.blocks import Block
from pithset.storage.chunks import NumberColumn, TextColumn
from pithset.storage.number_parsing import parse_durations


class CellError(Exception):
    """An invalid cell. The reader reports it as an InputError, with the name of its file."""

    def __init__(self, position: int, column_name: str, problem: str, hint: str = "") -> None:
        remedy = hint or "correct it, or remove the row"
        super().__init__(f"{position:,}, column {column_name!r}: {problem}; {remedy}")


class DurationUnitCheck:
    """Rejects plain numbers beside durations in any block, because their unit is unknown."""

    def __init__(self, columns: Sequence[NumberColumn]) -> None:
        self._columns = columns
        self._allows_durations = np.array(
            [column.parse_notation is parse_durations for column in columns], np.bool_
        )
        self._has_durations = False
        self._plain_number_error: CellError | None = None

    def check_block(self, block: Block) -> None:
        """Raise for the first positive plain number, once a duration has occurred too."""
        if not self._allows_durations.any():
            return
        is_plain = (block.numbers > 0) & (block.numbers < np.inf) & self._allows_durations
        if indices := [index for index in block.unparsed if self._allows_durations[index]]:
            cells = pa.concat_arrays([block.unparsed[index] for index in indices])
            has_colon = convert_to_mask(pc.match_substring(cells, ":")).reshape(len(indices), -1).T
            self._has_durations |= bool((is_plain[:, indices] & has_colon).any())
            is_plain[:, indices] &= ~has_colon
        if self._plain_number_error is None and is_plain.any():
            row, index = divmod(int(is_plain.argmax()), len(self._columns))
            self._plain_number_error = CellError(
                block.positions[row],
                self._columns[index].name,
                f"{block.numbers[row, index]:g} has no unit, but other cells are durations",
                "write all costs as hours:minutes:seconds, or all as numbers",
            )
        if self._has_durations and self._plain_number_error:
            raise self._plain_number_error


def check_exact_numbers(block: Block, columns: Sequence[NumberColumn], limit: float) -> None:
    """Raise if float64 rounds a value from `limit` on. `block.cells` ends with `columns`."""
    for index, cells in enumerate(block.cells[-len(columns) :]):
        values = block.numbers[:, index]
        rows = np.flatnonzero(np.isfinite(values) & (np.abs(values) >= limit))
        if len(rows) and (row := find_inexact(_get_unrounded(cells, rows))) is not None:
            raise CellError(
                block.positions[rows[row]],
                columns[index].name,
                f"{str(cells[rows[row]])!r} is rounded to {values[rows[row]]:.20g} by float64",
                "subtract an offset, use a coarser unit, or store the column as float64",
            )


def check_block(block: Block, numbers: Sequence[NumberColumn], texts: Sequence[TextColumn]) -> None:
    """Raise for the first value that is missing, invalid or out of range."""
    # The range of the whole block is faster to compute than that of each strided column.
    if numbers and not (
        block.numbers.min() >= np.float64(max(column.minimum for column in numbers))
        and block.numbers.max() <= np.float64(min(column.maximum for column in numbers))
    ):
        for index, column in enumerate(numbers):
            _check_range(block, index, column)
    for cells, text_column in zip(block.cells, texts, strict=True):
        if cells.null_count and not text_column.is_optional:
            position = block.positions[cells.is_null().index(True).as_py()]
            raise CellError(position, text_column.name, "the cell is empty")


def _check_range(block: Block, index: int, column: NumberColumn) -> None:
    values = block.numbers[:, index]
    is_valid = (values >= np.float64(column.minimum)) & (values <= np.float64(column.maximum))
    if column.is_optional:
        is_valid |= ~(values < np.inf)
    if is_valid.all():
        return
    row = int(is_valid.argmin())
    value = float(values[row])
    cell = block.unparsed[index][row].as_py() if index in block.unparsed else None
    cell = value if cell is None else cell.strip()
    hint = ""
    if np.isfinite(value):
        problem = f"{cell!r:.80} is not between {column.minimum:g} and {column.maximum:g}"
        hint = column.hint
    elif np.isnan(value):
        is_empty = cell == "" or cell is value
        problem = "the cell is empty" if is_empty else f"{cell!r:.80} is not a number"
        hint = "correct it, or pass --skip-missing" * column.is_coordinate
    elif column.packing:
        problem = f"the cell is not a point with the axes {format_names(column.packing.axes)}"
    else:
        problem = f"{cell!r:.80} is not a finite number"
        hint = column.hint * column.is_optional
        if re.fullmatch(r"[-+]?[\d.,]+", str(cell)):
            hint = "its decimal mark differs from that of the other cells, or of --decimal"
    raise CellError(block.positions[row], column.name, problem, hint)


def _get_unrounded(cells: Any, rows: Array) -> Array:
    """Return the `rows` of a NumPy or Arrow array. Text that is no integer becomes 0."""
    if isinstance(cells, np.ndarray):
        return np.asarray(cells[rows])
    if pa.types.is_floating(cells.type):
        return np.empty(0)
    texts = (re.sub(r"[.,]0{0,2}$", "", str(cell).strip()) for cell in cells.take(rows).to_pylist())
    # An integer has only groups of three digits after its separators.
    matches = (re.fullmatch(r"\D*(\d+(\D\d{3})*)\D*", text) for text in texts)
    return np.array([int(re.sub(r"\D", "", match[1])) if match else 0 for match in matches], object)
