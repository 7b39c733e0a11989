"""Points in a sparse array or a small number type, which become floats only part by part."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.items import Items
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import map_chunks

MAX_DENSE_CELLS = 1_000_000_000  # Limits the part of a sparse array that is converted at once.
_MIN_COMPACT_CELLS = 100_000  # A smaller array is converted to float64 at once.


class CompactItems(Items):
    """Certain points whose `take` and `slice_rows` convert only the selected rows.

    Reading `locations` converts all rows, so code that needs them is correct, but uses more memory.
    `prepare_rows` is a metric's `check_locations`.
    """

    _rows: Any
    _prepare: Callable[[Array], Array]

    def __init__(self, rows: Any, weights: Array, prepare_rows: Callable[[Array], Array]) -> None:
        vars(self).update(_rows=rows, weights=get_readonly_view(weights), _prepare=prepare_rows)

    @cached_property
    def locations(self) -> Array:
        return get_readonly_view(self._convert_rows(slice(None)))

    @property
    def dimension(self) -> int:
        return int(self._rows.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self._rows.dtype, np.float32)

    @property
    def location_count(self) -> int:
        return len(self)

    def replace_weights(self, weights: Array) -> Items:
        if "locations" in vars(self):
            return Items(self.locations, weights)
        return CompactItems(self._rows, weights, self._prepare)

    def slice_rows(self, rows: slice) -> Items:
        return Items(self._convert_rows(rows), self.weights[rows])

    def take(self, indices: Array, weights: Array | None = None) -> Items:
        weights = self.weights[indices] if weights is None else weights
        return Items(self._convert_rows(indices), weights)

    def _convert_rows(self, rows: slice | Array) -> Array:
        if "locations" in vars(self):
            return np.asarray(self.locations[rows])
        dense_rows = convert_to_dense(self._rows[rows])
        return self._prepare(dense_rows) if len(dense_rows) else dense_rows


def is_compact(data: Any) -> bool:
    """Return whether `data` is sparse, or a large array of a type that is smaller than float32."""
    if type(data) not in (np.ndarray, np.memmap):
        return hasattr(data, "tocsr")
    is_small_type = data.dtype.kind in "biuf" and data.itemsize < 4
    return is_small_type and data.ndim == 2 and data.size >= _MIN_COMPACT_CELLS


def read_compact_items(data: Any, prepare_rows: Callable[[Array], Array]) -> Items:
    """Validate `data`, for which `is_compact`, and return its rows with weight 1."""
    if not isinstance(data, np.ndarray):
        data = check_sparse_rows(data)
    elif data.dtype.kind == "f":

        def check_chunk(rows: slice) -> bool:
            return bool(np.isfinite(data[rows]).all())

        if not all(map_chunks(check_chunk, len(data), data.shape[1])):
            checks.check_points(data, "data")  # Reports the row.
    items = CompactItems(
        data, Items.from_points(np.empty((data.shape[0], 0))).weights, prepare_rows
    )
    items.slice_rows(slice(1))  # Lets the metric reject the dimension.
    return items


def check_sparse_rows(values: Any) -> Any:
    """Return a SciPy sparse array as a canonical CSR copy of finite floats."""
    from scipy.sparse import csr_array

    rows = csr_array(values, copy=True)
    if rows.ndim != 2 or 0 in rows.shape:
        raise InputError(f"data must have shape (n, d); got shape {rows.shape}")
    rows.data = checks.check_float_array(rows.data, "data")
    rows.sum_duplicates()
    magnitudes = np.abs(rows.data, dtype=np.float64)
    if len(entries := np.flatnonzero(~(magnitudes <= checks.MAX_MAGNITUDE))):
        row = np.searchsorted(rows.indptr, entries[0], "right") - 1
        raise InputError(
            f"data has {rows.data[entries[0]]} in row {row}; values cannot be NaN, inf or above "
            f"{checks.MAX_MAGNITUDE:g} in magnitude"
        )
    fits_float32 = (
        checks.MIN_FLOAT32_MAGNITUDE < magnitudes.max(initial=0) < checks.MAX_FLOAT32_MAGNITUDE
    )
    return rows if fits_float32 else rows.astype(np.float64)


def convert_to_dense(rows: Any) -> Array:
    """Return an array as dense floats. float32 is used where it is exact."""
    dtype = np.result_type(rows.dtype, np.float32)
    if isinstance(rows, np.ndarray):
        return np.asarray(rows, dtype, order="C")
    if rows.shape[0] * rows.shape[1] > MAX_DENSE_CELLS:
        raise InputError(
            f"this call needs {rows.shape[0]:,} dense rows of {rows.shape[1]:,} columns, and the "
            f"limit is {MAX_DENSE_CELLS:,} cells; use kmedoids, which keeps the data sparse"
        )
    return np.asarray(rows.astype(dtype, copy=False).toarray(order="C"))
