"""Everything that a report states, independently of its format."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pithset import __version__
from pithset.objectives.registry import get_objective_class
from pithset.results.fit_options import OptionTexts
from pithset.results.fit_state import FitState
from pithset.results.percentages import compute_gap
from pithset.results.report import tables
from pithset.results.report.baseline import Baseline
from pithset.results.report.distance_shares import DistanceShares, compute_distance_shares
from pithset.results.report.fit_data import FitData, has_labels, read_preview
from pithset.results.report.formats import ValueKind, format_compact, format_count, format_number
from pithset.runtime.kernels import Array

type CostBounds = tuple[float, float]  # A lower bound on the optimum, and an upper one on the cost.


class Indicator(NamedTuple):
    """A key figure, with a sentence fragment that explains it."""

    label: str
    value: float
    kind: ValueKind = "number"
    unit: str = ""
    detail: str = ""


@dataclass(frozen=True, eq=False)
class ReportContent:
    """The figures and texts of a report."""

    data: FitData
    baseline: Baseline | None
    title: str
    center_names: Array
    change_indicators: list[Indicator]  # Empty without a baseline.
    indicators: list[Indicator]
    cost_description: str
    shares: DistanceShares | None
    baseline_shares: DistanceShares | None
    notes: list[str]
    options: OptionTexts
    command_line: str | None

    @property
    def fit(self) -> FitState:
        return self.data.fit


def build_content(
    data: FitData,
    baseline: Baseline | None,
    bounds: CostBounds | None,
    title: str | None,
    command_line: str | None,
) -> ReportContent:
    """Compute the figures of the report on `data.fit`."""
    fit = data.fit
    shares = compute_distance_shares(fit, data.sample)
    baseline_shares = None
    if shares is not None and baseline is not None and baseline.is_comparable:
        sample = None if has_labels(baseline.fit) else read_preview(baseline.fit)
        baseline_shares = compute_distance_shares(baseline.fit, sample)
        if baseline_shares is not None and baseline_shares.measure != shares.measure:
            baseline_shares = None
    centers = format_count(len(fit.centers), tables.get_center_noun(fit))
    items = format_count(int(fit._statistics.counts.sum()), tables.get_item_noun(fit))
    return ReportContent(
        data,
        baseline,
        title or f"{centers} for {items}",
        tables.get_center_names(fit),
        [] if baseline is None else _list_change_indicators(fit, baseline),
        _list_indicators(fit, baseline, bounds),
        tables.adapt_distance_term(_describe_cost(fit), fit),
        shares,
        baseline_shares,
        [tables.adapt_distance_term(note, fit) for note in _list_notes(data, baseline)],
        _list_options(fit),
        command_line,
    )


def _list_change_indicators(fit: FitState, baseline: Baseline) -> list[Indicator]:
    indicators = []
    if baseline.is_comparable:
        saving = baseline.fit.cost - fit.cost
        label = "Saving" if saving >= 0 else "Extra cost"
        detail = f"from {format_compact(baseline.fit.cost)} to {format_compact(fit.cost)}"
        if baseline.fit.cost > 0:
            indicators.append(
                Indicator(label, abs(saving) / baseline.fit.cost, "percent", "", detail)
            )
        else:
            indicators.append(Indicator(label, abs(saving), detail=detail))
    comparison = baseline.comparison
    indicators += [
        Indicator(f"Sites {status}", len(getattr(comparison, status)))
        for status in ("kept", "closed", "opened")
    ]
    if baseline.has_item_changes:
        count = len(comparison.reassigned)
        detail = f"{count / len(fit.labels):.1%} of all clients"
        indicators.append(Indicator("Clients reassigned", count, detail=detail))
    return indicators


def _list_indicators(
    fit: FitState, baseline: Baseline | None, bounds: CostBounds | None
) -> list[Indicator]:
    unit = fit._metric.unit
    total_weight = float(fit._statistics.loads.sum())
    if fit.objective == "covering":
        coverage = max(0.0, 1 - fit.cost / total_weight) if total_weight else 1.0
        detail = f"of the weight is within {format_number(fit.radius)} {unit}".rstrip()
        indicators = [Indicator("Coverage", coverage, "share", detail=detail)]
    else:
        indicators = [Indicator("Total cost", fit.cost)]
    indicators.append(Indicator("Total load", float(fit.loads.sum())))
    is_compared = baseline is not None and baseline.is_comparable
    earlier = _compute_distances(baseline.fit) if baseline and is_compared else {}
    for label, distance in _compute_distances(fit).items():
        detail = f"baseline: {format_number(earlier[label])} {unit}".rstrip() if earlier else ""
        heading = tables.adapt_distance_term(label, fit)
        indicators.append(Indicator(heading, distance, unit=unit, detail=detail))
    if fit.service_level is not None and fit.max_distance is not None:
        detail = f"of the weight is within {format_number(fit.max_distance)} {unit}".rstrip()
        indicators.append(Indicator("Service level", fit.service_level, "share", detail=detail))
    if fit.unserved_count:
        state = "Uncovered" if fit.objective == "covering" else "Unserved"
        share = fit.unserved_weight / total_weight if total_weight else 0.0
        label = f"{state} {tables.get_item_noun(fit)}s"
        detail = f"{share:.2%} of the weight"
        indicators.append(Indicator(label, fit.unserved_count, detail=detail))
    if bounds is not None:
        scope = "" if fit.center_indices is None else " on the allowed sites"
        detail = f"no solution{scope} costs less than {format_compact(bounds[0])} (certified)"
        gap = compute_gap(*bounds)
        indicators.append(
            Indicator("Proved gap", np.inf if gap is None else gap, "gap", "", detail)
        )
    return indicators


def _compute_distances(fit: FitState) -> dict[str, float]:
    """Return the weighted mean and the maximum distance of the served items."""
    _, weight, distance_sum = fit._statistics.sums[:-1].sum(axis=0)
    return {
        "Mean distance": float(distance_sum / weight) if weight else 0.0,
        "Max distance": float(fit._statistics.ranges[:-1, 1].max(initial=0.0)),
    }


def _is_uncertain(fit: FitState) -> bool:
    return fit._masses is not None or not (fit._preview is None or fit._preview.items.is_certain)


def _describe_cost(fit: FitState) -> str:
    expected = "expected " * _is_uncertain(fit)
    unit = fit._metric.unit
    if fit.objective == "covering":
        radius = f"{format_number(fit.radius)} {unit}".rstrip()
        return f"The cost is the {expected}weight that is farther than {radius} from its center."
    objective_class = get_objective_class(fit.objective)
    text = f"The service cost is the {objective_class.cost_description.format(expected)}"
    text += f" in {unit}" if unit else ""
    if objective_class.is_additive and not np.array_equal(
        fit._statistics.counts, fit._statistics.loads
    ):
        text += f", each multiplied by its {tables.get_item_noun(fit)}'s weight"
    text += f", at a unit cost of {fit._unit_cost:g}" if fit._unit_cost != 1 else ""
    return f"{text}."


def _list_notes(data: FitData, baseline: Baseline | None) -> list[str]:
    """Return the sentences that qualify the figures."""
    fit = data.fit
    notes = []
    if baseline is not None:
        notes.append(f"The baseline is {baseline.description}.")
        if not baseline.has_item_changes:
            notes.append("Reassigned clients are not listed, because a streamed fit has no labels.")
    if fit.is_coreset_cost:
        notes.append(
            "The data are a coreset: the rows are its weighted points, and the cost estimates that "
            "of the original data."
        )
    if _is_uncertain(fit):
        notes.append("Each client has several possible locations, so distances are expectations.")
    if not has_labels(fit):
        source = "are estimated from a sample" if data.sample else "are not available"
        notes.append(f"The data were streamed, so the shares by distance {source}.")
    return notes


def _list_options(fit: FitState) -> OptionTexts:
    # An older file stores no options.
    options = dict(fit._options) or {"objective": fit.objective, "k": str(len(fit.centers))}
    options["metric"] = fit.metric
    if fit._weights is not None and fit._masses is None:
        options["weights"] = format_count(len(fit._weights), "value")
    return (*options.items(), ("version", f"pithset {__version__}"))
