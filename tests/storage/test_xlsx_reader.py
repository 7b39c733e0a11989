"""Excel workbooks."""

import io
from datetime import time, timedelta

import openpyxl
import pytest

import pithset as ps

EXPECTED = [[1200.5, -3], [4, 0.25], [7.125, 8]], ["007", "NA", "Zoë #1"]


def serialize_workbook(workbook):
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.fixture
def workbook():
    """Return a workbook with a cover sheet, and a sheet with a title above its table."""
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "About this file"
    sheet = workbook.create_sheet("Data")
    for row in (["Depots"], [], ["id", "x", "y"]):
        sheet.append(row)
    for numbers, name in zip(*EXPECTED, strict=True):
        sheet.append([name, *numbers])
    # The id 007 is stored as a number with a format.
    sheet["A4"] = 7
    sheet["A4"].number_format = "000"
    return workbook


@pytest.fixture
def mixed_type_workbook():
    workbook = openpyxl.Workbook()
    for row in (["x", "y"], [1.234, "1,5"], [2.125, "2,5"]):
        workbook.active.append(row)
    return workbook


def test_reader_finds_the_only_table(read_table, workbook):
    assert read_table(serialize_workbook(workbook), name="t.xlsx") == EXPECTED


def test_several_tables_require_sheet_option(read_table, workbook):
    workbook.copy_worksheet(workbook["Data"])
    with pytest.raises(ps.InputError, match="--sheet"):
        read_table(serialize_workbook(workbook), name="t.xlsx")


def test_sheet_option_is_case_insensitive(read_table, workbook):
    workbook.copy_worksheet(workbook["Data"])
    assert read_table(serialize_workbook(workbook), name="t.xlsx", sheet="data") == EXPECTED


def test_decimal_commas_in_text_cells_do_not_affect_number_cells(read_table, mixed_type_workbook):
    rows, _ = read_table(serialize_workbook(mixed_type_workbook), texts=[], name="t.xlsx")
    assert rows == [[1.234, 1.5], [2.125, 2.5]]


def test_reader_rejects_formulas_without_cached_values(read_table, mixed_type_workbook):
    mixed_type_workbook.active.append(["=A2+1", "=A3+1"])
    with pytest.raises(ps.InputError, match="line 4, column 'x': the formula"):
        read_table(serialize_workbook(mixed_type_workbook), texts=[], name="t.xlsx")


def test_decimal_option_applies_only_to_text_cells(read_table, mixed_type_workbook):
    content = serialize_workbook(mixed_type_workbook)
    assert read_table(content, texts=[], name="t.xlsx", decimal=",")[0] == [
        [1.234, 1.5],
        [2.125, 2.5],
    ]


def test_durations_are_seconds_and_rows_may_end_early(read_table):
    workbook = openpyxl.Workbook()
    for row in (["x", "y", "note"], [timedelta(hours=25), time(0, 2), 5], [0, 1], [2, 3, 4]):
        workbook.active.append(row)
    workbook.active["K3"].number_format = "0.00"
    rows, _ = read_table(serialize_workbook(workbook), texts=[], name="t.xlsx")
    assert rows == [[90_000, 120], [0, 1], [2, 3]]


def test_formula_in_an_unused_column_is_ignored(read_table, workbook):
    workbook["Data"]["D3"] = "sum"
    workbook["Data"]["D4"] = "=B4+C4"
    assert read_table(serialize_workbook(workbook), name="t.xlsx") == EXPECTED
