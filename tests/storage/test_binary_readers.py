"""Parquet and `.npy` files, and corrupt files of every binary format."""

import contextlib
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pithset as ps
from pithset.storage.chunks import NumberColumn
from pithset.storage.format_detection import TableOpener

ROWS = [[1200.5, -3], [4, 0.25], [7.125, 8]]
IDS = ["007", "NA", "Zoë #1"]
COLUMN_NAMES = ["column1", "column2"]


def test_parquet_file_is_read(read_table, tmp_path):
    pd.DataFrame(ROWS, columns=["x", "y"]).assign(id=IDS).to_parquet(tmp_path / "t.parquet")
    assert read_table(name="t.parquet") == (ROWS, IDS)


def test_npy_columns_are_numbered(read_table, tmp_path):
    np.save(tmp_path / "t.npy", ROWS)
    assert read_table(numbers=COLUMN_NAMES, texts=[], name="t.npy")[0] == ROWS


def test_exact_column_name_precedes_case_insensitive_match(read_table, tmp_path):
    pd.DataFrame({"x": [1], "X": [2]}).to_parquet(tmp_path / "t.parquet")
    assert read_table(numbers=["X"], texts=[], name="t.parquet")[0] == [[2]]


@pytest.fixture
def parquet_path(tmp_path):
    """Write a Parquet file with columns of many types, in two row groups."""
    columns = {
        "x": pa.array([1, 2, 3], pa.int8()),
        "y": [Decimal("0.5"), Decimal("1.5"), Decimal(2)],
        "a.b": ["4", "5", "6"],
        "decimal256": pa.array([Decimal("0.25")] * 3, pa.decimal256(20, 2)),
        "duration": pa.array([60, 90, 0], pa.duration("s")),
        "bytes": pa.array([b"a\xff"] * 3).view(pa.string()),
        "nullable": [1, 2, None],
        "word": ["1", "two", "3"],
        "id": pa.array(["p", "q", "p"]).dictionary_encode(),
        "day": [date(2026, 1, day) for day in (1, 2, 3)],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=2)
    return tmp_path / "t.parquet"


def test_parquet_integers_decimals_and_strings_convert_to_numbers(read_table, parquet_path):
    rows, ids = read_table(numbers=["x", "y", "a.b", "x"], name=parquet_path.name)
    assert rows == [[1, 0.5, 4, 1], [2, 1.5, 5, 2], [3, 2, 6, 3]]
    assert ids == ["p", "q", "p"]


def test_parquet_decimal256_and_duration_convert_to_numbers(read_table, parquet_path):
    rows, _ = read_table(numbers=["decimal256", "duration"], texts=[], name=parquet_path.name)
    assert rows[1] == [0.25, 90]


def test_parquet_date_converts_to_iso_text(read_table, parquet_path):
    assert read_table(numbers=["x"], texts=["day"], name=parquet_path.name)[1][0] == "2026-01-01"


def test_parquet_invalid_utf8_is_rejected(read_table, parquet_path):
    with pytest.raises(ps.InputError, match="cannot be read"):
        read_table(numbers=["x"], texts=["bytes"], name=parquet_path.name)


def test_parquet_text_in_optional_number_column_is_rejected(parquet_path):
    table = TableOpener(parquet_path.parent).open(str(parquet_path))
    with pytest.raises(ps.InputError, match="row 2, column 'word'"):
        next(table.read_chunks([NumberColumn("word", is_optional=True)]))


def test_parquet_shard_reports_row_number_in_file(parquet_path, monkeypatch):
    monkeypatch.setattr("pithset.storage.binary_readers._ROWS_PER_SHARD", 2)
    first, second = TableOpener(parquet_path.parent).open(str(parquet_path)).split_shards()
    assert next(first.read_chunks([NumberColumn("nullable")])).numbers.tolist() == [[1], [2]]
    with pytest.raises(ps.InputError, match="row 3, column 'nullable'"):
        next(second.read_chunks([NumberColumn("nullable")]))


def write_valid_file(path):
    """Write a small table in the format of `path.suffix`, and return the file's contents."""
    table = pd.DataFrame({"column1": [1.5, 2, 3], "column2": [4, 5, 6]})
    if path.suffix == ".npy":
        np.save(path, table)
    else:
        (table.to_excel if path.suffix == ".xlsx" else table.to_parquet)(path, index=False)
    return bytearray(path.read_bytes())


@given(st.sampled_from(["t.parquet", "t.npy", "t.xlsx"]), st.data())
def test_corrupt_file_is_read_or_raises_input_error(read_table, tmp_path, name, data):
    """This test detects crashes only. test_round_trip.py checks that valid tables are read."""
    content = write_valid_file(tmp_path / name)
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, 10**6)) % len(content)] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ps.InputError):
        assert np.isfinite(read_table(content, COLUMN_NAMES, [], name)[0]).all()


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        pytest.param("t.npy", b"shape'", b"shape(", id="npy header syntax"),
        pytest.param("t.parquet", b"column1", b"\x80olumn1", id="Parquet column name"),
        pytest.param("t.xlsx", b"PK\1\2\x14\3\x14", b"PK\1\2\x14\3\x40", id="ZIP version"),
    ],
)
def test_corrupt_metadata_raises_input_error(read_table, tmp_path, name, original, replacement):
    content = write_valid_file(tmp_path / name).replace(original, replacement)
    with pytest.raises(ps.InputError, match="cannot be read"):
        read_table(content, ["column1"], [], name)
