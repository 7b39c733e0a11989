"""The Plotly figures of the page, other than the map."""

import html
from typing import Any

import numpy as np
import plotly.graph_objects as go

from pithset.results.report import tables
from pithset.results.report.content import ReportContent
from pithset.results.report.formats import format_number, shorten_name
from pithset.runtime.kernels import Array

ACCENT_COLOR = "#1f5fa8"
BASELINE_COLOR = "#8a94a0"
TEXT_COLOR = "#1c2733"
GRID_COLOR = "#e6eaee"

_FONT_FAMILY = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_MAX_LABEL_BYTES = 50  # Bounds the size of the page, which has two names per sampled item.
_CURVE_POINT_COUNT = 400
_MAX_BAR_COUNT = 25
_BAR_PIXELS = 26


def escape_markup(name: object) -> str:
    """Return `name` so that Plotly, which interprets a subset of HTML, shows it literally."""
    return html.escape(shorten_name(name, _MAX_LABEL_BYTES), quote=False)


def create_figure(**layout: Any) -> Any:
    """Return an empty figure in the style of the page."""
    axis = {"gridcolor": GRID_COLOR, "zeroline": False, "automargin": True}
    figure = go.Figure(
        layout={
            "template": "none",
            "font": {"family": _FONT_FAMILY, "size": 13, "color": TEXT_COLOR},
            "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
            "hoverlabel": {"bgcolor": "white", "font": {"color": TEXT_COLOR}, "align": "left"},
            "legend": {"bgcolor": "rgba(255,255,255,0.85)", "itemsizing": "constant"},
            "xaxis": axis,
            "yaxis": axis,
        }
    )
    return figure.update_layout(**layout)


def build_share_figure(content: ReportContent) -> Any:
    """Plot the share of the demand within each distance, or return None if it is unknown."""
    if content.shares is None:
        return None
    curves = [
        ("Baseline", content.baseline_shares, BASELINE_COLOR),
        ("Plan", content.shares, ACCENT_COLOR),
    ]
    figure = create_figure(
        height=320,
        margin={"t": 8, "r": 12},
        hovermode="x unified",
        showlegend=content.baseline_shares is not None,
        legend={"x": 0.97, "xanchor": "right", "y": 0.03, "yanchor": "bottom"},
        xaxis={
            "title": tables.format_distance_heading("Distance", content.fit),
            "hoverformat": ",.4~r",
        },
        yaxis={"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.02]},
    )
    extent = 0.0
    for name, shares, color in curves:
        if shares is not None:
            # The quantiles resolve the steep parts of the curve, and the even grid the flat ones.
            indices = np.searchsorted(
                shares.shares[1:], np.linspace(0, shares.shares[-1], _CURVE_POINT_COUNT)
            )
            grid = np.linspace(0, shares.distances[-1], _CURVE_POINT_COUNT)
            distances = np.union1d(grid, shares.distances[indices])
            line = {"color": color, "width": 2.5, "shape": "hv"}
            figure.add_scatter(
                x=distances, y=shares.compute_shares(distances), name=name, mode="lines", line=line
            )
            extent = max(extent, shares.choose_thresholds()[-2:][0] * 1.25)
    return figure.update_xaxes(range=[0, extent or 1], fixedrange=True).update_yaxes(
        fixedrange=True
    )


def build_load_figure(content: ReportContent) -> Any:
    """Plot the highest loads as bars, within their capacities if there are any."""
    fit = content.fit
    loads = fit.loads
    order = np.argsort(-loads, kind="stable")[:_MAX_BAR_COUNT]
    positions = np.arange(len(order))
    labels = [escape_markup(name) for name in content.center_names[order]]
    figure = create_figure(
        height=90 + _BAR_PIXELS * len(order),
        barmode="overlay",
        showlegend=fit.capacities is not None,
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
        xaxis={"title": "Load"},
        yaxis={
            "tickvals": positions,
            "ticktext": labels,
            "autorange": "reversed",
            "showgrid": False,
            "ticklabelstandoff": 6,
        },
    )
    series: list[tuple[str, Array | None, str]] = [
        ("Capacity", fit.capacities, GRID_COLOR),
        ("Load", loads, ACCENT_COLOR),
    ]
    for name, values, color in series:
        if values is not None:
            texts = [
                f"<b>{label}</b><br>{name}: {format_number(value)}"
                for label, value in zip(labels, values[order], strict=True)
            ]
            figure.add_bar(
                x=values[order],
                y=positions,
                orientation="h",
                name=name,
                marker_color=color,
                hovertext=texts,
                hoverinfo="text",
            )
    return figure
