"""Quotes, comments and long lines, also where they meet the boundary between two blocks."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pithset as ps

LONG_TEXT = "w" * 300_000
VALID_TEXTS = {
    "space before quote": 'id, x, y\n"a, b", 1, 2\n  "c, d", 3, 4\n',
    "comment with open quote": 'id,x,y\na,1,2\n# the 5" pipe,"unfinished\nc,3,4\n',
    "slash comments": "// scan 4\nid,x,y\na,1,2\n// moved\nc,3,4\n",
    "quoted number sign": 'id,x,y\n"# 7",1,2\n"## 8",3,4\n',
    "comment inside a cell": 'id,x,y\n"a\n# b",1,2\nc,3,4\n',
    "long cell": f"id,x,y,note\na,1,2,{LONG_TEXT}\nc,3,4,\nTotal,4,6,\n",
    "list in a column": "id,x,y,tags\na,1,2,p;q;r;s;t\nc,3,4,u;v;w;y;z\n",
    "aligned with spaces": "id  x y\n a 1 2 \nc  3   4\nTotal\t4 6",
    "header in a comment": "# id x y\na 1 2\nc 3 4\n",
}


@pytest.mark.parametrize("content", VALID_TEXTS.values(), ids=VALID_TEXTS)
def test_irregular_text_is_read(read_table, content):
    assert read_table(content)[0] == [[1, 2], [3, 4]]


def test_gzip_is_detected_without_suffix_and_with_a_comment(read_table):
    content = gzip.compress(b"id,x,y\na,1,2\n")
    content = content[:3] + b"\x10" + content[4:10] + b"note\0" + content[10:]
    assert read_table(content) == ([[1, 2]], ["a"])


def test_line_above_the_limit_is_rejected(read_table):
    with pytest.raises(ps.InputError, match="2 MB a line"):
        read_table("7;" * 1_100_000)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("pithset.storage.tokenizer.BLOCK_LENGTH", 9)


@pytest.mark.usefixtures("small_blocks")
@given(st.lists(st.from_regex(r'a[a#"\n ]{0,12}a', fullmatch=True), min_size=1, max_size=9))
def test_multiline_cells_match_the_csv_module(read_table, ids):
    text = io.StringIO()
    rows = [[index % 3, 0.5] for index in range(len(ids))]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(
        [["id", "x", "y"], *([name, *row] for name, row in zip(ids, rows, strict=True))]
    )
    assert read_table(text.getvalue()) == (rows, ids)


@pytest.mark.usefixtures("small_blocks")
def test_error_line_counts_multiline_cells_and_comments(read_table):
    with pytest.raises(ps.InputError, match="line 8, column 'y'"):
        read_table('id,x,y\n"a\n\nb",1,2\n# c\n\nd,3,4\ne,5,oops\n')


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        pytest.param("b,1,2,3", "line 1,502.*has 4 cells, not 3", id="long row"),
        pytest.param('"b,1,2\n"c",3,4', "line 1,502.*quote", id="reopened quote"),
        pytest.param('b,1,"2', "line 1,502.*quote", id="open quote"),
        pytest.param("b,-+1,2", "line 1,502, column 'x'", id="two signs"),
        pytest.param("b,1_000,2", "line 1,502, column 'x'", id="underscore"),
        pytest.param('b,"1,5",2', "line 1,502.*decimal mark", id="other decimal mark"),
    ],
)
def test_fault_after_the_head_is_reported(read_table, last_row, message):
    with pytest.raises(ps.InputError, match=message):
        read_table("id,x,y\n" + "a,0.5,2\n" * 1500 + last_row + "\n")


def test_decimal_mark_after_the_head_resolves_thousands(read_table):
    rows, _ = read_table("id\tx\ty\n" + "a\t1\t0\n" * 1500 + "b\t4.500\t0\nc\t0,5\t0\n")
    assert rows[-2:] == [[4500, 0], [0.5, 0]]


def test_columns_can_have_different_decimal_marks(read_table):
    assert read_table("id;x;y\na;0.5;1.250\nb;7.125;2,5\n")[0] == [[0.5, 1250], [7.125, 2.5]]
