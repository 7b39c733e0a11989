"""Convert Arrow arrays to numbers, text and ids, for both files and data frames."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.runtime.kernels import Array

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def convert_to_arrow(values: Any, is_strict: bool) -> Any:
    """Return a sequence of labels as an Arrow array. Objects such as UUIDs become their text.

    Mixed types raise Arrow's exception if `is_strict`, and otherwise become text too.
    """
    values = values.to_arrow() if hasattr(type(values), "to_arrow") else values  # Polars.
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    try:
        cells = decode_column(values if is_arrow else pa.array(values, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError:
        if is_strict:
            raise
        return pa.array(map(str, values), pa.string())
    if not isinstance(cells.type, pa.BaseExtensionType):
        return cells
    if cells.type.extension_name.startswith("geoarrow"):
        return cells.storage
    texts = pa.array(map(str, cells.to_pylist() if is_arrow else values), pa.string())
    return replace_with_null(texts, cells.is_null())


def decode_column(cells: Any) -> Any:
    """Return `cells` as one array, without dictionary encoding and with one type of string."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(pa.dictionary(cells.type.index_type, _get_plain_type(cells.type)))
        cells = cells.dictionary_decode()
    plain_type = _get_plain_type(cells.type)
    return cells if plain_type == cells.type else cells.cast(plain_type)


def _get_plain_type(arrow_type: Any) -> Any:
    arrow_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return pa.string() if arrow_type in (pa.large_string(), pa.string_view()) else arrow_type


def is_numeric_type(arrow_type: Any) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(check(_get_plain_type(arrow_type)) for check in checks)


def convert_to_numbers(cells: Any) -> Array:
    """Return `cells` as a NumPy array, with NaN for nulls and durations in seconds.

    Integers and floats keep their type where possible, and are then not copied.
    """
    cells = decode_column(cells)
    if pa.types.is_duration(cells.type):
        return convert_to_numbers(cells.view(pa.int64())) / _TICKS_PER_SECOND[cells.type.unit]
    if pa.types.is_decimal(cells.type):  # Unlike the direct cast, this one rounds correctly.
        cells = cells.cast(pa.string())
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.uint8())
    if not is_numeric_type(cells.type) or (cells.null_count and pa.types.is_integer(cells.type)):
        cells = cells.cast(pa.float64(), safe=not pa.types.is_integer(cells.type))
    # `to_numpy` would import pandas, which takes longer than reading a small file.
    buffers = [None, cells.buffers()[1]]
    values = np.from_dlpack(pa.Array.from_buffers(cells.type, len(cells), buffers, 0, cells.offset))
    return (
        np.where(convert_to_mask(cells.is_null()), np.nan, values) if cells.null_count else values
    )


def convert_to_mask(flags: Any) -> Array:
    """Return a Boolean array as a NumPy array, in which a null is False."""
    return np.asarray(convert_to_numbers(flags) == 1)


def convert_to_text(cells: Any) -> Any:
    """Return `cells` as trimmed strings, with null for empty ones. Integers stay integers."""
    cells = convert_to_arrow(cells, is_strict=False)
    if pa.types.is_floating(cells.type):
        cells = replace_with_null(cells, pc.is_nan(cells))
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = cells.cast(pa.int64())  # Raises unless every value is an integer.
    if pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_nested(cells.type):
        cells = pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return replace_with_null(cells, pc.invert(pc.binary_length(cells).cast(pa.bool_())))


def unpack_lists(length: int, cells: Any) -> Array:
    """Return lists as rows: NaN for a null, and -inf for a list that has another `length`."""
    lengths = convert_to_numbers(pc.list_value_length(cells))
    if (is_valid := lengths == length).all():
        return convert_to_numbers(cells.flatten()).reshape(len(cells), length)
    rows = np.where(np.isnan(lengths)[:, None], np.nan, np.full(length, -np.inf))
    rows[is_valid] = convert_to_numbers(cells.filter(is_valid).flatten()).reshape(-1, length)
    return rows


def replace_with_null(cells: Any, flags: Any) -> Any:
    """Return `cells` with null where the Boolean Arrow array `flags` is true or null."""
    return pc.if_else(flags, pa.nulls(len(cells), cells.type), cells)


def normalize_ids(cells: Any) -> Any:
    """Return text ids in the form in which they are compared: 7.0 is 7, but 007 is not."""
    if not pa.types.is_string(cells.type):
        return cells
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFC"), r"\p{Zs}", " ")
    if b".0" in get_text_bytes(cells):
        cells = pc.replace_substring_regex(cells, r"^(-?\d+)\.0+$", r"\1")
    return cells


def find_ids(cells: Any, known_ids: Any) -> Array:
    """Return the first index of each of `cells` in `known_ids`, or -1 if it is absent."""
    if not cells.type == known_ids.type == pa.int64():
        cells, known_ids = (normalize_ids(ids.cast(pa.string())) for ids in (cells, known_ids))
    indices = convert_to_numbers(pc.index_in(cells, known_ids, skip_nulls=True))
    return np.nan_to_num(indices, nan=-1).astype(np.int64)


def get_text_bytes(cells: Any) -> bytes:
    """Return the data buffer of a string array. It may include cells outside a slice."""
    buffer = cells.buffers()[2]
    return b"" if buffer is None else bytes(buffer.to_pybytes())


def find_index_columns(schema: Any) -> tuple[str, ...]:
    """Return the columns in which pandas or Dask stored the index of a frame."""
    metadata = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
    # A RangeIndex is described by a dictionary, and has no column.
    return tuple(name for name in metadata.get("index_columns", ()) if name in schema.names)


def find_geometry_column(schema: Any) -> tuple[str, Any] | None:
    """Return the primary column of GeoParquet metadata with its CRS, if there is one."""
    if (metadata := (schema.metadata or {}).get(b"geo")) is None:
        return None
    geo = json.loads(metadata)
    # The specification defines an absent CRS as longitude and latitude, and null as unknown.
    return geo["primary_column"], geo["columns"][geo["primary_column"]].get("crs", "OGC:CRS84")
