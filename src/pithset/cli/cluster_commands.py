"""The commands that fit or apply centers: `cluster`, `lines` and `assign`."""

from dataclasses import replace
from functools import partial

from pithset.api.cost_curve import compute_source_curve
from pithset.api.loading import load
from pithset.api.lower_bound import bound_data_cost, bound_source, should_stream_bound
from pithset.api.pipeline import fit_source
from pithset.cli.columns import choose_file_coordinates
from pithset.cli.console import print_notice
from pithset.cli.outputs import check_geojson, open_label_writer, write_fit, write_plot
from pithset.cli.problem_input import ProblemInput, load_demands, open_files, read_problem_input
from pithset.cli.report_files import read_baseline_file, write_fit_report
from pithset.cli.reports import Report
from pithset.cli.road_files import check_road_options, read_roads
from pithset.cli.settings import Settings
from pithset.data.coordinate_columns import Coordinates, match_coordinates
from pithset.inputs.problem import FitOptions, resolve_objective_class
from pithset.inputs.sources import MemorySource
from pithset.metrics.registry import GEOGRAPHIC_METRIC, METRICS, ROAD_METRIC
from pithset.results.clustering import Clustering
from pithset.results.comparison import Comparison
from pithset.results.fit_state import read_previous_fit
from pithset.results.fit_updates import assign_source
from pithset.runtime.errors import InputError
from pithset.storage.format_detection import TableOpener
from pithset.storage.tables import TableReader
from pithset.storage.writers import write_table


def run_cluster(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Fit k centers or lines, or compute a cost curve if k is a range."""
    is_curve = isinstance(settings.k, range)
    objective_class = resolve_objective_class(settings.objective)
    if settings.gap and is_curve:
        raise InputError(f"--gap requires one k; got {settings.k_argument}")
    if settings.gap and not objective_class.supports_lower_bound:
        raise InputError(f"--gap does not support --objective {settings.objective}")
    if is_curve and (settings.centers or settings.labels or settings.save or settings.report):
        raise InputError(
            f"--centers, --labels, --report and --save require one k; got {settings.k_argument}"
        )
    _check_planning_options(settings)
    problem_input = read_problem_input(settings, opener)
    _check_summary_objective(settings, problem_input)
    baseline = read_baseline_file(settings, opener, problem_input.coordinates)
    previous = None if settings.previous is None else load(settings.previous)
    options = _build_fit_options(settings, problem_input, previous)
    metric = problem_input.metric
    check_geojson(settings, metric)
    supported_metrics = objective_class.supported_metrics or [metric.name]
    if metric.name == GEOGRAPHIC_METRIC and metric.name not in supported_metrics:
        raise InputError(
            f"--objective {settings.objective} does not support the metric {metric.name}; to treat "
            "degrees as planar coordinates, pass --metric euclidean"
        )
    if isinstance(settings.k, range):
        curve = compute_source_curve(problem_input.source, metric, options, settings.k)
        write_plot(settings, curve)
        report.add_input(settings, problem_input.tables, problem_input.used_columns, metric)
        report.add_cost_curve(curve, getattr(metric, "site_names", None))
    else:
        fit, bounds = _fit_and_bound(settings, problem_input, options)
        comparison = _compare_with_previous(settings, fit, previous)
        write_fit(settings, fit, problem_input.candidates)
        write_fit_report(settings, fit, problem_input.source, baseline, bounds)
        report.add_input(settings, problem_input.tables, problem_input.used_columns, metric)
        report.add_fit(fit, bool(settings.id))
        if comparison is not None:
            report.add_comparison(comparison)
            if settings.changes:
                write_table(settings.changes, comparison.items_table())
        if bounds is not None:
            report.add_gap(fit, *bounds)
    if problem_input.is_summary:
        report.add_entry(
            "This is the cost on the summary; run pithset assign for the cost on the full data.",
            summary=True,
        )


def _compare_with_previous(
    settings: Settings, fit: Clustering, previous: Clustering | None
) -> Comparison | None:
    """Return the changes from `previous`. Without --changes, a warm start needs no comparison."""
    if previous is None:
        return None
    try:
        return fit.compare_to(previous)
    except InputError as error:
        if settings.changes:
            raise
        print_notice(f"the changes from --previous are omitted: {error}")
        return None


def _check_planning_options(settings: Settings) -> None:
    if settings.k is None and settings.opening_cost is None:
        raise InputError("-k is required, unless --opening-cost decides the number of centers")
    if isinstance(settings.k, range) and settings.opening_cost is not None:
        raise InputError(
            f"--opening-cost does not support a range for -k; got {settings.k_argument}. Omit -k "
            "to let the search choose it"
        )
    if settings.changes and (settings.previous is None or isinstance(settings.k, range)):
        raise InputError("--changes requires --previous, and does not support a range for -k")


def _check_summary_objective(settings: Settings, problem_input: ProblemInput) -> None:
    """Raise if the input is a coreset for another objective, and name the command for it."""
    if not problem_input.is_summary:
        return
    scope = problem_input.source.load_dataset(problem_input.metric).coreset
    if scope is not None and scope.objective != settings.objective:
        command = (
            "lines" if scope.objective == "klines" else f"cluster --objective {scope.objective}"
        )
        raise InputError(
            f"the coreset was built for the objective {scope.objective}, so its costs are not "
            f"valid for {settings.objective}; run pithset {command}, or build another coreset"
        )


def _fit_and_bound(
    settings: Settings, problem_input: ProblemInput, options: FitOptions
) -> tuple[Clustering, tuple[float, float] | None]:
    """Return the fit, and any lower bound on the optimum with an upper bound on the fit's cost.

    The file of --labels is replaced only if the lower bound succeeds too.
    """
    source = problem_input.source
    metric = problem_input.metric
    if settings.gap and not should_stream_bound(source, metric, options):
        source = MemorySource(source.load_dataset(metric))  # Reads the files once for both.
    with open_label_writer(settings.labels) as write_labels:
        fit = fit_source(source, metric, options, write_labels)
        if fit.lower_bound is not None:
            return fit, (fit.lower_bound, fit.cost)
        if not settings.gap:
            return fit, None
        cost = fit.cost
        if problem_input.is_summary:
            cost = bound_data_cost(source.load_dataset(metric), options, fit)
        return fit, (bound_source(source, metric, options), cost)


def run_assign(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Assign the items of the input files to the centers of a saved fit."""
    check_road_options(settings)
    fit = load(settings.fit, metric=read_roads(settings))
    if not isinstance(fit, Clustering) or fit.metric not in (*METRICS, ROAD_METRIC):
        raise InputError(f"{settings.fit} must contain a fit on coordinates, from cluster --save")
    if fit.metric == ROAD_METRIC and not settings.roads:
        raise InputError(f"{settings.fit} has road distances; pass its --roads and --road-cost")
    metric = fit._metric
    check_geojson(settings, metric)
    files = open_files(settings, opener, partial(_choose_fit_columns, fit))
    fit = replace(fit, columns=files.coordinates.axes)
    baseline = read_baseline_file(settings, opener, files.coordinates)
    source, demands = load_demands(files)
    with open_label_writer(settings.labels) as write_labels:
        fit = assign_source(fit, source, write_labels, demands)
    write_fit(settings, fit)
    write_fit_report(settings, fit, source, baseline)
    report.add_input(settings, files.tables, files.coordinates.columns, metric)
    report.add_fit(fit, bool(settings.id))


def _choose_fit_columns(fit: Clustering, table: TableReader, settings: Settings) -> Coordinates:
    """Return the columns of `table` that correspond to those of `fit`, in its order."""
    is_geographic = fit._metric.is_geographic
    if fit.columns and not settings.columns:
        return match_coordinates(table, fit.columns, is_geographic)
    name = None if settings.roads else fit.metric
    coordinates = choose_file_coordinates(table, replace(settings, metric=name))
    if fit.columns and sorted(coordinates.columns) == sorted(fit.columns):
        return Coordinates(fit.columns, fit.columns, is_geographic)
    return coordinates


def _build_fit_options(
    settings: Settings, problem_input: ProblemInput, previous: Clustering | None
) -> FitOptions:
    if settings.medoids and (problem_input.candidates or settings.cost_format):
        raise InputError("--medoids cannot be combined with --candidates or travel costs")
    return FitOptions(
        1 if isinstance(settings.k, range) else settings.k,
        settings.objective,
        candidates=problem_input.candidates,
        fixed=problem_input.fixed,
        outliers=settings.outliers,
        demand=problem_input.demands,
        **problem_input.site_values,
        unit_cost=settings.unit_cost,
        max_distance=settings.max_distance,
        service_level=settings.service_level,
        previous=None if previous is None else read_previous_fit(previous, "--previous"),
        reassignment_cost=settings.reassignment_cost,
        medoids=settings.medoids,
        effort=settings.effort,
        seed=settings.seed,
    )
