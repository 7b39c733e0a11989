"""The adapter for pandas, Polars and Arrow tables and columns, on Narwhals."""

from typing import Any

import numpy as np

from pithset.data.column_roles import Columns
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_PLAIN_TYPES = (np.ndarray, np.generic, list, tuple, range, int, float, str, type(None))


def is_lazy(data: Any) -> bool:
    """Return whether `data` is a Dask collection or a `LazyUncertain`."""
    # A wrapper such as xarray's has the method too, but returns None for data in memory.
    get_graph = getattr(type(data), "__dask_graph__", None)
    return get_graph is not None and (hasattr(data, "npartitions") or get_graph(data) is not None)


def wrap_frame(values: Any) -> Any:
    """Return a table or a column as a Narwhals DataFrame, and anything else as None."""
    if isinstance(values, _PLAIN_TYPES) or is_lazy(values):
        return None
    import narwhals as nw

    if (pa := nw.dependencies.get_pyarrow()) and isinstance(values, pa.Array | pa.RecordBatch):
        values = pa.table(values if isinstance(values, pa.RecordBatch) else {"": values})
    if pd := nw.dependencies.get_pandas():
        if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
            values = pd.Series(values)
        if isinstance(values, pd.DataFrame) and not values.columns.is_unique:
            values = values.set_axis(range(values.shape[1]), axis=1)
        if isinstance(values, pd.Series):
            values = values.to_frame()  # A GeoSeries keeps its CRS.
    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def is_table(values: Any) -> bool:
    """Return whether a value that `wrap_frame` accepts is a table instead of a column."""
    return len(getattr(values, "shape", ())) == 2


def get_column_names(table: Any) -> Columns | None:
    """Return the column names of `table`, or None unless it has names that are all strings."""
    if (frame := wrap_frame(table)) is None or not is_table(table):
        return None
    names = tuple(frame.columns)
    return names if all(isinstance(name, str) for name in names) else None


def get_index(values: Any) -> Any:
    """Return the index of a pandas DataFrame or Series, or None for anything else."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "get_indexer") else None


def is_default_index(index: Any) -> bool:
    """Return whether the pandas `index` has no name, and only numbers the rows from 0."""
    import pandas as pd

    return index.name is None and bool(index.equals(pd.RangeIndex(len(index))))


def convert_to_array(values: Any, name: str) -> Array:
    """Return `values` as a NumPy array, with NaN for what is missing and durations in seconds.

    A column of lists becomes several columns. Numbers keep their type, and are not copied if the
    library can avoid it.
    """
    if (frame := wrap_frame(values)) is None:
        array = np.asanyarray(values)
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        return np.asarray(
            array.astype(np.float64).filled(np.nan) if np.ma.is_masked(array) else array
        )
    import narwhals as nw

    dtypes = set(frame.schema.values())
    array = None
    if all(dtype.is_numeric() and dtype != nw.Decimal for dtype in dtypes):
        array = np.asarray(frame.to_native())
    if array is None or array.dtype == object:
        columns = [_convert_column(column, name) for column in frame.iter_columns()]
        if len(columns) == 1 and columns[0].ndim > 1:
            return columns[0]
        array = np.column_stack(columns)
    return np.asarray(array if is_table(values) else array[:, 0])


def _convert_column(column: Any, name: str) -> Array:
    import narwhals as nw
    import pyarrow as pa

    from pithset.data import arrow_columns

    description = f"column {column.name!r} of {name}" if column.name else name
    if column.dtype.is_temporal() and column.dtype != nw.Duration:
        raise InputError(
            f"{description} has the type {column.dtype}; subtract a time to get durations, or "
            "omit the column"
        )
    try:
        if column.dtype in (nw.Object, nw.Decimal, nw.Unknown):
            # Objects stay objects, so that a certified function can detect their rounding.
            pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
            cells = [np.nan if is_null else cell for cell, is_null in pairs]
            array = np.array(cells, None if cells and np.ndim(cells[0]) else object)
            array.astype(np.float64)  # Raises for text.
            return array
        cells = arrow_columns.decode_column(column.to_arrow())
        if column.dtype.is_nested():
            return arrow_columns.unpack_lists(len(cells.drop_null()[0]), cells)
        return arrow_columns.convert_to_numbers(cells)
    except (pa.ArrowException, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{description} must contain numbers: {error}") from None
