"""Distances between the rows of SciPy sparse arrays, in time proportional to their products."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pithset.data import checks
from pithset.data.compact_items import check_sparse_rows
from pithset.data.groups import divide_or_zero
from pithset.data.items import Items
from pithset.metrics.indexed import IndexedMetric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array, kernel

SPARSE_METRICS = ("euclidean", "cosine")
_MIN_RELATIVE_SQUARE = 1e-4  # Below it, the difference of products has lost over four digits.


class _Rows(NamedTuple):
    """A CSR array with sorted features. Its `values` are the original ones, divided by `scales`."""

    starts: Array
    features: Array
    values: Array
    terms: Array  # Half of each squared norm. Under cosine, it is 0.5 for a zero row too.
    scales: Array
    dimension: int


class _Postings(NamedTuple):
    """Entries grouped by feature. Those of feature f are the `counts[f]` before `ends[f]`."""

    ends: Array
    counts: Array
    owners: Array
    values: Array


class SparseRowMetric(IndexedMetric):
    """The distance `kind` from the rows of `clients` to those of `sites`, by their indices."""

    name = "sparse rows"
    location_noun = site_noun = "row"
    has_triangle_inequality = False  # Distances from products may violate it by rounding.

    def __init__(self, kind: str, clients: Any, sites: _Rows | None = None) -> None:
        self._kind = kind
        self._clients = _prepare_rows(clients, kind == "cosine")
        self._sites = sites or self._clients
        if self._clients.dimension != self._sites.dimension:
            raise InputError(
                f"data has {self._clients.dimension} columns, "
                f"and the fit had {self._sites.dimension}"
            )
        self.shape = len(self._clients.terms), len(self._sites.terms)
        self.locations_are_sites = sites is None
        if kind == "cosine" and all((r.values >= 0).all() for r in (self._clients, self._sites)):
            self.max_distance = 1.0  # Rows without a common feature attain it.

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        distances = np.empty((len(locations), len(centers)))
        sites = np.array(centers[:, 0])
        _fill_distances(
            self._clients,
            np.array(locations[:, 0]),
            self._sites,
            sites,
            _group_by_feature(self._sites, sites),
            self._kind == "cosine",
            distances,
        )
        return distances

    def estimate_work(self, items: Items, center_count: int) -> float:
        entry_count = len(self._clients.values) / self.shape[0]
        return float(items.mean_support_size * (5 * entry_count + 2 * center_count))

    def adapt_to(self, data: Any) -> IndexedMetric:
        return SparseRowMetric(self._kind, data, self._sites)

    def get_original_rows(self, indices: Array) -> Array:
        """Return dense rows of the sites, without the scaling that the cosine applies."""
        from scipy.sparse import csr_array

        starts, features, values, _, scales, dimension = self._sites
        rows = csr_array((values, features, starts), (len(scales), dimension))
        return np.asarray(rows[indices].toarray() * scales[indices, None])

    def _iterate_contents(self) -> Iterator[Array]:
        return iter(self._sites[:3])


def _prepare_rows(data: Any, is_cosine: bool) -> _Rows:
    rows = check_sparse_rows(data if hasattr(data, "tocsr") else checks.check_points(data, "data"))
    row_count, dimension = rows.shape
    owners = np.repeat(np.arange(row_count), np.diff(rows.indptr))
    values = rows.data.astype(np.float64)
    squares = np.bincount(owners, values**2, row_count).astype(np.float64)
    scales = np.sqrt(squares) if is_cosine else np.ones(row_count)
    return _Rows(
        rows.indptr.astype(np.int64),
        rows.indices.astype(np.int64),
        divide_or_zero(values, scales[owners]),
        np.full(row_count, 0.5) if is_cosine else squares / 2,
        scales,
        dimension,
    )


@kernel
def _group_by_feature(rows: _Rows, indices: Array) -> _Postings:
    """Return the entries of the rows `indices`, in time that does not depend on the dimension."""
    counts = np.zeros(rows.dimension, np.int64)
    ends = np.zeros(rows.dimension, np.int64)
    total = 0
    for row in indices:
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            counts[rows.features[entry]] += 1
            total += 1
    owners = np.empty(total, np.uint32)
    values = np.empty(total)
    free_position = 0
    for owner, row in enumerate(indices):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            feature = rows.features[entry]
            if ends[feature] == 0:  # This is its first entry, so its range is reserved.
                ends[feature] = free_position
                free_position += counts[feature]
            owners[ends[feature]] = owner
            values[ends[feature]] = rows.values[entry]
            ends[feature] += 1
    return _Postings(ends, counts, owners, values)


@kernel
def _fill_distances(
    clients: _Rows,
    rows: Array,
    sites: _Rows,
    centers: Array,
    postings: _Postings,
    is_cosine: bool,
    distances: Array,
) -> None:
    """Fill `distances` from the `rows` of `clients` to the `centers`, which have `postings`.

    Half a squared distance is the sum of two terms, minus the dot product. Where that cancels, the
    rows are subtracted.
    """
    center_terms = np.empty(len(centers))
    for center in range(len(centers)):
        center_terms[center] = sites.terms[centers[center]]
    for index, row in enumerate(rows):
        out = distances[index]
        term = clients.terms[row]
        for center in range(len(out)):
            out[center] = term + center_terms[center]
        for entry in range(clients.starts[row], clients.starts[row + 1]):
            value = clients.values[entry]
            end = postings.ends[clients.features[entry]]
            start = end - postings.counts[clients.features[entry]]
            for other in range(np.uint64(start), np.uint64(end)):
                out[postings.owners[other]] -= value * postings.values[other]
        cancellation_count = 0
        for center in range(len(out)):
            cancellation_count += out[center] < _MIN_RELATIVE_SQUARE * term
        for center in range(len(out) if cancellation_count else 0):
            if out[center] < _MIN_RELATIVE_SQUARE * term:
                out[center] = _subtract_rows(clients, row, sites, centers[center]) / 2
        for center in range(0 if is_cosine else len(out)):
            out[center] = np.sqrt(2 * out[center])


@kernel
def _subtract_rows(first: _Rows, row: int, second: _Rows, other_row: int) -> float:
    """Return the squared distance between a row of `first` and one of `second`."""
    entry, end = first.starts[row], first.starts[row + 1]
    other, other_end = second.starts[other_row], second.starts[other_row + 1]
    total = 0.0
    while entry < end or other < other_end:
        feature = first.features[entry] if entry < end else first.dimension
        other_feature = second.features[other] if other < other_end else first.dimension
        difference = first.values[entry] if feature <= other_feature else 0.0
        difference -= second.values[other] if other_feature <= feature else 0.0
        total += difference * difference
        entry += feature <= other_feature
        other += other_feature <= feature
    return total
