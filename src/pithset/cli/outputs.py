"""Validate and write the output files of a command."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pithset.cli.settings import Settings
from pithset.data.column_roles import deduplicate_names
from pithset.data.labels import convert_labels
from pithset.inputs.sites import Sites
from pithset.metrics.base import Metric
from pithset.plotting import FIGURE_OPTIONS
from pithset.results.clustering import Clustering
from pithset.results.report import REPORT_SUFFIXES
from pithset.runtime.errors import InputError
from pithset.runtime.extras import import_optional
from pithset.storage.atomic import open_atomic
from pithset.storage.format_detection import get_file_identity, split_selector
from pithset.storage.writers import TABLE_SUFFIXES, open_table_writer, write_geojson, write_table

_SUFFIXES = {
    "centers": (*TABLE_SUFFIXES, ".geojson"),
    "labels": TABLE_SUFFIXES,
    "changes": TABLE_SUFFIXES,
    "plot": (".png", ".svg", ".pdf"),
    "report": REPORT_SUFFIXES,
    "save": (".pith",),
    "output": (".pith", *TABLE_SUFFIXES),
}


def check_outputs(settings: Settings) -> None:
    """Validate the output paths, so that an invalid one fails before the computation starts."""
    inputs = filter(
        None, [*settings.files, settings.fit, settings.roads, *settings.auxiliary_files]
    )
    reserved_files = {get_file_identity(split_selector(name)[0]) for name in inputs}
    if settings.command == "merge" and str(settings.output).lower().endswith(".pith"):
        reserved_files = set()  # An accumulated summary may be updated in place.
    for option, suffixes in _SUFFIXES.items():
        if (name := getattr(settings, option)) is None:
            continue
        if Path(name).suffix.lower() not in suffixes:
            raise InputError(f"--{option} {name} must end in one of {', '.join(suffixes)}")
        if (identity := get_file_identity(name)) in reserved_files:
            raise InputError(f"--{option} {name} would overwrite an input or another output")
        path = os.path.realpath(name)
        if not os.path.isdir(os.path.dirname(path)) or os.path.isdir(path):
            raise InputError(f"--{option} {name} must be a file in an existing directory")
        reserved_files.add(identity)
    if settings.baseline and not settings.report:
        raise InputError(f"--baseline {settings.baseline} requires --report")
    if settings.plot:
        import_optional("matplotlib", "plot")


def check_geojson(settings: Settings, metric: Metric) -> None:
    """Raise InputError if --centers is a GeoJSON file and `metric` is not geographic."""
    if str(settings.centers).lower().endswith(".geojson") and not metric.is_geographic:
        raise InputError(
            f"--centers {settings.centers} requires latitude and longitude with the haversine "
            f"metric; got {metric.name}, so use a .csv file"
        )


@contextmanager
def open_label_writer(path: str | None) -> Iterator[Callable[[Clustering], None] | None]:
    """Yield a function that appends a batch's labels to `path`, or None if `path` is None."""
    if path is None:
        yield None
        return
    with open_table_writer(path) as append_table:
        yield lambda fit: append_table(fit.labels_table())


def write_fit(settings: Settings, fit: Clustering, candidates: Sites | None = None) -> None:
    """Write the files of --centers, --save and --plot."""
    if str(settings.centers).lower().endswith(".geojson"):
        table = _build_center_table(fit, candidates)
        write_geojson(str(settings.centers), fit.centers.tolist(), table)
    elif settings.centers:
        write_table(settings.centers, _build_center_table(fit, candidates))
    if settings.save:
        fit.save(settings.save)
    write_plot(settings, fit)


def write_summary(settings: Settings, summary: Any) -> None:
    """Write the files of --output and --plot."""
    if str(settings.output).lower().endswith(".pith"):
        summary.save(settings.output)
    elif settings.output:
        coreset = summary.coreset() if hasattr(summary, "coreset") else summary
        write_table(settings.output, coreset.to_table())
    write_plot(settings, summary)


def write_plot(settings: Settings, result: Any) -> None:
    """Write the file of --plot. It bypasses pyplot, so that no display is needed."""
    if settings.plot:
        from matplotlib.figure import Figure

        figure = Figure(**FIGURE_OPTIONS)
        result.plot(figure.subplots())
        with open_atomic(settings.plot) as file:
            figure.savefig(
                file, format=Path(settings.plot).suffix[1:].lower(), dpi=130, bbox_inches="tight"
            )


def _build_center_table(fit: Clustering, candidates: Sites | None) -> Any:
    """Return the table of `fit`, with the further ids and names that `candidates` have."""
    table = fit.to_table()
    if candidates is None or fit.center_indices is None or fit.names is None:
        return table
    for name, cells in reversed(candidates.label_columns):
        # A fixed center that is not a candidate has the index -1, which selects the empty text.
        labels = np.append(convert_labels(cells).astype(str), "")[fit.center_indices]
        if ((labels != fit.names) & (fit.center_indices >= 0)).any():
            table = table.add_column(
                2, deduplicate_names([*table.column_names, name])[-1], [labels]
            )
    return table
