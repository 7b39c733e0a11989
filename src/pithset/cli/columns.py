"""Convert the column options to the requests that the table readers take."""

from functools import partial

from pithset.cli.settings import Settings
from pithset.data.column_roles import Columns
from pithset.data.coordinate_columns import Coordinates, choose_coordinates
from pithset.metrics.registry import get_metric
from pithset.runtime.errors import InputError
from pithset.storage.chunks import NumberColumn
from pithset.storage.number_parsing import parse_angles
from pithset.storage.tables import TableReader

_DEGREES_HINT = "it must be in degrees; check that latitude and longitude are not swapped"
# The limit in degrees, and the parser, of the latitude and of the longitude.
_ANGLES = (90, partial(parse_angles, "NS")), (360, partial(parse_angles, "EW"))


def choose_file_coordinates(table: TableReader, settings: Settings) -> Coordinates:
    """Return the columns of --columns, or else infer them, for the metric of --metric."""
    is_geographic = get_metric(settings.metric).is_geographic if settings.metric else None
    is_geographic = True if settings.roads else is_geographic
    selected_columns = parse_column_list(table, settings.columns)
    return choose_coordinates(table, is_geographic, selected_columns, settings.role_columns)


def parse_column_list(table: TableReader, text: str | None) -> Columns:
    """Return the comma-separated names in `text`, if any, as `table` spells them."""
    if not text:
        return ()
    # A single name may contain a comma.
    columns = tuple(
        map(table.get_column_name, [text] if table.has_column(text) else text.split(","))
    )
    if len(set(columns)) < len(columns):
        raise InputError(f"--columns names a column twice; got {text!r}")
    return columns


def build_number_columns(coordinates: Coordinates) -> list[NumberColumn]:
    """Return one request per axis, with the ranges and notations of geographic coordinates."""
    packing = coordinates.packing
    names = coordinates.columns * (len(coordinates.axes) if packing else 1)
    if not coordinates.is_geographic:
        return [NumberColumn(name, packing=packing, is_coordinate=True) for name in names]
    return [
        NumberColumn(
            name,
            -limit,
            limit,
            _DEGREES_HINT,
            parse_notation=parser,
            packing=packing,
            is_coordinate=True,
        )
        for name, (limit, parser) in zip(names, _ANGLES, strict=True)
    ]


def get_weight_columns(settings: Settings) -> list[NumberColumn]:
    """Return those columns of --prob, --demand and --weight that are set, in that order."""
    return [
        NumberColumn(name, 0, hint="it cannot be negative")
        for name in (settings.prob, settings.demand, settings.weight)
        if name
    ]
