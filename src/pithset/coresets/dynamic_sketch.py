"""A linear sketch of weighted points that supports deletions, after Frahling and Sohler (2005).

A hash gives each row a uniform u in (0, 1], and so the priority w / u for its weight w. The rows
whose priority reaches a threshold t are a sample, in which each has the unbiased weight max(w, t).
Stratum s covers the values from 4^s to 4^(s + 1), and has one table for each level of the grid.
A row enters the tables as two records:

- In the stratum of w, it adds w to WEIGHT and -1 to BALANCE.
- In the stratum of w / u, it adds 1 to BALANCE.

With t = 4^s, a cell's sampled weight is then the sum of WEIGHT + t * BALANCE over the strata from s
upward. Each level is read at the lowest threshold whose tables can be decoded.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pithset.coresets import lookup_tables
from pithset.coresets.grid_samples import GridSample, estimate_leaves
from pithset.coresets.lookup_tables import (
    BALANCE,
    COUNT,
    FIELD_COUNT,
    FINGERPRINT,
    HASH_COUNT,
    SHIFTS,
    WEIGHT,
    X,
)
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

MAX_ROW_COUNT = 2_000_000_000  # Sums of 32-bit values must fit 63 bits.
_MAX_TABLE_BYTES = 2**32
_STRATUM_BITS = 2
_UNIFORM_BITS = 22  # The lowest sampling rate, 2^-22, leaves 500 of `MAX_ROW_COUNT` rows.
_WEIGHT_BITS = 29  # The fractional bits of a weight, in units of its stratum's threshold.
_CHUNK_ROWS = 2**17  # Rows in one kernel call, which takes up to 0.1 s.
_MIN_CELLS_PER_CENTER = 100
_MIN_CELL_COUNT = 1000  # Level 0 always fits.
_SPACE_FACTOR = 2  # In space a cell has 64 subcells, so fewer levels fit a table whole.
_FALSE_DELETION = "a deleted row was never inserted with the same point, id and weight"


def compute_bucket_count(k: int, size: int, dimension: int) -> int:
    """Return the number of buckets in each table, for a coreset of `size` points."""
    cell_count = max(size, _MIN_CELLS_PER_CENTER * k, _MIN_CELL_COUNT)
    cell_count *= _SPACE_FACTOR if dimension == 3 else 1
    return HASH_COUNT * math.ceil(cell_count / lookup_tables.MAX_LOAD / HASH_COUNT)


def find_strata(weights: Array) -> range:
    """Return the strata that rows of these positive `weights` can enter, whatever their u."""
    if not len(weights):
        return range(0)
    first, last = _compute_strata(np.array([weights.min(), weights.max() * 2.0**_UNIFORM_BITS]))
    return range(first, last + 1)


@dataclass(frozen=True, eq=False)
class DynamicSketch:
    """The `tables` of the `strata`, whose number depends only on the range of the weights.

    `tables` has shape (strata, levels, buckets, fields). `totals` is one more bucket, which counts
    all rows, including those of weight 0.
    """

    seed: int
    strata: range
    tables: Array
    totals: Array

    @classmethod
    def create_empty(cls, seed: int, bucket_count: int) -> DynamicSketch:
        _check_memory(len(find_strata(np.ones(1))), bucket_count)
        tables = lookup_tables.allocate_tables(0, bucket_count)
        return cls(seed, range(0), tables, np.zeros((1, FIELD_COUNT), np.uint64))

    @property
    def row_count(self) -> int:
        return int(self.totals[0, COUNT])

    @property
    def bucket_count(self) -> int:
        return int(self.tables.shape[2])

    @property
    def is_empty(self) -> bool:
        return not self.tables[:, 0, :, COUNT].any()

    def copy(self, extra_strata: range = range(0)) -> DynamicSketch:
        """Return an independent sketch that also has tables for `extra_strata`."""
        strata = _join_ranges(self.strata, extra_strata)
        _check_memory(len(strata), self.bucket_count)
        tables = lookup_tables.allocate_tables(len(strata), self.bucket_count)
        clone = replace(self, strata=strata, tables=tables, totals=self.totals.copy())
        clone._get_tables(self.strata)[:] = self.tables
        return clone

    def merge(self, other: DynamicSketch) -> DynamicSketch:
        """Return the sum of two sketches that have the same seed and bucket count."""
        _check_row_count(self.row_count + other.row_count)
        merged = self.copy(other.strata)
        merged._get_tables(other.strata)[:] += other.tables
        merged.totals[:] += other.totals
        return merged

    def add_rows(
        self, coordinates: Array, weights: Array, hashes: Array, sign: int
    ) -> DynamicSketch:
        """Insert rows, or delete them if `sign` is -1. An exception leaves this sketch unchanged.

        The result is this sketch if one kernel call can update it, and otherwise an updated copy.
        """
        _check_row_count(self.row_count + sign * len(weights))
        strata = _join_ranges(self.strata, find_strata(weights[weights > 0]))
        is_one_call = strata == self.strata and len(weights) <= _CHUNK_ROWS
        sketch = self if is_one_call and self.tables.flags.writeable else self.copy(strata)
        for start in range(0, len(weights), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            records, record_strata = _build_records(coordinates[rows], weights[rows], hashes[rows])
            record_strata -= strata.start
            if not lookup_tables.add_records(
                sketch.tables, sketch.totals, records, record_strata, sign, np.uint64(self.seed)
            ):
                raise InputError(
                    f"cannot delete points: in this call or an earlier one, {_FALSE_DELETION}"
                )
        return sketch

    def estimate_points(self) -> tuple[Array, Array]:
        """Return lattice coordinates (m, 3) and positive weights that approximate the rows."""
        means, weights = estimate_leaves([self._decode_level(i) for i in range(len(SHIFTS))])
        if not len(weights):
            raise InputError(f"the stream is inconsistent: {_FALSE_DELETION}")
        return means, weights

    def _get_tables(self, strata: range) -> Array:
        return self.tables[strata.start - self.strata.start :][: len(strata)]

    def _decode_level(self, level: int) -> GridSample:
        """Decode the tables of `level` from the highest stratum down, until one overflows."""
        parts = []
        min_threshold = 0.0
        for stratum, table in zip(self.strata[::-1], self.tables[::-1, level], strict=True):
            entries, remainder = lookup_tables.decode_table(table, level, self.seed)
            if lookup_tables.has_invalid_bucket(remainder):
                raise InputError(f"the stream is inconsistent: {_FALSE_DELETION}")
            if remainder.any():
                min_threshold = math.ldexp(1.0, _STRATUM_BITS * (stratum + 1))
                parts.append(entries[:0])
                break
            parts.append(entries)
        entries = np.concatenate(parts).view(np.int64)
        exponents = _STRATUM_BITS * np.repeat(
            self.strata[::-1][: len(parts)], list(map(len, parts))
        )
        counts = entries[:, COUNT, None]
        cells = entries[:, X:] // counts >> SHIFTS[level]
        return GridSample(
            shift=SHIFTS[level],
            min_threshold=min_threshold,
            cells=cells,
            offsets=(entries[:, X:] - counts * (cells << SHIFTS[level])) / counts,
            max_thresholds=np.ldexp(1.0, exponents),
            weight_sums=np.ldexp(entries[:, WEIGHT], exponents - _WEIGHT_BITS),
            balances=entries[:, BALANCE],
        )


def _build_records(coordinates: Array, weights: Array, hashes: Array) -> tuple[Array, Array]:
    """Return the rows' records, followed by one with their totals, and the records' strata."""
    uniform_draws = np.ldexp((hashes >> (64 - _UNIFORM_BITS)) + 1.0, -_UNIFORM_BITS)
    weight_strata = _compute_strata(weights)
    priority_strata = _compute_strata(weights / uniform_draws)
    # Where both records of a row are in one stratum, the first stands for both.
    is_separate = priority_strata > weight_strata
    weight_rows = np.flatnonzero(weights)
    priority_rows = np.flatnonzero(is_separate)
    rows = np.append(weight_rows, priority_rows)
    mantissas = np.rint(np.ldexp(weights, _WEIGHT_BITS - _STRATUM_BITS * weight_strata))
    fingerprints = hashes.view(np.int64)
    records = np.zeros((len(rows) + 1, FIELD_COUNT), np.int64)
    records[:-1, COUNT] = 1
    records[:-1, FINGERPRINT] = fingerprints[rows]
    records[:-1, X : X + coordinates.shape[1]] = coordinates.take(rows, axis=0)
    records[: len(weight_rows), WEIGHT] = mantissas[weight_rows]
    records[: len(weight_rows), BALANCE] -= is_separate[weight_rows]
    records[len(weight_rows) : -1, BALANCE] = 1
    records[-1, [COUNT, FINGERPRINT]] = len(hashes), fingerprints.sum()
    strata = np.append(weight_strata[weight_rows], priority_strata[priority_rows])
    return records.view(np.uint64), strata


def _compute_strata(values: Array) -> Array:
    return np.asarray((np.frexp(values)[1] - 1) // _STRATUM_BITS)


def _join_ranges(first: range, second: range) -> range:
    """Return the shortest range that contains both."""
    if not (first and second):
        return first or second
    return range(min(first.start, second.start), max(first.stop, second.stop))


def _check_memory(stratum_count: int, bucket_count: int) -> None:
    byte_count = stratum_count * len(SHIFTS) * bucket_count * FIELD_COUNT * 8
    if byte_count > _MAX_TABLE_BYTES:
        raise InputError(
            f"the stream would take {byte_count:,} bytes, and the limit is {_MAX_TABLE_BYTES:,}; "
            "reduce k, size or the ratio between the weights"
        )


def _check_row_count(row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise InputError(
            f"the stream would hold {row_count:,} rows, and the limit is {MAX_ROW_COUNT:,}"
        )
