"""Choose the coordinate columns of a table, for Python, the estimators and the command line.

Metadata take precedence over names, and names over positions. If two readings are plausible, the
error names both. Throughout, `is_geographic` says whether the user's metric takes latitude and
longitude, and is None if the columns are to select the metric.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from pithset.data import column_roles as roles
from pithset.data.column_roles import Columns, Schema, exclude_names, format_names
from pithset.data.geometry import Axes, get_crs
from pithset.data.packed_coordinates import Packing, find_packing
from pithset.runtime.errors import InputError

_NEGATIVE_WORDS = {"s", "south", "w", "west"}


@dataclass(frozen=True)
class Coordinates:
    """The columns to read, and the names of the axes that they yield.

    With a `packing`, one column holds all the axes. Geographic axes are latitude, then longitude.
    """

    columns: Columns
    axes: Columns
    is_geographic: bool
    packing: Packing | None = None

    def adapt_to(self, schema: Schema) -> Coordinates:
        """Return the columns of another table that have the same names, or else the same roles."""
        if not all(map(schema.has_column, self.columns)):
            return match_coordinates(schema, self.axes, self.is_geographic)
        if self.packing is None:
            return self
        name = schema.get_column_name(self.columns[0])
        packing = find_packing(schema, name, self.is_geographic, self.axes)
        if packing is None or packing.axes != self.axes:
            return match_coordinates(schema, self.axes, self.is_geographic)
        return Coordinates((name,), self.axes, self.is_geographic, packing)


def choose_coordinates(
    schema: Schema,
    is_geographic: bool | None,
    selected_columns: Columns = (),
    used_columns: Iterable[str] = (),
) -> Coordinates:
    """Return the `selected_columns`, or else infer them. `used_columns` have other roles."""
    columns = selected_columns or _infer_columns(schema, is_geographic, used_columns)
    if len(columns) == 1 and (packing := find_packing(schema, columns[0], is_geographic)):
        return _describe_packed_column(schema, columns[0], packing, is_geographic)
    lat_lon = schema.find_lat_lon(columns) if len(columns) == 2 else ()
    if not (bool(lat_lon) if is_geographic is None else is_geographic):
        return Coordinates(columns, columns, False)
    if len(columns) != 2:
        raise InputError(
            f"{schema.format_metric('haversine')} requires a latitude and a longitude; "
            f"{schema.display_name} has the columns {format_names(columns)}"
        )
    lat_lon = lat_lon or schema.find_planar_axes(columns)[::-1]
    if not (lat_lon or selected_columns or schema.is_preselected):
        raise InputError(
            f"{schema.display_name} has no columns named lat and lon; pass "
            f"{schema.format_selection(['LATITUDE', 'LONGITUDE'])} from {format_names(columns)}"
        )
    if not selected_columns:
        _check_signs(schema, lat_lon)
    columns = lat_lon or columns
    is_reversed = schema.is_preselected and schema.find_column(columns[0]) > schema.find_column(
        columns[1]
    )
    return Coordinates(columns, Axes(columns, is_reversed=is_reversed), True)


def match_coordinates(schema: Schema, axes: Columns, is_geographic: bool) -> Coordinates:
    """Return the columns of `schema` that correspond to the `axes` of another table."""
    has_same_names = all(map(schema.has_column, axes))
    columns = tuple(map(schema.get_column_name, axes)) if has_same_names else ()
    columns = columns or _find_equivalent_columns(schema, axes, is_geographic)
    if (schema.geometry or not columns) and len(packed := _find_packed_columns(schema)) == 1:
        packing = find_packing(schema, packed[0], is_geographic, axes)
        assert packing is not None
        own_axes = _find_equivalent_columns(Schema(packing.axes, ""), axes, is_geographic)
        if packing.axes in (axes, own_axes):
            return Coordinates(packed, axes, is_geographic, packing)
    if columns:
        return Coordinates(columns, axes, is_geographic)
    missing = [axis for axis in axes if not schema.has_column(axis)]
    crs = f" of the CRS {get_crs(axes)!s:.60}" if get_crs(axes) else ""
    raise InputError(
        f"{schema.display_name} lacks the columns {format_names(missing)}{crs}; "
        f"it has {format_names(schema.column_names)}"
    )


def _find_equivalent_columns(schema: Schema, axes: Columns, is_geographic: bool) -> Columns:
    """Return the columns that have the roles of `axes` under other names, or ()."""
    if is_geographic:
        return schema.find_lat_lon() or schema.find_planar_axes()[:2][::-1]
    reference = Schema(axes, "")
    find_axes = Schema.find_lat_lon if reference.find_lat_lon() else Schema.find_planar_axes
    equivalents = dict(zip(find_axes(reference), find_axes(schema), strict=False))
    return tuple(equivalents[axis] for axis in axes) if len(equivalents) == len(axes) else ()


def choose_value_column(
    schema: Schema, selected_columns: Columns, used_columns: Iterable[str]
) -> str:
    """Return the selected column, or else the only numeric one that has no other role."""
    columns = selected_columns or _find_measurements(schema, used_columns)
    if len(columns) != 1:
        raise InputError(
            f"{schema.display_name} has the numeric columns {format_names(columns)}; "
            "choose one with --column"
        )
    return columns[0]


def _check_signs(schema: Schema, lat_lon: Columns) -> None:
    """Raise if a name or another column puts the coordinates in the south or the west."""
    names = [name for name in lat_lon if roles.split_words(name)[-1] in _NEGATIVE_WORDS]
    for index in (schema.find_column(name) + 1 for name in lat_lon):
        for name in schema.find_text_columns(schema.column_names[index : index + 1]):
            cells = set(schema.get_sample_cells(name).drop_null().to_pylist())
            names += [name] if cells & {"S", "W"} and (cells <= {*"NS"} or cells <= {*"EW"}) else []
    if names:
        raise InputError(
            f"{schema.display_name}: {format_names(names)} may indicate southern or western "
            "coordinates; make those negative or, if they are signed already, pass "
            f"{schema.format_selection(lat_lon)} or rename the columns"
        )


def _describe_packed_column(
    schema: Schema, name: str, packing: Packing, is_geographic: bool | None
) -> Coordinates:
    if is_geographic is None and packing.is_geographic is None:
        raise InputError(
            f"{schema.display_name}: column {name!r} has no coordinate reference system; pass "
            f"{schema.format_metric('haversine')} if it holds longitudes and latitudes, or "
            f"{schema.format_metric('euclidean')} if it is planar"
        )
    is_geographic = packing.is_geographic if is_geographic is None else is_geographic
    return Coordinates((name,), packing.axes, bool(is_geographic), packing)


def _infer_columns(
    schema: Schema, is_geographic: bool | None, used_columns: Iterable[str]
) -> Columns:
    """Return the geometry, or else the named axes, a packed column, or all measurements."""
    if schema.geometry is not None:
        return (schema.geometry[0],)
    lat_lon = schema.find_lat_lon()
    planar_axes = schema.find_planar_axes()
    if schema.is_preselected:
        return _confirm_selection(schema, lat_lon or planar_axes, is_geographic)
    if lat_lon and planar_axes and is_geographic is False:
        raise _build_ambiguity_error(schema, lat_lon, schema.format_selection(planar_axes))
    if columns := lat_lon or planar_axes[: 2 if is_geographic else 3]:
        return columns
    if packed_columns := _find_packed_columns(schema):
        return _choose_packed_column(schema, packed_columns, used_columns)
    columns = _find_measurements(schema, used_columns)
    suspect_roles = roles.WEIGHT, roles.TIME, roles.LATITUDE, roles.LONGITUDE
    suspects = schema.find_roles(*suspect_roles, among=columns) + schema.find_code_columns(columns)
    if suspects and len(columns) > 1:
        others = exclude_names(columns, suspects) or ("A", "B")
        raise InputError(
            f"{schema.display_name}: {format_names(list(dict.fromkeys(suspects)))} may not be a "
            f"coordinate; choose among {format_names(columns)}, as in "
            f"{schema.format_selection(others)}"
        )
    return columns


def _confirm_selection(schema: Schema, named_axes: Columns, is_geographic: bool | None) -> Columns:
    """Return all columns, except labels beside `named_axes`. Raise if some seem unintended."""
    columns = exclude_names(schema.column_names, schema.index_columns)
    if is_geographic and named_axes:
        return named_axes[:2]
    numeric_columns = exclude_names(schema.find_numeric_columns(), schema.index_columns)
    if not named_axes and (packed_columns := _find_packed_columns(schema)):
        return _choose_packed_column(schema, packed_columns, ())
    if named_axes and set(numeric_columns) <= set(named_axes):
        return tuple(name for name in columns if name in named_axes)
    if is_geographic is None:
        suspect_roles = (roles.KEY, roles.WEIGHT) if named_axes else (roles.KEY,)
        others = exclude_names(columns, schema.find_roles(*suspect_roles))
        if (intended := schema.find_lat_lon() or others) and intended != columns:
            alternative = f"{schema.format_metric('euclidean')} to use every column"
            raise _build_ambiguity_error(schema, intended, alternative)
    return columns


def _choose_packed_column(
    schema: Schema, packed_columns: Columns, used_columns: Iterable[str]
) -> Columns:
    """Return the only packed column. Numbers beside it compete with a list, but not a location."""
    packing = find_packing(schema, packed_columns[0], False)
    assert packing is not None
    alternatives = packed_columns[1:2]
    if not alternatives and packing.is_list:
        alternatives = _find_measurements(schema, used_columns, allow_none=True)
    if alternatives:
        selection = schema.format_selection(alternatives)
        raise _build_ambiguity_error(schema, packed_columns[:1], selection)
    return packed_columns


def _find_packed_columns(schema: Schema) -> Columns:
    if schema.geometry is not None:
        return (schema.geometry[0],)
    names = exclude_names(schema.column_names, schema.find_numeric_columns())
    return tuple(name for name in names if find_packing(schema, name, False))


def _find_measurements(
    schema: Schema, used_columns: Iterable[str], allow_none: bool = False
) -> Columns:
    """Return the numeric columns, except identifiers and `used_columns`."""
    excluded = [*schema.index_columns, *schema.find_roles(roles.IDENTIFIER, roles.CLASS_LABEL)]
    excluded += map(schema.get_column_name, used_columns)
    if (columns := exclude_names(schema.find_numeric_columns(), excluded)) or allow_none:
        return columns
    raise InputError(
        f"{schema.display_name} has no rows of numbers to use; its columns are "
        f"{format_names(schema.column_names)}. If one of them is numeric, pass it with --columns"
    )


def _build_ambiguity_error(schema: Schema, columns: Columns, alternative: str) -> InputError:
    return InputError(
        f"the coordinates of {schema.display_name} are ambiguous: it has the columns "
        f"{format_names(schema.column_names)}. Pass {schema.format_selection(columns)}, "
        f"or {alternative}"
    )
