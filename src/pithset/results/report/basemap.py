"""The outlines of countries, states and lakes, which scripts/make_basemap.py derives."""

from importlib.resources import files

import numpy as np

from pithset.runtime.kernels import Array

_UNITS_PER_DEGREE = 100


def read_outlines(minima: Array, maxima: Array, resolution: float) -> dict[str, Array]:
    """Return, by layer, the rings that meet a box, as (longitude, latitude) rows with NaN between.

    `minima` and `maxima` are the corners of the box, whose longitudes may exceed 180. Details
    below `resolution` degrees are omitted.
    """
    resource = files("pithset.results.report") / "assets" / "basemap.npz"
    with resource.open("rb") as file, np.load(file) as archive:
        return {
            layer: _select_rings(
                np.cumsum(archive[f"{layer}_steps"], axis=1).T / _UNITS_PER_DEGREE,
                archive[f"{layer}_starts"],
                minima,
                maxima,
                resolution,
            )
            for layer in ("countries", "subunits", "lakes")
        }


def _select_rings(
    points: Array, starts: Array, minima: Array, maxima: Array, resolution: float
) -> Array:
    # Of consecutive points in one grid cell, only the first is kept. A ring keeps both its ends.
    is_kept = np.diff(points // resolution, axis=0, prepend=np.nan).any(axis=1)
    is_kept[starts] = is_kept[starts - 1] = True
    points, starts = points[is_kept], np.cumsum(is_kept)[starts] - 1
    rings = np.split(points, starts[1:])
    lows, highs = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    separator = np.full((1, 2), np.nan)
    parts = [separator]
    for offset in np.array([[-360, 0], [0, 0], [360, 0]]):
        is_visible = ((lows + offset <= maxima) & (highs + offset >= minima)).all(axis=1)
        for index in np.flatnonzero(is_visible):
            parts += [rings[index] + offset, separator]
    return np.concatenate(parts).astype(np.float32)
