"""Invertible Bloom lookup tables that sum records by their cell in a grid.

A record is a row of `FIELD_COUNT` uint64 fields. It is added, modulo 2^64, to `HASH_COUNT` buckets
that its cell selects. A bucket that holds only one cell reveals it, because the mean of the
coordinates lies in that cell. Subtracting the bucket from the cell's others reveals further cells.
"""

import math
from typing import Any

import numpy as np

from pithset.data.hashing import mix_bits
from pithset.runtime import simd
from pithset.runtime.kernels import Array, inline_kernel, kernel

COORDINATE_BITS = 32
# A cell of level l has the side 2^SHIFTS[l]. Level 0 has at most 9^3 cells within an extent.
SHIFTS = tuple(range(28, -1, -2))
HASH_COUNT = 4  # With 3, two cells would share all their buckets in 1 of 1,000 tables.
MAX_LOAD = 0.77  # Cells per bucket above which a table cannot be decoded.

# The fields. CHECKSUM is a hash of the cell. FINGERPRINT is a hash of the row, which exposes a
# false deletion. The three coordinates start at X.
COUNT, CHECKSUM, FINGERPRINT, WEIGHT, BALANCE, X = range(6)
FIELD_COUNT = X + 3  # A bucket fills one cache line.

_PREFETCH_ROWS = 8  # Records whose buckets are being loaded while one is added.
_HALF_BITS = np.uint64(32)
_HALF_MASK = np.uint64(2**32 - 1)


@inline_kernel
def _hash_cell(
    seed: Any, shift: Any, x: Any, y: Any, z: Any, bucket_count: int
) -> tuple[Any, tuple[Any, Any, Any, Any]]:
    """Return the checksum of the cell that contains (x, y, z), and its bucket in each quarter."""
    checksum = mix_bits(mix_bits(seed ^ ((x >> shift) << _HALF_BITS | y >> shift)) ^ z >> shift)
    first = mix_bits(checksum + shift)
    second = mix_bits(first)
    size = np.uint64(bucket_count // HASH_COUNT)
    return checksum, (
        (first & _HALF_MASK) * size >> _HALF_BITS,
        ((first >> _HALF_BITS) * size >> _HALF_BITS) + size,
        ((second & _HALF_MASK) * size >> _HALF_BITS) + size + size,
        ((second >> _HALF_BITS) * size >> _HALF_BITS) + size + size + size,
    )


@inline_kernel
def _add_to_bucket(buckets: Array, index: int, records: Array, row: int) -> bool:
    """Add a record, and return whether the bucket can be a sum of inserted rows."""
    simd.add_cache_line(buckets, index, records, row)
    count = np.int64(buckets[index, COUNT])
    return bool((count > 0) | ((count == 0) & (buckets[index, FINGERPRINT] == 0)))


def allocate_tables(stratum_count: int, bucket_count: int) -> Array:
    """Return zeros of shape (strata, levels, buckets, fields), aligned to cache lines."""
    shape = (stratum_count, len(SHIFTS), bucket_count, FIELD_COUNT)
    words = np.zeros(math.prod(shape) + FIELD_COUNT, np.uint64)
    start = -words.ctypes.data % simd.CACHE_LINE_BYTES // words.itemsize
    return words[start : start + math.prod(shape)].reshape(shape)


@kernel
def add_records(
    tables: Array, totals: Array, records: Array, strata: Array, sign: int, seed: Any
) -> bool:
    """Add `sign` times record i to `tables[strata[i]]`, and the last record to `totals`.

    `tables` has shape (strata, levels, buckets, fields), and `totals` (1, fields). If a subtraction
    leaves an invalid bucket, it is undone and the result is False. All of that is one call, so an
    interrupt cannot leave a partial update.
    """
    bucket_count = tables.shape[2]
    buckets = tables.reshape(-1, FIELD_COUNT)
    terms = np.empty_like(records)
    targets = np.zeros((len(strata) + _PREFETCH_ROWS, HASH_COUNT), np.int64)
    for attempt in range(2):
        factor = np.uint64(-sign if attempt else sign)
        for row in range(len(records)):
            for field in range(FIELD_COUNT):
                terms[row, field] = factor * records[row, field]
        is_valid = _add_to_bucket(totals, 0, terms, len(strata))
        for level in range(len(SHIFTS)):  # This order keeps the tables in use in the cache.
            shift = np.uint64(SHIFTS[level])
            for row in range(len(strata)):
                x, y, z = records[row, X], records[row, X + 1], records[row, X + 2]
                checksum, indices = _hash_cell(seed, shift, x, y, z, bucket_count)
                terms[row, CHECKSUM] = factor * checksum
                start = (strata[row] * len(SHIFTS) + level) * bucket_count
                for quarter in range(HASH_COUNT):
                    targets[row, quarter] = start + np.int64(indices[quarter])
            for row in range(len(strata)):
                for quarter in range(HASH_COUNT):
                    upcoming = targets[row + _PREFETCH_ROWS, quarter]
                    simd.prefetch(buckets, upcoming * simd.CACHE_LINE_BYTES)
                    is_valid &= _add_to_bucket(buckets, targets[row, quarter], terms, row)
        if attempt == 0 and (is_valid or sign > 0):
            return True
    return False


def decode_table(table: Array, level: int, seed: int) -> tuple[Array, Array]:
    """Return the sums of each cell that can be recovered, and the buckets without those cells."""
    remainder = table.copy()
    entries = np.empty_like(table)
    entry_count = _peel_cells(remainder, np.uint64(seed), np.uint64(SHIFTS[level]), entries)
    return entries[:entry_count], remainder


def has_invalid_bucket(buckets: Array) -> bool:
    """Return whether a row of `buckets` cannot be a sum of inserted records."""
    counts = buckets[:, COUNT].view(np.int64)
    return bool((counts < 0).any() or buckets[counts == 0].any())


@kernel
def _peel_cells(buckets: Array, seed: Any, shift: Any, entries: Array) -> int:
    """Move each bucket that holds one cell from `buckets` to `entries`, and return their number."""
    pending = np.empty((HASH_COUNT + 1) * len(buckets), np.uint64)
    for position in range(len(buckets)):
        pending[position] = position
    pending_count = len(buckets)
    entry_count = 0
    while pending_count > 0 and entry_count < len(entries):
        pending_count -= 1
        sums = buckets[pending[pending_count]]
        count = sums[COUNT]
        if np.int64(count) <= 0:
            continue
        x, y, z = sums[X] // count, sums[X + 1] // count, sums[X + 2] // count
        checksum, indices = _hash_cell(seed, shift, x, y, z, len(buckets))
        if sums[CHECKSUM] != count * checksum:
            continue
        for field in range(FIELD_COUNT):
            entries[entry_count, field] = sums[field]
        for index in indices:
            for field in range(FIELD_COUNT):
                buckets[index, field] -= entries[entry_count, field]
            pending[pending_count] = index
            pending_count += 1
        entry_count += 1
    return entry_count
