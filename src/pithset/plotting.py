"""Plots of the results. Each function draws on `ax`, or on a new figure if that is None."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pithset.data.column_roles import Columns
from pithset.data.items import Items
from pithset.runtime.aliases import Axes
from pithset.runtime.extras import import_optional
from pithset.runtime.kernels import Array

Preview = tuple[Items, Array] | None  # A sample of the items, and their labels.
Projection = Callable[[Array], Array]  # Maps points of shape (n, d) to shape (n, 2).

FIGURE_OPTIONS: dict[str, Any] = {"figsize": (8, 5.5), "layout": "constrained"}
_MAX_LABELED_CENTERS = 40
_MAX_ITEM_SEGMENTS = 600
# Control characters other than newline, surrogates and noncharacters: XML or fonts reject them.
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Plane(NamedTuple):
    """A projection, with the names of its axes."""

    project: Projection
    x_label: str
    y_label: str
    aspect: float | None  # The length of a unit of y over that of x; None in one dimension.


def _prepare_axes(ax: Axes | None) -> Axes:
    ax = ax or import_optional("matplotlib.pyplot", "plot").subplots(**FIGURE_OPTIONS)[1]
    assert ax is not None
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def escape_label(name: object) -> str:
    """Return `name` as text, with a Python escape sequence for each unprintable character."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(name))


def _set_axis_labels(ax: Axes, x: str, y: str) -> None:
    """Set the labels verbatim, because a column name may contain dollar signs."""
    ax.set_xlabel(escape_label(x), parse_math=False)
    ax.set_ylabel(escape_label(y), parse_math=False)


def plot_centers(
    ax: Axes | None,
    centers: Array,
    loads: Array,
    preview: Preview,
    columns: Columns | None,
    is_geographic: bool,
) -> Axes:
    """Plot the centers, with areas that grow with `loads`, over a sample of the items."""
    ax = _prepare_axes(ax)
    all_points = centers if preview is None else np.vstack([centers, preview[0].locations])
    project = _set_up_plane(ax, all_points, columns, is_geographic)
    _plot_preview(ax, project, preview)
    projected = project(centers)
    sizes = 40 + 460 * loads / (loads.max() or 1)
    ax.scatter(
        projected[:, 0],
        projected[:, 1],
        s=sizes,
        c=_get_colors(np.arange(len(projected))),
        edgecolors="black",
        zorder=3,
    )
    for label in range(len(projected) if len(projected) <= _MAX_LABELED_CENTERS else 0):
        offset = (0, 2 + sizes[label] ** 0.5 / 2)
        ax.annotate(str(label), projected[label], offset, textcoords="offset points", ha="center")
    ax.set_title(f"{len(projected)} centers, sized by load")
    return ax


def plot_weighted_points(
    ax: Axes | None, points: Items, columns: Columns | None, is_geographic: bool
) -> Axes:
    """Plot `points`, with areas that grow with their weights."""
    ax = _prepare_axes(ax)
    rows = points.locations
    project = _set_up_plane(ax, rows, columns, is_geographic)
    sizes = 0.5 + min(60, 4000 / len(points)) * points.weights / points.weights.mean()
    x, y = project(rows).T
    ax.scatter(x, y, s=sizes, alpha=0.6, linewidths=0, rasterized=True)
    ax.set_title(f"{len(points):,} locations, sized by weight")
    return ax


def plot_lines(ax: Axes | None, segments: Array, preview: Preview, columns: Columns | None) -> Axes:
    """Plot `segments`, of shape (k, 2, d), over a sample of the items."""
    ax = _prepare_axes(ax)
    project = _set_up_plane(
        ax, np.concatenate(segments) if preview is None else preview[0].locations, columns
    )
    _plot_preview(ax, project, preview)
    for segment in segments:
        ax.plot(*project(segment).T, color="black", linewidth=1)
    ax.set_title(f"{len(segments)} lines, over the extent of their points")
    return ax


def plot_loads(ax: Axes | None, names: Array, loads: Array) -> Axes:
    """Plot the largest loads as bars, for centers that have no coordinates."""
    ax = _prepare_axes(ax)
    order = np.argsort(loads)[-_MAX_LABELED_CENTERS:]
    ax.barh(np.arange(len(order)), loads[order], color=_get_colors(order))
    ax.set_yticks(
        np.arange(len(order)), [escape_label(name) for name in names[order]], parse_math=False
    )
    _set_axis_labels(ax, "load", "site")
    ax.set_title(f"The {len(order)} largest of {len(names)} centers")
    return ax


def plot_load_changes(ax: Axes | None, names: Array, previous_loads: Array, loads: Array) -> Axes:
    """Plot the loads that changed most, as a pair of bars for each center."""
    ax = _prepare_axes(ax)
    order = np.argsort(np.abs(loads - previous_loads))[-_MAX_LABELED_CENTERS:]
    positions = np.arange(len(order))
    ax.barh(positions + 0.2, previous_loads[order], 0.4, color="0.7", label="previous")
    ax.barh(positions - 0.2, loads[order], 0.4, label="new")
    ax.set_yticks(positions, [escape_label(name) for name in names[order]], parse_math=False)
    _set_axis_labels(ax, "load", "center")
    ax.legend()
    return ax


def _get_colors(labels: Array) -> Array:
    """Return an RGBA color for each label. Outliers, whose label is -1, are gray."""
    from matplotlib import colormaps

    # The dark colors come first, and the two grays of the color map are omitted.
    palette = colormaps["tab20"]([0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19])
    return np.where(labels[:, None] < 0, (0.7, 0.7, 0.7, 1), palette[labels % len(palette)])


def _plot_preview(ax: Axes, project: Projection, preview: Preview) -> None:
    from matplotlib.collections import LineCollection

    if preview is None:
        return
    items, labels = preview
    projected = project(items.locations)
    colors = _get_colors(items.repeat_per_location(labels))
    size = float(np.clip(6000 / len(projected), 4, 30))
    ax.scatter(
        projected[:, 0], projected[:, 1], s=size, c=colors, alpha=0.6, linewidths=0, rasterized=True
    )
    if not items.is_certain:
        # Segments from an item's mean to its locations show which locations belong together.
        means = items.repeat_per_location(items.compute_expectation(projected))
        item_indices = items.repeat_per_location(np.arange(len(items)))
        is_drawn = item_indices % (1 + len(projected) // _MAX_ITEM_SEGMENTS) == 0
        segments = list(np.stack([means, projected], axis=1)[is_drawn])
        ax.add_collection(
            LineCollection(segments, colors=colors[is_drawn], linewidths=0.4, alpha=0.5)
        )


def _set_up_plane(
    ax: Axes, points: Array, columns: Columns | None, is_geographic: bool = False
) -> Projection:
    """Label and scale `ax` for `points`, and return their projection."""
    plane = create_plane(points, columns, is_geographic)
    _set_axis_labels(ax, plane.x_label, plane.y_label)
    if plane.aspect is None:
        ax.set_yticks([])
    elif is_geographic:
        ax.set_aspect(plane.aspect)
        ax.xaxis.set_major_formatter(lambda x, _: f"{180 - (180 - x) % 360:.8g}")
    else:
        ax.set_aspect(plane.aspect, adjustable="datalim")
    return plane.project


def create_plane(points: Array, columns: Columns | None, is_geographic: bool) -> Plane:
    """Return the plane in which to draw `points`: for d > 2, that of two principal components."""
    if is_geographic:
        return _create_map_plane(points)
    names = columns or ("x0", "x1")
    if points.shape[1] == 1:
        return Plane(lambda rows: np.column_stack([rows, np.zeros(len(rows))]), names[0], "", None)
    if points.shape[1] == 2:
        return Plane(np.asarray, names[0], names[1], 1.0)
    mean = points.mean(axis=0, dtype=np.float64)
    # The extra zero row ensures two components, even for a single point.
    centered_sample = np.vstack([points[:: 1 + len(points) // 2000], mean]) - mean
    components = np.linalg.svd(centered_sample, full_matrices=False).Vh[:2]
    labels = "first principal component", "second principal component"
    return Plane(lambda rows: (rows - mean) @ components.T, *labels, 1.0)


def _create_map_plane(points: Array) -> Plane:
    """Return an equirectangular projection of (latitude, longitude) rows.

    The scale is true at the central latitude. The map is cut at the widest range of longitudes
    without points, so that data across the antimeridian stay contiguous.
    """
    longitudes = np.sort(points[:, 1] % 360)
    widest_gap = np.diff(longitudes, append=longitudes[0] + 360).argmax()
    # The margin keeps rounding from wrapping the westernmost point to the eastern edge.
    west = (longitudes[(widest_gap + 1) % len(longitudes)] + 180) % 360 - 180 - 1e-4
    middle_latitude = (points[:, 0].min() + points[:, 0].max()) / 2
    return Plane(
        lambda rows: np.column_stack([west + (rows[:, 1] - west) % 360, rows[:, 0]]),
        "longitude",
        "latitude",
        float(1 / max(np.cos(np.radians(middle_latitude)), 0.02)),
    )


def plot_cost_curve(ax: Axes | None, ks: Array, costs: Array, suggested: int | None) -> Axes:
    """Plot the cost against k, and mark the `suggested` k."""
    ax = _prepare_axes(ax)
    ax.plot(ks, costs, "o-", markersize=4)
    if suggested is not None:
        ax.axvline(suggested, color="gray", linestyle="--", label=f"suggested: k = {suggested}")
        ax.legend(frameon=False)
    ax.set_ylim(bottom=0)
    ax.locator_params("x", integer=True)
    _set_axis_labels(ax, "k", "cost")
    return ax


def plot_tail(
    ax: Axes | None,
    points: Array,
    heights: Array,
    band: tuple[float, float] | None,
    is_stop_loss: bool,
    name: str,
) -> Axes:
    """Plot the survival function, or the stop-loss function if `is_stop_loss`.

    The curve of the full data is certified to lie between `band[0]` and `band[1]` times `heights`.
    """
    ax = _prepare_axes(ax)
    if is_stop_loss and len(points) > 1:
        # The function is piecewise linear, so it needs intermediate points on logarithmic axes.
        dense = np.interp(np.arange(0, len(points) - 1, 1 / 16), np.arange(len(points)), points)
        heights = np.interp(dense, points, heights)
        points = dense
    ax.plot(
        points,
        heights,
        drawstyle="default" if is_stop_loss else "steps-pre",
        label="summary",
        linewidth=1,
    )
    if band is not None and band[1] < np.inf:
        ax.fill_between(
            points,
            heights * band[0],
            heights * band[1],
            step=None if is_stop_loss else "pre",
            alpha=0.3,
            linewidth=0,
            label="certified bounds for the data",
        )
    if heights.any():
        ax.set_yscale("log")
    # Use a logarithmic x axis if the values span more than two orders of magnitude.
    if points[0] >= 0 and points[-1] > 100 * (linear_limit := float(np.median(points[:8]))) > 0:
        decline_start = float(points[np.argmax(heights < 0.9 * heights[0])])
        ax.set_xscale("symlog", linthresh=max(linear_limit, decline_start))
        ax.set_xlim(left=points[0])
    ax.legend(frameon=False)
    _set_axis_labels(ax, f"t ({name})", "E (X - t)+" if is_stop_loss else "P(X >= t)")
    return ax
