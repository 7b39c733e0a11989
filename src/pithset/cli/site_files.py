"""Read the files of --candidates, --fixed and --clients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pithset.cli.columns import build_number_columns
from pithset.cli.settings import Settings
from pithset.data import column_roles as roles
from pithset.data.arrow_columns import find_ids
from pithset.data.coordinate_columns import Coordinates
from pithset.data.cost_columns import choose_join_column
from pithset.data.labels import LabelColumns
from pithset.inputs.sites import Sites
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.chunks import Chunk, NumberColumn, TextColumn, concatenate_chunks
from pithset.storage.tables import TableReader

# The options that are either one number or the name of a column of --candidates.
SITE_VALUE_OPTIONS = ("capacity", "min_load", "opening_cost")

# Given a table and any columns of numbers, this returns the sites and those columns' values.
type SiteReader = Callable[[TableReader, list[NumberColumn]], tuple[Sites, Array]]


def parse_site_options(settings: Settings) -> tuple[dict[str, Any], dict[str, NumberColumn]]:
    """Return those of `SITE_VALUE_OPTIONS` that are numbers, and those that name columns."""
    numbers, columns = {}, {}
    for option in SITE_VALUE_OPTIONS:
        if (text := getattr(settings, option)) is None:
            continue
        try:
            numbers[option] = float(text)
        except ValueError:
            if not settings.candidates:
                raise InputError(
                    f"--{option.replace('_', '-')} {text} is neither a number nor a column of "
                    "--candidates"
                ) from None
            columns[option] = NumberColumn(text, 0)
    return numbers, columns


def read_located_sites(
    coordinates: Coordinates, table: TableReader, value_columns: list[NumberColumn]
) -> tuple[Sites, Array]:
    """Read sites that `table` specifies by coordinates that correspond to the data's."""
    numbers = build_number_columns(coordinates.adapt_to(table)) + value_columns
    names = table.find_label_columns(column.name for column in numbers)
    texts = [TextColumn(name, is_optional=True) for name in names]
    rows = concatenate_chunks(table.read_chunks(numbers, texts), table.display_name)
    locations, values = np.hsplit(rows.numbers, [len(coordinates.axes)])
    return Sites(locations, tuple(zip(names, rows.texts, strict=True))), values


class NamedRows(NamedTuple):
    """The rows of a table that refers to the locations of a cost table."""

    indices: Array  # The location of each row, or -1 if its name is unknown.
    names: Any
    numbers: Array
    ids: Any
    label_columns: LabelColumns


@dataclass(frozen=True, eq=False)
class LocationNames:
    """The clients or the sites of a cost table, in its column `key_name`."""

    names: Any
    key_name: str
    role: roles.Role
    cost_file_name: str

    def read_rows(
        self, table: TableReader, numbers: list[NumberColumn], id_column: str | None = None
    ) -> NamedRows:
        """Read the columns `numbers` and `id_column`, and find the location of each row."""
        id_columns = [TextColumn(id_column)] if id_column else []
        excluded = [table.get_column_name(column.name) for column in numbers + id_columns]
        excluded += [table.geometry[0]] if table.geometry else []
        if not (names := roles.exclude_names(table.column_names, excluded)):
            raise InputError(f"{table.display_name} has no column of names")
        texts = [TextColumn(name, is_optional=True) for name in names]
        chunks = list(table.read_chunks(numbers, texts + id_columns))
        header = pa.array(table.column_names)
        if len(header) == 1 and table.has_header and self._find_names(header)[0] >= 0:
            # The file is a list without a header, so its first name is a row too.
            chunks.insert(0, Chunk(np.empty((1, 0)), [header]))
        elif len(header) == 1 and not table.find_roles(self.role, roles.NAME, roles.IDENTIFIER):
            table.add_note(f"{names[0]!r} is not in {self.cost_file_name}, so it is the header")
        rows = concatenate_chunks(chunks, table.display_name)
        cells = dict(zip(names, rows.texts, strict=False))
        matches = {name: self._find_names(cells[name]) for name in names}
        key = choose_join_column(table, matches, self.key_name, self.role)
        labels = table.find_label_columns([key, *excluded])
        return NamedRows(
            matches[key],
            cells[key].cast(pa.string()).fill_null(""),
            rows.numbers,
            rows.texts[-1] if id_column else None,
            tuple((name, cells[name]) for name in labels),
        )

    def read_sites(
        self, table: TableReader, value_columns: list[NumberColumn]
    ) -> tuple[Sites, Array]:
        """Read sites that `table` specifies by name. Each must be in the cost table."""
        rows = self.read_rows(table, value_columns)
        if unknown_names := rows.names.filter(rows.indices < 0).to_pylist():
            raise InputError(
                f"{table.display_name} lists {roles.format_names(unknown_names)}, "
                f"and no such site is in {self.cost_file_name}"
            )
        return Sites(rows.indices[:, None], rows.label_columns), rows.numbers

    def _find_names(self, cells: Any) -> Array:
        indices = find_ids(cells, self.names)
        # In CSV output, an apostrophe precedes a name that looks like a formula.
        unescaped = pc.replace_substring_regex(cells.cast(pa.string()), "^'", "")
        return np.where(indices < 0, find_ids(unescaped, self.names), indices)
