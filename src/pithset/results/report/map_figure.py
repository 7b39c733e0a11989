"""The map of the centers and a sample of their items."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pithset.data.groups import divide_or_zero
from pithset.plotting import Plane, create_plane
from pithset.results.report import tables
from pithset.results.report.basemap import read_outlines
from pithset.results.report.content import ReportContent
from pithset.results.report.figures import ACCENT_COLOR, TEXT_COLOR, create_figure, escape_markup
from pithset.results.report.fit_data import Sample, get_item_names
from pithset.results.report.formats import format_count, format_number
from pithset.runtime.kernels import Array

_PALETTE = (
    *("#2a6fbb", "#e8821e", "#2e9e6b", "#c9425a", "#8460c4", "#1ba3b8"),
    *("#b8960c", "#d465b0", "#7a5c3e", "#6f9a1e", "#34478c", "#e0674a"),
)
_UNSERVED_COLOR = "#9aa3ad"
_CLOSED_COLOR = "#b3261e"
_LABEL_SHADOW = "0 0 3px white, 0 0 3px white, 0 0 3px white"
_WATER_COLOR = "#e3edf5"
_OUTLINE_STYLES = {  # The fill and the line of each layer.
    "countries": ("#fbfaf7", "#b4bcc4"),
    "subunits": (None, "#dcdfe2"),
    "lakes": (_WATER_COLOR, "#c9d5df"),
}
_MIN_BASEMAP_DEGREES = 1.0  # The outlines are too coarse for a smaller map.
_BASEMAP_CELL_COUNT = 1000  # The resolution of the outlines, across the view.
_VIEW_MARGIN = 0.07  # The fraction of the extent that is added on each side.
_EDGE_FRACTION = 0.17  # Of the view's width.
_MAX_DRAWN_CENTERS = 1000
_MAX_DRAWN_COORDINATES = 2_000_000  # Bounds the time of the principal components.
_MAX_LABELED_CENTERS = 30
_MAX_LINKED_ITEMS = 2000  # The lines from more items to their centers would hide the items.


class MapFigure(NamedTuple):
    """A Plotly figure, and the sentences that say what it shows."""

    figure: Any
    caption: str


def build_map_figure(content: ReportContent) -> MapFigure | None:
    """Draw the centers and the sample, or return None if they have no coordinates."""
    fit, sample, baseline = content.fit, content.data.sample, content.baseline
    center_count = min(_MAX_DRAWN_CENTERS, 1 + _MAX_DRAWN_COORDINATES // fit.centers[0].size)
    labels = np.sort(np.argsort(-fit.loads, kind="stable")[:center_count])
    is_line_fit = fit._spans is not None
    centers = (
        _get_segment_ends(fit, labels)
        if is_line_fit
        else _get_coordinates(content, fit.centers[labels])
    )
    if centers is None:
        return None
    closed_labels = baseline.comparison.closed[:center_count] if baseline else labels[:0]
    closed = (
        _get_coordinates(content, _get_closed_centers(content)[:center_count]) if baseline else None
    )
    locations = None if sample is None else _get_coordinates(content, sample.items.locations)
    points = np.concatenate([rows for rows in (centers, closed, locations) if rows is not None])
    metric = content.data.get_schema_dataset().metric
    is_geographic = getattr(metric, "has_geographic_coordinates", metric.is_geographic)
    plane = create_plane(points, fit.columns, is_geographic)
    figure, has_basemap = _create_axes(plane, plane.project(points), is_geographic)

    sentences = []
    positions = plane.project(centers)
    if sample is not None and locations is not None:
        item_positions = sample.items.compute_expectation(plane.project(locations))
        if not is_line_fit and len(sample.labels) <= _MAX_LINKED_ITEMS:
            _add_links(figure, item_positions, sample.labels, positions, labels)
        _add_items(figure, content, sample, item_positions)
        sentences.append(_describe_sample(content, sample))
    else:
        sentences.append("Only the result is drawn, because a saved fit does not hold its data.")
    site_positions = positions
    if baseline is not None and closed is not None and len(closed):
        names = tables.get_baseline_names(baseline)[closed_labels]
        closed_positions = plane.project(closed)
        site_positions = np.concatenate([positions, closed_positions])
        _add_closed_sites(figure, closed_positions, names, site_positions)
    if is_line_fit:
        _add_lines(figure, content, positions.reshape(-1, 2, 2), labels)
    else:
        _add_centers(figure, content, positions, labels, site_positions)
    if len(labels) < len(fit.centers):
        sentences.append(f"The {len(labels):,} centers of highest load are drawn.")
    if points.shape[1] > 2:
        sentences.append(f"The {points.shape[1]:,} dimensions are projected onto two.")
    if has_basemap:
        sentences.append("Outlines: Natural Earth.")
    return MapFigure(figure, " ".join(sentences))


def _get_coordinates(content: ReportContent, rows: Array) -> Array | None:
    """Return the coordinates of locations or centers, or None if they are only indices."""
    if content.fit.centers.ndim == 2:
        return rows
    coordinates = getattr(content.data.get_schema_dataset().metric, "coordinates", None)
    return None if coordinates is None else np.asarray(coordinates[rows.ravel()])


def _get_segment_ends(fit: Any, labels: Array) -> Array:
    return np.concatenate(fit.segments[labels])


def _get_closed_centers(content: ReportContent) -> Array:
    """Return the closed centers, with their coordinates in the order of the fit's columns."""
    assert content.baseline is not None
    previous, columns = content.baseline.fit, content.fit.columns
    centers = previous.centers[content.baseline.comparison.closed]
    if columns and previous.columns and sorted(columns) == sorted(previous.columns):
        return np.asarray(centers[:, list(map(previous.columns.index, columns))])
    return np.asarray(centers)


def _create_axes(plane: Plane, positions: Array, is_geographic: bool) -> tuple[Any, bool]:
    """Return a figure whose view contains `positions`, and whether it has a base map."""
    minima, maxima = positions.min(axis=0), positions.max(axis=0)
    extent = float((maxima - minima).max())
    margins = _VIEW_MARGIN * np.maximum(maxima - minima, extent / 4 or 1)
    x_range, y_range = np.column_stack([minima - margins, maxima + margins]).tolist()
    figure = create_figure(
        dragmode="pan",
        hovermode="closest",
        modebar={"color": TEXT_COLOR, "activecolor": ACCENT_COLOR, "bgcolor": "white"},
        legend={"orientation": "h", "x": 0.01, "y": 0.01, "yanchor": "bottom", "yref": "paper"},
        xaxis={"range": x_range, "title": escape_markup(plane.x_label)},
        yaxis={"range": y_range, "title": escape_markup(plane.y_label)},
    )
    if plane.aspect is None:
        figure.update_yaxes(visible=False, fixedrange=True)
    else:
        figure.update_yaxes(scaleanchor="x", scaleratio=plane.aspect)
    if has_basemap := is_geographic and extent >= _MIN_BASEMAP_DEGREES:
        figure.update_layout(plot_bgcolor=_WATER_COLOR, xaxis_visible=False, yaxis_visible=False)
        # A wide window shows more than the view's own range.
        padding = min(2 * extent, 120.0)
        outlines = read_outlines(minima - padding, maxima + padding, extent / _BASEMAP_CELL_COUNT)
        for layer, rings in outlines.items():
            fill_color, line_color = _OUTLINE_STYLES[layer]
            _add_paths(
                figure,
                rings,
                line={"color": line_color, "width": 0.8},
                fill="toself" if fill_color else "none",
                fillcolor=fill_color,
            )
    else:
        figure.update_layout(margin={"l": 60, "b": 55, "t": 10, "r": 10})
    return figure, has_basemap


def _add_paths(figure: Any, points: Array, **style: Any) -> None:
    """Add lines that rows of NaN separate, without a hover label or a legend entry."""
    x, y = points.T
    figure.add_scatter(x=x, y=y, mode="lines", hoverinfo="skip", showlegend=False, **style)


def _join_segments(starts: Array, ends: Array) -> Array:
    return np.stack([starts, ends, np.full(starts.shape, np.nan)], axis=1).reshape(-1, 2)


def _get_colors(labels: Array) -> list[str]:
    return [_PALETTE[label % len(_PALETTE)] for label in labels]


def _add_links(
    figure: Any, positions: Array, labels: Array, center_positions: Array, center_labels: Array
) -> None:
    """Connect each item to its center, if that is among the drawn `center_labels`."""
    for index, color in enumerate(_PALETTE):
        rows = np.flatnonzero(np.isin(labels, center_labels) & (labels % len(_PALETTE) == index))
        ends = center_positions[np.searchsorted(center_labels, labels[rows])]
        if len(rows):
            segments = _join_segments(positions[rows], ends)
            _add_paths(figure, segments, line={"color": color, "width": 0.6}, opacity=0.3)


def _add_items(figure: Any, content: ReportContent, sample: Sample, positions: Array) -> None:
    """Add a trace for each color, which a browser draws faster than a color for each marker."""
    fit = content.fit
    noun = tables.get_item_noun(fit)
    names = None if sample.rows is None else get_item_names(fit, sample.rows)
    headings = (
        [""] * len(positions)
        if names is None
        else [f"<b>{escape_markup(x)}</b><br>" for x in names]
    )
    unserved_text = "Uncovered" if fit.objective == "covering" else "Unserved"
    center_texts = {
        label: unserved_text if label < 0 else escape_markup(content.center_names[label])
        for label in np.unique(sample.labels)
    }
    texts = np.array(
        [
            f"{heading}{center_texts[label]}: {format_number(distance)} {fit._metric.unit}".rstrip()
            for heading, label, distance in zip(
                headings, sample.labels, sample.distances, strict=True
            )
        ],
        object,
    )
    weights = sample.items.weights
    size = float(np.clip(160 / len(positions) ** 0.5, 3.5, 9))
    relative_weights = divide_or_zero(weights, np.full(len(weights), weights.mean()))
    sizes = (size * np.clip(relative_weights**0.5, 0.7, 2.5)).astype(np.float32)
    groups = np.where(sample.labels < 0, -1, sample.labels % len(_PALETTE))
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        color = _UNSERVED_COLOR if group < 0 else _PALETTE[group]
        figure.add_scatter(
            x=positions[rows, 0],
            y=positions[rows, 1],
            mode="markers",
            name=f"{unserved_text} {noun}" if group < 0 else f"{noun}s",
            showlegend=bool(group < 0),
            marker={"color": color, "size": sizes[rows], "opacity": 0.65, "line": {"width": 0}},
            hovertext=texts[rows],
            hoverinfo="text",
        )


def _describe_sample(content: ReportContent, sample: Sample) -> str:
    noun = tables.get_item_noun(content.fit)
    item_count = int(content.fit._statistics.counts.sum())
    text = f"Each dot is a {noun}, in the color of its {tables.get_center_noun(content.fit)}"
    text += "." if sample.items.is_certain else ", at the mean of its locations."
    if len(sample.labels) < item_count:
        text += (
            f" A sample of {len(sample.labels):,} of the {format_count(item_count, noun)} is drawn."
        )
    return text


def _describe_centers(content: ReportContent, labels: Array) -> list[str]:
    fit = content.fit
    noun = tables.get_item_noun(fit)
    rows = zip(content.center_names[labels], fit.loads[labels], fit.counts[labels], strict=True)
    return [
        f"<b>{escape_markup(name)}</b><br>Load: {format_number(load)}<br>"
        + format_count(count, noun)
        for name, load, count in rows
    ]


def _build_label_style(
    figure: Any, positions: Array, names: Array, site_positions: Array, color: str
) -> dict[str, Any]:
    """Return the trace properties that draw `names` at `positions`, which are in `site_positions`.

    Each label is on the side of its marker that faces away from the nearest other site.
    """
    scale = [1, figure.layout.yaxis.scaleratio or 1]
    distances = cdist(positions * scale, site_positions * scale)
    nearest_indices = np.where(distances > 0, distances, np.inf).argmin(axis=1)
    sides = np.where(site_positions[nearest_indices, 1] > positions[:, 1], "bottom", "top")
    # In a narrow window, page.js makes the labels near the left and right edges extend inward.
    edges = np.quantile(figure.layout.xaxis.range, [_EDGE_FRACTION, 1 - _EDGE_FRACTION])
    alignments = np.array([" right", " center", " left"])[np.searchsorted(edges, positions[:, 0])]
    return {
        "mode": "markers+text",
        "text": list(map(escape_markup, names)),
        "textposition": (sides + " center").tolist(),
        "meta": {"narrowTextPositions": (sides + alignments).tolist()},
        "textfont": {"color": color, "weight": 600, "shadow": _LABEL_SHADOW},
    }


def _add_centers(
    figure: Any, content: ReportContent, positions: Array, labels: Array, site_positions: Array
) -> None:
    loads = content.fit.loads[labels]
    is_labeled = len(labels) <= _MAX_LABELED_CENTERS
    sizes = (11 + 9 * np.sqrt(loads / (loads.max() or 1))) * (1 if is_labeled else 0.6)
    groups = {"Center": ("circle", np.ones(len(labels), np.bool_))}
    if content.baseline is not None:
        is_kept = np.isin(labels, content.baseline.comparison.kept)
        groups = {"Kept": ("circle", is_kept), "Opened": ("diamond", ~is_kept)}
    for name, (symbol, mask) in groups.items():
        style = {"mode": "markers"}
        if is_labeled:
            names = content.center_names[labels[mask]]
            style = _build_label_style(figure, positions[mask], names, site_positions, TEXT_COLOR)
        figure.add_scatter(
            x=positions[mask, 0],
            y=positions[mask, 1],
            name=name,
            showlegend=content.baseline is not None,
            marker={
                "symbol": symbol,
                "color": _get_colors(labels[mask]),
                "size": sizes[mask],
                "opacity": 1,
                "line": {"color": TEXT_COLOR, "width": 1.5},
            },
            hovertext=_describe_centers(content, labels[mask]),
            hoverinfo="text",
            **style,
        )


def _add_closed_sites(figure: Any, positions: Array, names: Array, site_positions: Array) -> None:
    style = {"mode": "markers"}
    if len(names) <= _MAX_LABELED_CENTERS:
        style = _build_label_style(figure, positions, names, site_positions, _CLOSED_COLOR)
    figure.add_scatter(
        x=positions[:, 0],
        y=positions[:, 1],
        name="Closed",
        marker={
            "symbol": "x",
            "color": _CLOSED_COLOR,
            "size": 12,
            "line": {"color": "white", "width": 1},
        },
        hovertext=[f"<b>{escape_markup(name)}</b><br>Closed" for name in names],
        hoverinfo="text",
        **style,
    )


def _add_lines(figure: Any, content: ReportContent, segments: Array, labels: Array) -> None:
    _add_paths(
        figure,
        _join_segments(segments[:, 0], segments[:, 1]),
        line={"color": TEXT_COLOR, "width": 1.5},
    )
    midpoints = segments.mean(axis=1)
    _add_centers(figure, content, midpoints, labels, midpoints)
