"""Convert a baseline in any form to a fit of the same problem, and compare the two fits."""

import math
import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pithset.data.column_roles import format_names
from pithset.data.groups import find_rows
from pithset.inputs.previous import read_previous
from pithset.inputs.sites import NamedSites
from pithset.inputs.sources import MemorySource
from pithset.results.comparison import Comparison, compare_fits
from pithset.results.fit_state import FitState, read_previous_fit
from pithset.results.fit_updates import (
    MAX_RETAINED_COORDINATES,
    assign_source,
    assign_to_labels,
    get_item_fields,
    replace_demands,
)
from pithset.results.report.baseline_tables import BaselinePlan, read_baseline_plan
from pithset.results.report.fit_data import FitData, draw_matching_sample, has_labels
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_ROUNDING_ULPS = 8
_WEIGHT_TOLERANCE = 1e-9  # Relative; covers the order of summation.


@dataclass(frozen=True, eq=False)
class Baseline:
    """The current state as a `fit`, and the changes from it."""

    fit: FitState
    comparison: Comparison
    description: str
    has_item_changes: bool  # False if either fit was streamed.
    is_comparable: bool = True  # Whether both costs are for the same items and prices.


def read_baseline(data: FitData, baseline: Any) -> Baseline:
    """Validate the parameter `baseline`, and evaluate it on `data`."""
    if data.fit._spans is not None:
        raise InputError(f"a fit of lines accepts no baseline; got a {type(baseline).__name__}")
    if isinstance(baseline, str | os.PathLike):
        raise InputError(
            f"baseline must be a fit, a table or a list of sites; got {baseline!r}. Read a saved "
            "fit with pithset.load"
        )
    has_items = data.dataset is not None or data.source is not None
    if isinstance(baseline, FitState):
        return _read_baseline_fit(data, baseline, has_items)
    if not has_items:
        raise InputError(
            "a baseline of sites or assignments requires data, because the fit was loaded, has "
            f"more than {MAX_RETAINED_COORDINATES:,} coordinates, or its data were modified"
        )
    return _evaluate_plan(data, read_baseline_plan(data, baseline))


def _read_baseline_fit(data: FitData, baseline: FitState, has_items: bool) -> Baseline:
    """Use `baseline` as it is if it solves the same problem, and otherwise evaluate it again."""
    fit = data.fit
    previous = read_previous_fit(baseline, "baseline")
    if fit.centers.shape[1:] != baseline.centers.shape[1:]:
        raise InputError(
            f"baseline has centers of shape {baseline.centers.shape}, which cannot be compared "
            f"with those of shape {fit.centers.shape}"
        )
    is_comparable = _has_same_problem(fit, baseline)
    if is_comparable and data.dataset is not None and has_labels(baseline):
        is_comparable = baseline.columns == fit.columns and (
            draw_matching_sample(baseline, data.dataset) is not None
        )
    if is_comparable or not has_items:
        description = "an earlier fit"
        if not is_comparable:
            description += " with other clients or prices, so the costs are not comparable"
        baseline = replace(baseline, reassignment_cost=0.0)
        return _compare_with(fit, baseline, description, None, is_comparable)
    earlier = read_previous(data.get_schema_dataset(), previous, 0.0, NamedSites())
    assert earlier is not None
    if baseline.centers.ndim == 1 and (is_absent := earlier.centers[:, 0] < 0).any():
        names = baseline.centers if baseline.names is None else baseline.names
        raise InputError(
            f"baseline has the sites {format_names(names[is_absent])}; the data do not"
        )
    labels = earlier.labels if data.dataset is not None and has_labels(baseline) else None
    description = "an earlier fit, evaluated on the clients and prices of this plan"
    plan = BaselinePlan(earlier.centers, baseline.names, labels, description)
    result = _evaluate_plan(data, plan, baseline.opening_cost)
    if labels is not None:
        rows = np.flatnonzero(labels >= 0)
        keys = read_previous_fit(fit).keys
        previous.check_positions(keys, rows, result.fit.distances[rows])
    return result


def _has_same_problem(fit: FitState, baseline: FitState) -> bool:
    def describe_problem(state: FitState) -> tuple[Any, ...]:
        return (
            state.objective,
            state.metric,
            state._metric.fingerprint,
            state._unit_cost,
            state._outliers,
            state.radius if state.objective == "covering" else None,
            state.opening_cost > 0,
            state._demand_loads is None,
            state._statistics.counts.sum(),
        )

    weights = [state._statistics.loads.sum() for state in (fit, baseline)]
    return describe_problem(fit) == describe_problem(baseline) and math.isclose(
        weights[0], weights[1], rel_tol=_WEIGHT_TOLERANCE
    )


def _evaluate_plan(data: FitData, plan: BaselinePlan, saved_opening_cost: float = 0.0) -> Baseline:
    """Assign the items of `data` as in `plan`, under the objective and prices of their fit."""
    fit = data.fit
    plan = plan._replace(centers=_restore_kept_centers(data, plan.centers))
    baseline = replace(
        fit,
        centers=data.get_schema_dataset().metric.export_centers(plan.centers),
        names=plan.names,
        _ambiguous_names=fit._ambiguous_names | _find_repeated_names(plan.names),
        center_indices=None,
        capacities=None,
        min_loads=None,
        opening_cost=_compute_opening_cost(fit, plan, saved_opening_cost),
        radius=fit.radius if fit.objective == "covering" else np.inf,
        _min_outlier_cost=0.0,
        _demand_loads=None,
    )
    if plan.labels is None:
        baseline = assign_source(baseline, data.source or MemorySource(data.dataset))
    else:
        assert data.dataset is not None
        baseline = assign_to_labels(baseline, data.dataset, plan.labels)
    if fit._demands is not None:
        baseline = replace_demands(baseline, fit._demands)
    description = plan.description
    if plan.labels is None:
        description += ", with each client at its nearest site"
        description += "" if fit.capacities is None else ", regardless of capacity"
    elif unlabeled_count := np.count_nonzero(plan.labels < 0):
        description += f", with the nearest site for the {unlabeled_count:,} that it omits"
    if data.dataset is None:
        return _compare_with(fit, baseline, description, None)
    # An uncovered item or an outlier has the label -1, but `plan` still gives it a site.
    labels = baseline.labels if plan.labels is None else plan.labels
    has_site = (labels >= 0) | np.isfinite(baseline.distances)
    labels = baseline._create_assigner(0.0).complete_labels(data.dataset, labels)
    assigned = replace(baseline, labels=np.where(has_site, labels, -1))
    result = _compare_with(fit, assigned, description, np.arange(len(labels)))
    return replace(result, fit=baseline)


def _find_repeated_names(names: Array | None) -> set[str]:
    counts = Counter(() if names is None else names)
    return {name for name in counts if counts[name] > 1}


def _restore_kept_centers(data: FitData, centers: Array) -> Array:
    """Replace each of `centers` by a center of the fit from which only rounding separates it.

    Parsing normalizes a center again under cosine, and a fit on float32 data rounds its sites.
    """
    own_centers = data.fit.centers
    if own_centers.ndim == 1:
        return centers
    with np.errstate(over="ignore"):
        indices = find_rows(centers.astype(np.float32), own_centers.astype(np.float32))
    is_float32 = data.get_schema_dataset().items.dtype == np.float32
    tolerance = _ROUNDING_ULPS * np.finfo(np.float32 if is_float32 else np.float64).eps
    is_kept = (indices >= 0) & np.isclose(centers, own_centers[indices], tolerance, 0).all(axis=1)
    return np.where(is_kept[:, None], own_centers[indices], centers)


def _compute_opening_cost(fit: FitState, plan: BaselinePlan, saved_cost: float) -> float:
    """Return what the sites of `plan` cost to open. `saved_cost` stands in if that is unknown."""
    if fit._site_options is None:
        if fit.opening_cost and not saved_cost:
            raise InputError(
                "a loaded fit does not have the opening_cost of other sites; pass a baseline that "
                "is a fit with opening_cost"
            )
        return saved_cost if fit.opening_cost else 0.0
    if (costs := fit._site_options.opening_costs) is None:
        return 0.0
    if not costs.is_uniform:
        assert costs.sites is not None
        if len(indices := np.flatnonzero(find_rows(plan.centers, costs.sites) < 0)):
            if saved_cost:
                return saved_cost
            names = plan.centers[indices].tolist() if plan.names is None else plan.names[indices]
            raise InputError(
                f"baseline has the sites {format_names(names)}, which have no opening_cost; add "
                "them to candidates"
            )
    return fit._unit_cost * float(costs.get_center_costs(plan.centers).sum())


def _compare_with(
    fit: FitState,
    baseline: FitState,
    description: str,
    previous_rows: Array | None,
    is_comparable: bool = True,
) -> Baseline:
    if has_item_changes := has_labels(fit) and has_labels(baseline):
        comparison = compare_fits(fit, baseline, previous_rows)
    else:
        no_items = get_item_fields(None, None)
        comparison = compare_fits(
            replace(fit, **no_items), replace(baseline, **no_items), np.empty(0, np.int64)
        )
    return Baseline(baseline, comparison, description, has_item_changes, is_comparable)
