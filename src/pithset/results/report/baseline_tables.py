"""Read the current sites, or each client's current site, from a table or a list.

A table has assignments if it has a column of clients or repeats a site. Otherwise it lists sites.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pithset.data import column_roles as roles
from pithset.data import frames
from pithset.data.column_roles import Schema, format_names, normalize_name
from pithset.data.groups import find_rows
from pithset.data.labels import convert_labels, find_labels, is_text
from pithset.data.point_tables import FrameSchema
from pithset.inputs.sites import Sites, read_site_options
from pithset.metrics.indexed import IndexedMetric
from pithset.results.report.fit_data import FitData, get_item_keys
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_CENTER = re.compile(r"(.* )?(cent(er|re)s?|assigned|assignment)( .*)?")


@dataclass(frozen=True, eq=False)
class BaselineTable:
    """A table from a file or a data frame."""

    schema: Schema
    cells: dict[str, Any]  # The columns other than the coordinates.
    locations: Array | None
    location_error: InputError | None  # Why there are no `locations`, if the data have coordinates.
    has_header: bool = True


class BaselinePlan(NamedTuple):
    """Sites in the form of a dataset's centers, and any label of each item; -1 if it has none."""

    centers: Array
    names: Array | None
    labels: Array | None
    description: str


class RowSites(NamedTuple):
    """The location and any name of the site in each row, and the `column` that names it."""

    has_site: Array
    locations: Array
    names: Array | None
    column: str | None = None


def read_baseline_plan(data: FitData, baseline: Any) -> BaselinePlan:
    """Return the plan that a table, a Series, or a list of names or locations describes."""
    known_sites = _list_known_sites(data)
    if (table := _convert_to_table(data, baseline)) is None:
        candidates = data.fit._site_options and data.fit._site_options.candidates
        sites = read_site_options(data.get_schema_dataset(), candidates, baseline)[1]
        if sites is None:
            raise InputError("baseline must list at least one site; got none")
        names = _complete_names(sites.locations, sites.get_names(), known_sites)
        return BaselinePlan(sites.locations, names, None, "the current sites")
    rows = _read_row_sites(data, table, known_sites)
    locations = rows.locations[rows.has_site]
    first_rows, site_labels = np.unique(find_rows(locations, locations), return_inverse=True)
    centers = locations[first_rows]
    names = None if rows.names is None else rows.names[rows.has_site][first_rows]
    names = _complete_names(centers, names, known_sites)
    other_columns = [name for name in table.cells if name != rows.column]
    has_clients = rows.column and _find_client_columns(table.schema, other_columns)
    if len(centers) == len(locations) and not has_clients:
        return BaselinePlan(centers, names, None, "the current sites")
    row_labels = np.full(len(rows.has_site), -1)
    row_labels[rows.has_site] = site_labels
    labels = _read_item_labels(data, table, other_columns, row_labels)
    return BaselinePlan(centers, names, labels, "the current assignment of clients")


def _convert_to_table(data: FitData, baseline: Any) -> BaselineTable | None:
    """Return `baseline` as a table, or None if it is a plain list of locations."""
    if isinstance(baseline, BaselineTable):
        return baseline
    index = frames.get_index(baseline)
    has_index = index is not None and not frames.is_default_index(index)
    if isinstance(baseline, dict):
        raise InputError("baseline must be a fit, a table or a list of sites; got a dict")
    frame = frames.wrap_frame(baseline)
    if frame is None or not (frames.is_table(baseline) or hasattr(baseline, "crs")):
        values = np.asarray(baseline, object)
        if values.ndim != 1 or values.size == 0:
            return None
        # Numbers are locations, unless they repeat like the sites of clients.
        may_be_ids = has_index or data.fit.centers.ndim == 1
        if not (is_text(values) or (may_be_ids and len(set(values)) < len(values))):
            return None
        cells = {"site": values} | ({"id": index} if has_index else {})
        return BaselineTable(Schema(tuple(cells), "baseline"), cells, None, None)
    schema = FrameSchema(frame, "baseline")
    if not (schema.geometry or frames.get_column_names(baseline)):
        return None
    locations, location_error = None, None
    dataset = data.get_schema_dataset()
    axes = data.fit._get_axis_names(dataset.items.dimension)
    if data.fit.centers.ndim == 2:
        # `to_table` names the axes of an array, which the data themselves do not.
        has_default_axes = dataset.columns is None and set(axes) <= set(schema.column_names)
        try:
            table = frame[list(axes)].to_native() if has_default_axes else baseline
            locations = dataset.parse_sites(table, "baseline")
        except InputError as error:  # The table may name its sites instead.
            location_error = error
    excluded = [*axes, *schema.find_lat_lon(), *schema.find_planar_axes()]
    excluded += [schema.geometry[0]] if schema.geometry else []
    cells = {name: schema.get_cells(name) for name in schema.column_names if name not in excluded}
    if has_index:
        cells.setdefault(str(index.name or "index"), index)
    if len(cells) == len(schema.column_names) and _find_site_columns(schema, list(cells)):
        locations = None  # The numbers are ids of clients and sites, not coordinates.
    return BaselineTable(Schema(tuple(cells), "baseline"), cells, locations, location_error)


def _list_known_sites(data: FitData) -> list[Sites]:
    """Return the sites to which a table can refer by a name or an id, in order of preference."""
    fit, dataset = data.fit, data.get_schema_dataset()
    metric = dataset.metric
    groups: list[Sites | None] = []
    if isinstance(metric, IndexedMetric) and metric.site_names is not None:
        groups.append(Sites(metric.get_sites(), (("name", metric.site_names),)))
    if fit._site_options is not None:
        groups += read_site_options(dataset, *fit._site_options[:2])
    if fit.names is not None and fit.centers.ndim == 2:
        groups.append(Sites(fit.centers, (("name", fit.names),)))
    has_candidates = "candidates" in dict(fit._options)  # A loaded fit has no `_site_options`.
    has_points = data.dataset is not None and dataset.items.is_certain and fit.centers.ndim == 2
    if has_points and not has_candidates and (keys := get_item_keys(fit)):
        groups.append(Sites(dataset.items.locations, keys))
    if isinstance(metric, IndexedMetric) and metric.site_names is None:
        groups.append(Sites(metric.get_sites()))
    return [sites for sites in groups if sites is not None]


def _complete_names(centers: Array, names: Array | None, known_sites: list[Sites]) -> Array | None:
    """Give each of `centers` that has no name the name of a known site at its location."""
    names = np.full(len(centers), "", object) if names is None else names.copy()
    for sites in known_sites:
        if not all(names) and (site_names := sites.get_names()) is not None:
            matches = np.append(site_names, "")[find_rows(centers, sites.locations)]
            names = np.where(names == "", matches, names)
    return names if any(names) else None


def _find_site_columns(schema: Schema, names: list[str]) -> list[str]:
    """Return those of `names` that are headed as sites, with a name before an id."""
    columns = schema.find_roles(roles.SITE, _CENTER, among=names)
    return list(dict.fromkeys([*schema.find_roles(roles.NAME, among=columns), *columns]))


def _find_client_columns(schema: Schema, names: list[str]) -> list[str]:
    """Return those of `names` that are headed as clients, and not as a count of them."""
    pattern = re.compile(r"(client|customer|patient|kunde)( (id|name|code|no|nr|number))?")
    return list(schema.find_roles(pattern, among=names))


def _read_row_sites(data: FitData, table: BaselineTable, known_sites: list[Sites]) -> RowSites:
    """Return the site of each row, by its coordinates or else by its name."""
    site_columns = _find_site_columns(table.schema, list(table.cells))
    if table.locations is not None:
        dataset = data.get_schema_dataset()
        locations = dataset.metric.check_centers(
            table.locations, "baseline", dataset.items.dimension
        )
        column = site_columns[0] if site_columns else None
        keys = None if column is None else _read_names(table.cells[column])
        # If one site has several locations, they are those of its clients.
        if keys is None or (locations == locations[find_labels(keys, keys)]).all():
            names = _choose_site_names(table, site_columns)
            return RowSites(np.ones(len(locations), np.bool_), locations, names, column)
    return _read_named_sites(data, table, site_columns, known_sites)


def _choose_site_names(table: BaselineTable, site_columns: list[str]) -> Array | None:
    """Return the best column of names for sites that have coordinates: text before numbers."""
    coordinates = [name for name in table.schema.column_names if name not in table.cells]
    others = table.schema.find_label_columns(coordinates)[::-1]
    if site_columns and _find_client_columns(table.schema, list(table.cells)):
        others = ()  # They identify the clients.
    text_columns = _find_text_columns(table)
    columns = [*site_columns, *others] or list(text_columns)
    columns.sort(key=lambda name: name not in text_columns)
    return _read_names(table.cells[columns[0]]) if columns else None


def _read_named_sites(
    data: FitData, table: BaselineTable, site_columns: list[str], known_sites: list[Sites]
) -> RowSites:
    """Look up the names in the best of `site_columns` or, without any, of all columns."""
    cells, table_name = table.cells, table.schema.display_name
    if len(cells) == 1 and table.has_header:
        # The header is a row too if it names a site.
        ((column, values),) = cells.items()
        if _find_known_sites(np.array([column], object), known_sites).has_site.all():
            cells = {column: np.array([column, *_read_names(values)], object)}
    matches = {name: _find_known_sites(cells[name], known_sites) for name in site_columns or cells}
    column = max(matches, key=lambda name: matches[name].has_site.sum(), default="")
    has_match = bool(matches) and matches[column].has_site.any()
    if table.location_error and not (has_match or site_columns):
        raise table.location_error
    # An empty cell is a client without a site, such as an outlier.
    unmatched = _read_names(cells[column])[~matches[column].has_site] if matches else ()
    if unknown_names := list(dict.fromkeys(filter(None, unmatched))):
        raise InputError(
            f"the column {column!r} of {table_name} lists {format_names(unknown_names)}, "
            + _describe_unknown_sites(data)
        )
    if not has_match:
        raise InputError(f"{table_name} must list at least one site; got none")
    return matches[column]._replace(column=column)


def _describe_unknown_sites(data: FitData) -> str:
    """Return why a name matches no site, and the remedy that applies to the fit."""
    if data.fit.centers.ndim == 1:
        return "and no site has such a name"
    if data.fit._site_options is None:
        return (
            "but a loaded fit stores only its open sites, so it needs the coordinates of the "
            "others; pass baseline as a table with the coordinates of each row's site"
        )
    return (
        "and no site has such a name; add them to the candidates, or give the coordinates of each "
        "row's site"
    )


def _read_names(cells: Any) -> Array:
    return convert_labels(cells).astype(str).astype(object)


def _find_text_columns(table: BaselineTable) -> tuple[str, ...]:
    """Return the columns whose first cell has a letter, unlike a number."""
    return tuple(
        name
        for name, cells in table.cells.items()
        if any(map(str.isalpha, "".join(_read_names(cells[:1]))))
    )


def _find_known_sites(cells: Any, known_sites: list[Sites]) -> RowSites:
    """Return the known site that each of `cells` names."""
    is_known = np.zeros(len(cells), np.bool_)
    names = np.full(len(cells), "", object)
    if not known_sites:
        return RowSites(is_known, np.empty((len(cells), 0)), names)
    first_locations = known_sites[0].locations
    locations = np.zeros_like(first_locations, shape=(len(cells), first_locations.shape[1]))
    # In CSV output, an apostrophe precedes a name that looks like a formula.
    unescaped = np.array([name.removeprefix("'") for name in _read_names(cells)], object)
    for sites in known_sites:
        site_names = sites.get_names()
        keys = [key for _, key in sites.label_columns] or [np.arange(len(sites.locations))]
        for key in keys:
            for labels in (cells, unescaped):
                indices = find_labels(labels, key)
                rows = np.flatnonzero((indices >= 0) & ~is_known & (unescaped != ""))
                is_known[rows] = True
                locations[rows] = sites.locations[indices[rows]]
                names[rows] = "" if site_names is None else site_names[indices[rows]]
                if is_known.all():
                    return RowSites(is_known, locations, names)
    return RowSites(is_known, locations, names)


def _read_item_labels(
    data: FitData, table: BaselineTable, columns: list[str], row_labels: Array
) -> Array:
    """Return the label of each item, given that of each row. One of `columns` has the clients."""
    table_name = table.schema.display_name
    if data.dataset is None:
        raise InputError(
            f"{table_name} assigns clients to sites, which requires the data in memory; the fit "
            "was streamed, so list only the sites"
        )
    item_count = len(data.dataset.items)
    row_items = _match_rows_to_items(data, table, columns)
    if row_items is None:
        if len(row_labels) != item_count:
            raise InputError(
                f"{table_name} repeats sites, so it must assign clients to them, but none of its "
                f"columns {format_names(columns)} has the ids of the data, and it has "
                f"{len(row_labels):,} rows for {item_count:,} items"
            )
        return row_labels
    rows = np.flatnonzero((row_items >= 0) & (row_labels >= 0))
    labels = np.full(item_count, -1)
    labels[row_items[rows]] = row_labels[rows]
    if len(conflicts := rows[labels[row_items[rows]] != row_labels[rows]]):
        clients = data.dataset.get_item_names(np.unique(row_items[conflicts]))
        raise InputError(f"{table_name} assigns the items {format_names(clients)} to several sites")
    return labels


def _match_rows_to_items(data: FitData, table: BaselineTable, columns: list[str]) -> Array | None:
    """Return the item of each row, or -1. It is None if no column identifies the clients."""
    fit = data.fit
    client_columns = _find_client_columns(table.schema, columns)
    row_key = fit._row_column or ("row", np.arange(len(fit.labels)))
    item_keys = get_item_keys(fit)
    matches = []
    for key_name, key in (*item_keys, row_key):
        if not np.array_equal(find_labels(key, key), np.arange(len(key))):
            continue  # A repeated name identifies no item.
        names = [name for name in columns if normalize_name(name) == normalize_name(key_name)]
        if key is not row_key[1]:
            names += [*client_columns, *table.schema.find_roles(roles.KEY, among=columns)]
        matches += [find_labels(table.cells[name], key) for name in names]
    if not item_keys:
        # Numbers from 1 would match all rows but one, so every number must be a row.
        indices = (find_labels(table.cells[name], row_key[1]) for name in client_columns)
        matches += [rows for rows in indices if (rows >= 0).all()]
    best = max(matches, key=lambda rows: np.count_nonzero(rows >= 0), default=None)
    if best is not None and (best >= 0).any():
        return best
    if item_keys and client_columns:
        raise InputError(
            f"the column {client_columns[0]!r} of {table.schema.display_name} has none of the "
            f"data's unique ids, from {format_names([name for name, _ in item_keys])}"
        )
    return None
