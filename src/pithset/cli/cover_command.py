"""The command `cover`."""

from pithset.api.covering import cover_source
from pithset.cli.outputs import check_geojson, open_label_writer, write_fit
from pithset.cli.problem_input import read_problem_input
from pithset.cli.report_files import read_baseline_file, write_fit_report
from pithset.cli.reports import Report
from pithset.cli.settings import Settings
from pithset.inputs.problem import FitOptions
from pithset.storage.format_detection import TableOpener


def run_cover(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Cover the most weight with k centers, or --min-coverage with the fewest."""
    assert not isinstance(settings.k, range)
    problem_input = read_problem_input(settings, opener)
    metric = problem_input.metric
    check_geojson(settings, metric)
    baseline = read_baseline_file(settings, opener, problem_input.coordinates)
    options = FitOptions(
        settings.k,
        candidates=problem_input.candidates,
        fixed=problem_input.fixed,
        effort=settings.effort,
        seed=settings.seed,
    )
    fit = cover_source(
        problem_input.source, metric, settings.radius, settings.min_coverage, options
    )
    with open_label_writer(settings.labels) as write_labels:
        if write_labels is not None:
            write_labels(fit)
    write_fit(settings, fit, problem_input.candidates)
    write_fit_report(settings, fit, problem_input.source, baseline)
    report.add_input(settings, problem_input.tables, problem_input.used_columns, metric)
    report.add_fit(fit, bool(settings.id))
