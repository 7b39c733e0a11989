"""The roles that columns can have, and the names that indicate each of them.

A role is a pattern for the words of a name, in lower case and separated by spaces. "fromNode_ID"
has the words "from node id".
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

type Columns = tuple[str, ...]
type Role = re.Pattern[str]

_MAX_LISTED_NAMES = 20
_WORD = re.compile(r"[^\W\d_]+|\d+|#")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z])(?=[A-Z])")
_AXIS_QUALIFIER = "(coord(inate)?s?|point|pos(ition)?|utm|[kcm]?m|ft)"
_NOT_DEGREES = r"(?!.*\b(rad|radians?|sin|cos|scaled|norm|std|err|error|delta|diff)\b)"


def _match_any_word(words: str, condition: str = "") -> Role:
    return re.compile(rf"{condition}(.* )?({words})( .*)?")


def _match_axis(words: str) -> Role:
    return re.compile(f"({_AXIS_QUALIFIER} ?)?({words})( ?{_AXIS_QUALIFIER})*")


LATITUDE = _match_any_word(r"lats?|\w*latitud(es?|ine)?|breitengrad", _NOT_DEGREES)
LONGITUDE = _match_any_word(r"lons?|lngs?|longs?|\w*longitud(es?|ine)?|längengrad", _NOT_DEGREES)
X_AXIS = _match_axis("x|easting")
Y_AXIS = _match_axis("y|northing")
Z_AXIS = _match_axis("z")
# A key is certainly no measurement. The other identifiers, such as "price index", may be one.
KEY = re.compile(r"(.* )?(id|fid|gid|uuid|geoid|osmid|objectid)|id .*|index|row|#|unnamed \d+")
IDENTIFIER = re.compile(f"{KEY.pattern}|(.* )?(index|idx|key|code|zip|zipcode|postcode|no|nr|row)")
NAME = re.compile("(.* )?name")
CLASS_LABEL = re.compile("(.* )?label")
WEIGHT = re.compile("(.* )?(weights?|w|demand|population|prob|probability|count)")
TIME = re.compile("(.* )?(year|time|timestamp)")
CLIENT = _match_any_word("clients?|customers?|patients?|kunde")
SITE = _match_any_word("sites?|depots?|facility|facilities|warehouses?|candidates?|hubs?|plants?")
LOCATION = re.compile("(zone|town|city|node|location|store|station|zip|postcode)s?( code| no| nr)?")
ORIGIN = _match_any_word("origin|from|source|src|start|u|inputid")
DESTINATION = _match_any_word("destination|dest|dst|to|target|end|v|targetid")
COST = _match_any_word(
    "costs?|time|duration|minutes|mins?|seconds|hours|dist|distance|length|km|miles|meters|metres"
)
REVERSE_COST = re.compile("reverse cost")


class Schema:
    """What the choice of columns needs to know about a table, in a file or in memory.

    This base class describes a numeric array with named columns.

    Attributes
    ----------
    display_name : str
        The name of the file or parameter, for messages.
    column_names : tuple of str
        The header.
    index_columns : tuple of str
        The columns that metadata or their position mark as row labels.
    geometry : tuple of (str, CRS or None), or None
        The column that metadata declare as the geometry, with its coordinate reference system.
    has_header : bool
        Whether the table provides `column_names`. Otherwise, they are generated.
    is_preselected : bool
        Whether the user chose the columns, as in Python, so that no numeric one is incidental.
    """

    index_columns: Columns = ()
    geometry: tuple[str, Any] | None = None
    has_header = True
    is_preselected = True

    def __init__(self, column_names: Columns, display_name: str) -> None:
        self.column_names = column_names
        self.display_name = display_name

    def find_numeric_columns(self) -> Columns:
        """Return the columns of numbers."""
        return self.column_names

    def get_sample_cells(self, name: str) -> Any:
        """Return the first cells of a column that is not numeric, as an Arrow or Shapely array."""
        raise NotImplementedError

    def read_numbers(self, name: str) -> Array:
        """Return all values of a numeric column."""
        raise NotImplementedError

    def find_code_columns(self, names: Columns) -> Columns:
        """Return those of the numeric columns `names` whose values look like identifiers."""
        return ()

    def format_selection(self, names: Sequence[str]) -> str:
        """Return what a user passes to select the columns `names`."""
        return f"{self.display_name}[[{format_names(names)}]]"

    def format_metric(self, name: str) -> str:
        """Return what a user passes to select a metric."""
        return f"metric={name!r}"

    def has_column(self, name: str) -> bool:
        return normalize_name(name) in self._indices_by_key

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`. An exact match precedes a normalized one."""
        similar = self._indices_by_key.get(normalize_name(name), [])
        matches = [index for index in similar if self.column_names[index] == name] or similar
        if len(matches) > 1:
            raise InputError(
                f"{self.display_name} has {len(matches)} columns named {name!r}; rename one"
            )
        if not matches:
            raise InputError(
                f"{self.display_name} has no column {name!r}; "
                f"it has {format_names(self.column_names)}"
            )
        return matches[0]

    def get_column_name(self, name: str) -> str:
        """Return `name` as the table spells it."""
        return self.column_names[self.find_column(name)]

    def find_roles(self, *roles: Role, among: Iterable[str] | None = None) -> Columns:
        """Return the columns whose names indicate any of `roles`, optionally `among` only some."""
        pattern = re.compile("|".join(f"(?:{role.pattern})" for role in roles))
        names = self.column_names if among is None else among
        return tuple(name for name in names if pattern.fullmatch(self._words_by_name[name]))

    def find_lat_lon(self, among: Columns | None = None) -> Columns:
        """Return the latitude and the longitude if there is exactly one of each, and else ()."""
        return self._find_unique_columns((LATITUDE, LONGITUDE), among)

    def find_planar_axes(self, among: Columns | None = None) -> Columns:
        """Return x, y and any z, or () unless there is exactly one x and one y."""
        x_y = self._find_unique_columns((X_AXIS, Y_AXIS), among)
        return x_y and x_y + self._find_unique_columns((Z_AXIS,), among)

    def _find_unique_columns(self, axis_roles: tuple[Role, ...], among: Columns | None) -> Columns:
        matches = [self.find_roles(role, among=among) for role in axis_roles]
        if any(len(names) == 1 for names in matches):  # Beside "lat", "long" precedes "long_name".
            matches = [
                tuple(name for name in names if len(names) == 1 or len(split_words(name)) == 1)
                for names in matches
            ]
        columns = tuple(names[0] for names in matches if len(names) == 1)
        return columns if len(set(columns)) == len(axis_roles) else ()

    def find_label_columns(self, used_columns: Iterable[str]) -> Columns:
        """Return the unused columns that identify the rows to a reader: an id, then a name."""
        used_keys = set(map(normalize_name, used_columns))
        unused = [
            self.column_names[indices[0]]
            for key, indices in self._indices_by_key.items()
            if key not in used_keys and len(indices) == 1
        ]
        ids = self.find_roles(KEY, among=unused) + self.find_roles(IDENTIFIER, among=unused)
        ids += tuple(name for name in self.index_columns if name in unused)
        names = tuple(name for name in unused if normalize_name(name) == "name")
        names += self.find_roles(NAME, among=unused)
        return tuple(dict.fromkeys(ids[:1] + names[:1])) or self.find_text_columns(unused)[:1]

    def find_text_columns(self, names: Sequence[str]) -> Columns:
        """Return those of `names` that hold text."""
        return ()

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, name in enumerate(self.column_names):
            indices[normalize_name(name)].append(index)
        return dict(indices)

    @cached_property
    def _words_by_name(self) -> dict[str, str]:
        return {name: " ".join(split_words(name)) for name in self.column_names}


def split_words(name: str) -> list[str]:
    return _WORD.findall(normalize_name(_CAMEL_CASE_BOUNDARY.sub(" ", name)))


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case, surrounding whitespace and Unicode form."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def exclude_names(names: Iterable[str], excluded: Iterable[str]) -> Columns:
    """Return the `names` that are not `excluded`, in their order."""
    excluded = set(excluded)
    return tuple(name for name in names if name not in excluded)


def format_names(names: Sequence[Any] | Array) -> str:
    """Return a quoted, comma-separated and truncated list for a message."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    listed = ", ".join(
        f"{name!r:.60}" for name in np.asarray(names[:_MAX_LISTED_NAMES], object).tolist()
    )
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names`, with underscores appended to each that repeats an earlier one."""
    unique_names: dict[str, None] = {}
    for name in names:
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)
