"""Point geometries and their coordinate reference systems (CRS), through Shapely and pyproj."""

import re
from typing import Any, Self

import numpy as np

from pithset.data.column_roles import Columns
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.runtime.kernels import Array

GEOGRAPHIC_AXES = ("lat", "lon")
WGS84 = "OGC:CRS84"

_SAMPLE_ROWS = 1000
_MIN_DISTANCE_RATIO = 4  # Swapped points must be this many times closer to count as swapped.
_WKT = re.compile(r"\s*(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON) ?(Z?M? ?\(|EMPTY)", re.I)
_SRID_PREFIX = re.compile(r"\s*SRID=(\d+);", re.I)
# Well-known binary starts with a byte order and a geometry type. PostGIS exports it in hexadecimal.
_HEX_WKB = re.compile("(010[1-7]0000[028AE]0|00[028AE]000000[1-7])[0-9A-F]{32,}", re.I)
# These projections stretch distances by a factor that grows with the latitude.
_CYLINDRICAL_METHOD = re.compile(r"(?<!Transverse )(?<!Oblique )Mercator|Cylindrical")


class Axes(tuple[str, ...]):
    """Names of axes, with what is needed to match other coordinates to them.

    `crs` is that of projected axes. `is_reversed` says that their table had the longitude first.
    """

    crs: str | None
    is_reversed: bool

    def __new__(cls, names: Columns, crs: str | None = None, is_reversed: bool = False) -> Self:
        axes = super().__new__(cls, names)
        axes.crs = crs
        axes.is_reversed = is_reversed
        return axes


def get_crs(axes: Columns | None) -> str | None:
    return axes.crs if isinstance(axes, Axes) else None


def check_array_order(rows: Array, reference: Array, axes: Columns | None) -> None:
    """Raise if an array seems to follow a table that had the longitude first."""
    if not (isinstance(axes, Axes) and axes.is_reversed):
        return
    rows, reference = (array[:: 1 + len(array) // _SAMPLE_ROWS] for array in (rows, reference))
    center, other = np.median(rows, axis=0), np.median(reference, axis=0)
    is_outside = ((center < reference.min(axis=0)) | (center > reference.max(axis=0))).any()
    distance, swapped_distance = (np.abs(point - other).sum() for point in (center, center[::-1]))
    if is_outside and distance > _MIN_DISTANCE_RATIO * swapped_distance:
        raise InputError(
            f"an array must have the latitude first, though the table had {axes[1]!r} first; got "
            f"points near {center.round(2).tolist()} and {other.round(2).tolist()}. Pass a table "
            "with named columns, or swap the columns of the array"
        )


def is_geometry(cell: object) -> bool:
    """Return whether `cell` is well-known text or binary."""
    if isinstance(cell, bytes):
        cell = cell.hex()
    return isinstance(cell, str) and bool(_WKT.match(cell) or _HEX_WKB.fullmatch(cell))


def find_embedded_crs(cell: Any) -> str | None:
    """Return the CRS that a PostGIS geometry includes, if any."""
    if isinstance(cell, str) and (match := _SRID_PREFIX.match(cell)):
        return f"EPSG:{match[1]}"
    srid = import_optional("shapely", "geo").get_srid(parse_shapes(np.array([cell], object))[0])
    return f"EPSG:{srid}" if srid > 0 else None


def parse_shapes(cells: Any) -> Array:
    """Return Shapely objects for an array of those, WKT or WKB. An invalid cell becomes None."""
    shapely = import_optional("shapely", "geo")
    cells = _convert_to_objects(cells)
    first_cell = next((cell for cell in cells.flat if cell is not None), None)
    if isinstance(first_cell, list | np.ndarray) or cells.ndim > 1:
        raise InputError("a GeoArrow geometry must be a point, with separate coordinates")
    if not isinstance(first_cell, str | bytes):
        return np.asarray(cells)
    if isinstance(first_cell, bytes) or _HEX_WKB.fullmatch(first_cell):
        return np.asarray(shapely.from_wkb(cells, on_invalid="ignore"))
    if _SRID_PREFIX.match(first_cell):
        cells = np.array([cell and cell.rpartition(";")[2] for cell in cells], object)
    return np.asarray(shapely.from_wkt(cells, on_invalid="ignore"))


def check_point_types(shapes: Array, description: str) -> None:
    """Raise InputError if `shapes` include lines or polygons."""
    if others := [shape for shape in shapes if shape and not _is_point(shape)]:
        raise InputError(
            f"{description} has a {others[0].geom_type}, and only points can be clustered; "
            "replace each shape with a point, such as its centroid"
        )


def could_be_degrees(shapes: Array) -> bool:
    coordinates = import_optional("shapely", "geo").get_coordinates(shapes)
    return bool((np.abs(coordinates) <= (360, 90)).all())


def choose_axes(
    shapes: Array, crs: Any, is_geographic: bool | None, expected_axes: Columns
) -> tuple[Columns, Any]:
    """Return the axes for `shapes`, and the CRS to convert them to, or None to keep theirs."""
    target_crs = get_crs(expected_axes)
    if is_geographic or (crs and not target_crs and not _has_uniform_scale(_parse_crs(crs))):
        return GEOGRAPHIC_AXES, WGS84
    heights = import_optional("shapely", "geo").get_coordinates(shapes, include_z=True)[:, 2]
    has_z = len(np.unique(heights)) > 1  # Many layers store a constant height.
    names = ("x", "y", "z")[: len(expected_axes) or 2 + has_z]
    return Axes(names, target_crs or _parse_crs(crs).to_string()) if crs else names, target_crs


def read_points(axes: Columns, crs: Any, target_crs: Any, cells: Any) -> Array:
    """Return the coordinates of `cells` on `axes`: NaN if missing, and -inf if not a point."""
    shapely = import_optional("shapely", "geo")
    cells = _convert_to_objects(cells)
    shapes = parse_shapes(cells)
    is_point = _is_point(shapes)
    points = shapely.get_coordinates(shapes[is_point], include_z=len(axes) == 3)
    if crs and target_crs:
        pyproj = import_optional("pyproj", "geo")
        transformer = pyproj.Transformer.from_crs(_parse_crs(crs), target_crs, always_xy=True)
        points = np.column_stack(transformer.transform(*points.T))
    rows = np.full((len(shapes), len(axes)), -np.inf)
    rows[is_point] = points[:, ::-1] if axes == GEOGRAPHIC_AXES else points
    others = np.flatnonzero(~is_point)
    rows[others[shapely.is_empty(shapes[others]) | ~cells[others].astype(bool)]] = np.nan
    return rows


def _convert_to_objects(cells: Any) -> Array:
    if isinstance(cells, np.ndarray):
        return cells
    if not hasattr(cells, "field"):
        return np.array(cells.to_pylist(), object)
    # GeoArrow stores a point as a struct of its coordinates.
    axes = [field.to_numpy(zero_copy_only=False) for field in cells.flatten()[:3]]
    points = import_optional("shapely", "geo").points(*axes)
    points[np.isnan(axes[0])] = None
    return np.asarray(points)


def _is_point(shapes: Any) -> Any:
    """Return which `shapes` are a point, or a multipoint with a single member."""
    return import_optional("shapely", "geo").get_num_coordinates(shapes) == 1


def _parse_crs(crs: Any) -> Any:
    pyproj = import_optional("pyproj", "geo")
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"the coordinate reference system is invalid: {error!s:.200}") from None


def _has_uniform_scale(crs: Any) -> bool:
    """Return whether planar distances in `crs` approximate those on the ground."""
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    crs = crs.source_crs if crs.is_bound else crs
    if not crs.is_projected:
        return not crs.is_geographic
    area = crs.area_of_use
    is_global = area is not None and area.east - area.west >= 360
    return not (is_global or _CYLINDRICAL_METHOD.search(crs.coordinate_operation.method_name))
