"""The argument parser. It must not import NumPy or Numba, so that --help is fast."""

from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    RawDescriptionHelpFormatter,
)
from typing import Any

from pithset import __version__
from pithset.cli.settings import Settings
from pithset.metrics.registry import METRICS, ROAD_COST_UNITS
from pithset.objectives.registry import OBJECTIVES

_EXAMPLES = {
    "cluster": """\
  pithset cluster customers.csv -k 8 --weight demand --centers depots.geojson --plot map.png
  pithset cluster fixes.parquet -k 8 --id vehicle --labels bases.csv
  pithset cluster customers.csv -k 5 --candidates sites.csv --capacity 900 --gap
  pithset cluster customers.csv --candidates sites.csv --opening-cost rent --unit-cost 0.4
  pithset cluster customers.csv -k 8 --baseline depots.csv --report plan.html
  pithset cluster times.csv --costs -k 3
  pithset cluster 'logs/*.parquet' -k 2:20""",
    "cover": """\
  pithset cover towns.csv --radius 25 -k 10 --weight population --plot map.png
  pithset cover times.csv --costs --radius 8 --min-coverage 0.95""",
    "lines": "  pithset lines scan.csv -k 4 --outliers 0.1 --plot walls.png",
    "coreset": "  pithset coreset monday.parquet -k 20 --size 2000 -o monday.pith",
    "coreset1d": "  pithset coreset1d losses.csv --family convex --eps 0.001 -o scenarios.csv",
    "merge": "  pithset merge monday.pith tuesday.pith -o week.pith",
    "assign": "  pithset assign depots.pith new.csv --labels labels.csv",
    "info": "  pithset info week.pith",
    "compile": "  pithset compile",
}
_FAMILIES = (
    "linear, increasing, decreasing, monotone, convex, increasing-convex, concave, unimodal, "
    "centers or lines"
)


def build_parser() -> ArgumentParser:
    """Return the parser, whose results are the keyword arguments of `Settings`."""
    parser = ArgumentParser(
        prog="pithset",
        description="Shrink a huge data set to a small weighted summary, and solve problems on it.",
        epilog="examples:\n" + "\n".join(text.splitlines()[0] for text in _EXAMPLES.values()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pithset {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> ArgumentParser:
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"examples:\n{_EXAMPLES[name]}",
            argument_default=SUPPRESS,  # `Settings` has the defaults.
            formatter_class=RawDescriptionHelpFormatter,
        )
        command.add_argument(
            "--json", action="store_true", help="print the result as one JSON object"
        )
        return command

    _configure_cluster(add_command("cluster", "find k centers that minimize the clustering cost"))
    _configure_cover(add_command("cover", "cover the items within a radius with few centers"))
    _configure_lines(add_command("lines", "fit k lines to points"))
    _configure_coreset(
        add_command("coreset", "write a small weighted summary of points or uncertain items")
    )
    _configure_coreset1d(
        add_command("coreset1d", "write a summary of one column, with a certified error")
    )
    merge = add_command("merge", "merge summaries of disjoint data")
    merge.add_argument("files", nargs="+", metavar="FILE.pith")
    merge.add_argument("--size", type=int, help="maximum number of items")
    merge.add_argument(
        "--eps", type=float, help="for univariate summaries, the maximum total error"
    )
    _add_output_option(merge)
    assign = add_command("assign", "assign new rows to the centers of a saved fit")
    assign.add_argument("fit", metavar="FIT.pith")
    _add_item_options(assign_input := _add_file_options(assign))
    _add_demand_option(assign_input)
    _add_road_options(assign)
    _add_result_options(assign)
    add_command("info", "describe a .pith file").add_argument("file", metavar="FILE.pith")
    add_command("compile", "compile the common kernels now, instead of on first use")
    return parser


def _configure_cluster(command: ArgumentParser) -> None:
    command.add_argument(
        "-k",
        type=_parse_k,
        help="number of centers, or a range such as 2:20 for a cost curve; "
        "omit it to let --opening-cost decide",
    )
    _add_problem_input_options(command)
    problem = command.add_argument_group("problem")
    problem.add_argument(
        "--objective", choices=_list_objectives("klines"), help=f"default: {Settings.objective}"
    )
    problem.add_argument(
        "--medoids", action="store_true", help="restrict the centers to rows of the data"
    )
    _add_site_options(problem)
    _add_demand_option(problem)
    for flag, limit in (("--capacity", "maximum"), ("--min-load", "minimum")):
        problem.add_argument(
            flag,
            metavar="LOAD",
            help=f"{limit} demand per center: a number, or a column of --candidates",
        )
    problem.add_argument(
        "--gap", action="store_true", help="compute a certified bound on the optimality gap"
    )
    _add_search_options(problem)
    _add_planning_options(command.add_argument_group("planning"))
    output = _add_result_options(command)
    output.add_argument(
        "--save", metavar="OUT.pith", help="save the fit for pithset assign or --previous"
    )
    output.add_argument(
        "--changes", metavar="OUT", help="write one row per item reassigned since --previous"
    )


def _add_planning_options(group: Any) -> None:
    group.add_argument(
        "--opening-cost",
        metavar="F",
        help="cost of each open center: a number, or a column of --candidates",
    )
    for flag, metavar, text in (
        ("--unit-cost", "U", "cost of one unit of weight over one unit of distance (default: 1)"),
        ("--max-distance", "D", "maximum distance from an item to its center"),
        ("--service-level", "S", "fraction of the weight within --max-distance (default: 1)"),
        ("--reassignment-cost", "R", "cost per unit of weight that leaves its --previous center"),
    ):
        group.add_argument(flag, type=float, metavar=metavar, help=text)
    group.add_argument(
        "--previous", metavar="FIT.pith", help="start from this saved fit, and list the changes"
    )


def _configure_cover(command: ArgumentParser) -> None:
    command.add_argument(
        "--radius", type=float, required=True, help="maximum distance of a covered item, inclusive"
    )
    command.add_argument("-k", type=int, help="number of centers (default: the fewest)")
    _add_problem_input_options(command)
    problem = command.add_argument_group("problem")
    problem.add_argument(
        "--min-coverage",
        type=float,
        metavar="S",
        help="without -k, the fraction of the weight to cover (default: 1)",
    )
    _add_site_options(problem)
    _add_effort_options(problem)
    _add_result_options(command).add_argument(
        "--save", metavar="OUT.pith", help="save the fit for pithset assign"
    )


def _add_problem_input_options(command: ArgumentParser) -> None:
    """Add the options for items, as coordinates or as travel costs."""
    input_group = _add_file_options(command)
    _add_item_options(input_group)
    _add_metric_option(input_group)
    input_group.add_argument(
        "--unassigned",
        action="store_true",
        help="assign each row of an uncertain item to its own nearest center",
    )
    _add_road_options(command)
    group = command.add_argument_group("travel costs, instead of coordinates")
    formats = group.add_mutually_exclusive_group()
    for cost_format, text in (
        ("costs", "FILE has the columns client, site and cost"),
        ("matrix", "FILE has a row for each client and a column for each site"),
        ("edges", "FILE has the columns from, to and length: the edges of a graph"),
    ):
        formats.add_argument(
            f"--{cost_format}",
            dest="cost_format",
            action="store_const",
            const=cost_format,
            help=text,
        )
    group.add_argument(
        "--directed", action="store_true", help="use each cost only in its own direction"
    )
    group.add_argument(
        "--missing-value", metavar="VALUE", help="number or text that means no route, such as 9999"
    )
    group.add_argument(
        "--clients",
        metavar="FILE",
        help="table of client names, with the columns of --weight, --id and --prob",
    )


def _add_road_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("road distances, for latitude and longitude")
    group.add_argument("--roads", metavar="FILE", help="OpenStreetMap file, such as region.osm.pbf")
    group.add_argument(
        "--road-cost",
        choices=ROAD_COST_UNITS,
        help="length in km (the default), or time in minutes",
    )
    group.add_argument(
        "--max-snap-distance",
        type=float,
        metavar="KM",
        help="maximum distance from a point to the network (default: 5)",
    )


def _add_site_options(group: Any) -> None:
    group.add_argument("--candidates", metavar="FILE", help="restrict the centers to these sites")
    group.add_argument(
        "--fixed", metavar="FILE", help="centers that every solution includes; they count toward k"
    )


def _configure_lines(command: ArgumentParser) -> None:
    command.add_argument(
        "-k",
        type=_parse_k,
        required=True,
        help="number of lines, or a range such as 2:20 for a cost curve",
    )
    _add_column_options(_add_file_options(command))
    _add_search_options(command)
    _add_result_options(command, has_baseline=False).add_argument(
        "--save", metavar="OUT.pith", help="save the fit for pithset assign"
    )
    command.set_defaults(objective="klines", metric="euclidean")


def _configure_coreset(command: ArgumentParser) -> None:
    command.add_argument("-k", type=int, required=True, help="maximum number of centers")
    command.add_argument("--size", type=int, help="maximum number of items (default: 200 k)")
    command.add_argument("--eps", type=float, help="target relative error, instead of --size")
    command.add_argument(
        "--delta", type=float, help="failure probability, for the methods with a published bound"
    )
    command.add_argument(
        "--objective", choices=_list_objectives("kcenter"), help=f"default: {Settings.objective}"
    )
    command.add_argument(
        "--method",
        default="stratified",
        help="stratified (default), sensitivity, uniform, chen, lss-metric, lss-euclidean, "
        "cells, grid or snap",
    )
    command.add_argument(
        "--seed", type=int, metavar="N", help=f"random seed (default: {Settings.seed})"
    )
    input_group = _add_file_options(command)
    _add_item_options(input_group)
    _add_metric_option(input_group)
    _add_output_option(command)


def _configure_coreset1d(command: ArgumentParser) -> None:
    command.add_argument("--family", required=True, help=_FAMILIES)
    command.add_argument("--eps", type=float, help="maximum relative error (default: 0.01)")
    command.add_argument("--size", type=int, help="maximum number of points, instead of --eps")
    command.add_argument("-k", type=int, help="number of centers or lines, for those two families")
    command.add_argument(
        "--method", choices=["minimal", "har-peled"], default="minimal", help="default: minimal"
    )
    command.add_argument(
        "--plot", metavar="OUT.png", help="plot the tail with its certified bounds"
    )
    input_group = _add_file_options(command)
    input_group.add_argument("--column", dest="columns", metavar="COL", help="column of values")
    input_group.add_argument("--weight", metavar="COL", help="column of row weights")
    _add_output_option(command)


def _add_file_options(command: ArgumentParser) -> Any:
    """Add the input files and their options, and return the group of input options."""
    command.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, TSV, Parquet, .xlsx, .npy or a GIS file; a glob; or - for standard input. "
        "FILE#NAME selects a sheet or a layer",
    )
    group = command.add_argument_group("input")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="decimal mark, . or , (default: inferred)",
    )
    group.add_argument("--sheet", metavar="NAME", help="sheet to read from an .xlsx file")
    group.add_argument(
        "--header",
        action=BooleanOptionalAction,
        help="whether the first row of FILE has the column names (default: inferred)",
    )
    group.add_argument(
        "--skip-missing", action="store_true", help="skip and list the rows without coordinates"
    )
    group.add_argument(
        "--keep-totals", action="store_true", help="read rows that look like totals as data"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="read and summarize the files on this Dask cluster"
    )
    return group


def _add_column_options(group: Any) -> None:
    group.add_argument(
        "--columns", metavar="A,B", help="columns of coordinates or costs (default: inferred)"
    )
    group.add_argument("--weight", metavar="COL", help="column of item weights, such as demand")


def _add_item_options(group: Any) -> None:
    _add_column_options(group)
    group.add_argument(
        "--id",
        metavar="COL",
        help="column of ids; rows that share an id form one uncertain item",
    )
    group.add_argument("--prob", metavar="COL", help="column of probabilities (default: uniform)")
    group.add_argument(
        "--normalize", action="store_true", help="scale each item's probabilities to sum to 1"
    )


def _add_demand_option(group: Any) -> None:
    group.add_argument(
        "--demand",
        metavar="COL",
        help="column of what each item adds to a load (default: its weight)",
    )


def _add_metric_option(group: Any) -> None:
    group.add_argument(
        "--metric",
        choices=list(METRICS),
        metavar="NAME",
        help="euclidean, manhattan, haversine, cosine, or a metric of SciPy such as jaccard "
        "(default: haversine for latitude and longitude, else euclidean)",
    )


def _add_search_options(group: Any) -> None:
    group.add_argument(
        "--outliers",
        type=float,
        metavar="S",
        help=f"fraction of the weight to exclude as outliers (default: {Settings.outliers:g})",
    )
    _add_effort_options(group)


def _add_effort_options(group: Any) -> None:
    group.add_argument(
        "--effort",
        type=int,
        metavar="E",
        help=f"multiplier of the search time (default: {Settings.effort})",
    )
    group.add_argument(
        "--seed", type=int, metavar="N", help=f"random seed (default: {Settings.seed})"
    )


def _add_result_options(command: ArgumentParser, has_baseline: bool = True) -> Any:
    group = command.add_argument_group("output")
    group.add_argument(
        "--centers",
        metavar="OUT",
        help="write one row per center: .csv, .tsv, .parquet or .geojson",
    )
    group.add_argument(
        "--labels", metavar="OUT", help="write one row per item: .csv, .tsv or .parquet"
    )
    group.add_argument("--plot", metavar="OUT.png", help="write a plot: .png, .svg or .pdf")
    group.add_argument(
        "--report", metavar="OUT", help="write a report: a self-contained .html page, or .xlsx"
    )
    if has_baseline:
        group.add_argument(
            "--baseline",
            metavar="FILE",
            help="current state for --report to compare with: a saved fit, a table of sites, or a "
            "table of each client's site",
        )
    return group


def _add_output_option(command: ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", metavar="OUT", help="write the summary: .pith, .csv, .tsv or .parquet"
    )


def _list_objectives(excluded: str) -> list[str]:
    """List a command's objectives: klines has its own command, and kcenter has no coresets."""
    return [name for name in OBJECTIVES if name != excluded]


def _parse_k(text: str) -> int | range:
    """Parse an integer, or an inclusive range FIRST:LAST."""
    try:
        first, colon, last = text.partition(":")
        return range(int(first), int(last) + 1) if colon else int(first)
    except ValueError:
        raise ArgumentTypeError(
            f"expected an integer, or a range such as 2:20; got {text!r}"
        ) from None
