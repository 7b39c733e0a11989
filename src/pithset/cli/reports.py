"""Format the result of a command as text and as JSON."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pithset.api.merging import AnyStream, Summary
from pithset.cli.console import escape_text, print_notice
from pithset.cli.settings import Settings
from pithset.data.column_roles import Columns, format_names, normalize_name
from pithset.inputs.dataset import resolve_metric
from pithset.metrics.base import Metric
from pithset.objectives.registry import get_objective_class
from pithset.results.clustering import Clustering
from pithset.results.comparison import Comparison
from pithset.results.coreset1d import Coreset1D, format_upper_bound
from pithset.results.cost_curve import CostCurve
from pithset.results.covering import Covering
from pithset.results.line_fit import LineFit
from pithset.results.percentages import compute_gap, format_gap, format_share
from pithset.runtime.kernels import Array
from pithset.storage.tables import TableReader

_MAX_TABLE_ROWS = 50
_MAX_TABLE_COLUMNS = 14
_STATISTIC_COLUMNS = 4  # A truncated table keeps this many of its last columns.


@dataclass
class Report:
    """The output of a command, collected both as lines of text and as fields of a JSON object."""

    lines: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    def add_entry(self, line: str | None = None, **fields: Any) -> None:
        """Add a line to the text output, and `fields` to the JSON output."""
        self.lines += [] if line is None else [line]
        self.fields |= fields

    def print_output(self, as_json: bool) -> None:
        """Print the report on standard output."""
        print(
            json.dumps(self.fields, allow_nan=False)
            if as_json
            else "\n".join(map(escape_text, self.lines))
        )

    def add_input(
        self, settings: Settings, tables: list[TableReader], columns: Columns, metric: Metric | None
    ) -> None:
        """Add the columns, metric and unit that were used, and print the readers' notes."""
        roles = {"id": settings.id, "probability": settings.prob, "weight": settings.weight}
        roles["demand"] = settings.demand
        line = f"Columns: {format_names(columns)}" + "".join(
            f"; {role} {name!r}" for role, name in roles.items() if name
        )
        used_keys = {normalize_name(name) for name in [*columns, *filter(None, roles.values())]}
        names = tables[0].column_names if tables and settings.cost_format != "matrix" else ()
        if unused := [name for name in names if normalize_name(name) not in used_keys]:
            line += f". Not used: {format_names(unused)}"
        for option in {"weight", "prob"} & set(map(normalize_name, unused)):
            print_notice(f"the column {option!r} was not used; to use it, pass --{option} {option}")
        self.add_entry(line + ".", columns=columns)
        if metric is not None:
            self.add_entry(
                f"Metric: {metric.name}, in {metric.unit or 'the units of the data'}.",
                metric=metric.name,
                unit=metric.unit or None,
            )
        self.fields["notes"] = notes = [
            *dict.fromkeys(note for table in tables for note in table.notes)
        ]
        for note in notes:
            print_notice(note)

    def add_fit(self, fit: Clustering, is_uncertain: bool = False) -> None:
        """Add the table of centers, the cost and the outliers."""
        table = fit.to_dict()
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        served_count = int(fit.counts.sum())
        outlier_count = int(fit.unserved_count)
        self.add_entry(
            objective=fit.objective,
            k=len(fit.centers),
            items=served_count + outlier_count,
            cost=fit.cost,
            centers=fit.centers.tolist(),
            table=[dict(zip(table, row, strict=True)) for row in rows],
            outliers=outlier_count,
            unserved_weight=fit.unserved_weight,
        )
        if fit.names is not None:
            # Centers that are site indices are reported by name.
            centers = fit.names if fit.centers.ndim == 1 else fit.centers
            self.add_entry(names=fit.names.tolist(), centers=centers.tolist())
        if isinstance(fit, LineFit):
            self.add_entry(points=fit.points.tolist(), directions=fit.directions.tolist())
            table = {name: table[name] for name in table if not name.startswith("direction_")}
        self._add_table(table)
        unit = fit._metric.unit
        if isinstance(fit, Covering):
            self._add_coverage(fit, unit, is_uncertain)
            return
        self._add_costs(fit, unit, is_uncertain)
        if outlier_count:
            self.add_entry(
                f"Unserved: {outlier_count:,} items, "
                f"of weight {_format_value(fit.unserved_weight)}."
            )
        if fit.service_level is not None:
            self.add_entry(
                f"Service level: {format_share(fit.service_level)} of the weight is within "
                f"{_format_quantity(fit.max_distance, unit)}.",
                max_distance=fit.max_distance,
                service_level=fit.service_level,
            )

    def add_comparison(self, comparison: Comparison) -> None:
        """Add the numbers of changes, and in JSON their labels and rows."""
        fields = {
            name: getattr(comparison, name).tolist()
            for name in ("kept", "closed", "opened", "reassigned")
        }
        counts = [f"{len(values):,} {name}" for name, values in fields.items()]
        self.add_entry(f"Centers: {', '.join(counts[:3])}. Items: {counts[3]}.", changes=fields)

    def _add_coverage(self, fit: Covering, unit: str, is_uncertain: bool) -> None:
        self.add_entry(
            f"Coverage: {format_share(fit.coverage)} of the weight is within "
            f"{_format_quantity(fit.radius, unit)}, for k = {len(fit.centers):,}.",
            radius=fit.radius,
            coverage=fit.coverage,
            covered_weight=fit.covered_weight,
        )
        self.add_entry(
            f"Cost: {_format_value(fit.cost)}, the {'expected ' * is_uncertain}uncovered weight. "
            f"Items beyond the radius: {fit.unserved_count:,}."
        )

    def _add_costs(self, fit: Clustering, unit: str, is_uncertain: bool) -> None:
        """Add the cost, and its parts if there are several."""
        description = get_objective_class(fit.objective).cost_description.format(
            "expected " if is_uncertain else ""
        )
        description = f"the {description} of {fit.counts.sum():,} items"
        if fit._unit_cost != 1:
            unit, description = "", f"{_format_value(fit._unit_cost)} times {description}"
        self.add_entry(
            service_cost=fit.service_cost,
            opening_cost=fit.opening_cost,
            reassignment_cost=fit.reassignment_cost,
        )
        if not (fit.opening_cost or fit.reassignment_cost):
            self.add_entry(f"Cost: {_format_quantity(fit.cost, unit)}, {description}.")
            return
        self.add_entry(f"Cost: {_format_value(fit.cost)}.")
        self.add_entry(f"  Service: {_format_quantity(fit.service_cost, unit)}, {description}.")
        if fit.opening_cost:
            self.add_entry(
                f"  Opening: {_format_value(fit.opening_cost)}, for k = {len(fit.centers):,}."
            )
        if fit.reassignment_cost:
            self.add_entry(f"  Reassignment: {_format_value(fit.reassignment_cost)}.")

    def add_gap(self, fit: Clustering, lower_bound: float, cost: float) -> None:
        """Add the gap between `lower_bound` and the data's `cost`. The text rounds it up."""
        scope = "" if fit.center_indices is None else " on the allowed sites"
        gap = compute_gap(lower_bound, cost)
        claim = (
            "No gap is proved" if gap is None else f"This is within {format_gap(gap)} of optimal"
        )
        self.add_entry(
            f"{claim}: no solution{scope} costs less than "
            f"{_format_value(lower_bound)} (certified).",
            lower_bound=lower_bound,
            gap=gap,
        )

    def add_cost_curve(self, curve: CostCurve, site_names: Array | None) -> None:
        """Add the cost for each k, and the centers for the suggested k."""
        costs = [cost if math.isfinite(cost) else None for cost in curve.costs.tolist()]
        self._add_table({"k": curve.ks, "cost": curve.costs})
        self.add_entry(ks=curve.ks.tolist(), costs=costs, suggested=curve.suggested)
        if curve.suggested is None:
            self.add_entry("No k is suggested: the curve has no knee.", cost=None, centers=[])
            return
        index = curve.ks.tolist().index(curve.suggested)
        centers = np.asarray(curve.centers[index])
        self.add_entry(
            f"Suggested: k = {curve.suggested}, the knee of the curve.",
            cost=costs[index],
            centers=(centers if site_names is None else site_names[centers]).tolist(),
        )

    def add_summary(self, summary: Summary) -> None:
        """Add the size, total weight and guarantee of a coreset or a stream."""
        self.add_entry(kind=type(summary).__name__)
        if isinstance(summary, AnyStream):
            self.add_entry(repr(summary), count=summary.count)
            if summary.is_empty:
                return
            summary = summary.coreset()
        weight = float(summary.weights.sum())
        self.add_entry(size=len(summary), weight=weight, k=summary.k, guarantee=summary.guarantee)
        prefix = f"Size: {len(summary):,}, of weight {_format_value(weight)}"
        if isinstance(summary, Coreset1D):
            self.add_entry(
                f"{prefix}. Proved error: {format_upper_bound(summary.error)}.",
                family=summary.family,
                error=summary.error,
                interval=summary.interval,
            )
        else:
            metric = resolve_metric(summary.metric).name
            self.add_entry(
                f"{prefix}, for {summary.objective} with k = {summary.k} ({metric}).",
                objective=summary.objective,
                metric=metric,
                columns=summary.columns,
            )
        self.add_entry(summary.guarantee)

    def _add_table(self, table: dict[str, Array]) -> None:
        """Add right-aligned columns to the text output, truncated to fit a terminal."""
        names = list(table)
        if len(names) > _MAX_TABLE_COLUMNS:
            del names[_MAX_TABLE_COLUMNS - _STATISTIC_COLUMNS : -_STATISTIC_COLUMNS]
        columns = [_format_column(name, table[name][:_MAX_TABLE_ROWS]) for name in names]
        self.lines += ["", *map("  ".join, zip(*columns, strict=True))]
        if len(names) < len(table) or len(table[names[0]]) > _MAX_TABLE_ROWS:
            self.add_entry("(truncated; use --centers or --json for the whole table)")
        self.add_entry("")


def _format_column(name: str, values: Array) -> list[str]:
    """Return the header and the cells, padded to the same width."""
    digits = 5 if "distance" in name else 8
    cells = [_format_value(value, digits) for value in [name, *values.tolist()]]
    return [cell.rjust(max(map(len, cells))) for cell in cells]


def _format_quantity(value: object, unit: str) -> str:
    return f"{_format_value(value)} {unit}".rstrip()


def _format_value(value: object, digits: int = 8) -> str:
    """Format a float with `digits` significant digits, but with no exponent from 1 to 1e15."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"
    return f"{value:,}" if isinstance(value, int) else escape_text(value)
