"""The reader of Excel workbooks."""

import warnings
import zipfile
from collections.abc import Generator, Iterator
from datetime import time, timedelta
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pithset.data.arrow_columns import replace_with_null
from pithset.data.column_roles import format_names, normalize_name
from pithset.runtime.errors import InputError
from pithset.storage.blocks import Block
from pithset.storage.cell_checks import CellError
from pithset.storage.chunks import Indices
from pithset.storage.grid import COMMENT_PREFIX, Grid
from pithset.storage.grid_reader import GridReader, ReadOptions
from pithset.storage.tables import convert_read_errors

MAX_UNPACKED_BYTES = 2 << 30
_MIN_TABLE_ROWS = 3  # A sheet with fewer numeric rows is probably a cover sheet.
_GRID_ROWS = 1000
# A formula without a result counts as a number for the layout, and is an error if it is read.
_UNEVALUATED = ("0", -np.inf)

type _Cell = tuple[str, float]  # The text, and the stored number or NaN.


class XlsxReader(GridReader):
    """Holds one sheet in memory: the one that `options` name, or else the only visible table."""

    position_noun = "line"

    def __init__(self, path: Path, display_name: str, options: ReadOptions) -> None:
        # zipfile and openpyxl raise many types for a corrupt file.
        with convert_read_errors(display_name, Exception), warnings.catch_warnings(action="ignore"):
            batches = list(
                batched(_read_rows(path, display_name, options.sheet), _GRID_ROWS, strict=False)
            )
        width = max((len(row) for rows in batches for row in rows), default=0)
        if not width:
            raise InputError(f"{display_name} has no rows")
        self._grids = [
            _build_grid(rows, width, 1 + index * _GRID_ROWS) for index, rows in enumerate(batches)
        ]
        self.estimated_row_count = sum(map(len, batches))
        super().__init__(self._grids[0], display_name, "\t", options)

    def _read_grids(self, first_line: int) -> Generator[Grid]:
        head, *others = self._grids
        yield head.take_rows(np.arange(first_line - 1, len(head.lines)))
        yield from others

    def _build_block(
        self, grid: Grid, rows: Indices, number_indices: list[int], cell_indices: list[int]
    ) -> Block:
        assert grid.values is not None
        indices = number_indices + cell_indices
        for row, column in np.argwhere(grid.values[:, indices] == _UNEVALUATED[1])[:1]:
            raise CellError(
                grid.lines[row],
                self.column_names[indices[column]],
                "the formula has no stored result",
                "open the workbook, and save it again",
            )
        block = super()._build_block(grid, rows, number_indices, cell_indices)
        # A stored number needs no parsing, so no decimal mark applies to it.
        numbers = grid.values[:, number_indices]
        unparsed = {
            index: replace_with_null(cells, pa.array(~np.isnan(numbers[:, index])))
            for index, cells in block.unparsed.items()
        }
        return block._replace(numbers=numbers, unparsed=unparsed)


def _read_rows(path: Path, display_name: str, sheet_name: str | None) -> Iterator[list[_Cell]]:
    """Yield each row without its trailing empty cells."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{display_name} unpacks to more than 2 GiB; save it as CSV")
        # A writer that cannot evaluate formulas sets this flag, and stores nothing or 0 for them.
        has_placeholders = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    with path.open("rb") as file:
        workbook = openpyxl.load_workbook(file, read_only=True)
        sheet = _select_sheet(workbook.worksheets, display_name, sheet_name)
        results: Any = None
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if results is None and any(cell.data_type == "f" for cell in cells):
                values = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet.title]
                values.reset_dimensions()
                results = values.iter_rows(min_row=number)
            row = []
            for cell, result in zip(
                cells, cells if results is None else next(results), strict=True
            ):
                is_absent = result.value is None and result.data_type == "n"
                is_unevaluated = cell.data_type == "f" and (
                    is_absent or (has_placeholders and result.value == 0)
                )
                row.append(_UNEVALUATED if is_unevaluated else _convert_cell(result))
            while row and not row[-1][0]:
                row.pop()
            if len(row) == 1 and row[0][0].startswith("# "):
                row = [(COMMENT_PREFIX + row[0][0][2:], np.nan)]
            yield row


def _build_grid(rows: tuple[list[_Cell], ...], width: int, first_line: int) -> Grid:
    empty_cell = ("", np.nan)
    columns = [
        tuple(zip(*column[:-1], strict=True))
        for column in zip_longest(*rows, [empty_cell] * width, fillvalue=empty_cell)
    ]
    texts = [pa.array(column_texts, pa.string()) for column_texts, _ in columns]
    values = np.array([column_values for _, column_values in columns], np.float64).T
    lines = range(first_line, first_line + len(rows))
    return Grid(pa.table(texts, list(map(str, range(width)))), lines, values)


def _convert_cell(cell: Any) -> _Cell:
    value = cell.value
    if isinstance(value, time):  # A duration below a day, in a format such as h:mm.
        value = timedelta(0, value.second, value.microsecond, 0, value.minute, value.hour)
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else " ".join(str(value).splitlines()), np.nan
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format)), value  # Preserve an id such as 007.
    return repr(value), value


def _select_sheet(sheets: list[Any], display_name: str, name: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # The stored size may be wrong, which would truncate the rows.
    if name is not None:
        matches = [sheet for sheet in sheets if normalize_name(sheet.title) == normalize_name(name)]
    else:
        matches = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        counts = [_count_numeric_rows(sheet) for sheet in matches]
        matches = [
            sheet
            for sheet, count in zip(matches, counts, strict=True)
            if count >= min(_MIN_TABLE_ROWS, max(counts))
        ]
    if len(matches) != 1:
        titles = format_names([sheet.title for sheet in sheets])
        raise InputError(
            f"{display_name} has the sheets {titles}; choose one with FILE#SHEET or --sheet"
        )
    return matches[0]


def _count_numeric_rows(sheet: Any) -> int:
    rows = sheet.iter_rows(max_row=100)
    numeric_types = ("n", "f", "d")  # Numbers, formulas, and dates or durations.
    return sum(
        any(cell.data_type in numeric_types and cell.value is not None for cell in row)
        for row in rows
    )
