"""Convert rows from the form in which a file stores them to the requested columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.data import arrow_columns
from pithset.runtime.kernels import Array
from pithset.storage.chunks import Indices, NumberColumn, TextColumn, convert_indices
from pithset.storage.decimal_marks import DecimalMarks
from pithset.storage.number_parsing import parse_decimals


class Block(NamedTuple):
    """Consecutive rows as a format stores them, before parsing and validation."""

    numbers: Array  # The typed values, of shape (rows, numeric columns).
    unparsed: dict[int, Any]  # By column of `numbers`, strings that replace its values unless null.
    cells: list[Any]  # The other requested columns, in their own types.
    rows: Indices  # The index of each row among the table's data rows.
    positions: Indices  # The number of each row in messages.


def parse_numbers(
    block: Block, columns: Sequence[NumberColumn], decimal_marks: DecimalMarks, display_name: str
) -> Block:
    """Fill in `block.numbers`, with NaN for a missing value and -inf for an invalid one."""
    values = block.numbers
    names = [columns[index].name for index in block.unparsed]
    marks = decimal_marks.resolve_marks(names, list(block.unparsed.values()), display_name)
    # Similar columns are parsed in one call, so that a wide table is as fast as a long one.
    groups = defaultdict(list)
    for index, mark in zip(block.unparsed, marks, strict=True):
        groups[mark, columns[index].parse_notation, columns[index].missing_value].append(index)
    for options, indices in groups.items():
        cells = pa.concat_arrays([block.unparsed[index] for index in indices])
        parsed = _parse_cells(cells, *options).reshape(len(indices), -1).T
        if cells.null_count:
            is_typed = arrow_columns.convert_to_mask(cells.is_null())
            parsed = np.where(is_typed.reshape(len(indices), -1).T, values[:, indices], parsed)
        values[:, indices] = parsed
    for text in {column.missing_value for column in columns} - {None}:
        is_declared = np.array([column.missing_value == text for column in columns])
        value = parse_decimals(pa.array([text]), ".")[0]
        values[(values == values.dtype.type(value)) & is_declared & np.isfinite(value)] = np.nan
    return block


def _parse_cells(
    cells: Any, mark: str, parse_notation: Callable[[Any], Array] | None, missing_value: str | None
) -> Array:
    if missing_value is not None:
        is_missing = pc.equal(pc.utf8_trim_whitespace(cells), missing_value)
        cells = arrow_columns.replace_with_null(cells, is_missing)
    values = parse_decimals(cells, mark)
    if parse_notation and len(rows := np.flatnonzero(values == -np.inf)):
        values = values.copy()
        values[rows] = parse_notation(cells.take(rows))
    return values


def convert_texts(block: Block, columns: Sequence[TextColumn]) -> Block:
    """Convert the first of `block.cells` to the text `columns`, and drop the others."""
    texts = map(arrow_columns.convert_to_text, block.cells[: len(columns)])
    return block._replace(
        cells=[
            cells if column.is_optional else arrow_columns.normalize_ids(cells)
            for cells, column in zip(texts, columns, strict=True)
        ]
    )


def unpack_points(block: Block, axes: Sequence[NumberColumn], cells: Any) -> Block:
    """Insert the coordinates in `cells` before the other numbers of `block`."""
    assert axes[0].packing is not None
    points = axes[0].packing.unpack(cells)
    points = points if points.dtype == np.float32 else points.astype(np.float64, copy=False)
    return block._replace(
        numbers=np.hstack([points, block.numbers]) if block.numbers.size else points,
        unparsed={index + len(axes): cells for index, cells in block.unparsed.items()},
    )


def drop_missing_rows(
    block: Block, columns: Sequence[NumberColumn], skipped_positions: list[Array]
) -> Block:
    """Remove the rows that lack a coordinate, and append their positions to the list."""
    is_coordinate = [column.is_coordinate for column in columns]
    is_missing = np.isnan(block.numbers[:, is_coordinate]).any(axis=1)
    if not is_missing.any():
        return block
    skipped_positions.append(convert_indices(block.positions)[is_missing])
    rows = np.flatnonzero(~is_missing)
    return Block(
        block.numbers[rows],
        {index: cells.take(rows) for index, cells in block.unparsed.items()},
        [cells.take(rows) for cells in block.cells],
        convert_indices(block.rows)[rows],
        convert_indices(block.positions)[rows],
    )
