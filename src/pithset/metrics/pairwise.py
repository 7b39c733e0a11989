"""A user's function of two rows or objects, with a cache of its results."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pithset.metrics.function import CallableMetric
from pithset.metrics.indexed import IndexedMetric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_MAX_CACHED_OBJECTS = 5000  # The cache then takes at most 225 MB.
_PAIR_WORK = 1000.0  # A Python call takes about a microsecond.


@dataclass(frozen=True)
class PairwiseMetric:
    """A metric given by a function of two rows, or of two objects of any kind.

    Pass it as `metric`. If `data` is a numeric array or table, `function` receives its rows. Any
    other sequence is passed element by element, and `centers`, `candidates` and `fixed` are then
    indices into it.

    Parameters
    ----------
    function : callable
        Returns the non-negative distance between its two arguments. It must be symmetric.

    Notes
    -----
    Within one fit of up to 5,000 rows or objects, `function` is called at most once for each pair.
    It is never called from two threads at once.

    Examples
    --------
    >>> import pithset as ps
    >>> words = ["cat", "car", "can", "elephant"]
    >>> metric = ps.PairwiseMetric(lambda a, b: len(set(a) ^ set(b)))
    >>> fit = ps.kmedoids(words, 2, metric=metric)
    >>> fit.counts[fit.predict(["cap", "elephants"])].tolist()
    [3, 1]
    """

    function: Callable[[Any, Any], float]


class _PairCache:
    """The results of `function` for the first objects that it sees, identified by keys."""

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self._function = function
        self._slots: dict[Hashable, int] = {}
        # The pages of these arrays take memory only once they are written.
        self._distances = np.zeros((_MAX_CACHED_OBJECTS + 1,) * 2)
        self._is_known = np.zeros(self._distances.shape, np.bool_)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function,)

    def compute_distances(self, first: Sequence[Any], second: Sequence[Any], *keys: Any) -> Array:
        """Return the distances between two lists of objects, given a list of keys for each."""
        rows, columns = map(self._find_slots, keys)
        distances = self._distances[rows[:, None], columns]
        for i, j in np.argwhere(~self._is_known[rows[:, None], columns]).tolist():
            row, column = rows[i], columns[j]
            if self._is_known[row, column]:
                distances[i, j] = self._distances[row, column]
                continue
            distances[i, j] = distance = self._function(first[i], second[j])
            if max(row, column) < _MAX_CACHED_OBJECTS:
                self._distances[row, column] = self._distances[column, row] = distance
                self._is_known[row, column] = self._is_known[column, row] = True
        return np.asarray(distances)

    def _find_slots(self, keys: Sequence[Hashable]) -> Array:
        """Return each key's index in the cache. The last index stands for every key left over."""
        for key in keys:
            if len(self._slots) < _MAX_CACHED_OBJECTS:
                self._slots.setdefault(key, len(self._slots))
        return np.array([self._slots.get(key, _MAX_CACHED_OBJECTS) for key in keys], np.int64)


class RowFunctionMetric(CallableMetric):
    """A `PairwiseMetric` on numeric rows."""

    distance_work = _PAIR_WORK

    def __init__(self, metric: PairwiseMetric) -> None:
        super().__init__(self._compute_distances)
        self._cache = _PairCache(metric.function)

    def _compute_distances(self, first: Array, second: Array) -> Array:
        keys = ([row.tobytes() for row in rows.astype(np.float64)] for rows in (first, second))
        return self._cache.compute_distances(list(first), list(second), *keys)


class ObjectMetric(IndexedMetric):
    """A `PairwiseMetric` from the objects `clients` to the objects `sites`, by their indices."""

    name = "objects"
    location_noun = site_noun = "object"
    has_triangle_inequality = False
    distance_work = _PAIR_WORK

    def __init__(
        self, metric: PairwiseMetric, clients: Any, sites: list[Any] | None = None
    ) -> None:
        if isinstance(clients, str) or not hasattr(clients, "__len__") or not len(clients):
            raise InputError(f"data must be a non-empty sequence; got {clients!r:.60}")
        self._metric = metric
        self._clients = list(clients)
        self._sites = self._clients if sites is None else sites
        self.shape = len(self._clients), len(self._sites)
        self.locations_are_sites = sites is None
        self._cache = _PairCache(metric.function)
        self._callable = CallableMetric(self._compute_distances)

    def compute_distance_matrix(self, locations: Array, centers: Array) -> Array:
        return self._callable.compute_distance_matrix(locations, centers)

    def adapt_to(self, data: Any) -> IndexedMetric:
        return ObjectMetric(self._metric, data, self._sites)

    def _compute_distances(self, locations: Array, centers: Array) -> Array:
        first = [self._clients[index] for index in locations[:, 0]]
        second = [self._sites[index] for index in centers[:, 0]]
        return self._cache.compute_distances(first, second, [*map(id, first)], [*map(id, second)])

    def _iterate_contents(self) -> Iterator[Array]:
        return iter(())
