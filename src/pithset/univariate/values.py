"""Sorted, distinct, weighted values: the form in which univariate constructions take data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array, get_readonly_view, strict_kernel
from pithset.runtime.threads import get_thread_count, map_chunks, map_tasks

ROUNDOFF = 2.0**-53
_MIN_PARALLEL_SORT_SIZE = 200_000  # A smaller array sorts faster in one thread.


@dataclass(frozen=True, eq=False)
class SortedValues:
    """Ascending, distinct float64 values `x`, and their weights `w`."""

    x: Array
    w: Array
    input_count: int  # Before ties were merged; it bounds the rounding of any sum.
    is_exact: bool = True  # Whether merging ties was free of rounding.

    @classmethod
    def from_samples(cls, values: Array, weights: Array | None = None) -> SortedValues:
        """Sort `values`, drop those of weight 0, and sum the weights of equal values."""
        if weights is None:
            x = _sort_values(values)
            w = np.broadcast_to(1.0, len(values))
        else:
            if not weights.all():
                values, weights = values[weights > 0], weights[weights > 0]
            order = apply_interruptibly(np.argsort, values)
            x, w = map_tasks(
                lambda array: array.take(order).astype(float, copy=False), [values, weights]
            )
        if not any(map_chunks(lambda rows: (x[1:][rows] == x[rows]).any(), len(x) - 1, 1)):
            return cls(get_readonly_view(x), get_readonly_view(w), len(x))
        w = np.require(w, requirements=["C", "W"])
        count = _merge_ties(x, w)
        return cls(
            get_readonly_view(x[:count]), get_readonly_view(w[:count]), len(x), weights is None
        )

    def __len__(self) -> int:
        return len(self.x)

    @property
    def value_range(self) -> tuple[float, float]:
        return float(self.x[0]), float(self.x[-1])

    @property
    def total_weight(self) -> float:
        return float(self.w[0] * len(self) if self.w.strides == (0,) else self.w.sum())

    def add_rounding_error(self, error: float) -> float:
        """Return the computed relative `error`, plus a bound on its rounding error.

        Every sum has non-negative terms only, so it is off by at most a roundoff for each
        term; a sum of sums by twice that, and a ratio of two by twice that again.
        """
        return error + (1 + error) * (4 * self.input_count + 32) * ROUNDOFF


def _sort_values(values: Array) -> Array:
    """Return a sorted float64 copy. Large arrays are partitioned and sorted in parallel."""
    x = values.astype(np.float64)
    if len(x) < _MIN_PARALLEL_SORT_SIZE:
        x.sort()
        return x
    chunks = [x]
    while len(chunks) < min(8, get_thread_count()):
        map_tasks(lambda chunk: chunk.partition(len(chunk) // 2), chunks)
        chunks = [half for chunk in chunks for half in np.split(chunk, [len(chunk) // 2])]
    map_tasks(lambda chunk: apply_interruptibly(np.ndarray.sort, chunk), chunks)
    return x


@strict_kernel
def _merge_ties(x: Array, w: Array) -> int:
    """Move the distinct values of the sorted `x` (n,) to its front, and return their number.

    The weights `w` of equal values are summed with compensation, so the total does not drift.
    """
    last = 0
    total = w[0]
    residual = 0.0
    for index in range(1, len(x)):
        is_tied = x[index] == x[index - 1]
        previous = total if is_tied else 0.0
        total = previous + w[index]
        roundoff = min(previous, w[index]) - (total - max(previous, w[index]))
        residual = residual + roundoff if is_tied else 0.0
        last += not is_tied
        x[last] = x[index]
        w[last] = total + residual
    return last + 1


def locate_points(points: Array, values: Array, weights: Array | None) -> Array:
    """Return, for each of the sorted `points`, its first row of positive weight in `values`."""
    hash_bits = min(22, 8 + len(points).bit_length())
    shift = np.uint64(64 - hash_bits)
    slot_counts = np.zeros(1 << hash_bits, np.uint32)
    np.add.at(slot_counts, _compute_hash((points + 0.0).view(np.uint64), shift), 1)
    rows = np.full(len(points), -1)
    weights = None if weights is None else get_readonly_view(weights)
    _find_first_rows(
        get_readonly_view(points), get_readonly_view(values), weights, slot_counts, shift, rows
    )
    return rows


@strict_kernel
def _compute_hash(bits: Any, shift: Any) -> Any:
    """Return the top 64 - `shift` bits of a Fibonacci hash."""
    return ((bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)) >> shift


@strict_kernel
def _find_first_rows(
    points: Array, values: Array, weights: Array | None, slot_counts: Array, shift: Any, rows: Array
) -> None:
    """Fill `rows`, which is -1 initially, with the first match of each of `points` in `values`.

    `slot_counts` holds the number of unmatched points with each hash, so that most values need no
    binary search.
    """
    for row in range(len(values)):
        value = np.float64(values[row] + 0.0)  # Adding zero makes -0.0 hash like 0.0.
        slot = _compute_hash(np.float64(value).view(np.uint64), shift)
        if slot_counts[slot] and (weights is None or weights[row] > 0):
            low, high = 0, len(points) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if points[middle] < value else (low, middle)
            if points[low] == value and rows[low] < 0:
                rows[low] = row
                slot_counts[slot] -= 1
