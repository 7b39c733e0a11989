"""Read the input of `cluster`, `cover` and `lines`: the items, the sites and their names."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pithset.api.dynamic_stream import DynamicStream
from pithset.api.loading import load
from pithset.api.merging import merge
from pithset.api.streams import Stream
from pithset.cli.columns import choose_file_coordinates, get_weight_columns
from pithset.cli.cost_tables import NamedCosts, read_cost_table
from pithset.cli.file_source import FileSource, build_batch
from pithset.cli.road_files import check_road_options, read_roads
from pithset.cli.settings import Settings
from pithset.cli.site_files import (
    LocationNames,
    SiteReader,
    parse_site_options,
    read_located_sites,
)
from pithset.data import column_roles as roles
from pithset.data.column_roles import Columns
from pithset.data.coordinate_columns import Coordinates
from pithset.data.labels import convert_labels
from pithset.inputs.batches import Source
from pithset.inputs.dataset import Dataset, read_dataset, resolve_metric
from pithset.inputs.sites import Sites
from pithset.inputs.sources import MemorySource
from pithset.metrics.base import Metric
from pithset.results.coreset import Coreset
from pithset.runtime.errors import InputError, UnreachableError
from pithset.runtime.kernels import Array
from pithset.storage.format_detection import TableOpener
from pithset.storage.tables import TableReader


@dataclass(eq=False)
class ProblemInput:
    """The items and sites of a problem, and the tables and columns that they came from."""

    source: Source
    metric: Metric
    tables: list[TableReader]
    used_columns: Columns
    candidates: Sites | None = None
    fixed: Sites | None = None
    site_values: dict[str, Any] = field(default_factory=dict)  # By name in `SITE_VALUE_OPTIONS`.
    demands: Array | None = None  # The column of --demand.
    coordinates: Coordinates | None = None  # None for travel costs.
    is_summary: bool = False  # Whether the items are a coreset from .pith files.


def open_tables(settings: Settings, opener: TableOpener) -> list[TableReader]:
    """Open the FILE arguments, to which --header and --no-header apply."""
    is_matrix = settings.cost_format == "matrix"
    return [
        opener.open(name, has_header=settings.header, is_matrix=is_matrix)
        for name in settings.files
    ]


def open_files(
    settings: Settings,
    opener: TableOpener,
    choose_columns: Callable[[TableReader, Settings], Coordinates] = choose_file_coordinates,
) -> FileSource:
    """Open the input tables, and choose their coordinates with `choose_columns`."""
    tables = open_tables(settings, opener)
    coordinates = choose_columns(tables[0], settings)
    labels: Columns = ()
    # A saved fit keeps the ids, by which --previous matches the items.
    uses_ids = settings.labels or settings.save or settings.previous or settings.report
    # An error names the items that violate one of these options.
    limits = (settings.roads, settings.max_distance, settings.radius, settings.capacity)
    if (uses_ids or any(limit is not None for limit in limits)) and not settings.id:
        labels = tables[0].find_label_columns([*coordinates.columns, *settings.role_columns])
        labels = tuple(name for name in labels if all(table.has_column(name) for table in tables))
    return FileSource(tables, coordinates, settings, labels)


def load_demands(files: FileSource) -> tuple[Source, Array | None]:
    """Return the source of `files`, and any column of --demand. It and --roads load them."""
    source = files.distribute()
    if not (files.settings.demand or files.settings.roads):
        return source, None
    # This raises if the files cannot be loaded.
    source.should_stream("--demand" if files.settings.demand else "--roads")
    batch = source.load_batch()
    return MemorySource.from_batch(batch), batch.demands


def read_problem_input(settings: Settings, opener: TableOpener) -> ProblemInput:
    """Read the input from travel costs, .pith summaries or tables of coordinates."""
    has_summaries = all(name.lower().endswith(".pith") for name in settings.files)
    if settings.scheduler and (settings.cost_format or has_summaries):
        raise InputError("--scheduler requires tables of coordinates, not costs or .pith files")
    if settings.roads and (settings.cost_format or has_summaries):
        raise InputError("--roads requires tables of coordinates, not costs or .pith files")
    check_road_options(settings)
    if settings.cost_format:
        return _read_cost_input(settings, opener)
    if settings.clients or settings.directed or settings.missing_value is not None:
        raise InputError(
            "--clients, --directed and --missing-value require --costs, --matrix or --edges"
        )
    if has_summaries:
        problem_input, coordinates = _read_summary_input(settings)
    else:
        files = open_files(settings, opener)
        coordinates = files.coordinates
        metric = read_roads(settings) or resolve_metric(settings.metric, coordinates.is_geographic)
        source, demands = load_demands(files)
        problem_input = ProblemInput(
            source, metric, list(files.tables), coordinates.columns, demands=demands
        )
    problem_input.coordinates = coordinates
    return _add_sites(problem_input, settings, opener, partial(read_located_sites, coordinates))


def _read_summary_input(settings: Settings) -> tuple[ProblemInput, Coordinates]:
    if settings.columns or settings.role_columns or settings.unassigned:
        raise InputError(
            "--columns, --weight, --demand, --id and --unassigned do not apply to .pith files"
        )
    parts = [load(name) for name in settings.files]
    summary = parts[0] if len(parts) == 1 else merge(*parts)
    summary = summary.coreset() if isinstance(summary, Stream | DynamicStream) else summary
    if not isinstance(summary, Coreset):
        raise InputError(
            f"{settings.files[0]} contains a {type(summary).__name__}, not a coreset of points"
        )
    dataset = read_dataset(summary, None, settings.metric)
    columns = dataset.columns or tuple(f"column{i + 1}" for i in range(dataset.items.dimension))
    return (
        ProblemInput(MemorySource(dataset), dataset.metric, [], columns, is_summary=True),
        Coordinates(columns, columns, dataset.metric.is_geographic),
    )


def _read_cost_input(settings: Settings, opener: TableOpener) -> ProblemInput:
    if settings.metric:
        raise InputError(f"--metric does not apply to travel costs; got {settings.metric}")
    tables = open_tables(settings, opener)
    costs = read_cost_table(tables, settings)
    file_name = tables[0].display_name
    demands = None
    if settings.clients:
        tables.append(opener.open(settings.clients))
        dataset, demands = _read_clients(tables[-1], costs, file_name, settings)
    else:
        dataset = read_dataset(costs.metric, costs.weights, None)
        dataset = replace(dataset, label_columns=costs.label_columns)
    problem_input = ProblemInput(
        MemorySource(dataset), dataset.metric, tables, costs.columns, demands=demands
    )
    sites = LocationNames(costs.site_names, costs.key_names[1], roles.SITE, file_name)
    return _add_sites(problem_input, settings, opener, sites.read_sites)


def _read_clients(
    table: TableReader, costs: NamedCosts, cost_file_name: str, settings: Settings
) -> tuple[Dataset, Array | None]:
    clients = LocationNames(costs.client_names, costs.key_names[0], roles.CLIENT, cost_file_name)
    rows = clients.read_rows(table, get_weight_columns(settings), settings.id)
    if (is_unknown := rows.indices < 0).any():
        raise UnreachableError(rows.names.filter(is_unknown).unique().to_pylist(), "any site")
    batch = build_batch(rows.indices[:, None], rows.numbers, rows.ids, None, settings)
    dataset = batch.read_dataset(costs.metric)
    if not settings.id:
        dataset = replace(dataset, ids=convert_labels(rows.names), label_columns=rows.label_columns)
    return dataset, batch.demands


def _add_sites(
    problem_input: ProblemInput, settings: Settings, opener: TableOpener, read_sites: SiteReader
) -> ProblemInput:
    """Read --candidates and --fixed into `problem_input` with `read_sites`, and return it."""
    problem_input.site_values, columns = parse_site_options(settings)
    if settings.candidates:
        problem_input.tables.append(table := opener.open(settings.candidates))
        problem_input.candidates, values = read_sites(table, list(columns.values()))
        problem_input.site_values |= zip(columns, values.T, strict=True)
    if settings.fixed:
        problem_input.tables.append(table := opener.open(settings.fixed))
        problem_input.fixed = read_sites(table, [])[0]
    return problem_input
