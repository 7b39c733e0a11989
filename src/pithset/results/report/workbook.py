"""Write a report as an Excel workbook, one row at a time, so that memory stays bounded."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, BinaryIO

import numpy as np
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from pithset.results.report import tables
from pithset.results.report.content import ReportContent
from pithset.results.report.fit_data import get_item_demands, has_labels
from pithset.results.report.formats import ValueKind
from pithset.results.report.tables import Column, Columns
from pithset.runtime.temporary import create_temporary_directory

MAX_SHEET_ROWS = 1_048_576
_MAX_LOCATION_COLUMNS = 16_000  # A sheet has 16,384 columns.
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits, so a longer id is written as text.
_BLOCK_CELLS = 1 << 18  # The cells that are converted to Python objects at once.
_COLUMN_WIDTHS = (12, 40)  # The minimum and the maximum, in characters.
_NUMBER_FORMATS = {"percent": "0.0%", "share": "0.00%", "gap": "0.00%"}
_MIN_GROUPED_NUMBER = 0.1  # A smaller number would lose its digits to two decimals.
_STREAMED_MESSAGE = "The data were streamed, so the fit has no labels. --labels writes them."


def write_workbook(file: BinaryIO, content: ReportContent) -> None:
    """Write the sheets of `content` to `file`."""
    fit, baseline, names = content.fit, content.baseline, content.center_names
    with create_temporary_directory() as temporary_directory:
        writer = WorkbookWriter(file, str(temporary_directory))
        try:
            _write_summary(writer, content)
            columns = tables.build_center_columns(fit, names, baseline)
            columns.insert(1, Column("Label", np.arange(len(names))))
            locations = tables.build_location_columns(fit)[:_MAX_LOCATION_COLUMNS]
            writer.add_table_sheets("Centers", columns + locations)
            if has_labels(fit) or not isinstance(fit.labels, np.ndarray):
                writer.add_table_sheets("Assignments", _build_assignment_columns(fit, names))
            else:
                writer.add_message_sheet("Assignments", _STREAMED_MESSAGE)
            if baseline is None:
                writer.add_message_sheet("Changes", "There are no changes without a baseline.")
            else:
                writer.add_table_sheets("Changes", tables.build_change_columns(baseline, names))
                if baseline.has_item_changes:
                    columns = tables.build_reassignment_columns(fit, baseline, names)
                    writer.add_table_sheets("Reassignments", columns)
            writer.workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.
        finally:
            writer.close_temporary_files()


class WorkbookWriter:
    """A workbook whose strings are always text: never a formula, a link or a number."""

    def __init__(self, file: BinaryIO, temporary_directory: str) -> None:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        self.workbook = xlsxwriter.Workbook(file, options)
        add_format = self.workbook.add_format
        self.title_format = add_format({"bold": True, "font_size": 14})
        self.heading_format = add_format({"bold": True, "bg_color": "#e3edf5", "bottom": 1})
        self._formats = {
            code: add_format({"num_format": code})
            for code in ("#,##0", "#,##0.00", *_NUMBER_FORMATS.values())
        }

    def close_temporary_files(self) -> None:
        """Close the file of each sheet's rows, which stays open if writing has failed."""
        for sheet in self.workbook.worksheets():
            sheet.row_data_fh.close()

    def choose_format(self, values: Any, kind: ValueKind) -> Any:
        """Return the number format for a column of `values`, or None for Excel's default."""
        if kind not in ("number", "compact"):
            return self._formats.get(_NUMBER_FORMATS.get(kind, ""))
        values = np.asarray(values)
        finite = values[np.isfinite(values)]
        if (finite == finite.round()).all():
            return self._formats["#,##0"]
        return self._formats["#,##0.00"] if np.abs(finite).max() >= _MIN_GROUPED_NUMBER else None

    def write_row(self, sheet: Any, row: int, values: Any, formats: Any) -> None:
        """Write `values` from the first column on. None, NaN and infinity leave a cell empty."""
        for column, (value, cell_format) in enumerate(zip(values, formats, strict=False)):
            if isinstance(value, float):
                if math.isfinite(value):
                    sheet.write_number(row, column, value, cell_format)
            elif isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER:
                sheet.write_number(row, column, value, cell_format)
            elif value is not None:
                # A file name from the command line can have surrogates, which UTF-8 rejects.
                text = str(value).encode(errors="backslashreplace").decode()
                sheet.write_string(row, column, text, cell_format)

    def write_headings(self, sheet: Any, row: int, headings: list[str]) -> None:
        self.write_row(sheet, row, headings, [self.heading_format] * len(headings))

    def write_table(self, sheet: Any, first_row: int, columns: Columns) -> None:
        """Write the headings at `first_row`, and the values below them."""
        self.write_headings(sheet, first_row, [column.heading for column in columns])
        formats = [self.choose_format(column.values, column.kind) for column in columns]
        for row, values in enumerate(_iterate_rows(columns), first_row + 1):
            self.write_row(sheet, row, values, formats)

    def add_table_sheets(self, name: str, columns: Columns) -> None:
        """Add the sheet `name`, followed by "`name` 2" and so on if its rows exceed the limit."""
        capacity = MAX_SHEET_ROWS - 1
        for index, start in enumerate(range(0, max(1, len(columns[0].values)), capacity)):
            sheet = self.workbook.add_worksheet(f"{name} {index + 1}" if index else name)
            part = [x._replace(values=x.values[start : start + capacity]) for x in columns]
            for column_index, column in enumerate(part):
                sheet.set_column(column_index, column_index, _choose_width(column))
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(part[0].values), len(part) - 1)
            self.write_table(sheet, 0, part)

    def add_message_sheet(self, name: str, message: str) -> None:
        self.workbook.add_worksheet(name).write_string(0, 0, message)


def _iterate_rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    block_size = 1 + _BLOCK_CELLS // len(columns)
    for start in range(0, len(columns[0].values), block_size):
        blocks = (column.values[start : start + block_size].tolist() for column in columns)
        yield from zip(*blocks, strict=True)


def _choose_width(column: Column) -> int:
    texts = column.values[:100].tolist() if column.kind == "text" else []
    # The button of the filter takes about four characters.
    return int(np.clip(4 + max(len(str(x)) for x in [column.heading, *texts]), *_COLUMN_WIDTHS))


def _build_assignment_columns(fit: Any, names: Any) -> Columns:
    """Return the columns of `labels_table`, with each item's center by name, and its demand."""
    table = fit.labels_table()
    label_index, distance_index = map(table.column_names.index, ("label", "distance"))
    labels = table["label"].to_numpy()
    columns = [
        Column(name, table[index].combine_chunks(), "text")
        for index, name in enumerate(table.column_names[:label_index])
    ]
    columns += [
        Column(tables.get_center_noun(fit).capitalize(), np.array([*names, None])[labels], "text"),
        Column("Label", labels),
    ]
    columns += [
        Column(
            tables.format_distance_heading(name.replace("_", " ").capitalize(), fit),
            table[name].to_numpy(),
        )
        for name in table.column_names[distance_index:]
    ]
    if has_labels(fit) and (demands := get_item_demands(fit)) is not None:
        columns.append(Column("Demand", demands))
    return columns


def _write_summary(writer: WorkbookWriter, content: ReportContent) -> None:
    fit = content.fit
    sheet = writer.workbook.add_worksheet("Summary")
    sheet.set_column(0, 0, 26)
    sheet.set_column(1, 3, 20)
    rows = count()
    writer.write_row(sheet, next(rows), [content.title], [writer.title_format])

    def start_section(row_count: int = 1) -> int:
        """Skip a row, and return the first of the next `row_count` rows."""
        return [next(rows) for _ in range(1 + row_count)][1]

    writer.write_headings(sheet, start_section(), ["Key figures", "Value", "Detail"])
    for label, value, kind, unit, detail in content.change_indicators + content.indicators:
        cells = [f"{label} ({unit})" if unit else label, value, detail or None]
        writer.write_row(
            sheet, next(rows), cells, [None, writer.choose_format([value], kind), None]
        )
    sections = [tables.build_cost_columns(fit, content.baseline)]
    if content.shares is not None:
        sections.append(tables.build_share_columns(fit, content.shares, content.baseline_shares))
    for columns in sections:
        writer.write_table(sheet, start_section(1 + len(columns[0].values)), columns)
    writer.write_headings(sheet, start_section(), ["Options", "Value"])
    command = [("command", content.command_line)] if content.command_line else []
    for option in [*command, *content.options]:
        writer.write_row(sheet, next(rows), option, [None, None])
    writer.write_headings(sheet, start_section(), ["Notes"])
    for note in [content.cost_description, *content.notes]:
        writer.write_row(sheet, next(rows), [note], [None])
