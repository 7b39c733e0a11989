"""Write result tables as CSV, Parquet or GeoJSON, atomically."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pithset.storage.atomic import open_atomic

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")

# A spreadsheet evaluates a cell that matches the first pattern, but not the second, as a formula.
_FORMULA_PATTERN = r"^\s*[-+=@]|^[\t\r]"
_NUMBER_PATTERN = r"^[-+]?[0-9.]+$"


@contextmanager
def open_table_writer(path: str) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends an Arrow table to `path`. The first table sets the schema."""
    suffix = Path(path).suffix.lower()
    writer: Any = None
    schema = None
    with open_atomic(path) as file, ExitStack() as stack:

        def append_table(table: Any) -> None:
            nonlocal writer, schema
            if suffix != ".parquet":
                names = _escape_formulas(pa.array(table.column_names)).to_pylist()
                table = pa.table(
                    [_escape_formulas(column) for column in table.columns], names=names
                )
            if writer is None:
                schema = table.schema
                writer = stack.enter_context(_create_writer(file, suffix, schema))
            writer.write_table(table.cast(schema))

        yield append_table


def write_table(path: str, table: Any) -> None:
    """Write an Arrow table in the format that the suffix of `path` selects."""
    with open_table_writer(path) as append_table:
        append_table(table)


def _create_writer(file: Any, suffix: str, schema: Any) -> Any:
    if suffix == ".parquet":
        from pyarrow import parquet

        return parquet.ParquetWriter(file, schema)
    options = csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
    return csv.CSVWriter(file, schema, write_options=options)


def _escape_formulas(column: Any) -> Any:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate."""
    if not pa.types.is_string(column.type):
        return column
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA_PATTERN),
        pc.match_substring_regex(column, _NUMBER_PATTERN),
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def write_geojson(path: str, coordinates: list[list[float]], table: Any) -> None:
    """Write a point for each (latitude, longitude), with its row of `table` as properties."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [lon - 360 * round(lon / 360), lat]},
            "properties": row,
        }
        for (lat, lon), row in zip(coordinates, table.to_pylist(), strict=True)
    ]
    with open_atomic(path) as file:
        file.write(json.dumps({"type": "FeatureCollection", "features": features}).encode())
