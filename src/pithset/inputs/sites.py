"""Read the sites of `candidates` and `fixed`, by coordinates, index or name."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pithset.data.column_roles import format_names
from pithset.data.labels import (
    INDEX_COLUMN,
    LabelColumns,
    align_series,
    convert_labels,
    find_labels,
    find_site_names,
    is_text,
    name_invalid_row,
)
from pithset.inputs.dataset import Dataset
from pithset.inputs.node_names import has_node_names
from pithset.metrics.indexed import IndexedMetric
from pithset.objectives.sites import find_site_indices
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


@dataclass(frozen=True, eq=False)
class Sites:
    """Valid `locations`, with their ids and names, and the `index` that a Series aligns to."""

    locations: Array
    label_columns: LabelColumns = ()
    index: Any = None

    def get_names(self) -> Array | None:
        """Return the last label column, since a name follows an id, as strings."""
        if not self.label_columns:
            return None
        return convert_labels(self.label_columns[-1][1]).astype(str).astype(object)


class NamedSites(NamedTuple):
    """The `names` of sites at coordinates. Each of `ambiguous_names` identifies no single site."""

    names: Array | None = None
    locations: Array = np.empty((0, 0))
    ambiguous_names: frozenset[str] = frozenset()

    def select_ambiguous_names(self, names: Array | None) -> frozenset[str]:
        """Return those of `names` that identify no single site."""
        return self.ambiguous_names.intersection(() if names is None else names)


def read_site_options(
    dataset: Dataset, candidates: Any, fixed: Any
) -> tuple[Sites | None, Sites | None]:
    """Validate both options. `fixed` may list names of `candidates`, or be empty."""
    named_sites = _get_metric_sites(dataset)
    if candidates is not None:
        candidates = _read_sites(dataset, candidates, "candidates", named_sites)
    if fixed is None or (not isinstance(fixed, Sites) and 0 in np.shape(fixed)):
        return candidates, None
    return candidates, _read_sites(dataset, fixed, "fixed", named_sites or candidates)


def align_site_values(dataset: Dataset, candidates: Sites | None, values: Any, name: str) -> Any:
    """Return `values`, of which there is one per site, in the order of the sites."""
    if sites := candidates or _get_metric_sites(dataset):
        return align_series(values, sites.index, name, sites.label_columns)
    if isinstance(dataset.metric, IndexedMetric):
        return values
    return dataset.align_item_values(values, name)


def list_named_sites(dataset: Dataset, candidates: Any, fixed: Any) -> NamedSites:
    """Return the sites of `fixed` and then of `candidates` that have coordinates and names."""
    names, locations, ambiguous_names = [], [], set[str]()
    if not isinstance(dataset.metric, IndexedMetric):
        for sites in read_site_options(dataset, candidates, fixed)[::-1]:
            if sites is None or (site_names := sites.get_names()) is None:
                continue
            column_name, cells = sites.label_columns[-1]
            # An unnamed index of numbers only has the positions in some other table.
            is_position = column_name == INDEX_COLUMN and not is_text(convert_labels(cells))
            is_repeated = find_labels(site_names, site_names) != np.arange(len(site_names))
            ambiguous_names.update(site_names[is_repeated | is_position])
            names.append(site_names)
            locations.append(sites.locations)
    if not names:
        return NamedSites()
    return NamedSites(np.concatenate(names), np.concatenate(locations), frozenset(ambiguous_names))


def find_center_names(
    dataset: Dataset, candidates: Any, fixed: Any, centers: Array, center_indices: Array | None
) -> Array | None:
    """Return the name of each center, or None if none has one."""
    if sites := _get_metric_sites(dataset):
        return np.asarray(sites.get_names())[centers]
    candidates, fixed = read_site_options(dataset, candidates, fixed)
    names = np.full(len(centers), "", object)
    if candidates and (candidate_names := candidates.get_names()) is not None:
        # A center that is not a candidate has the index -1, which selects the empty name.
        names = np.append(candidate_names, "")[center_indices]
    if fixed and (fixed_names := fixed.get_names()) is not None:
        fixed_indices = find_site_indices(centers.reshape(len(centers), -1), fixed.locations)
        _, slots = np.unique(fixed_indices, return_index=True)
        slots = slots[fixed_indices[slots] >= 0]
        names[slots] = fixed_names[fixed_indices[slots]]
    return names if any(names) else None


def _get_metric_sites(dataset: Dataset) -> Sites | None:
    """Return the sites of a `Matrix` or `Graph`, if they have names."""
    metric = dataset.metric
    if not isinstance(metric, IndexedMetric) or metric.site_names is None:
        return None
    return Sites(metric.get_sites(), (("name", metric.site_names),), metric.site_names)


def _read_sites(dataset: Dataset, values: Any, name: str, named_sites: Sites | None) -> Sites:
    if isinstance(values, Sites):
        with name_invalid_row(values.label_columns):
            locations = dataset.metric.check_centers(
                values.locations, name, dataset.items.dimension
            )
        return Sites(locations, values.label_columns)
    if (
        named_sites
        and (indices := _find_named_sites(dataset, values, name, named_sites)) is not None
    ):
        columns = tuple(
            (key, convert_labels(cells)[indices]) for key, cells in named_sites.label_columns
        )
        return Sites(named_sites.locations[indices], columns, columns[0][1])
    points = dataset.read_sites(values, name)
    index = points.index
    if metric_sites := _get_metric_sites(dataset):
        index = metric_sites.index[points.rows[:, 0]]
    return Sites(points.rows, points.label_columns, index)


def _find_named_sites(dataset: Dataset, values: Any, name: str, sites: Sites) -> Array | None:
    """Return the indices in `sites` if `values` are names, and None if they are locations."""
    if not sites.label_columns or np.ndim(values) > 1:
        return None
    labels = np.atleast_1d(np.asarray(values, object))
    matches = {key: find_labels(labels, cells) for key, cells in sites.label_columns}
    if has_node_names(dataset.metric):
        # Text names a candidate if it can. Other names are those of nodes.
        complete_matches = (indices for indices in matches.values() if (indices >= 0).all())
        return next(complete_matches, None) if is_text(labels) else None
    if is_text(labels):
        _, cells = max(sites.label_columns, key=lambda column: (matches[column[0]] >= 0).sum())
        return find_site_names(labels, cells, name)
    indices = matches[sites.label_columns[0][0]]
    if not isinstance(dataset.metric, IndexedMetric) or (indices < 0).any():
        return None
    # Sites can have numbers as names, which may also be valid indices.
    if (labels != indices).any() and np.isin(labels, range(len(sites.locations))).all():
        raise InputError(
            f"{name} lists {format_names(labels)}, which may be site names or site indices; pass "
            f"the names as strings: {format_names(labels.astype(str))} for the former, or "
            f"{format_names(np.asarray(sites.get_names())[labels.astype(int)])} for the latter"
        )
    return indices
