"""Delimited text in the dialects that spreadsheets and people write."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pithset as ps

VALID_CSV = "id,x,y\n007,1200.5,-3\nNA,4,0.25\nZoë #1,7.125,8\n"
EXPECTED = [[1200.5, -3], [4, 0.25], [7.125, 8]], ["007", "NA", "Zoë #1"]
EUROPEAN_CSV = VALID_CSV.replace(",", ";").replace(".", ",")
DIALECTS = {
    "semicolons": VALID_CSV.replace(",", ";"),
    "tabs": VALID_CSV.replace(",", "\t"),
    "bars": VALID_CSV.replace(",", "|"),
    "padding": VALID_CSV.replace(",", " , "),
    "decimal commas": EUROPEAN_CSV,
    "thousands points": EUROPEAN_CSV.replace("1200", "1.200"),
    "thousands commas": VALID_CSV.replace("1200.5", '"$1,200.50"'),
    "minus sign": VALID_CSV.replace("-", "\u2212"),
    "upper case": VALID_CSV.replace("id,x,y", " ID ,X,Y "),
    "title": "Depot study, 2026\n\n" + VALID_CSV,
    "padded title": "Depot study,,\nRows:,3,\n,,\n" + VALID_CSV,
    "units": VALID_CSV.replace("y\n", "y\n,(m),(m)\n"),
    "sep line": "sep=;\n" + EUROPEAN_CSV,
    "comments": "# made by, hand\n" + VALID_CSV.replace("NA", "# 1, 2, 3, 4, 5\nNA"),
    "empty rows": VALID_CSV.replace("NA", "\n,,\n  \nNA") + ",,\n\n",
    "trailing separator": VALID_CSV.replace("\n", ",\n"),
    "CR line endings": VALID_CSV.replace("\n", "\r"),
    "mixed line endings": VALID_CSV.replace("\n", "\r\n", 2),
    "total and source": VALID_CSV + "Total,1211.625,5.25\nSource: a survey\n",
    "bom": VALID_CSV.encode("utf-8-sig"),
    "utf-16": VALID_CSV.replace(",", "\t").encode("utf-16"),
    "cp1252": EUROPEAN_CSV.encode("cp1252"),
}
FRAGMENTS = [*'0123,;\t\n\n\r" .#-e', "x", "y", "id", "Total", "é", "\0", "x,y,id\n", "1,2,a\n"]


@pytest.mark.parametrize("content", DIALECTS.values(), ids=DIALECTS)
def test_reader_detects_dialect(read_table, content):
    assert read_table(content) == EXPECTED


def test_reader_decompresses_gzip(read_table):
    assert read_table(gzip.compress(VALID_CSV.encode()), name="t.CSV.gz") == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param("x\n12,5\n7\n3,25\n", [12.5, 7, 3.25], id="decimal commas"),
        pytest.param("Loss report\n\nx\n1 200,5\n7,5\n", [1200.5, 7.5], id="thousands spaces"),
        pytest.param("x\n" + "1\n" * 30_000 + "0.4\n", [1] * 30_000 + [0.4], id="late float"),
        pytest.param("n;x\n" + "a;1\n" * 300 + "b;0,4\n", [1] * 300 + [0.4], id="late comma"),
        pytest.param("# x\n1e3\n2\n", [1000, 2], id="header in comment"),
        pytest.param("n   x\na   1.5\nbb  2\n", [1.5, 2], id="aligned with spaces"),
        pytest.param("n,x\n#1,5\n#2,6\n", [5, 6], id="cells that start with #"),
        pytest.param("n;x\na;0,123\nb;0,250\n", [0.123, 0.25], id="three decimals"),
        pytest.param(
            'n,x\n5" pipe,1\n# say,"hi\n"two\nlines",2\nc,3\n', [1, 2, 3], id="stray quotes"
        ),
    ],
)
def test_reader_parses_single_column(read_table, content, expected):
    assert read_table(content, ["x"], [])[0] == [[value] for value in expected]


INVALID_TABLES = {
    "empty cell": (VALID_CSV.replace("0.25", ""), "line 3, column 'y': the cell is empty"),
    "text after title": (
        "Title\n\n" + VALID_CSV.replace("0.25", "ca. 3"),
        "line 5, column 'y': 'ca. 3' is not",
    ),
    "infinity": (VALID_CSV.replace("0.25", "inf"), "line 3, column 'y'"),
    "missing first row": (VALID_CSV.replace("1200.5,-3", "n/a,n/a"), "line 2, column 'x'"),
    "empty id": (VALID_CSV.replace("NA", ""), "line 3, column 'id'"),
    "too many cells": (VALID_CSV.replace("NA", "Smith, J"), "line 3.*has 4 cells, not 3"),
    "too few cells": ("id,x,y,z\na,1,2,3\nb,5,6\nc,7,8,9\n", "line 3.*has 3 cells, not 4"),
    "subtotal": (VALID_CSV.replace("NA", "Subtotal"), "line 3.*looks like a total"),
    "unlabeled total": ("id,x,y\n" + "a,2,3\n" * 5 + "b,10,15\n", "line 7.*looks like a total"),
    "ambiguous comma": ('id,x,y\na,"1,234",1\nb,"5,678",2\n', "--decimal"),
    "ambiguous point": ("id;x;y\na;987;1\nb;1.234;2\n", "--decimal"),
    "missing column": (VALID_CSV.replace("x,", "y,"), "no column 'x'"),
    "unclosed quote": (VALID_CSV.replace("NA", '"NA'), "line 3.*quote"),
    "quote across rows": ('x,y,id\n1,2,a\n3,4,"b\n5,6,c\n7,8,d"\n9,1,e\n', "line 3.*quote"),
    "row that starts with #": (VALID_CSV.replace("NA,4", "#b,oops"), "line 3, column 'x'"),
    "feet and inches": (VALID_CSV.replace("0.25", "5'11"), "line 3, column 'y'"),
    "empty file": ("", "no rows"),
    "Parquet signature": (b"PAR1 and no more", "cannot be read"),
    "ZIP signature": (b"PK\3\4 and no more", "cannot be read"),
}


@pytest.mark.parametrize(("content", "message"), INVALID_TABLES.values(), ids=INVALID_TABLES)
def test_reader_reports_invalid_input(read_table, content, message):
    with pytest.raises(ps.InputError, match=message):
        read_table(content)


def test_missing_value_in_single_column_is_not_skipped(read_table):
    with pytest.raises(ps.InputError, match="line 3, column 'x': the cell is empty"):
        read_table(pd.DataFrame({"x": [5, None, 7]}).to_csv(index=False), ["x"], [])


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=40),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_arbitrary_text_is_read_or_raises_input_error(read_table, fragments, encoding):
    """This test detects crashes only. test_round_trip.py checks that valid tables are read."""
    header = "id,x,y\n" * (len(fragments) % 2)
    with contextlib.suppress(ps.InputError):
        rows, ids = read_table((header + "".join(fragments)).encode(encoding))
        assert len(rows) == len(ids)
        assert np.isfinite(rows).all()


def test_no_header_reads_two_columns_below_a_title(read_table):
    content = "My points\n12,45\n13,46\n50,3\n"
    rows, _ = read_table(content, ["column1", "column2"], [], has_header=False)
    assert rows == [[12, 45], [13, 46], [50, 3]]
