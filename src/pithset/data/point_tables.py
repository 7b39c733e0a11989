"""Read the points of an array or a data frame, with the columns chosen by their roles."""

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from pithset.data import checks, frames
from pithset.data.column_roles import Columns, Schema
from pithset.data.coordinate_columns import choose_coordinates, match_coordinates
from pithset.data.geometry import get_crs
from pithset.data.labels import INDEX_COLUMN, LabelColumns
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_SAMPLE_ROWS = 200


class Points(NamedTuple):
    """Valid coordinates, with what their table says about them."""

    rows: Array
    axes: Columns | None = None
    is_geographic: bool = False
    index: Any = None  # The pandas index of the table.
    label_columns: LabelColumns = ()


class FrameSchema(Schema):
    """The columns of a Narwhals DataFrame."""

    def __init__(self, frame: Any, display_name: str) -> None:
        super().__init__(tuple(frame.columns), display_name)
        self._frame = frame
        table = frame.to_native()
        if name := getattr(table, "active_geometry_name", None):
            self.geometry = (name, table.crs)
        elif frame.implementation.is_pyarrow():
            from pithset.data import arrow_columns

            self.index_columns = arrow_columns.find_index_columns(table.schema)
            self.geometry = arrow_columns.find_geometry_column(table.schema)

    def find_numeric_columns(self) -> Columns:
        return self._numeric_columns

    @cached_property
    def _numeric_columns(self) -> Columns:
        import narwhals as nw

        return tuple(
            name
            for name, dtype in self._frame.schema.items()
            if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration)
        )

    def get_cells(self, name: str, row_count: int | None = None) -> Any:
        """Return a column as an Arrow array, or as Shapely objects if it holds those."""
        from pithset.data import arrow_columns

        column = self._frame[name][:row_count].to_native()
        if hasattr(column, "crs"):
            return np.asarray(column, object)
        return arrow_columns.convert_to_arrow(column, is_strict=False)

    def get_sample_cells(self, name: str) -> Any:
        return self.get_cells(name, _SAMPLE_ROWS)

    def find_text_columns(self, names: Sequence[str]) -> Columns:
        import narwhals as nw

        return tuple(name for name in names if self._frame[name].dtype == nw.String)

    def find_leading_text_columns(self) -> Columns:
        """Return the columns of text or categories that precede all others."""
        import narwhals as nw

        text_types = nw.String, nw.Categorical, nw.Enum
        return tuple(
            takewhile(
                lambda name: self._frame.get_column(name).dtype in text_types, self.column_names
            )
        )

    def read_label_columns(self, used_columns: Columns) -> LabelColumns:
        """Return the index and the unused columns that identify the rows."""
        names = self.find_label_columns(used_columns)
        columns = tuple((name, self._frame[name].to_native()) for name in names)
        return (*_get_index_columns(frames.get_index(self._frame.to_native())), *columns)


def find_table_labels(values: Any) -> LabelColumns:
    """Return the id and name columns of a table, before its coordinates are chosen."""
    if frames.get_column_names(values) is None or (frame := frames.wrap_frame(values)) is None:
        return ()
    return FrameSchema(frame, "data").read_label_columns(())


def _get_index_columns(index: Any) -> LabelColumns:
    """Return a pandas `index` as a label column, unless it only numbers the rows."""
    if index is None or frames.is_default_index(index):
        return ()
    return ((str(index.name or INDEX_COLUMN), index),)


def read_points(
    values: Any,
    name: str,
    is_geographic: bool | None,
    expected_axes: Columns | None = None,
    column_names: Columns | None = None,
) -> Points:
    """Validate the parameter `name`. `column_names` names the columns of an array.

    Named columns are matched to any `expected_axes`. `is_geographic` is None if the columns are to
    select the metric.
    """
    frame = frames.wrap_frame(values)
    index = frames.get_index(values)
    schema = None if frame is None else FrameSchema(frame, name)
    is_named = schema is not None and (
        schema.geometry is not None or frames.get_column_names(values) is not None
    )
    if column_names or not is_named:
        rows = checks.check_points(values, name)
        points = Points(rows, column_names, index=index, label_columns=_get_index_columns(index))
        return select_axes(points, name, is_geographic, expected_axes)
    assert schema is not None
    if expected_axes:
        coordinates = match_coordinates(schema, expected_axes, bool(is_geographic))
    else:
        coordinates = choose_coordinates(schema, is_geographic)
    columns = coordinates.columns
    if coordinates.packing:
        values = coordinates.packing.unpack(schema.get_cells(columns[0]))
    elif columns != schema.column_names:
        values = frame[list(columns)].to_native()
    rows = checks.check_points(values, name)
    # Several list columns, or one among others, yield more axes than there are names.
    axes = coordinates.axes if len(coordinates.axes) == rows.shape[1] else None
    label_columns = schema.read_label_columns(columns)
    if index is None and label_columns:  # Polars and Arrow have no index, but may have ids.
        index = label_columns[0][1]
    return Points(rows, axes, coordinates.is_geographic, index, label_columns)


def select_axes(
    points: Points, name: str, is_geographic: bool | None, expected_axes: Columns | None
) -> Points:
    """Choose among the columns of `points`, if they have names, as `read_points` does."""
    crs, expected_crs = get_crs(points.axes), get_crs(expected_axes)
    if crs and expected_crs and crs != expected_crs:
        raise InputError(
            f"{name} has the CRS {crs!s:.60}, and {expected_crs!s:.60} is expected; reproject it"
        )
    if points.axes in (None, expected_axes) or (is_geographic is False and not expected_axes):
        return points._replace(is_geographic=bool(is_geographic))
    assert points.axes is not None
    schema = Schema(points.axes, name)
    if expected_axes:
        coordinates = match_coordinates(schema, expected_axes, bool(is_geographic))
    else:
        coordinates = choose_coordinates(schema, is_geographic)
    if coordinates.columns == points.axes == coordinates.axes:
        return points._replace(is_geographic=coordinates.is_geographic)
    rows = points.rows.take(list(map(schema.find_column, coordinates.columns)), axis=1)
    return Points(rows, coordinates.axes, coordinates.is_geographic, points.index)
