"""Univariate inputs that float64 would round raise `InputError`."""

from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pithset as ps

INEXACT = 2**60 + 1
INTEGERS = [1, 2, INEXACT]
ROUNDING_MESSAGE = f"{INEXACT}.*float64"
CONTAINERS = {
    "list": list,
    "mixed list": lambda values: [0.5, *values[1:]],
    "int64": np.array,
    "uint64": lambda values: np.array(values, np.uint64),
    "Decimal": lambda values: list(map(Decimal, values)),
    "Fraction": lambda values: list(map(Fraction, values)),
    "pandas": pd.Series,
    "pandas nullable": lambda values: pd.Series(values, dtype="Int64"),
    "pandas Arrow": lambda values: pd.Series(values, dtype="int64[pyarrow]"),
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "Polars": pl.Series,
    "Polars Decimal": lambda values: pl.Series(values).cast(pl.Decimal(30, 0)),
    "Arrow": pa.array,
    "Arrow decimal": lambda values: pa.array(values, pa.decimal128(30)),
}
TABLES = {
    "pandas table": lambda values: pd.DataFrame({"x": values}),
    "Polars table": lambda values: pl.DataFrame({"x": values}),
    "Polars Decimal table": lambda values: pl.DataFrame({"x": values}).cast(pl.Decimal(30, 0)),
    "Arrow table": lambda values: pa.table({"x": values}),
    "Dask array": lambda values: da.from_array(np.array(values), 2),
    "Dask column": lambda values: dd.from_pandas(pd.Series(values), 2),
}
requires_extended_precision = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant <= 52, reason="longdouble is float64 on this platform"
)
parametrize_container = pytest.mark.parametrize(
    "create_container", (CONTAINERS | TABLES).values(), ids=CONTAINERS | TABLES
)


@parametrize_container
def test_coreset1d_rejects_inexact_value(create_container):
    with pytest.raises(ps.InputError, match=ROUNDING_MESSAGE):
        ps.coreset1d(create_container(INTEGERS), "convex")


@parametrize_container
def test_coreset1d_accepts_exact_large_value(create_container):
    assert ps.coreset1d(create_container([1, 2, 2**60]), "convex").points[-1] == 2**60


@pytest.mark.parametrize(
    "value",
    [
        np.int64(2**63 - 1),
        np.uint64(2**64 - 1),
        -(2**53) - 1,
        10**30,
        Decimal("0.1"),
        Fraction(1, 3),
        pytest.param(np.longdouble(1) / 3, marks=requires_extended_precision),
    ],
    ids=repr,
)
def test_every_parameter_rejects_inexact_number(value):
    coreset = ps.coreset1d([1.0, 2.0], "increasing")
    calls = [
        ("values", lambda: ps.Stream1D("convex").update(value)),
        ("weights", lambda: ps.coreset1d([1.0], "convex", weights=[value])),
        ("weights", lambda: ps.coreset1d(da.ones(2), "convex", weights=[1.0, value])),
        ("interval", lambda: ps.coreset1d([0.0], "convex", interval=(0.0, value))),
        ("points", lambda: ps.worst_case([1.0], [value], [1.0], "convex")),
        ("point_weights", lambda: ps.worst_case([1.0], [1.0], [value], "convex")),
        ("threshold", lambda: coreset.tail_probability(value)),
        ("retention", lambda: coreset.stop_loss(value)),
        ("level", lambda: coreset.expected_shortfall(value)),
        ("floor", lambda: coreset.bounds(np.abs, floor=value)),
    ]
    for name, call in calls:
        with pytest.raises(ps.InputError, match=f"^{name} .*float64 rounds"):
            call()


def test_coreset1d_rejects_rounded_product_of_weights():
    weighted = ps.Weighted(np.arange(3.0), [0.1, 0.2, 0.3])
    with pytest.raises(ps.InputError, match="product"):
        ps.coreset1d(weighted, "convex", weights=[0.1, 0.1, 0.1])


def test_coreset1d_accepts_exact_product_of_weights():
    weighted = ps.Weighted(np.arange(3.0), [0.1, 0.2, 0.3])
    assert ps.coreset1d(weighted, "convex", weights=[2, 2, 2]).weights.tolist() == [0.2, 0.4, 0.6]


def write_column(file_name, values):
    if file_name.endswith(".npy"):
        np.save(file_name, values)
    elif file_name.endswith(".parquet"):
        pq.write_table(pa.table({"x": values}), file_name)
    else:
        Path(file_name).write_text("\n".join(map(str, ["x", *values])))


@pytest.mark.parametrize("is_streamed", [False, True], ids=["in memory", "streamed"])
@pytest.mark.parametrize(
    ("file_name", "values"),
    [
        pytest.param("data.csv", INTEGERS, id="CSV integer"),
        pytest.param("data.csv", [0.1, 2, f"{INEXACT}.0"], id="CSV decimal"),
        pytest.param("data.npy", INTEGERS, id="npy integer"),
        pytest.param("data.parquet", INTEGERS, id="Parquet integer"),
        pytest.param("data.parquet", list(map(Decimal, INTEGERS)), id="Parquet decimal"),
    ],
)
def test_cli_rejects_inexact_integer(cli, monkeypatch, file_name, values, is_streamed):
    if is_streamed:
        monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", 1)
    write_column(file_name, values)
    assert str(INEXACT) in cli.capture_error(f"coreset1d {file_name} --family convex -o out.pith")
    assert not Path("out.pith").exists()


@requires_extended_precision
def test_cli_rejects_inexact_longdouble(cli):
    write_column("data.npy", np.arange(1, 4, dtype=np.longdouble) / 3)
    assert "float64" in cli.capture_error("coreset1d data.npy --family convex -o out.pith")


@pytest.mark.parametrize("file_name", ["data.csv", "data.npy", "data.parquet"])
@pytest.mark.parametrize(
    "values", [[0.1, 2.0**53 + 2, 1.2345678912345e30], [1, 2, 2**60]], ids=["floats", "integers"]
)
def test_cli_accepts_decimals_and_exact_large_numbers(cli, file_name, values):
    write_column(file_name, values)
    cli.run_json(f"coreset1d {file_name} --family unimodal -o out.pith")
    assert ps.load("out.pith").points.tolist() == values
