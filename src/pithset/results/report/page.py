"""Render a report as one HTML file, which embeds its style, its scripts and its data."""

import json
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from plotly.utils import PlotlyJSONEncoder

from pithset.plotting import escape_label
from pithset.results.report import figures, tables
from pithset.results.report.content import Indicator, ReportContent
from pithset.results.report.formats import format_value, shorten_name
from pithset.results.report.map_figure import build_map_figure
from pithset.runtime.kernels import Array

# These limits keep the page small. The workbook has all rows and columns.
_MAX_TABLE_ROWS = 1000
_MAX_REASSIGNMENT_ROWS = 200
_MAX_LOCATION_COLUMNS = 6
_MAX_LISTED_SITES = 12
_MAX_CELL_BYTES = 150


class Cell(NamedTuple):
    text: str
    value: float | None  # The sort key of a number.


class PageTable(NamedTuple):
    """The first rows of a table, as text."""

    columns: tables.Columns
    rows: list[tuple[Cell, ...]]
    omitted_count: int


def write_page(file: BinaryIO, content: ReportContent) -> None:
    """Write the page of `content` to `file`."""
    environment = Environment(
        loader=PackageLoader("pithset.results.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "indicator": _format_indicator,
        "printable": escape_label,
        "script_json": _encode_script_json,
    }
    map_figure = build_map_figure(content)
    plots = {
        "map": map_figure and map_figure.figure,
        "loads": None if map_figure else figures.build_load_figure(content),
        "shares": figures.build_share_figure(content),
    }
    text = environment.get_template("page.html.jinja").render(
        content=content,
        center_noun=tables.get_center_noun(content.fit),
        distance_term=tables.adapt_distance_term("distance", content.fit),
        map_caption=map_figure and map_figure.caption,
        figures={name: figure.to_dict() for name, figure in plots.items() if figure is not None},
        tables=_build_tables(content),
        site_lists=_list_changed_sites(content),
        plotly_source=get_plotlyjs(),
    )
    file.write(text.encode())


def _encode_script_json(value: Any) -> str:
    """Return JSON without "<", the only character that can end or alter a script element.

    Jinja's `tojson` also escapes "&" and ">", which can add a megabyte to the hover labels.
    """
    return json.dumps(value, cls=PlotlyJSONEncoder, ensure_ascii=False).replace("<", r"\u003c")


def _build_tables(content: ReportContent) -> dict[str, PageTable]:
    fit, baseline, names = content.fit, content.baseline, content.center_names
    columns = tables.build_center_columns(fit, names, baseline)
    if fit.centers.ndim == 2 and fit.centers.shape[1] <= _MAX_LOCATION_COLUMNS:
        columns += tables.build_location_columns(fit)[:_MAX_LOCATION_COLUMNS]
    page_tables = {
        "centers": _format_table(columns, np.argsort(-fit.loads, kind="stable")),
        "costs": _format_table(tables.build_cost_columns(fit, baseline)),
    }
    if content.shares is not None:
        columns = tables.build_share_columns(fit, content.shares, content.baseline_shares)
        page_tables["shares"] = _format_table(columns)
    if baseline is not None:
        page_tables["changes"] = _format_table(tables.build_change_columns(baseline, names))
        if len(reassigned := baseline.comparison.reassigned):
            weights = np.ones(len(reassigned)) if fit._weights is None else fit._weights[reassigned]
            selection = np.argsort(-weights, kind="stable")[:_MAX_REASSIGNMENT_ROWS]
            table = _format_table(
                tables.build_reassignment_columns(fit, baseline, names, selection)
            )
            page_tables["reassignments"] = table._replace(
                omitted_count=len(reassigned) - len(selection)
            )
    return page_tables


def _format_table(columns: tables.Columns, order: Array | None = None) -> PageTable:
    row_count = len(columns[0].values)
    rows = (np.arange(row_count) if order is None else order)[:_MAX_TABLE_ROWS]
    cells = [_format_column(column, column.values[rows]) for column in columns]
    return PageTable(columns, list(zip(*cells, strict=True)), row_count - len(rows))


def _format_column(column: tables.Column, values: Any) -> list[Cell]:
    """Format numbers with the same decimals, so that they align."""
    if column.kind == "text":
        return [Cell(shorten_name(value, _MAX_CELL_BYTES), None) for value in values]
    finite = values[np.isfinite(values)]
    scale = 0.0 if (finite == finite.round()).all() else float(np.abs(finite).max())
    return [Cell(format_value(value, column.kind, scale), value) for value in values.tolist()]


def _format_indicator(indicator: Indicator) -> tuple[str, str]:
    """Return the digits, and the words that follow them, such as "million km"."""
    kind = "compact" if indicator.kind == "number" else indicator.kind
    digits, _, words = f"{format_value(indicator.value, kind)} {indicator.unit}".partition(" ")
    return digits, words.strip()


def _list_changed_sites(content: ReportContent) -> dict[str, str]:
    """Return the first names of the kept, closed and opened sites, by their indicator's label."""
    if content.baseline is None:
        return {}
    names, statuses, *_ = tables.build_change_columns(content.baseline, content.center_names)
    site_lists = {}
    for status in ("kept", "closed", "opened"):
        selected = names.values[statuses.values == status]
        text = ", ".join(
            shorten_name(name, _MAX_CELL_BYTES) for name in selected[:_MAX_LISTED_SITES]
        )
        if len(selected) > _MAX_LISTED_SITES:
            text += f" and {len(selected) - _MAX_LISTED_SITES:,} more"
        site_lists[f"Sites {status}"] = text
    return site_lists
