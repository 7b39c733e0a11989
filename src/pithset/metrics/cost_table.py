"""The validation that the dense and the sparse storage of a `Matrix` share."""

from collections.abc import Callable, Iterator

import numpy as np

from pithset.data import checks
from pithset.metrics.indexed import IndexedMetric
from pithset.metrics.rounding import EPSILON
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import split_rows

# A few float32 roundings, as in 1 - cosine. It is both an absolute and a relative limit, so that
# neither a large "no route" value nor a small unit of cost makes a negative cost acceptable.
_NEGATIVE_TOLERANCE = 1e-6


class CostTable(IndexedMetric):
    """Stored costs from clients to sites. A subclass passes its values to `_scan_costs`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"costs must have shape (clients, sites); got shape {shape}")
        checks.check_integer(
            max(shape), "the number of clients or sites", maximum=checks.MAX_INDEX_COUNT
        )
        self.shape = (int(shape[0]), int(shape[1]))
        self._has_nan = False
        self._has_negative_values = False
        self._has_large_values = False  # Integers from 2**53 on are rounded to float64.

    def _scan_costs(self, values: Array, locate_entry: Callable[[int], tuple[int, int]]) -> None:
        """Validate the two-dimensional `values`, and record which special values they have.

        `locate_entry` converts a flat index into `values` to a row and a column of the table.
        """
        blocks = [values[rows] for rows in split_rows(*values.shape)]
        min_cost = max_cost = 0.0
        for block in blocks:
            low, high = float(block.min()), float(block.max())
            if not high < np.inf:
                self._has_nan |= bool(np.isnan(high))
                low = float(np.fmin.reduce(block, axis=None, initial=0))
                high = float(block.max(initial=0, where=np.isfinite(block)))
            min_cost, max_cost = min(min_cost, low), max(max_cost, high)
        self._has_negative_values = min_cost < 0
        self._has_large_values = max_cost >= checks.MAX_EXACT_INTEGER
        lower_limit = np.float64(-_NEGATIVE_TOLERANCE * min(max_cost, 1))
        upper_limit = np.float64(checks.MAX_MAGNITUDE)
        if lower_limit <= min_cost and max_cost <= upper_limit:
            return
        offset = 0
        for block in blocks:
            is_invalid = (block < lower_limit) | (np.isfinite(block) & (block > upper_limit))
            if is_invalid.any():
                index = int(is_invalid.argmax())
                row, column = locate_entry(offset + index)
                raise InputError(
                    f"costs has {block.flat[index]} in row {row}, column {column}; "
                    f"a cost must be from 0 to {checks.MAX_MAGNITUDE:g}, or NaN or inf for no route"
                )
            offset += block.size

    def _convert_costs(self, values: Array) -> Array:
        """Return scanned `values` as floats, with inf for NaN and 0 for a negative value."""
        if self._has_negative_values:
            values = np.maximum(values, 0)
        if self._has_nan:
            return np.where(np.isnan(values), np.inf, values)
        return values if values.dtype.kind == "f" else values.astype(np.float64)

    def _compute_relative_error(self, locations: Array) -> float:
        return 2 * EPSILON if self._has_large_values else 0.0

    def _iterate_contents(self) -> Iterator[Array]:
        clients, sites = self.get_clients(), self.get_sites()
        return (
            self.compute_distance_matrix(clients[rows], sites) for rows in split_rows(*self.shape)
        )
