"""The commands that create or read summaries: `coreset`, `coreset1d`, `merge` and `info`."""

from typing import Any

from pithset.api import coresets, merging, univariate
from pithset.api.loading import load
from pithset.cli.columns import parse_column_list
from pithset.cli.outputs import write_summary
from pithset.cli.problem_input import open_files
from pithset.cli.reports import Report
from pithset.cli.settings import Settings
from pithset.data.column_roles import format_names
from pithset.data.coordinate_columns import Coordinates, choose_value_column
from pithset.inputs.dataset import resolve_metric
from pithset.inputs.problem import resolve_objective_class
from pithset.results.clustering import Clustering
from pithset.results.comparison import Comparison
from pithset.storage.format_detection import TableOpener
from pithset.storage.tables import TableReader


def run_coreset(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Build a coreset of the points or uncertain items in the input files."""
    assert isinstance(settings.k, int)
    if metrics := resolve_objective_class(settings.objective).supported_metrics:
        settings.metric = settings.metric or metrics[0]
    files = open_files(settings, opener)
    source: Any = files.distribute()
    summary = coresets.coreset(
        source,
        settings.k,
        size=settings.size,
        eps=settings.eps,
        delta=settings.delta,
        method=settings.method,
        objective=settings.objective,
        metric=resolve_metric(settings.metric, files.coordinates.is_geographic),
        seed=settings.seed,
    )
    write_summary(settings, summary)
    report.add_input(
        settings, files.tables, files.coordinates.columns, resolve_metric(summary.metric)
    )
    report.add_summary(summary)


def run_coreset1d(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Build a coreset of one column of the input files."""
    assert not isinstance(settings.k, range)
    files = open_files(settings, opener, _choose_values)
    for table in files.tables:
        table.requires_exact_numbers = True
    source: Any = files.distribute()
    summary = univariate.coreset1d(
        source,
        settings.family,
        size=settings.size,
        eps=settings.eps,
        k=settings.k,
        method=settings.method,
    )
    write_summary(settings, summary)
    report.add_input(settings, files.tables, files.coordinates.columns, None)
    report.add_summary(summary)


def _choose_values(table: TableReader, settings: Settings) -> Coordinates:
    columns = (
        choose_value_column(
            table, parse_column_list(table, settings.columns), settings.role_columns
        ),
    )
    return Coordinates(columns, columns, False)


def run_merge(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Merge the summaries in .pith files."""
    merged = merging.merge(*map(load, settings.files), size=settings.size, eps=settings.eps)
    write_summary(settings, merged)
    report.add_summary(merged)


def run_info(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Describe the contents of a .pith file."""
    saved = load(settings.file)
    if columns := getattr(saved, "columns", None):
        report.add_entry(f"Columns: {format_names(columns)}.", columns=columns)
    if isinstance(saved, Clustering):
        report.add_entry(repr(saved), kind=type(saved).__name__, metric=saved.metric)
        report.add_fit(saved)
    elif isinstance(saved, Comparison):
        report.add_entry(kind=type(saved).__name__)
        report.add_comparison(saved)
    else:
        report.add_summary(saved)
