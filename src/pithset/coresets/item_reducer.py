"""Merge and reduce for weighted items, with the default sampler."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pithset.coresets.cells import CellMoments
from pithset.coresets.prefilter import prefilter_items
from pithset.coresets.sample_sizes import SamplingParameters
from pithset.coresets.samplers import sample_if_large, sample_stratified
from pithset.data import checks
from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.runtime.kernels import Array

_PREFILTER_RATIO = 50  # The prefilter samples one in this many items.
_LEAF_BYTES = 64_000_000  # The memory at which buffered items are reduced.
_WORKING_BYTES = 32  # Per location, while a leaf is reduced.


@dataclass(frozen=True, eq=False)
class ItemPart:
    """Items, their rows in the stream and, if they are uncertain, their ids and masses."""

    items: Items
    rows: Array
    ids: Array | None = None
    masses: Array | None = None
    is_exact: bool = True  # Whether nothing has been dropped.
    moments: CellMoments | None = None  # Set if the items are cells.
    has_means: bool = False  # Whether a coreset has contributed means, which are not data rows.

    def copy(self) -> ItemPart:
        """Return a part whose items do not share memory with the caller's arrays."""
        return replace(self, items=self.items.copy())

    def split_rows(self, count: int) -> list[ItemPart]:
        """Split into at most `count` consecutive parts of nearly equal length."""
        edges = np.unique(np.arange(count + 1) * len(self.items) // count)
        chunks = [slice(*pair) for pair in pairwise(edges)]
        return [self.take(chunk, self.items.slice_rows(chunk)) for chunk in chunks]

    def take(self, indices: Array | slice, items: Items) -> ItemPart:
        """Return a part with `items`, and with the other arrays at `indices`."""
        ids = None if self.ids is None else self.ids[indices]
        masses = None if self.masses is None else self.masses[indices]
        moments = self.moments and self.moments.take(indices)
        rows = self.rows[indices]
        return ItemPart(items, rows, ids, masses, self.is_exact, moments, self.has_means)


@dataclass(frozen=True, eq=False)
class ItemReducer:
    """The `Reducer` for items. Its error is empirical."""

    problem: Problem
    sampling_parameters: SamplingParameters
    seed: int
    skips_leaf_geometry: bool = False  # Faster; enough to find centers, but not for every cost.

    def compute_leaf_fraction(self, part: ItemPart) -> float:
        byte_count = part.items.locations.nbytes + _WORKING_BYTES * len(part.items.locations)
        return min(byte_count / _LEAF_BYTES, len(part.items) / (4 * self.sampling_parameters.size))

    def join_parts(self, parts: Sequence[ItemPart]) -> ItemPart:
        if len(parts) == 1:
            return parts[0]
        items = Items.concatenate([part.items for part in parts])
        rows = np.concatenate([part.rows for part in parts])
        ids = [part.ids for part in parts if part.ids is not None]
        masses = [part.masses for part in parts if part.masses is not None]
        is_exact = all(part.is_exact for part in parts)
        has_means = any(part.has_means for part in parts)
        joined = ItemPart(items, rows, is_exact=is_exact, has_means=has_means)
        if not ids:
            return joined
        if len({part_ids.dtype.kind for part_ids in ids}) > 1:
            ids = [part_ids.astype(str).astype(object) for part_ids in ids]
        return replace(joined, ids=np.concatenate(ids), masses=np.concatenate(masses))

    def prefilter_part(self, part: ItemPart) -> ItemPart:
        """Subsample a large batch before it enters the tree. A small one is returned as is."""
        size = max(len(part.items) // _PREFILTER_RATIO, 2 * self.sampling_parameters.size)
        if len(part.items) < 4 * size:
            return part
        rows, weights = prefilter_items(
            self.problem, part.items, size, self._create_rng(part, 0, 0)
        )
        return replace(part.take(rows, part.items.take(rows, weights)), is_exact=False)

    def reduce_part(self, part: ItemPart, level: int) -> ItemPart:
        parameters = replace(
            self.sampling_parameters, uses_geometry=level > 0 or not self.skips_leaf_geometry
        )
        rng = self._create_rng(part, level)
        sample, is_exact = sample_if_large(
            self.problem, part.items, parameters, sample_stratified, rng
        )
        reduced = part.take(sample.indices, sample.items)
        return replace(reduced, is_exact=part.is_exact and is_exact)

    def _create_rng(self, part: ItemPart, *keys: int) -> np.random.Generator:
        # Shards often share a seed, so a checksum of their locations makes the draws independent.
        locations = part.items.locations
        checksum = zlib.crc32(locations[:: 1 + len(locations) // 64].tobytes())
        return checks.create_rng(self.seed, *keys, checksum, int(part.rows[-1]))
