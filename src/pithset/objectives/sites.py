"""Identify the site of each center, where several sites can share a location."""

import numpy as np

from pithset.data.groups import find_rows, sort_by_label
from pithset.data.items import Items
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_chunks


def find_item_indices(centers: Array, items: Items) -> Array:
    """Return the first of the certain `items` at each center, or -1. They are read in parts."""

    def find_in_chunk(rows: slice) -> Array:
        indices = find_rows(centers, items.slice_rows(rows).locations)
        return np.where(indices < 0, len(items), rows.start + indices)

    indices = np.min(map_chunks(find_in_chunk, len(items), 10 + items.dimension), axis=0)
    return np.where(indices < len(items), indices, -1)


def find_site_indices(centers: Array, sites: Array, capacities: Array | None = None) -> Array:
    """Return the index in `sites` of each of `centers`, or -1 if no site has its location.

    The centers at one location get distinct sites, in ascending order: those of highest
    `capacities`, and otherwise the first ones. Indices repeat only if the location has more centers
    than sites. `capacities` has one value for all sites, or one for each.
    """
    indices = find_rows(centers, sites)
    rows = np.flatnonzero(np.isin(sites[:, 0], centers[:, 0]))
    order, starts = sort_by_label(find_rows(sites[rows], centers), len(centers))
    for center in np.flatnonzero(np.diff(starts) > 1):
        colocated = rows[order[starts[center] : starts[center + 1]]]
        slots = np.flatnonzero(indices == colocated[0])
        if capacities is not None and capacities.ndim:
            colocated = colocated[np.argsort(-capacities[colocated], kind="stable")]
        indices[slots] = np.resize(np.sort(colocated[: len(slots)]), len(slots))
    return indices
