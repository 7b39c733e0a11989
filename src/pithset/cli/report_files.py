"""Read the file of --baseline, and write that of --report."""

from typing import Any

from pithset.api.loading import load
from pithset.cli.columns import build_number_columns
from pithset.cli.settings import Settings
from pithset.data.coordinate_columns import Coordinates
from pithset.inputs.batches import Source
from pithset.results.clustering import Clustering
from pithset.runtime.errors import InputError
from pithset.storage.chunks import TextColumn, concatenate_chunks
from pithset.storage.format_detection import TableOpener


def read_baseline_file(
    settings: Settings, opener: TableOpener, coordinates: Coordinates | None
) -> Any:
    """Return the fit or the table of --baseline, or None. `coordinates` are those of the data."""
    if settings.baseline is None:
        return None
    if settings.baseline.lower().endswith(".pith"):
        if not isinstance(fit := load(settings.baseline), Clustering):
            raise InputError(
                f"--baseline {settings.baseline} must contain a fit; got a {type(fit).__name__}"
            )
        return fit
    from pithset.results.report.baseline_tables import BaselineTable

    table = opener.open(settings.baseline)
    numbers, location_error = [], None
    try:
        numbers = build_number_columns(coordinates.adapt_to(table)) if coordinates else []
    except InputError as error:  # The table may name its sites instead.
        location_error = error
    excluded = [table.get_column_name(column.name) for column in numbers]
    excluded += [table.geometry[0]] if table.geometry else []
    names = [name for name in table.column_names if name not in excluded]
    texts = [TextColumn(name, is_optional=True) for name in names]
    rows = concatenate_chunks(table.read_chunks(numbers, texts), table.display_name)
    cells = dict(zip(names, rows.texts, strict=True))
    return BaselineTable(
        table, cells, rows.numbers if numbers else None, location_error, table.has_header
    )


def write_fit_report(
    settings: Settings,
    fit: Clustering,
    source: Source,
    baseline: Any,
    bounds: tuple[float, float] | None = None,
) -> None:
    """Write the file of --report. `bounds` are on the optimum and on the cost of `fit`."""
    if settings.report:
        from pithset.results.report.writer import write_report

        # A baseline needs the data, so the files are read again unless the fit refers to them.
        data = source if fit._data is None and baseline is not None else None
        write_report(fit, settings.report, baseline, data, bounds, None, settings.command_line)
