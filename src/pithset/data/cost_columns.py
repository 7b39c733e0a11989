"""Choose the columns of a table of travel costs, and of the tables that refer to its locations."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pithset.data import column_roles as roles
from pithset.data.column_roles import Columns, Role, Schema, exclude_names, format_names
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

# Of a file that --centers wrote, these columns may look like site names by coincidence.
_CENTER_STATISTICS = ("center", "load", "count", "mean_distance", "max_distance")
_DURATION = re.compile(r"(\d+ days?,? )?\d+:\d\d.*")
_COST_CELL = re.compile(rf"[\d.,]+|{_DURATION.pattern}")


class CostColumns(NamedTuple):
    """The columns of a table of pairs. In a graph, an edge leads from `client` to `site`."""

    client: str
    site: str
    cost: str
    reverse_cost: str | None = None


def choose_cost_columns(
    schema: Schema, is_graph: bool, selected_columns: Columns, used_columns: Iterable[str]
) -> CostColumns:
    """Return the `selected_columns`, or else infer the columns by name, or by position."""
    reverse_costs = schema.find_roles(roles.REVERSE_COST) if is_graph else ()
    # In pgRouting's tables, "reverse_cost" belongs to the column "cost".
    has_cost_pair = bool(reverse_costs) and schema.has_column("cost")
    if selected_columns:
        if len(selected_columns) not in (3, 3 + is_graph):
            raise _build_selection_error(schema, f"got {format_names(selected_columns)}")
        if has_cost_pair and selected_columns[2:] == (schema.get_column_name("cost"),):
            selected_columns += reverse_costs[:1]
        return CostColumns(*selected_columns)
    used_columns = [*map(schema.get_column_name, used_columns), *reverse_costs]
    names = exclude_names(schema.column_names, used_columns)
    identifiers = schema.index_columns + schema.find_roles(roles.IDENTIFIER)
    costs = schema.find_roles(roles.COST, among=exclude_names(names, identifiers))
    others = exclude_names(names, costs)
    if len(others) > 2 + (not costs):
        others = exclude_names(others, schema.index_columns)
    endpoints = _find_endpoints(schema, others, is_graph)
    if not costs:
        numeric = exclude_names(schema.find_numeric_columns(), [*used_columns, *endpoints])
        costs = exclude_names(numeric, identifiers)
        if not endpoints and len(others) == 3:
            costs = costs if len(costs) == 1 else others[2:]
    endpoints = endpoints or _find_endpoints(schema, exclude_names(others, costs), is_graph, True)
    if not endpoints or not costs:
        raise _build_selection_error(schema, f"it has {format_names(schema.column_names)}")
    costs = (schema.get_column_name("cost"),) if has_cost_pair else costs
    if len(costs) > 1:
        choices = (schema.format_selection([*endpoints, cost]) for cost in costs[:3])
        raise InputError(
            f"{schema.display_name} has the costs {format_names(costs)}; "
            f"pass {' or '.join(choices)}"
        )
    return CostColumns(*endpoints, *costs, *reverse_costs[:1])


def _find_endpoints(
    schema: Schema, names: Columns, is_graph: bool, uses_position: bool = False
) -> Columns:
    """Return the client and the site, or (). What a name denotes precedes its direction."""
    attributes = roles.WEIGHT, roles.LATITUDE, roles.LONGITUDE, roles.X_AXIS, roles.Y_AXIS
    if len(names) > 2:
        names = exclude_names(names, schema.find_roles(*attributes, among=names))

    def find_role(role: Role, excluded: str | None = None) -> str | None:
        matches = schema.find_roles(role, among=exclude_names(names, [excluded or ""]))
        matches = schema.find_roles(roles.IDENTIFIER, among=matches) or matches
        return matches[0] if len(matches) == 1 else None

    client = None if is_graph else find_role(roles.CLIENT)
    site = None if is_graph else find_role(roles.SITE, client)
    client = client or find_role(roles.ORIGIN, site)
    site = site or find_role(roles.DESTINATION, client)
    if client and site:
        return client, site
    if not uses_position or len(names) != 2:
        return ()
    return names[::-1] if client == names[1] or site == names[0] else names


def _build_selection_error(schema: Schema, detail: str) -> InputError:
    return InputError(
        f"{schema.display_name} needs a client, a site and a cost column, but {detail}; "
        f"pass {schema.format_selection(['FROM', 'TO', 'COST'])}"
    )


def choose_matrix_columns(
    schema: Schema, selected_sites: Columns, used_columns: Iterable[str]
) -> tuple[Columns, Columns]:
    """Return the label columns, of which the first names the clients, and the site columns."""
    names = exclude_names(schema.column_names, map(schema.get_column_name, used_columns))
    labels = list(schema.index_columns)
    numeric_columns = set(schema.find_numeric_columns())
    for name in exclude_names(names, [*labels, *selected_sites]):
        is_first = name == schema.column_names[0] and not labels
        if name not in numeric_columns:
            cells = map(str, schema.get_sample_cells(name).drop_null().to_pylist())
            # Ids can mix numbers with text, but elsewhere that is a cost with invalid cells.
            has_costs = any(map((_DURATION if is_first else _COST_CELL).fullmatch, cells))
            is_label = bool(schema.find_text_columns([name])) and not has_costs
        elif is_first and schema.has_header:
            is_label = bool(selected_sites) or _is_client_column(schema)
        else:
            is_label = " " not in name and bool(schema.find_roles(roles.KEY, among=[name]))
        if not is_label:
            break
        labels.append(name)
    sites = selected_sites or exclude_names(names, labels)
    attributes = schema.find_lat_lon(sites) + tuple(
        name for name in schema.find_roles(roles.WEIGHT, among=sites) if len(name) > 1
    )
    if attributes and not selected_sites:
        selection = schema.format_selection(exclude_names(sites, attributes))
        raise InputError(
            f"{schema.display_name}: {format_names(attributes)} may be sites, or describe the "
            f"clients; list the sites, as in {selection}, "
            "or pass a column of weights to --weight"
        )
    if not sites:
        raise InputError(
            f"{schema.display_name} has no costs; it has {format_names(schema.column_names)}"
        )
    # Of several labels, the one that repeats the header names the clients. Text precedes an index.
    labels.sort(
        key=lambda name: (
            not _lists_sites(schema, name, sites),
            name in schema.index_columns and name in numeric_columns,
        )
    )
    return tuple(labels), sites


def _lists_sites(schema: Schema, name: str, sites: Columns) -> bool:
    return not set(sites).isdisjoint(map(str, schema.get_sample_cells(name).to_pylist()))


def has_client_column_name(schema: Schema) -> bool:
    """Return whether the name of a matrix's first column, unlike the others, denotes the rows."""
    client_roles = roles.KEY, roles.NAME, roles.CLIENT, roles.LOCATION, roles.ORIGIN
    matches = schema.find_roles(*client_roles)
    # A site can be named "Boise, ID" or "Client 1".
    is_plain = (
        not re.search(r", |\d", schema.column_names[0]) or "Unnamed" in schema.column_names[0]
    )
    return is_plain and matches[:1] == schema.column_names[:1] and matches != schema.column_names


def _is_client_column(schema: Schema) -> bool:
    """Return whether the numbers in the first column of a matrix are names instead of costs."""
    name, *other_names = schema.column_names
    if has_client_column_name(schema):
        return True
    values = schema.read_numbers(name)
    if (np.floor(values) != values).any() or len(np.unique(values)) < len(values):
        return False
    has_numbered_sites = all(map(str.isdigit, other_names))
    if len(values) == len(schema.column_names) and values[0] == 0 and (np.diff(values) != 1).any():
        return False  # A square table, which starts with a zero on its diagonal.
    if has_numbered_sites != name.isdigit() or (len(values) > 2 and (np.diff(values) == 1).all()):
        return True
    raise InputError(
        f"{schema.display_name}: column {name!r} may hold client names, or the costs of a site; "
        f"pass {schema.format_selection(other_names)} "
        f"or {schema.format_selection(schema.column_names)}"
    )


def choose_join_column(
    schema: Schema, matches: Mapping[str, Array], key_name: str, role: Role
) -> str:
    """Return the column that names the locations in the column `key_name` of the cost table.

    `matches` has, for each possible column, the index of the location in every row, or -1.
    """
    names = tuple(matches)
    if all(map(schema.has_column, _CENTER_STATISTICS)):
        names = exclude_names(names, _CENTER_STATISTICS) or names
    counts = {name: np.count_nonzero(matches[name] >= 0) for name in names}
    # A column with the right name is used even if it has unknown locations, which are errors.
    same_names = [name for name in names if roles.split_words(name) == roles.split_words(key_name)]
    for named in same_names, schema.find_roles(role, among=names):
        if matching := tuple(name for name in named if counts[name]):
            names = matching
            break
    best = [name for name in names if counts[name] == max(map(counts.__getitem__, names))]
    if rivals := [name for name in best if (matches[name] != matches[best[0]]).any()]:
        raise InputError(
            f"{schema.display_name}: both {best[0]!r} and {rivals[0]!r} match the names in the "
            f"cost table; rename the one to use to {key_name!r}"
        )
    return best[0]
