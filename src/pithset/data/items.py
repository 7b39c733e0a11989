"""The internal representation of all data: weighted distributions over locations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pithset.runtime.interrupts import apply_interruptibly
from pithset.runtime.kernels import Array, get_readonly_view
from pithset.runtime.threads import map_chunks

_UNIT_WEIGHT_BYTES = np.float64(1).tobytes()
# The optional fields with one value per item, which every subset and summary keeps.
_ATTRIBUTE_NAMES = ("previous_labels",)
_MAX_LEXSORT_DIMENSION = 32  # `np.lexsort` makes one pass per column.


@dataclass(frozen=True, eq=False)
class Items:
    """Weighted items, each a discrete distribution over locations. All arrays are read-only.

    Attributes
    ----------
    locations : ndarray of shape (location_count, d)
        Coordinates, or one column of indices for an `IndexedMetric`.
    weights : ndarray of shape (n,)
        The weight of each item, multiplied by the probability that the item exists.
    starts : ndarray of shape (n + 1,), or None
        Item i has the locations `starts[i]:starts[i + 1]`. It is None for certain points,
        which have one location each.
    probabilities : ndarray of shape (location_count,), or None
        They sum to 1 within each item. It is None for certain points.
    previous_labels : ndarray of shape (n,), or None
        Each item's center in an earlier fit, or -1; see `Penalties`.
    """

    locations: Array
    weights: Array
    starts: Array | None = None
    probabilities: Array | None = None
    previous_labels: Array | None = None

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            if array is not None and array.flags.writeable:
                vars(self)[name] = get_readonly_view(array)

    @classmethod
    def from_points(cls, locations: Array) -> Items:
        """Create certain points of weight 1. The weights have stride 0, and use no memory."""
        return cls(locations, np.ndarray(len(locations), float, _UNIT_WEIGHT_BYTES, strides=(0,)))

    @classmethod
    def concatenate(cls, parts: Sequence[Items]) -> Items:
        """Return all the items of `parts`, in order."""
        locations = np.concatenate([part.locations for part in parts])
        if all(part.has_uniform_weights and (part.weights[:1] == 1).all() for part in parts):
            weights = np.broadcast_to(1.0, sum(map(len, parts)))
        else:
            weights = np.concatenate([part.weights for part in parts])
        attributes: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0].select_attributes()
        }
        if all(part.is_certain for part in parts):
            return cls(locations, weights, **attributes)
        starts, probabilities = zip(*(part.get_segments() for part in parts), strict=True)
        counts = np.concatenate([np.diff(offsets) for offsets in starts])
        return cls(
            locations, weights, compute_starts(counts), np.concatenate(probabilities), **attributes
        )

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_certain(self) -> bool:
        return self.starts is None

    @property
    def dimension(self) -> int:
        return int(self.locations.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.locations.dtype

    @property
    def location_count(self) -> int:
        return len(self.locations)

    @property
    def mean_support_size(self) -> float:
        """The mean number of locations in an item."""
        return self.location_count / max(1, len(self))

    @property
    def has_uniform_weights(self) -> bool:
        """Whether the weights are known, without reading them, to be one repeated value."""
        return self.weights.strides == (0,)

    def get_dense_weights(self) -> Array:
        """Return the weights as a contiguous array, as kernels require."""
        return get_readonly_view(np.ascontiguousarray(self.weights))

    def get_segments(self) -> tuple[Array, Array]:
        """Return `starts` and `probabilities`, as explicit arrays even for certain points."""
        if self.starts is None or self.probabilities is None:
            starts = get_readonly_view(np.arange(len(self) + 1))
            return starts, get_readonly_view(np.ones(len(self)))
        return self.starts, self.probabilities

    def compute_weighted_sum(self, values: Array) -> float:
        """Return the weighted sum of one value per item. Weight 0 cancels an infinite value."""
        if self.has_uniform_weights:
            return float(self.weights[0] * values.sum())
        with np.errstate(invalid="ignore"):
            total = float(self.weights @ values)
        if np.isnan(total):
            is_positive = self.weights > 0
            return float(self.weights[is_positive] @ values[is_positive])
        return total

    def select_attributes(self, rows: slice | Array = slice(None)) -> dict[str, Any]:
        """Return the `rows` of each optional per-item field that is set, by name."""
        fields = ((name, getattr(self, name)) for name in _ATTRIBUTE_NAMES)
        return {name: values[rows] for name, values in fields if values is not None}

    def replace_attributes(self, **attributes: Any) -> Items:
        """Return these items with further optional per-item fields."""
        attributes = self.select_attributes() | attributes
        return Items(self.locations, self.weights, self.starts, self.probabilities, **attributes)

    def replace_weights(self, weights: Array) -> Items:
        return replace(self, weights=weights)

    def replace_locations(self, locations: Array) -> Items:
        return Items(
            locations, self.weights, self.starts, self.probabilities, **self.select_attributes()
        )

    def slice_rows(self, rows: slice) -> Items:
        """Return the items in the slice `rows`, without copying their locations."""
        if self.starts is None or self.probabilities is None:
            return Items(self.locations[rows], self.weights[rows], **self.select_attributes(rows))
        starts = self.starts[rows.start : rows.stop + 1]
        location_rows = slice(starts[0], starts[-1])
        return Items(
            self.locations[location_rows],
            self.weights[rows],
            starts - starts[0],
            self.probabilities[location_rows],
            **self.select_attributes(rows),
        )

    def take(self, indices: Array, weights: Array | None = None) -> Items:
        """Return the items at `indices`, with new `weights` if those are passed."""
        weights = self.weights[indices] if weights is None else weights
        attributes = self.select_attributes(indices)
        if self.starts is None or self.probabilities is None:
            return Items(_gather_rows(self.locations, indices), weights, **attributes)
        counts = self.starts[indices + 1] - self.starts[indices]
        starts = compute_starts(counts)
        rows = np.arange(starts[-1]) + np.repeat(self.starts[indices] - starts[:-1], counts)
        return Items(
            _gather_rows(self.locations, rows),
            weights,
            starts,
            self.probabilities[rows],
            **attributes,
        )

    def copy(self) -> Items:
        """Return items whose locations and weights share no memory with the user's arrays."""
        weights = self.weights if self.has_uniform_weights else self.weights.copy()
        return Items(
            self.locations.copy(),
            weights,
            self.starts,
            self.probabilities,
            **self.select_attributes(),
        )

    def repeat_per_location(self, values: Array) -> Array:
        """Repeat each item's entry of `values` once for each of its locations."""
        return values if self.starts is None else np.repeat(values, np.diff(self.starts), axis=0)

    def compute_expectation(self, values: Array) -> Array:
        """Return each item's expectation of `values`, which has one entry or row per location."""
        if self.starts is None or self.probabilities is None:
            return values
        probabilities = self.probabilities.reshape((-1,) + (1,) * (values.ndim - 1))
        return np.asarray(np.add.reduceat(values * probabilities, self.starts[:-1]))

    def flatten(self) -> Items:
        """Return each location as a certain point, with weight item weight * probability."""
        if self.probabilities is None:
            return self
        return Items(self.locations, self.repeat_per_location(self.weights) * self.probabilities)

    def merge_duplicates(self) -> Items:
        """Drop items of weight 0. Also sort plain points, and sum the weights of duplicates."""
        items = self.take(np.flatnonzero(self.weights))
        if not items.is_certain or items.select_attributes():
            return items
        if items.dimension <= _MAX_LEXSORT_DIMENSION:
            order = apply_interruptibly(np.lexsort, items.locations.T)
        else:
            # Byte order also makes duplicates adjacent. Adding 0 converts -0.0 to 0.0.
            order = (items.locations + 0).view(f"V{items.locations[:1].nbytes}")[:, 0].argsort()
        rows = items.locations[order]
        first_indices = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        return Items(rows[first_indices], np.add.reduceat(items.weights[order], first_indices))


def _gather_rows(table: Array, rows: Array) -> Array:
    """Return `table[rows]`, using threads to overlap the memory latency of random access."""
    gathered = np.empty((len(rows), table.shape[1]), table.dtype)
    row_work = 5 + table.shape[1] / 2
    # With the default mode, NumPy would fill a buffer first.
    map_chunks(
        lambda chunk: table.take(rows[chunk], 0, gathered[chunk], "wrap"), len(rows), row_work
    )
    return gathered


def compute_starts(counts: Array) -> Array:
    """Return the offsets of consecutive segments of lengths `counts`, followed by the total."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def expand_segments(starts: Array, segments: Array) -> Array:
    """Return the concatenation of `range(starts[s], starts[s + 1])` for each s in `segments`."""
    lengths = starts[segments + 1] - starts[segments]
    offsets = compute_starts(lengths)
    return np.asarray(np.repeat(starts[segments] - offsets[:-1], lengths) + np.arange(offsets[-1]))
