"""Columns in which one cell holds a point: a list, a struct, a pair of angles or a geometry."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pithset.data import geometry
from pithset.data.column_roles import Columns, Schema, split_words
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_DECIMAL = r"[-+]?\d{1,3}(?:\.\d+)?"
_PAIR_PATTERN = rf"^\s*[(\[]?\s*(?P<a>{_DECIMAL})(?:\s*[,;]\s*|\s+)(?P<b>{_DECIMAL})\s*[)\]]?\s*$"
_PAIR_NAME = re.compile("(?P<lat_first>lat.*(lon|lng))|(lon|lng).*lat")


@dataclass(frozen=True)
class Packing:
    """How the cells of one column convert to coordinates.

    `unpack` returns an array of shape (rows, axes), with NaN for a missing cell and -inf for one
    that is not a point. `is_geographic` is None if the column does not say.
    """

    axes: Columns
    is_geographic: bool | None
    unpack: Callable[[Any], Array]
    is_list: bool = False


def find_packing(
    schema: Schema, name: str, is_geographic: bool | None, expected_axes: Columns = ()
) -> Packing | None:
    """Return the packing of the column `name`, or None if its cells are not points."""
    if schema.geometry is not None and name == schema.geometry[0]:
        crs = schema.geometry[1]
        return _describe_geometry(schema, name, crs, is_geographic, expected_axes)
    if name in schema.find_numeric_columns():
        return None
    if isinstance(cells := schema.get_sample_cells(name), np.ndarray):
        return None  # A further geometry column, whose CRS is unknown.
    first_cell = next(iter(cells.drop_null()[:1].to_pylist()), None)
    if (
        isinstance(first_cell, list)
        and first_cell
        and all(isinstance(x, int | float) for x in first_cell)
    ):
        from pithset.data.arrow_columns import unpack_lists

        axes = tuple(f"{name}_{index}" for index in range(len(first_cell)))
        return Packing(axes, False, partial(unpack_lists, len(axes)), is_list=True)
    if isinstance(first_cell, dict):
        return _describe_struct(Schema(tuple(first_cell), name), is_geographic)
    if geometry.is_geometry(first_cell):
        crs = geometry.find_embedded_crs(first_cell)
        return _describe_geometry(schema, name, crs, is_geographic, expected_axes)
    if isinstance(first_cell, str) and re.match(_PAIR_PATTERN, first_cell):
        if match := _PAIR_NAME.search("".join(split_words(name))):
            return Packing(("lat", "lon"), True, partial(_unpack_pairs, bool(match["lat_first"])))
        if first_cell.count(".") == 2:
            raise InputError(
                f"{schema.display_name}: column {name!r} has pairs such as {first_cell!r}, in an "
                "unknown order; rename it to 'lat_lon' or 'lon_lat', or select other columns"
            )
    return None


def _describe_struct(fields: Schema, is_geographic: bool | None) -> Packing | None:
    if axes := fields.find_lat_lon():
        return Packing(axes, True, partial(_unpack_fields, axes))
    if axes := fields.find_planar_axes():
        axes = axes[1::-1] if is_geographic else axes
        return Packing(axes, False, partial(_unpack_fields, axes))
    return None


def _describe_geometry(
    schema: Schema, name: str, crs: Any, is_geographic: bool | None, expected_axes: Columns
) -> Packing:
    shapes = geometry.parse_shapes(schema.get_sample_cells(name))
    geometry.check_point_types(shapes, f"{schema.display_name}: column {name!r}")
    axes, target_crs = geometry.choose_axes(shapes, crs, is_geographic, expected_axes)
    unpack = partial(geometry.read_points, axes, crs, target_crs)
    if crs is None and not is_geographic:
        return Packing(axes, None if geometry.could_be_degrees(shapes) else False, unpack)
    return Packing(axes, axes == geometry.GEOGRAPHIC_AXES, unpack)


def _unpack_fields(names: Columns, cells: Any) -> Array:
    from pithset.data.arrow_columns import convert_to_numbers

    fields = dict(zip(cells.type.names, cells.flatten(), strict=True))
    return np.column_stack([convert_to_numbers(fields[name]) for name in names])


def _unpack_pairs(is_latitude_first: bool, cells: Any) -> Array:
    import pyarrow.compute as pc

    from pithset.data.arrow_columns import convert_to_mask, convert_to_numbers, convert_to_text

    cells = convert_to_text(cells)
    parts = pc.extract_regex(cells, _PAIR_PATTERN).flatten()
    rows = np.column_stack([convert_to_numbers(part) for part in parts])
    rows[np.isnan(rows[:, 0]) & convert_to_mask(cells.is_valid())] = -np.inf
    return rows if is_latitude_first else rows[:, ::-1]
