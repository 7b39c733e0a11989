"""Restrict an objective's centers to a list of sites, or to the locations of the data."""

import numpy as np

from pithset.data.groups import find_smallest_columns, split_by_label
from pithset.data.items import Items
from pithset.metrics.base import Region, split_matrix_rows
from pithset.metrics.range_search import Pairs
from pithset.objectives.base import Objective
from pithset.objectives.kmedian import draw_locations
from pithset.runtime.kernels import Array
from pithset.runtime.threads import map_tasks

_TRIAL_COUNT = 20  # Sites that one refit evaluates for each cluster.
_MAX_SITE_RANK = 48  # The best site is usually among this many nearest to a free median.
_MAX_CHUNK_CELLS = 4_000_000  # Bounds the memory of a chunk's locations and cost matrix.
# The current centers and the other sites in a region of a `NarrowedObjective`.
_REGION_CENTER_COUNT = 24
_REGION_SITE_COUNT = 320
_MIN_REGION_CLUSTER_COUNT = 6  # A region has at least as many sites as this many average clusters.


class DiscreteObjective(Objective):
    """The objective `base`, with each center restricted to one of `listed_sites`.

    If `listed_sites` is None, the sites are the locations of the items that each method receives.
    """

    def __init__(
        self, base: Objective, listed_sites: Array | None, sites_include_locations: bool
    ) -> None:
        super().__init__(base.metric)
        self._base = base
        self.listed_sites = listed_sites
        self.sites_include_locations = sites_include_locations
        self.name = base.name
        self.power = base.power
        self.penalties = base.penalties

    @property
    def base(self) -> Objective:
        return self._base

    def compute_cost_matrix(self, items: Items, centers: Array) -> Array:
        return self.base.compute_cost_matrix(items, centers)

    def find_nearest_centers(self, items: Items, centers: Array) -> tuple[Array, Array]:
        return self.base.find_nearest_centers(items, centers)

    def compute_assigned_costs(self, items: Items, labels: Array, centers: Array) -> Array:
        return self.base.compute_assigned_costs(items, labels, centers)

    def find_near_costs(self, items: Items, sites: Array, k: int, depth: int) -> Pairs | None:
        return self.base.find_near_costs(items, sites, k, depth)

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        return self.base.find_regions(items, sites, k, depth)

    def get_sites(self, items: Items) -> Array:
        return items.locations if self.listed_sites is None else self.listed_sites

    def get_site_items(self, items: Items) -> Items:
        if self.listed_sites is None and items.is_certain:
            return items
        return Items.from_points(self.get_sites(items))

    def get_relaxation(self) -> Objective | None:
        has_nearby_sites = self.metric.has_free_centers and self.sites_include_locations
        return self.base if has_nearby_sites and self.penalties is None else None

    def narrow_sites(
        self, items: Items, centers: Array, site_count: int, rng: np.random.Generator
    ) -> Objective:
        # In high dimension only the most central points make good medoids, and a sample of the
        # data would lack them. A large cluster may need several centers, so it keeps more sites.
        sites = self.get_site_items(items)
        selected = []
        site_labels, distances = self.metric.find_nearest_centers(sites, centers)
        for nearby in split_by_label(site_labels, len(centers)):
            count = int(site_count / 2 * (1 / len(centers) + len(nearby) / len(sites)))
            if count < len(nearby):
                selected.append(rng.choice(nearby, 2 + 100 // len(centers)))
                nearby = nearby[np.argpartition(distances[nearby], count)[:count]]
            selected.append(nearby)
        distinct = Items.from_points(
            sites.take(np.concatenate(selected)).locations
        ).merge_duplicates()
        return NarrowedObjective(self.base, distinct.locations, centers)

    def initialize_centers(self, items: Items, indices: Array, rng: np.random.Generator) -> Array:
        if self.sites_include_locations:
            return draw_locations(items, indices, rng)
        sites = self.get_sites(items)
        return np.asarray(sites[self.find_nearest_centers(items.take(indices), sites)[0]])

    def refine_proposals(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        if not self.metric.has_free_centers:
            return centers
        medians = Items.from_points(self.base.refine_proposals(items, labels, centers, rng))
        sites = self.get_sites(items)
        return np.asarray(sites[self.metric.find_nearest_centers(medians, sites)[0]])

    def refit_centers(
        self, items: Items, labels: Array, centers: Array, rng: np.random.Generator
    ) -> Array:
        """Try sites around each cluster's median, at ranks spread evenly on a log scale."""
        sites = self.get_sites(items)
        medians = centers
        for _ in range(2):
            medians = self.base.refine_proposals(items, labels, medians, rng)
        site_labels, distances = self.metric.assign_sites(medians, sites)
        site_groups = split_by_label(site_labels, len(centers))
        clusters = split_by_label(labels, len(centers))
        strata = (np.arange(_TRIAL_COUNT) + rng.random((len(centers), _TRIAL_COUNT))) / _TRIAL_COUNT

        def find_best_site(label: int) -> Array:
            nearby = site_groups[label]
            if len(nearby) == 0 or len(clusters[label]) == 0:
                return np.asarray(centers[label])
            if self.metric.has_free_centers and len(nearby) > _MAX_SITE_RANK:
                nearby = nearby[np.argpartition(distances[nearby], _MAX_SITE_RANK)[:_MAX_SITE_RANK]]
            if len(nearby) > _TRIAL_COUNT:
                ranks = np.unique(((len(nearby) + 1) ** strata[label]).astype(np.int64) - 1)
                nearby = nearby[np.argsort(distances[nearby])[np.minimum(ranks, len(nearby) - 1)]]
            trials = np.concatenate([centers[label : label + 1], sites[nearby]])
            return np.asarray(trials[self._sum_costs(items, clusters[label], trials).argmin()])

        return np.array(map_tasks(find_best_site, range(len(centers))))

    def _sum_costs(self, items: Items, rows: Array, centers: Array) -> Array:
        """Return the weighted cost of the items in `rows` at each of `centers`."""
        totals = np.zeros(len(centers))
        rows = rows[items.weights[rows] > 0]
        cells_per_item = items.mean_support_size * (items.dimension + len(centers))
        chunk_size = max(1, int(_MAX_CHUNK_CELLS / cells_per_item))
        for start in range(0, len(rows), chunk_size):
            chunk = items.take(rows[start : start + chunk_size])
            totals += chunk.weights @ self.compute_cost_matrix(chunk, centers)
        return totals


class NarrowedObjective(DiscreteObjective):
    """`base` with sites that lie around the `anchors`, which are good free centers."""

    is_narrowed = True

    def __init__(self, base: Objective, sites: Array, anchors: Array) -> None:
        super().__init__(base, sites, sites_include_locations=False)
        self._anchors = anchors

    def find_regions(self, items: Items, sites: Array, k: int, depth: int) -> list[Region]:
        """Return one region per anchor, with its items, its own sites and the nearest others.

        This may omit sites that an item needs, which only makes a search overestimate its cost.
        """
        anchors = self._anchors
        site_count = max(_REGION_SITE_COUNT, _MIN_REGION_CLUSTER_COUNT * len(sites) // len(anchors))
        if len(sites) - k <= 2 * site_count:
            return super().find_regions(items, sites, k, depth)
        owners = self.metric.assign_sites(anchors, sites)[0]

        def select_sites(rows: slice) -> Array:
            distances = self.metric.compute_distance_matrix(anchors[rows], sites)
            is_own = owners == np.arange(rows.start, rows.stop)[:, None]
            distances[is_own] -= distances[is_own].max(initial=0)
            centers = find_smallest_columns(distances[:, :k], _REGION_CENTER_COUNT)
            others = k + find_smallest_columns(distances[:, k:], site_count)
            return np.sort(np.hstack([centers, others]))

        chunks = self.metric.split_cost_matrix_rows(Items.from_points(anchors), len(sites))
        clusters = split_by_label(self.find_nearest_centers(items, anchors)[0], len(anchors))
        selected = np.concatenate(map_tasks(select_sites, chunks))
        row_work = self.metric.estimate_work(items, selected.shape[1])
        return [
            Region(rows[chunk], columns)
            for rows, columns in zip(clusters, selected, strict=True)
            for chunk in split_matrix_rows(len(rows), row_work, items.dimension)
        ]
