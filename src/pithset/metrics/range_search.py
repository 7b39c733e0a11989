"""Find the pairs of a location and a site that are within a radius of each other."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pithset.data.groups import select_spaced_indices, split_by_label
from pithset.runtime.interrupts import check_cancellation
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks

_PIVOT_COUNT = 16  # The parts into which a block is split.
_MAX_BLOCK_CELLS = 150_000  # For a smaller block, splitting takes more time than it saves.
_MAX_KEPT_FRACTION = 0.7  # A split that keeps more of a block's cells is not repeated.
_ROUNDING_MARGIN = 1 + 1e-5  # Exceeds the relative error of a float32 distance.

type Block = tuple[Array, Array]  # Row indices and column indices.


class Pairs(NamedTuple):
    """The entries of a sparse matrix, in coordinate form."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def concatenate(cls, parts: Sequence[Pairs]) -> Pairs:
        empty = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, indices: Array) -> Pairs:
        """Return the entries that `indices`, or a mask, selects."""
        return Pairs(self.rows[indices], self.columns[indices], self.values[indices])


def collect_pairs(
    compute_block: Callable[[Array, Array], Array], blocks: Sequence[Block], radius: float
) -> Pairs:
    """Return the cells of `compute_block(rows, columns)` that are at most `radius`."""

    def search_block(block: Block) -> Pairs:
        values = compute_block(*block)
        cells = np.flatnonzero(values <= np.float64(radius))
        rows, columns = (indices.astype(np.int32) for indices in block)
        row_indices = cells // len(columns)
        return Pairs(
            rows[row_indices], columns[cells - row_indices * len(columns)], values.take(cells)
        )

    return Pairs.concatenate(map_tasks(search_block, blocks))


def prune_blocks(
    compute_distances: Callable[[Array, Array], Array],
    locations: Array,
    sites: Array,
    radius: float,
) -> Iterator[Block]:
    """Yield blocks that contain every pair within `radius`, by the triangle inequality.

    The locations are divided among a few pivots, recursively. A site is in the block of a pivot
    only if it is within `radius` of the ball around that pivot's locations.
    """
    pending = [(np.arange(len(locations)), np.arange(len(sites)))]
    while pending:
        check_cancellation()
        rows, columns = pending.pop()
        cell_count = len(rows) * len(columns)
        if cell_count <= _MAX_BLOCK_CELLS or min(len(rows), len(columns)) <= 4 * _PIVOT_COUNT:
            yield rows, columns
            continue
        pivots = locations[rows[select_spaced_indices(len(rows), len(rows) / _PIVOT_COUNT)]]
        distances = compute_distances(locations[rows], pivots)
        site_distances = compute_distances(sites[columns], pivots)
        parts = []
        for pivot, members in enumerate(split_by_label(distances.argmin(axis=1), len(pivots))):
            max_distance = float(distances[members, pivot].max(initial=0)) + radius
            nearby = columns[
                site_distances[:, pivot] <= np.float64(max_distance * _ROUNDING_MARGIN)
            ]
            if len(members) and len(nearby):
                parts.append((rows[members], nearby))
        if sum(len(part[0]) * len(part[1]) for part in parts) <= _MAX_KEPT_FRACTION * cell_count:
            pending += parts
        else:
            yield from parts
