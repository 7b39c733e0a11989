"""Replace the assignment of a fit by that of other data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pithset.data.groups import divide_or_zero, sum_by_label
from pithset.data.items import Items
from pithset.inputs.batches import Source
from pithset.inputs.capacities import read_demands
from pithset.inputs.dataset import Dataset
from pithset.metrics.missing import MissingMetric
from pithset.objectives.capacities import LoadLimits
from pithset.objectives.penalties import exceeds_distance
from pithset.results import source_passes
from pithset.results.assignment import Assigner, Assignment, Totals
from pithset.results.fit_state import FitState
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

type LabelCallback[Fit] = Callable[[Fit], None]

# A fit refers to data up to this size, on which a report can then evaluate a baseline.
MAX_RETAINED_COORDINATES = 10_000_000


def assign_source[Fit: FitState](
    fit: Fit, source: Source, on_labels: LabelCallback[Fit] | None = None, demand: Any = None
) -> Fit:
    """Assign the items of `source` to the centers of `fit`. `on_labels` sees each batch."""
    limits = _get_load_limits(fit)
    # The outlier fraction matters only where the radius alone does not reproduce the fit.
    uses_fraction = limits is not None or fit._min_outlier_cost <= fit.radius
    assigner = fit._create_assigner(fit._outliers if uses_fraction else 0.0)
    unsupported = source_passes.find_joint_cost(source, assigner.objective)
    unsupported = unsupported if limits is None else "a fit with capacities or min_loads"
    if source.should_stream(unsupported if demand is None else "demand"):
        return _assign_batches(fit, source, assigner, on_labels)[0]
    dataset = assigner.read_batch(source.load_batch())
    if dataset.coreset is not None:
        dataset.coreset.check_problem(len(fit.centers), fit.objective, fit._outliers)
    demands = read_demands(dataset, demand, fit._outliers)
    if demands is None and fit._demand_loads is not None and limits is not None:
        raise InputError("the fit's load limits apply to the demand, so assign requires demand")
    if demands is None and fit.min_loads is None and not dataset.items.weights.any():
        assignment = fit._create_assigner(0.0).assign_items(dataset)
    elif limits is None:
        assignment = assigner.assign_items(dataset)
    else:
        assignment = assigner.assign_within_limits(dataset, limits, demands)
    fit = _replace_assignment(fit, dataset, assignment)
    if demands is not None:
        fit = replace_demands(fit, demands)
    if on_labels is not None:
        on_labels(fit)
    return fit


def _get_load_limits(fit: FitState) -> LoadLimits | None:
    """Return the limits of the centers of `fit`, or None if it has none."""
    if fit.capacities is None and fit.min_loads is None:
        return None
    return LoadLimits(
        np.zeros(len(fit.centers)) if fit.min_loads is None else fit.min_loads,
        np.full(len(fit.centers), np.inf) if fit.capacities is None else fit.capacities,
    )


def assign_to_labels[Fit: FitState](fit: Fit, dataset: Dataset, labels: Array) -> Fit:
    """Assign `dataset` to the centers of `fit` by `labels`, in which -1 selects the nearest."""
    assignment = fit._create_assigner(fit._outliers).assign_to_labels(dataset, labels)
    return _replace_assignment(fit, dataset, assignment)


def replace_demands[Fit: FitState](fit: Fit, demands: Array) -> Fit:
    """Return `fit` with the loads of these `demands`, of which there is one per item."""
    loads = sum_by_label(fit.labels, demands, len(fit.centers))
    return replace(fit, _demands=demands.copy(), _demand_loads=loads)


def complete_streamed_fit[Fit: FitState](
    fit: Fit, source: Source, on_labels: LabelCallback[Fit] | None
) -> Fit:
    """Turn a fit on a summary of `source` into a fit on `source`, with its own outliers."""
    fit = replace(fit, radius=np.inf, _min_outlier_cost=0.0)
    fit, assigner, totals = _assign_batches(
        fit, source, fit._create_assigner(fit._outliers), on_labels
    )
    radius = np.inf if assigner.selection is None else assigner.selection.radius
    return replace(fit, radius=radius, _min_outlier_cost=totals.min_outlier_cost)


def detach_metric[Fit: FitState](fit: Fit) -> Fit:
    """Return `fit` without its `Matrix` or `Graph`, as it would be loaded from a file."""
    metric = fit._metric
    missing = MissingMetric(metric.name, metric.fingerprint, metric.unit, metric.is_geographic)
    return replace(fit, _metric=missing, _data=None)


def _assign_batches[Fit: FitState](
    fit: Fit, source: Source, assigner: Assigner, on_labels: LabelCallback[Fit] | None
) -> tuple[Fit, Assigner, Totals]:
    """Assign `source` in passes. Also return the assigner with its selection, and the totals."""

    def report_batch(dataset: Dataset, assignment: Assignment) -> None:
        assert on_labels is not None
        on_labels(_replace_assignment(fit, dataset, assignment))

    on_batch = None if on_labels is None else report_batch
    if on_batch is not None:  # The callback must run in this process, and in row order.
        source = source.get_local_source()
    (assigner,) = source_passes.select_source_outliers(source, [assigner])
    totals = source_passes.compute_source_totals(source, assigner, on_batch)
    fields = get_item_fields(None, None) | get_total_fields(totals, fit._unit_cost)
    ties = assigner.selection.ties if assigner.selection else ()
    if columns := source.label_lazily(assigner.label_batch, [tie.served_count for tie in ties]):
        fields |= zip(("labels", "distances", "ids"), columns, strict=True)
    fields["_data"] = source
    return replace(fit, **fields), assigner, totals


def _replace_assignment[Fit: FitState](fit: Fit, dataset: Dataset, assignment: Assignment) -> Fit:
    fields = get_item_fields(dataset, assignment) | get_total_fields(
        assignment.totals, fit._unit_cost
    )
    fields["service_level"] = compute_service_level(dataset, assignment, fit.max_distance)
    return replace(fit, **fields)


def compute_service_level(
    dataset: Dataset, assignment: Assignment, max_distance: float | None
) -> float | None:
    """Return the fraction of the weight that is served within any `max_distance`."""
    weights = dataset.items.weights
    if max_distance is None or not weights.any():
        return None
    distances = assignment.distances
    if dataset.masses is not None:
        distances = divide_or_zero(distances, dataset.masses)
    is_distant = exceeds_distance(distances, max_distance) | (assignment.labels < 0)
    return float(1 - weights[is_distant].sum() / weights.sum())


def get_item_fields(dataset: Dataset | None, assignment: Assignment | None) -> dict[str, Any]:
    """Return the fields that describe single items; empty ones for streamed data."""
    return {
        "labels": assignment.labels if assignment else np.empty(0, np.int32),
        "distances": assignment.distances if assignment else np.empty(0),
        "snap_distances": dataset and _compute_snap_distances(dataset),
        "ids": dataset and dataset.ids,
        "is_coreset_cost": bool(dataset and dataset.coreset),
        "_row_column": dataset and dataset.row_column,
        "_label_columns": dataset.label_columns if dataset else (),
        "_weights": dataset and _copy_weights(dataset.items),
        "_masses": dataset and dataset.masses,
        "_demands": None,
        "_data": dataset if dataset and _is_retained(dataset.items) else None,
    }


def _copy_weights(items: Items) -> Array | None:
    if items.has_uniform_weights and (items.weights[:1] == 1).all():
        return None
    return items.weights.copy()


def _is_retained(items: Items) -> bool:
    return items.location_count * items.dimension <= MAX_RETAINED_COORDINATES


def _compute_snap_distances(dataset: Dataset) -> Array | None:
    distances = dataset.metric.compute_snap_distances(dataset.items)
    return distances if distances is None or dataset.masses is None else distances * dataset.masses


def get_total_fields(totals: Totals, unit_cost: float) -> dict[str, Any]:
    """Return the fields that aggregate the items, and reset those that describe other data."""
    return {
        "service_cost": unit_cost * totals.cost,
        "reassignment_cost": 0.0,
        "service_level": None,
        "lower_bound": None,
        "_demand_loads": None,
        "_statistics": totals.statistics,
        "_spans": totals.spans,
        "_preview": totals.preview,
    }
