"""Generated valid tables are read back exactly. A rejected table is a failure."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

# An id starts and ends with a letter or digit, because the readers strip surrounding whitespace.
ids = st.from_regex(r"""[ab07é]([ab07é ,;|#"'.-]{0,6}[ab07é])?""", fullmatch=True)
ids = ids.filter(lambda text: not re.fullmatch(r"\d+\.0+", text))  # 7.0 is read as the id 7.
numbers = st.floats(-1e100, 1e100) | st.integers(-(10**6), 10**6)
fewer_examples = settings(max_examples=settings().max_examples // 2)


def has_total_row(rows):
    """Return whether the last row sums the others, which the readers reject as a total."""
    values = np.array(rows, float)
    return len(rows) > 2 and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=0.01, atol=0)


@st.composite
def generate_tables(draw, numbers=numbers):
    """Draw a data frame with the columns id, x and y in any order."""
    all_rows = st.lists(st.tuples(numbers, numbers), min_size=1, max_size=12)
    rows = draw(all_rows.filter(lambda rows: not has_total_row(rows)))
    table = pd.DataFrame(rows, columns=["x", "y"]).assign(id=[draw(ids) for _ in rows])
    return table[draw(st.permutations(["id", "x", "y"]))]


def get_columns(table):
    return table[["x", "y"]].to_numpy(float).tolist(), table["id"].tolist()


@pytest.mark.parametrize(
    ("delimiter", "decimal"),
    [(",", "."), ("\t", "."), ("|", "."), (";", ",")],
    ids=["comma", "tab", "bar", "semicolon with decimal comma"],
)
@fewer_examples
@given(
    table=generate_tables(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    preamble=st.sampled_from(["", "# exported\n", "Depot study\n\n"]),
)
def test_csv_round_trip(
    read_table, delimiter, decimal, table, newline, quoting, encoding, preamble
):
    formatted = table.assign(
        **{name: [repr(value).replace(".", decimal) for value in table[name]] for name in "xy"}
    )
    text = preamble + formatted.to_csv(sep=delimiter, quoting=quoting, index=False)
    content = text.replace("\n", newline).encode(encoding)
    # Without the option, a number such as 1,234 is ambiguous.
    options = {"decimal": decimal} if re.search(r"\b[1-9]\d{0,2}[.,]\d{3}\b", text) else {}
    assert read_table(content, **options) == get_columns(table)


@fewer_examples
@given(generate_tables(), st.integers(1, 12))
def test_parquet_round_trip(read_table, table, row_group_size):
    content = table.to_parquet(row_group_size=row_group_size)
    assert read_table(content, name="t.parquet") == get_columns(table)


# openpyxl writes 16 significant digits, so the values are restricted to fewer.
@fewer_examples
@given(generate_tables(st.integers(-(10**9), 10**9).map(lambda value: value / 1000)))
def test_xlsx_round_trip(read_table, tmp_path, table):
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(name="t.xlsx") == get_columns(table)


@fewer_examples
@given(generate_tables(), st.sampled_from(["<f8", ">f8"]), st.sampled_from("CF"))
def test_npy_round_trip(read_table, tmp_path, table, dtype, order):
    rows, _ = get_columns(table)
    np.save(tmp_path / "t.npy", np.array(rows, dtype, order=order))
    assert read_table(numbers=["column1", "column2"], texts=[], name="t.npy")[0] == rows
