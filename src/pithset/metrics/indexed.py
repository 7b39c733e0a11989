"""The base class of metrics whose locations are indices: of rows and columns, or of vertices."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.column_roles import format_names
from pithset.metrics.base import Metric
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


class IndexedMetric(Metric):
    """A metric on clients and sites that are indexed from 0.

    Locations and centers are int64 arrays of shape (n, 1). An instance that is passed as `data`
    represents all its clients. `shape` holds the numbers of clients and sites, and error messages
    refer to them as `location_noun` and `site_noun`. Clients and sites may also have names.
    """

    shape: tuple[int, int]
    client_names: Array | None = None
    site_names: Array | None = None
    index: Any = None  # The labels of the clients, to which a Series is aligned.
    location_noun: str
    site_noun: str

    @abstractmethod
    def _iterate_contents(self) -> Iterator[Array]:
        """Yield the arrays that define the metric, for `fingerprint`."""

    @cached_property
    def fingerprint(self) -> str:
        """A digest that ties a saved result to the costs that it was made with."""
        digest = hashlib.sha256(repr(self.shape).encode())
        for part in self._iterate_contents():
            digest.update(np.ascontiguousarray(part, "<f8").data)
        return digest.hexdigest()

    def adapt_to(self, data: Any) -> Any:
        """Return the metric from the new clients `data` to these sites, or else `data` itself."""
        return data

    def check_same_sites(self, other: IndexedMetric) -> None:
        """Raise unless a site has the same index in `other`, the metric of new clients."""
        if other.shape[1] != self.shape[1]:
            raise InputError(f"data has {other.shape[1]} sites, and the fit had {self.shape[1]}")
        if self.site_names is None or other.site_names is None:
            return
        if not np.array_equal(self.site_names, other.site_names):
            raise InputError(
                f"data has the sites {format_names(other.site_names)}, and the fit had "
                f"{format_names(self.site_names)}; pass the same columns in the same order"
            )

    def get_clients(self) -> Array:
        """Return the locations of all clients."""
        return np.arange(self.shape[0])[:, None]

    def get_sites(self) -> Array:
        return np.arange(self.shape[1])[:, None]

    def check_locations(self, rows: Array, name: str) -> Array:
        return checks.check_indices(rows, self.shape[0], name, self.location_noun)

    def check_centers(self, rows: Array, name: str, dimension: int) -> Array:
        return checks.check_indices(rows, self.shape[1], name, self.site_noun)

    def export_centers(self, centers: Array) -> Array:
        return centers[:, 0].copy()
