"""Find the sites of largest gain, with a certified bound on that gain, in linear memory."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from pithset.coresets.cell_tree import order_spatially
from pithset.coresets.cells import CellMoments
from pithset.data.items import Items
from pithset.objectives.base import Objective
from pithset.runtime.kernels import Array
from pithset.search.bounds.box_gains import BoxGains
from pithset.search.bounds.parameters import BOUNDS, PRICING
from pithset.search.swaps.lagrangian import sum_gains
from pithset.search.swaps.sparse_costs import build_sparse_costs


class PricedSites(NamedTuple):
    """Some `sites` with their `gains`, and a bound on the total gain of any choice of centers."""

    sites: Array
    gains: Array
    max_total_gain: float


class Pricer(ABC):
    """Computes upper bounds on gains, apart from the rounding of their sums."""

    @property
    @abstractmethod
    def work(self) -> float:
        """The estimated nanoseconds that all calls have taken."""

    @abstractmethod
    def set_multipliers(self, multipliers: Array) -> None:
        """Set the multiplier of each item, which includes its weight."""

    @abstractmethod
    def compute_gains(self, sites: Array) -> Array:
        """Return the gain of each of `sites`."""

    @abstractmethod
    def search_sites(self, count: int, level: float, tolerance: float) -> PricedSites:
        """Bound the total gain of `count` centers, and find sites whose gains exceed `level`.

        A bound on one gain need not be more accurate than `tolerance`.
        """


class ListPricer(Pricer):
    """Prices listed `sites`. No multiplier may exceed the cost at the `depth`-th of `centers`."""

    def __init__(self, objective: Objective, items: Items, centers: Array, sites: Array) -> None:
        self._objective = objective
        self._items = items
        self._centers = centers
        self._sites = sites
        self._multipliers = np.zeros(len(items))
        self._site_count = 0

    @property
    def work(self) -> float:
        work = self._objective.metric.estimate_work(self._items, self._site_count)
        return PRICING.list_work * len(self._items) * work

    def set_multipliers(self, multipliers: Array) -> None:
        self._multipliers = multipliers

    def compute_gains(self, sites: Array) -> Array:
        centers, multipliers = self._centers, self._multipliers
        chunk_size = len(centers) * max(BOUNDS.depth, PRICING.chunk_entries // len(self._items))
        gains = []
        for start in range(0, len(sites), chunk_size):
            chunk = sites[start : start + chunk_size]
            matrix = build_sparse_costs(
                self._objective, self._items, centers, chunk, BOUNDS.depth, multipliers
            )
            gains.append(sum_gains(matrix.skip_sites(len(centers)), multipliers))
            self._site_count += len(centers) + len(chunk)
        return np.concatenate(gains)

    def search_sites(self, count: int, level: float, tolerance: float) -> PricedSites:
        gains = self.compute_gains(self._sites)
        return PricedSites(self._sites, gains, float(np.sort(gains)[::-1][:count].sum()))


class BoxPricer(Pricer):
    """Prices centers in up to 3 dimensions, by branch and bound over boxes.

    The centers are free if `sites` is None. `items` are cells if `moments` is not None.
    """

    def __init__(
        self, objective: Objective, items: Items, moments: CellMoments | None, sites: Array | None
    ) -> None:
        self._gains = BoxGains(objective, items, moments)
        self._tree = _SpaceTree(self._gains) if sites is None else _SiteTree(self._gains, sites)
        self._work_budget = max(PRICING.work_budget, PRICING.location_budget * items.location_count)

    @property
    def work(self) -> float:
        return self._gains.work

    def set_multipliers(self, multipliers: Array) -> None:
        self._gains.set_multipliers(multipliers)

    def compute_gains(self, sites: Array) -> Array:
        return self._gains.bound_site_gains(sites)

    def search_sites(self, count: int, level: float, tolerance: float) -> PricedSites:
        max_work = self.work + self._work_budget
        nodes = self._tree.root
        leaves = []
        best_gain = level
        max_gain = 0.0
        while len(nodes):
            start_work = self.work
            bounds, sites, gains, children = self._tree.expand_nodes(nodes)
            best_gain = gains.max(initial=best_gain)
            # A node is also split to resolve where the gain exceeds `level`, for the working set.
            targets = np.clip(2 * gains - level, level, best_gain)
            is_split = (bounds > targets + tolerance) & children.is_valid
            # Once work runs short, each level may use a fixed fraction of the remainder.
            growth = PRICING.level_fraction * (max_work - self.work) / (1 + self.work - start_work)
            ranked = np.argsort(-np.where(is_split, bounds, 0), kind="stable")
            is_split[ranked[max(0, int(growth * len(nodes) / len(children.nodes))) :]] = False
            max_gain = bounds[~is_split].max(initial=max_gain)
            leaves.append((sites[~is_split], gains[~is_split]))
            nodes = np.concatenate(children.nodes[:, is_split])
        sites, gains = map(np.concatenate, zip(*leaves, strict=True))
        return PricedSites(sites, gains, count * max_gain)


class _Children(NamedTuple):
    """The children of n nodes, of shape (count, n, ...), and whether each node can be split."""

    nodes: Array
    is_valid: Array


class _SpaceTree:
    """All centers. A node is a box, which is bisected across its longest side."""

    def __init__(self, gains: BoxGains) -> None:
        self._gains = gains
        self.root = gains.root[None]

    def expand_nodes(self, nodes: Array) -> tuple[Array, Array, Array, _Children]:
        """Return each node's bound, one of its centers, the gain there, and its children."""
        boxes = self._gains.shrink_boxes(nodes)
        bounds, gains, sides = self._gains.bound_gains(boxes)
        midpoints = boxes.mean(axis=1)
        is_divisible = (boxes[:, 0] < midpoints) & (midpoints < boxes[:, 1]) & (sides > 0)
        sides = np.where(is_divisible, sides, 0.0)
        rows = np.arange(len(boxes))
        parts = boxes[None]
        # The overhead of a call dominates for few boxes, so those are bisected repeatedly.
        for _ in range(1 if len(boxes) > PRICING.few_box_count else PRICING.bisection_count):
            axes = sides.argmax(axis=1)
            sides[rows, axes] /= 2
            cuts = (parts[:, rows, 0, axes] + parts[:, rows, 1, axes]) / 2
            lower, upper = parts.copy(), parts.copy()
            lower[:, rows, 1, axes] = upper[:, rows, 0, axes] = cuts
            parts = np.concatenate([lower, upper])
        return bounds, midpoints, gains, _Children(parts, is_divisible.any(axis=1))


class _SiteTree:
    """Listed sites. A node is an index into a binary heap of their bounding boxes."""

    def __init__(self, gains: BoxGains, sites: Array) -> None:
        self._gains = gains
        self.root = np.ones(1, np.int64)
        order = order_spatially(sites)
        self._leaf_count = 1 << (len(sites) - 1).bit_length()
        leaves = sites[order[np.arange(self._leaf_count) * len(sites) // self._leaf_count]]
        self._boxes = np.empty((2 * self._leaf_count, 2, sites.shape[1]))
        self._boxes[self._leaf_count :] = leaves[:, None]
        for count in self._leaf_count >> np.arange(1, self._leaf_count.bit_length()):
            left, right = (self._boxes[2 * count + side : 4 * count : 2] for side in (0, 1))
            np.minimum(left[:, 0], right[:, 0], out=self._boxes[count : 2 * count, 0])
            np.maximum(left[:, 1], right[:, 1], out=self._boxes[count : 2 * count, 1])

    def expand_nodes(self, nodes: Array) -> tuple[Array, Array, Array, _Children]:
        """See `_SpaceTree.expand_nodes`. The nodes must have the same depth."""
        boxes = self._boxes[nodes]
        span = self._leaf_count >> (int(nodes[0]).bit_length() - 1)
        sites = self._boxes[nodes * span + span // 2, 0]
        is_divisible = (boxes[:, 0] < boxes[:, 1]).any(axis=1)
        gains = self._gains.bound_site_gains(sites)
        bounds = gains.copy()
        bounds[is_divisible] = self._gains.bound_gains(boxes[is_divisible])[0]
        return bounds, sites, gains, _Children(np.stack([2 * nodes, 2 * nodes + 1]), is_divisible)
