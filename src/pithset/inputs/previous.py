"""Match the centers and the items of an earlier fit to those of other data."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pithset.data.column_roles import Columns, format_names
from pithset.data.groups import find_rows
from pithset.data.items import Items
from pithset.data.labels import INDEX_COLUMN, LabelColumns, convert_labels, find_labels
from pithset.inputs.dataset import Dataset
from pithset.inputs.planning import check_non_negative_number
from pithset.inputs.sites import NamedSites
from pithset.metrics.indexed import IndexedMetric
from pithset.objectives.penalized import replace_penalties
from pithset.objectives.penalties import Penalties
from pithset.objectives.problem import Problem
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_DISTANCE_TOLERANCE = 1e-4  # Relative; covers the rounding of float32.
_MAX_CHANGED_FRACTION = 0.05  # Of the items that match by position, those that may have moved.


@dataclass(frozen=True, eq=False)
class ItemKeys:
    """The columns that may identify `count` items, in order of preference."""

    count: int
    columns: LabelColumns

    @classmethod
    def from_labels(
        cls, count: int, ids: Any, row_column: tuple[str, Array] | None, columns: LabelColumns
    ) -> ItemKeys:
        """Collect the keys from the fields that a `Dataset` and a fit have in common."""
        keys = [] if ids is None else [("id", ids)]
        return cls(count, (*keys, *([] if row_column is None else [row_column]), *columns))

    def find_shared_keys(self, previous: ItemKeys) -> tuple[Any, Any] | None:
        """Return the keys of these and the `previous` items, or None if they have only positions.

        The key is the first column of distinct values that both have, or else the pandas index. An
        index that one side lacks is its positions.
        """
        own_keys, previous_keys = dict(self.columns[::-1]), dict(previous.columns[::-1])
        for name, cells in self.columns:
            is_shared = name != INDEX_COLUMN and name in previous_keys
            if is_shared and _are_distinct(cells) and _are_distinct(previous_keys[name]):
                return cells, previous_keys[name]
        if INDEX_COLUMN not in own_keys | previous_keys:
            return None
        index = own_keys.get(INDEX_COLUMN, np.arange(self.count))
        previous_index = previous_keys.get(INDEX_COLUMN, np.arange(previous.count))
        if not (_are_distinct(index) and _are_distinct(previous_index)):
            raise InputError(
                "the items cannot be matched to those of previous, because an index repeats a "
                "label; use a unique index or id column"
            )
        return index, previous_index

    def find_previous_rows(self, previous: ItemKeys) -> Array:
        """Return the row of each item in `previous`, or -1 for a new item."""
        if previous.count and (keys := self.find_shared_keys(previous)) is not None:
            return find_labels(*keys)
        positions = np.arange(self.count)
        return np.where(positions < previous.count, positions, -1)

    def check_overlap(self, previous: ItemKeys, previous_rows: Array) -> None:
        """Raise if `previous_rows`, the result of `find_previous_rows`, matches no item."""
        if (previous_rows < 0).all() and (keys := self.find_shared_keys(previous)) is not None:
            own_keys, previous_keys = (format_names(convert_labels(cells)) for cells in keys)
            raise InputError(
                f"no item matches an item of previous: the data have {own_keys}, and previous has "
                f"{previous_keys}; use the same ids or names in both"
            )


@dataclass(frozen=True, eq=False)
class PreviousFit:
    """The fields of an earlier `Clustering` that re-planning needs."""

    centers: Array
    names: Array | None
    columns: Columns | None
    labels: Array  # Empty if the fit was streamed.
    distances: Array
    keys: ItemKeys
    ambiguous_names: frozenset[str]  # Those of `names` that identify no single site.

    def check_positions(self, keys: ItemKeys, rows: Array, distances: Array) -> None:
        """Raise if items without keys were inserted or deleted, so that their positions shifted.

        `distances` are those of the items `rows` to their previous centers.
        """
        if keys.count == self.keys.count or keys.find_shared_keys(self.keys) is not None:
            return
        changed_count = np.count_nonzero(
            ~np.isclose(distances, self.distances[rows], _DISTANCE_TOLERANCE, 0)
        )
        if changed_count > _MAX_CHANGED_FRACTION * len(rows):
            raise InputError(
                f"the data have {keys.count:,} items and previous has {self.keys.count:,}, and "
                f"{changed_count:,} differ at the same position; give both an id column or index"
            )

    def relocate_named_centers(self, centers: Array, sites: NamedSites) -> Array:
        """Return `centers`, of this fit, with each at the one of `sites` that has its name."""
        if self.names is None or sites.names is None:
            return centers
        indices = find_labels(self.names, sites.names)
        excluded_names = {"", *self.ambiguous_names, *sites.ambiguous_names}
        is_matched = (indices >= 0) & [name not in excluded_names for name in self.names]
        return np.where(is_matched[:, None], sites.locations[indices], centers)

    def find_site_indices(self, site_names: Array | None) -> Array:
        """Return the centers, which are sites, as indices in `site_names`; -1 where absent."""
        if site_names is None or self.names is None:
            return self.centers
        return find_labels(self.names, site_names)


class PreviousPlan(NamedTuple):
    """The centers of an earlier fit, in the form of a dataset, and the labels of its items."""

    centers: Array
    labels: Array


def read_previous(
    dataset: Dataset, previous: PreviousFit | None, reassignment_cost: Any, sites: NamedSites
) -> PreviousPlan | None:
    """Validate both options, and match `previous` to `dataset` and to the named `sites`."""
    if check_non_negative_number(reassignment_cost, "reassignment_cost"):
        if previous is None:
            raise InputError(f"reassignment_cost={reassignment_cost!r} requires previous")
        if len(previous.labels) == 0:
            raise InputError(
                "reassignment_cost requires the labels of previous, which a streamed fit does not "
                "keep; assign the earlier data to it in memory first"
            )
    if previous is None:
        return None
    metric = dataset.metric
    if isinstance(metric, IndexedMetric) != (previous.centers.ndim == 1):
        kind = "site indices" if previous.centers.ndim == 1 else "coordinates"
        raise InputError(
            f"the centers of previous are {kind}, which do not suit metric={metric.name!r}"
        )
    is_valid = np.ones(len(previous.centers), np.bool_)
    if isinstance(metric, IndexedMetric):
        centers = previous.find_site_indices(metric.site_names)[:, None]
        is_valid = (centers[:, 0] >= 0) & (centers[:, 0] < metric.shape[1])
    else:
        centers = dataset.parse_sites(previous.centers, "previous", previous.columns)
        # Parsing may normalize a valid center again, which must not count as a move.
        if np.allclose(centers, previous.centers, rtol=1e-14, atol=0):
            centers = previous.centers
    keys = ItemKeys.from_labels(
        len(dataset.items), dataset.ids, dataset.row_column, dataset.label_columns
    )
    previous_rows = keys.find_previous_rows(previous.keys)
    labels = np.append(previous.labels, np.int32(-1))[previous_rows]
    if reassignment_cost:
        keys.check_overlap(previous.keys, previous_rows)
    rows = np.flatnonzero(np.append(is_valid, False)[labels])
    if reassignment_cost and dataset.items.is_certain and len(rows):
        distances = metric.compute_assigned_distances(
            dataset.items.locations[rows], labels[rows], centers
        )
        previous.check_positions(keys, rows, distances)
    return PreviousPlan(previous.relocate_named_centers(centers, sites), labels)


def apply_previous_plan(
    problem: Problem, items: Items, plan: PreviousPlan, reassignment_cost: float
) -> tuple[Problem, Items]:
    """Return the problem that starts from `plan` and penalizes reassignments, and its items."""
    problem = replace(problem, start=_select_start_centers(problem, items, plan.centers))
    if not reassignment_cost:
        return problem, items
    penalties = replace(
        problem.objective.penalties or Penalties(),
        previous_centers=plan.centers,
        reassignment_cost=reassignment_cost,
    )
    # Centers at one location are interchangeable, so their items get the first one's label.
    first_labels = np.append(find_rows(plan.centers, plan.centers), -1).astype(np.int32)
    return (
        replace(problem, objective=replace_penalties(problem.objective, penalties)),
        items.replace_attributes(previous_labels=first_labels[plan.labels]),
    )


def _select_start_centers(problem: Problem, items: Items, centers: Array) -> Array | None:
    """Return the fixed centers, followed by the allowed centers that are nearest to `centers`."""
    metric = problem.objective.metric
    fixed = centers[:0] if problem.fixed is None else problem.fixed
    centers = centers[find_rows(centers, fixed) < 0]
    if (sites := problem.objective.get_sites(items)) is not None and len(centers):
        indices = find_rows(centers, sites)
        if not isinstance(metric, IndexedMetric) and (is_absent := indices < 0).any():
            absent = Items.from_points(centers[is_absent])
            indices[is_absent] = metric.find_nearest_centers(absent, sites)[0]
        centers = sites[indices[indices >= 0]]
    start = np.concatenate([fixed, centers])
    is_kept = find_rows(start, start) == np.arange(len(start))
    is_kept[: len(fixed)] = True
    return start[is_kept] if len(start) else None


def _are_distinct(cells: Any) -> bool:
    return bool((find_labels(cells, cells) == np.arange(len(cells))).all())
