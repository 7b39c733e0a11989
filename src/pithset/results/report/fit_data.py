"""Find the items of a fit, as far as they are available, and a sample of them to draw."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pithset.data.groups import divide_or_zero, select_spaced_indices
from pithset.data.items import Items
from pithset.data.labels import LabelColumns, convert_labels
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Dataset
from pithset.metrics.missing import MissingMetric
from pithset.results.fit_state import FitState
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_MAX_SAMPLE_ITEMS = 10_000  # A browser redraws this many markers without a noticeable delay.
_MAX_SAMPLE_COORDINATES = 500_000  # Bounds the time of the principal components.
_DISTANCE_TOLERANCE = 1e-3  # Relative to the sample's maximum; covers float32 on the sphere.
_MEDOID_TOLERANCE = 1e-6  # A medoid's distance to itself, relative to the fit's maximum.
_MIN_DISTANCE_TOLERANCE = 1e-6  # Absolute; covers a distance of 0 that is computed with rounding.


class Sample(NamedTuple):
    """Evenly spaced items, with their labels and their distances given that they exist."""

    items: Items
    labels: Array
    distances: Array
    rows: Array | None  # The row of each item in the data, if that is known.


@dataclass(frozen=True, eq=False)
class FitData:
    """A fit with its items: in memory as `dataset`, streamed as `source`, or neither."""

    fit: FitState
    dataset: Dataset | None
    source: Source | None
    sample: Sample | None

    def get_schema_dataset(self) -> Dataset:
        """Return a dataset that has the metric and the columns of the items."""
        if self.dataset is not None:
            return self.dataset
        fit = self.fit
        points = Items.from_points(fit.centers.reshape(len(fit.centers), -1))
        return Dataset(points, fit._metric, fit.columns)


def read_fit_data(fit: FitState, source: Source | None) -> FitData:
    """Return `fit` with the items of `source` or, by default, those to which it refers."""
    data = fit._data if source is None else source
    if isinstance(data, Source) and not has_labels(fit):
        return FitData(fit, None, data, read_preview(fit))
    if isinstance(data, Source):
        data.should_stream("the report of a fit with labels")  # Raises for Dask input.
        data = fit._create_assigner(0.0).read_batch(data.load_batch())
    if data is not None:
        if fit._weights is not None and len(fit._weights) == len(data.items):
            data = replace(data, items=data.items.replace_weights(fit._weights))
        if (sample := draw_matching_sample(fit, data)) is not None:
            return FitData(fit, data, None, sample)
        if source is not None:
            raise InputError(
                f"data must be the {len(fit.labels):,} items of the fit, in the same order; got "
                f"{len(data.items):,} items with other distances or weights. To report on other "
                "data, call assign first"
            )
    # The caller may have modified the data since the fit, but the preview is a copy.
    return FitData(fit, None, None, read_preview(fit))


def has_labels(fit: FitState) -> bool:
    """Return whether `fit` has the label of each item in memory, unlike a streamed fit."""
    return isinstance(fit.labels, np.ndarray) and len(fit.labels) > 0


def draw_matching_sample(fit: FitState, dataset: Dataset) -> Sample | None:
    """Return a sample of `dataset`, or None unless its distances and weight are those of `fit`."""
    items = dataset.items
    total_weight = fit._statistics.loads.sum()
    if len(items) != len(fit.labels) or not np.isclose(items.weights.sum(), total_weight, atol=0):
        return None
    coordinate_count = items.location_count * items.dimension
    stride = max(1, len(items) / _MAX_SAMPLE_ITEMS, coordinate_count / _MAX_SAMPLE_COORDINATES)
    rows = select_spaced_indices(len(items), min(stride, len(items)))
    masses = None if dataset.masses is None else dataset.masses[rows]
    part = Dataset(items.take(rows), dataset.metric, dataset.columns, masses=masses)
    labels = fit.labels[rows]
    distances = fit._create_assigner(0.0).compute_label_distances(part, labels)
    is_compared = (labels >= 0) & np.isfinite(distances)
    expected = distances[is_compared] * (1 if masses is None else masses[is_compared])
    tolerance = _DISTANCE_TOLERANCE * expected.max(initial=0) + _MIN_DISTANCE_TOLERANCE
    if not np.allclose(fit.distances[rows][is_compared], expected, 0, tolerance):
        return None
    return Sample(part.items, labels, distances, rows)


def read_preview(fit: FitState) -> Sample | None:
    """Return the sample that `fit` keeps for plotting, if it has one."""
    if fit._preview is None or isinstance(fit._metric, MissingMetric):
        return None
    items, labels = fit._preview
    masses = None if items.is_certain else np.ones(len(items))
    dataset = Dataset(items, fit._metric, fit.columns, masses=masses)
    distances = fit._create_assigner(0.0).compute_label_distances(dataset, labels)
    return Sample(items, labels, distances, None)


def get_item_demands(fit: FitState) -> Array | None:
    """Return each item's demand, by default its weight; None if an older file did not store it."""
    if fit._demands is not None:
        return fit._demands
    if fit._demand_loads is not None:
        return None
    if fit._weights is not None:
        return fit._weights
    has_unit_weights = np.array_equal(fit._statistics.counts, fit._statistics.loads)
    return np.ones(len(fit.labels)) if has_unit_weights else None


def get_item_distances(fit: FitState) -> Array:
    """Return each item's distance to its center, given that the item exists."""
    return fit.distances if fit._masses is None else divide_or_zero(fit.distances, fit._masses)


def get_item_keys(fit: FitState) -> LabelColumns:
    """Return the columns that identify the items of a fit with labels. A name comes last."""
    ids = () if fit.ids is None else (("id", fit.ids),)
    return (*ids, *fit._label_columns)


def get_item_names(fit: FitState, rows: Array) -> Array | None:
    """Return the names or ids of the items in `rows`, or None if they have neither."""
    if not (keys := get_item_keys(fit)):
        return None
    return convert_labels(keys[-1][1])[rows].astype(str).astype(object)


def find_medoid_names(fit: FitState) -> Array | None:
    """Return the name of the item that each center is, or "". It is None without such items."""
    indices = fit.center_indices
    if indices is None or fit.centers.ndim == 1 or fit._masses is not None or not has_labels(fit):
        return None
    # The indices may refer to candidates, vertices or other data, so each item is checked.
    rows = np.clip(indices, 0, len(fit.labels) - 1)
    tolerance = _MEDOID_TOLERANCE * fit._statistics.ranges[:-1, 1].max(initial=0.0)
    is_medoid = (fit.labels[rows] == np.arange(len(rows))) & (fit.distances[rows] <= tolerance)
    names = get_item_names(fit, rows)
    return None if names is None else np.where(is_medoid, names, "")
