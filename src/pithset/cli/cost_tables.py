"""Read travel costs between named locations: a long table, a matrix or an edge list."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pithset.cli.columns import get_weight_columns, parse_column_list
from pithset.cli.settings import Settings
from pithset.data.arrow_columns import find_ids, normalize_ids
from pithset.data.column_roles import Columns
from pithset.data.cost_columns import CostColumns, choose_cost_columns, choose_matrix_columns
from pithset.data.labels import LabelColumns, convert_labels
from pithset.data.uncertain import collect_item_weights
from pithset.inputs.routes import Routes, blank_zero_triangle, complete_routes
from pithset.metrics.graph import Graph
from pithset.metrics.matrix import Matrix
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.chunks import Chunk, NumberColumn, TextColumn, concatenate_chunks
from pithset.storage.number_parsing import parse_durations
from pithset.storage.tables import TableReader

MAX_COSTS = 1_000_000_000
_COST_HINT = "a cost is a non-negative number; if this means no route, pass it to --missing-value"


@dataclass(frozen=True, eq=False)
class NamedCosts:
    """A metric on indices, with the names of its clients and sites as Arrow string arrays."""

    metric: Matrix | Graph
    client_names: Any
    site_names: Any
    columns: Columns  # The columns to report.
    key_names: tuple[str, str]  # The columns that name the clients and the sites.
    weights: Array | None = None  # Set if the table itself has the column of --weight.
    label_columns: LabelColumns = ()

    def __post_init__(self) -> None:
        self.metric.client_names = convert_labels(self.client_names)
        self.metric.site_names = convert_labels(self.site_names)


def read_cost_table(tables: list[TableReader], settings: Settings) -> NamedCosts:
    """Read `tables` in the format of --costs, --matrix or --edges."""
    if settings.clients:  # That file has the columns of --weight, --demand, --id and --prob.
        settings = replace(settings, weight=None, demand=None, id=None, prob=None)
    elif settings.id or settings.demand or (settings.weight and settings.cost_format == "edges"):
        raise InputError(
            "with travel costs, --id and --demand require --clients FILE, as does --weight with "
            "--edges"
        )
    if settings.cost_format == "matrix":
        return _read_matrix(tables, settings)
    is_graph = settings.cost_format == "edges"
    selected_columns = parse_column_list(tables[0], settings.columns)
    columns = choose_cost_columns(tables[0], is_graph, selected_columns, settings.role_columns)
    numbers = [_build_cost_column(name, settings) for name in columns[2:] if name]
    if columns.reverse_cost:  # As in pgRouting, a negative cost means that there is no such arc.
        numbers = [replace(column, minimum=-column.maximum) for column in numbers]
    numbers += get_weight_columns(settings)
    texts = [TextColumn(columns.client), TextColumn(columns.site)]
    chunks = (chunk for table in tables for chunk in table.read_chunks(numbers, texts))
    rows = concatenate_chunks(chunks, tables[0].display_name)
    if is_graph:
        return _build_graph(rows, columns, tables[0], settings)
    clients, sites = (cells.cast(pa.string()).dictionary_encode() for cells in rows.texts)
    routes = Routes(
        clients.dictionary,
        sites.dictionary,
        np.from_dlpack(clients.indices),
        np.from_dlpack(sites.indices),
        rows.numbers[:, 0],
    )
    weights = collect_item_weights(rows.texts[0], rows.numbers[:, 1]) if settings.weight else None
    routes.check_duplicates(tables[0].display_name)
    return _complete_costs(routes, tables[0], settings, columns[:3], columns[:2], weights)


def _complete_costs(
    routes: Routes,
    table: TableReader,
    settings: Settings,
    columns: Columns,
    key_names: tuple[str, str],
    weights: Array | None,
) -> NamedCosts:
    """Add the pairs that `routes` omit by convention, which may add one client."""
    routes = complete_routes(routes, settings.directed, table.add_note)
    if weights is not None and len(weights) < len(routes.client_names):
        missing_name = routes.client_names[len(weights)].as_py()
        raise InputError(
            f"no row has the weight of the client {missing_name!r}; pass --clients FILE"
        )
    matrix = routes.build_matrix()
    return NamedCosts(matrix, routes.client_names, routes.site_names, columns, key_names, weights)


def _build_cost_column(name: str, settings: Settings) -> NumberColumn:
    return NumberColumn(
        name,
        0,
        hint=_COST_HINT,
        is_optional=True,
        missing_value=settings.missing_value,
        parse_notation=parse_durations,
    )


def _build_graph(
    rows: Chunk, columns: CostColumns, table: TableReader, settings: Settings
) -> NamedCosts:
    from scipy.sparse import coo_array

    vertices = pa.concat_arrays(
        [cells.cast(pa.string()) for cells in rows.texts]
    ).dictionary_encode()
    tails, heads = np.from_dlpack(vertices.indices).reshape(2, -1)
    lengths = rows.numbers.T.ravel()
    if columns.reverse_cost:
        tails, heads = np.append(tails, heads), np.append(heads, tails)
        table.add_note(f"the edges are directed, with {columns.reverse_cost!r} for the way back")
    is_edge = (lengths >= 0) & (lengths < np.inf)
    names = vertices.dictionary
    edges = coo_array((lengths[is_edge], (tails[is_edge], heads[is_edge])), (len(names),) * 2)
    graph = Graph(edges, settings.directed or bool(columns.reverse_cost))
    return NamedCosts(graph, names, names, tuple(filter(None, columns)), columns[:2])


def _read_matrix(tables: list[TableReader], settings: Settings) -> NamedCosts:
    """Read a table that has a column for each site and a row for each client."""
    table = tables[0]
    if len(tables) > 1 or table.estimated_row_count * len(table.column_names) > MAX_COSTS:
        raise InputError(
            f"--matrix requires one file of at most {MAX_COSTS:,} costs; got {len(tables)} file(s) "
            f"of {table.estimated_row_count:,} rows and {len(table.column_names):,} columns"
        )
    selected_sites = parse_column_list(table, settings.columns)
    labels, sites = choose_matrix_columns(table, selected_sites, settings.role_columns)
    numbers = [_build_cost_column(site, settings) for site in sites] + get_weight_columns(settings)
    texts = [TextColumn(name, is_optional=index > 0) for index, name in enumerate(labels)]
    rows = concatenate_chunks(table.read_chunks(numbers, texts), table.display_name)
    costs = rows.numbers[:, : len(sites)]
    client_names, site_names = _name_matrix_axes(table, costs, rows.texts[:1], sites)
    duplicates = np.flatnonzero(find_ids(client_names, client_names) != np.arange(len(costs)))
    if len(duplicates):
        name = client_names[duplicates[0]].as_py()
        raise InputError(f"{table.display_name} has two rows for the client {name!r}")
    columns = labels[:1] or sites
    key_names = (labels[0] if labels else "client", "site")
    weights = rows.numbers[:, -1] if settings.weight else None
    if client_names.equals(site_names) and not settings.directed:
        costs = blank_zero_triangle(costs)
    if costs.shape[0] == costs.shape[1] and np.isnan(costs).any():
        indices = np.nonzero(~np.isnan(costs))
        routes = Routes(client_names, site_names, indices[0], indices[1], costs[indices])
        result = _complete_costs(routes, table, settings, columns, key_names, weights)
    else:
        result = NamedCosts(Matrix(costs), client_names, site_names, columns, key_names, weights)
    padding = pa.nulls(len(result.client_names) - len(costs))
    label_cells = (pa.concat_arrays([cells, padding.cast(cells.type)]) for cells in rows.texts[1:])
    return replace(result, label_columns=tuple(zip(labels[1:], label_cells, strict=True)))


def _name_matrix_axes(
    table: TableReader, costs: Array, label_cells: list[Any], sites: Columns
) -> tuple[Any, Any]:
    """Return the names of the clients and of the sites. Unnamed ones are numbered from 0."""
    client_names = label_cells[0].cast(pa.string()) if label_cells else None
    site_names = normalize_ids(pa.array(sites, pa.string())) if table.has_header else None
    # In a square table with no costs on its diagonal, the clients are the sites.
    if costs.shape[0] == costs.shape[1] and not (costs.diagonal() > 0).any():
        client_names = site_names if client_names is None else client_names
        site_names = client_names if site_names is None else site_names
    client_names, site_names = (
        pa.array(range(count)).cast(pa.string()) if names is None else names
        for names, count in zip((client_names, site_names), costs.shape, strict=True)
    )
    return client_names, site_names
