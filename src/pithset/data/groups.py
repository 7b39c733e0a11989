"""Kernels on groups of rows: sorting by label, sums by label, and weighted selection."""

from collections.abc import Sequence

import numpy as np

from pithset.data.items import compute_starts
from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array, get_readonly_view, inline_kernel, kernel

_GOLDEN_RATIO_FRACTION = 0.618034  # Its multiples, modulo 1, are evenly distributed.
_MAX_KEY_RANGE = 2**62  # Keys must not overflow int64.
_FILTER_COLUMN_COUNT = 8  # Columns by which `find_rows` discards rows before it sorts them.
_MAX_TABLE_RATIO = 8  # With more possible keys per row, sorting is faster than a lookup table.


def sort_by_label(labels: Array, group_count: int) -> tuple[Array, Array]:
    """Group the rows by counting sort, and return `order` and `starts`.

    Group g is the rows `order[starts[g]:starts[g + 1]]`, in ascending order. Rows with a negative
    label are omitted.
    """
    labels = get_readonly_view(np.ascontiguousarray(labels, np.int32))
    counts = np.zeros(group_count, np.int64)
    _count_labels(labels, counts)
    starts = compute_starts(counts)
    order = np.empty(starts[-1], np.int64)
    _scatter_rows(labels, starts[:-1].copy(), order)
    return order, starts


@kernel
def _count_labels(labels: Array, counts: Array) -> None:
    for label in labels:
        if label >= 0:
            counts[label] += 1


@kernel
def _scatter_rows(labels: Array, cursors: Array, order: Array) -> None:
    """Write each row's index to `order`, at the next free position `cursors[label]`."""
    for row in range(len(labels)):
        label = labels[row]
        if label >= 0:
            order[cursors[label]] = row
            cursors[label] += 1


def sum_by_label(labels: Array, values: Array, group_count: int) -> Array:
    """Return the sum of `values` in each group. Rows with a negative label are omitted."""
    sums = np.zeros(group_count)
    labels = get_readonly_view(np.ascontiguousarray(labels, np.int32))
    _accumulate_by_label(labels, get_readonly_view(np.ascontiguousarray(values, np.float64)), sums)
    return sums


@kernel
def _accumulate_by_label(labels: Array, values: Array, sums: Array) -> None:
    for row in range(len(labels)):
        if labels[row] >= 0:
            sums[labels[row]] += values[row]


def split_by_label(labels: Array, group_count: int) -> list[Array]:
    """Return the row indices of each group."""
    order, starts = sort_by_label(labels, group_count)
    return np.split(order, starts[1:-1])


def select_largest_per_label(values: Array, labels: Array, group_count: int, count: int) -> Array:
    """Return the rows of the `count` largest `values` in each group, or all if it has fewer."""
    return np.concatenate(
        [
            rows if len(rows) <= count else rows[np.argpartition(-values[rows], count)[:count]]
            for rows in split_by_label(labels, group_count)
        ]
    )


def find_smallest_columns(table: Array, count: int) -> Array:
    """Return the columns of each row's `count` smallest values, or all if there are fewer."""
    return table.argpartition(min(count, table.shape[1]) - 1)[:, :count]


def divide_or_zero(numerators: Array, denominators: Array) -> Array:
    """Divide by non-negative `denominators`. Division by 0 gives 0, as for an empty group."""
    out = np.zeros(np.broadcast(numerators, denominators).shape)
    return np.asarray(np.divide(numerators, denominators, out=out, where=denominators > 0))


def select_spaced_indices(count: int, stride: float) -> Array:
    """Select one index below `count` from each interval of length `stride`.

    The offset within the interval varies, so that periodic data do not bias the selection.
    """
    steps = np.arange(int(np.ceil(count / stride)))
    offsets = steps * _GOLDEN_RATIO_FRACTION
    rows = ((steps + (offsets - np.floor(offsets))) * stride).astype(np.int64)
    return np.asarray(rows[rows < count])


def factorize_rows(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Return the first index of each distinct row of integer `columns`, and each row's rank."""
    keys = np.zeros(len(columns[0]), np.int64)
    key_range = 1
    for column in columns:
        low = int(column.min())
        width = int(column.max()) - low + 1
        if key_range * width >= _MAX_KEY_RANGE:
            # Ranks preserve the order, and have a smaller range.
            keys, column = (_factorize_values(values)[1] for values in (keys, column))
            key_range = len(keys)
            low = 0
            width = len(keys)
        keys = keys * width + (column - low)
        key_range = key_range * width
    if key_range > _MAX_TABLE_RATIO * len(keys):
        return _factorize_values(keys)
    first_indices = np.full(key_range, len(keys))
    np.minimum.at(first_indices, keys, np.arange(len(keys)))
    is_used = first_indices < len(keys)
    return first_indices[is_used], (np.cumsum(is_used) - 1)[keys]


def _factorize_values(values: Array) -> tuple[Array, Array]:
    """Return the first index of each distinct value, and the rank of each of `values`."""
    _, first_indices, ranks = apply_interruptibly(
        np.unique, values, return_index=True, return_inverse=True
    )
    return first_indices, ranks


@inline_kernel
def compute_median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def select_weighted(
    keys: Array, rows: Array, weights: Array, low: int, high: int, target: float
) -> int:
    """Run weighted quickselect on `keys[low:high]`, permuting `keys` and `rows` alike, in place.

    Return the position at which `weights[rows]`, summed in key order, reach `target`. No key before
    that position is larger, and no key after it is smaller.
    """
    high -= 1
    while low < high:
        pivot = compute_median_of_three(keys[low], keys[(low + high) // 2], keys[high])
        left = low
        right = high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                rows[left], rows[right] = rows[right], rows[left]
                left += 1
                right -= 1
        weight_below = 0.0
        for position in range(low, right + 1):
            weight_below += weights[rows[position]]
        if right >= low and weight_below >= target:
            high = right
            continue
        if left - right == 2:  # One key, equal to the pivot, lies between the two parts.
            weight_below += weights[rows[right + 1]]
            if weight_below >= target:
                return right + 1
        target -= weight_below
        low = min(left, high)
    return low


def compute_weighted_quantile(values: Array, weights: Array, weight_below: float) -> float:
    """Return the smallest of `values` at which the cumulative weight reaches `weight_below`."""
    if weights.strides == (0,):
        rank = min(max(int(np.ceil(weight_below / weights[0])), 1), len(values)) - 1
        return float(apply_interruptibly(np.partition, values, rank)[rank])
    keys = values.astype(np.float64)
    weights = get_readonly_view(np.ascontiguousarray(weights))
    rows = np.arange(len(keys))
    index = apply_interruptibly(select_weighted, keys, rows, weights, 0, len(keys), weight_below)
    return float(keys[index])


def find_rows(rows: Array, table: Array) -> Array:
    """Return the first index in `table` of each of `rows`, or -1 if it is absent."""
    candidates = np.flatnonzero(np.isin(table[:, 0], rows[:, 0]))
    for axis in range(1, min(table.shape[1], _FILTER_COLUMN_COUNT)):
        candidates = candidates[np.isin(table[candidates, axis], rows[:, axis])]
    # Rows are sorted as bytes, which releases the GIL. Adding 0 converts -0.0 to 0.0.
    stacked = np.ascontiguousarray(np.concatenate([table[candidates], rows]) + 0)
    first_indices, inverse = _factorize_values(
        stacked.view(f"V{stacked.itemsize * table.shape[1]}")[:, 0]
    )
    table_indices = np.append(candidates, np.full(len(rows), -1))
    return np.asarray(table_indices[first_indices[inverse[len(candidates) :]]])
