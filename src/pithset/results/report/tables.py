"""The tables that the page and the workbook share."""

from typing import Any, NamedTuple

import numpy as np

from pithset.data.groups import divide_or_zero
from pithset.metrics.registry import ROAD_COST_UNITS
from pithset.results.fit_state import FitState
from pithset.results.report.baseline import Baseline
from pithset.results.report.distance_shares import DistanceShares
from pithset.results.report.fit_data import find_medoid_names, get_item_names
from pithset.results.report.formats import ValueKind
from pithset.runtime.kernels import Array


class Column(NamedTuple):
    """The values of a column, as an array of NumPy or Arrow. None or NaN is an empty cell."""

    heading: str
    values: Any
    kind: ValueKind = "number"


type Columns = list[Column]


def get_center_noun(fit: FitState) -> str:
    return "center" if fit._spans is None else "line"


def get_item_noun(fit: FitState) -> str:
    return "client" if fit._spans is None else "point"


def adapt_distance_term(text: str, fit: FitState) -> str:
    """Return `text`, with "travel time" for "distance" if the unit of the metric is minutes."""
    if fit._metric.unit != ROAD_COST_UNITS["time"]:
        return text
    return text.replace("distance", "travel time").replace("Distance", "Travel time")


def format_distance_heading(heading: str, fit: FitState) -> str:
    """Return the `heading` of distances, with the term and any unit of the metric."""
    heading = adapt_distance_term(heading, fit)
    return f"{heading} ({fit._metric.unit})" if fit._metric.unit else heading


def get_center_names(fit: FitState, noun: str | None = None) -> Array:
    """Return a name for each center: its own, that of the item at it, or else its number."""
    names = find_medoid_names(fit) if fit.names is None else fit.names
    numbers: Any = range(len(fit.centers))
    noun = noun or get_center_noun(fit).capitalize()
    if fit.centers.ndim == 1:
        numbers, noun = fit.centers, "Site"
    names = np.full(len(fit.centers), "") if names is None else names
    pairs = zip(names, numbers, strict=True)
    return np.array([str(name) or f"{noun} {number}" for name, number in pairs], object)


def get_baseline_names(baseline: Baseline) -> Array:
    """Return a name for each site of `baseline`, which no new center has by its number."""
    return get_center_names(baseline.fit, "Baseline site")


def build_center_columns(fit: FitState, names: Array, baseline: Baseline | None) -> Columns:
    """Return each center's name, status, load, utilization and distances."""
    columns = [Column(get_center_noun(fit).capitalize(), names, "text")]
    if baseline is not None:
        statuses = baseline.comparison._center_columns["status"][: len(names)]
        columns.append(Column("Status", statuses, "text"))
    loads = fit.loads
    columns.append(Column("Load", loads))
    if fit.capacities is None:
        shares = divide_or_zero(loads, np.full(len(loads), loads.sum()))
        columns.append(Column("Share of load", shares, "percent"))
    else:
        columns.append(Column("Capacity", fit.capacities))
        columns.append(Column("Utilization", divide_or_zero(loads, fit.capacities), "percent"))
    if fit.min_loads is not None:
        columns.append(Column("Minimum load", fit.min_loads))
    statistics = fit._statistics
    return [
        *columns,
        Column(f"{get_item_noun(fit).capitalize()}s", fit.counts),
        Column(format_distance_heading("Mean distance", fit), statistics.means[:-1]),
        Column(
            format_distance_heading("Max distance", fit), np.maximum(statistics.ranges[:-1, 1], 0)
        ),
    ]


def build_location_columns(fit: Any) -> Columns:
    """Return each center's coordinates or site index, or each line's ends and direction."""
    return [Column(name, values, "coordinate") for name, values in fit._get_center_columns()]


def build_change_columns(baseline: Baseline, names: Array) -> Columns:
    """Return the status and both loads of each center of either fit. `names` are the new fit's."""
    changes = baseline.comparison._center_columns
    closed_names = get_baseline_names(baseline)[baseline.comparison.closed]
    return [
        Column("Center", np.concatenate([names, closed_names]), "text"),
        Column("Status", changes["status"], "text"),
        Column("Baseline load", changes["previous_load"]),
        Column("Plan load", changes["load"]),
    ]


def build_reassignment_columns(
    fit: FitState, baseline: Baseline, names: Array, selection: Array | slice = slice(None)
) -> Columns:
    """Return the center and the distance in both fits, for a `selection` of reassigned items."""
    changes = {name: cells[selection] for name, cells in baseline.comparison._item_columns.items()}
    rows = changes["row"]
    item_names = get_item_names(fit, rows)
    # The last columns of these names are the fits', since an id column may have the same name.
    previous_labels, previous_distances = (
        [cells for name, cells in changes.items() if name.startswith(prefix)][-1]
        for prefix in ("previous_label", "previous_distance")
    )
    return [
        Column("Row", rows if fit._row_column is None else fit._row_column[1][rows])
        if item_names is None
        else Column("Client", item_names, "text"),
        Column("From", get_baseline_names(baseline)[previous_labels], "text"),
        Column("To", names[fit.labels[rows]], "text"),
        Column(format_distance_heading("Baseline distance", fit), previous_distances),
        Column(format_distance_heading("Plan distance", fit), fit.distances[rows]),
    ]


def build_share_columns(
    fit: FitState, shares: DistanceShares, baseline_shares: DistanceShares | None
) -> Columns:
    """Return the share of the demand within round distances, and within any limit of the fit."""
    limits = [fit.max_distance, fit.radius if fit.objective == "covering" else None]
    thresholds = np.union1d(shares.choose_thresholds(), [x for x in limits if x is not None])
    columns = [Column(format_distance_heading("Within", fit), thresholds, "compact")]
    if baseline_shares is None:
        heading = f"Share of {shares.measure}"
        return [*columns, Column(heading, shares.compute_shares(thresholds), "share")]
    return [
        *columns,
        Column("Baseline", baseline_shares.compute_shares(thresholds), "share"),
        Column("Plan", shares.compute_shares(thresholds), "share"),
    ]


def build_cost_columns(fit: FitState, baseline: Baseline | None) -> Columns:
    """Return the parts of the cost and their total, beside those of any `baseline`."""
    fits = {"Plan": fit} if baseline is None else {"Baseline": baseline.fit, "Plan": fit}
    parts = {
        "Uncovered weight" if fit.objective == "covering" else "Service": "service_cost",
        "Opening": "opening_cost",
        "Reassignment": "reassignment_cost",
    }
    parts = {
        label: name
        for label, name in parts.items()
        if name == "service_cost" or any(getattr(state, name) for state in fits.values())
    } | {"Total": "cost"}
    columns = [Column("Cost", np.array(list(parts), object), "text")]
    for heading, state in fits.items():
        columns.append(
            Column(heading, np.array([getattr(state, x) for x in parts.values()]), "compact")
        )
    if baseline is not None and baseline.is_comparable:
        columns.append(Column("Saving", columns[1].values - columns[2].values, "compact"))
    return columns
