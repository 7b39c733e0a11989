"""Write the report of a fit, in the format that the suffix of its path selects."""

import os
from pathlib import Path
from typing import Any

from pithset.data import checks
from pithset.inputs.batches import Source
from pithset.results.fit_state import FitState
from pithset.results.report import REPORT_SUFFIXES
from pithset.results.report.baseline import read_baseline
from pithset.results.report.content import CostBounds, build_content
from pithset.results.report.fit_data import read_fit_data
from pithset.runtime.errors import InputError
from pithset.storage.atomic import PathLike, open_atomic

_BOUND_TOLERANCE = 1e-6  # Relative; covers the rounding of a cost in float32.


def read_cost_bounds(fit: FitState, lower_bound: Any) -> CostBounds | None:
    """Validate the parameter `lower_bound`, whose default is the bound that `fit` has."""
    if lower_bound is None:
        return None if fit.lower_bound is None else (fit.lower_bound, fit.cost)
    if fit.is_coreset_cost:
        raise InputError(
            f"lower_bound={lower_bound!r} cannot be compared with the cost on a coreset; call "
            "assign on the data first"
        )
    value = checks.check_number(lower_bound, "lower_bound")
    if not 0 <= value <= fit.cost * (1 + _BOUND_TOLERANCE):
        raise InputError(
            f"lower_bound must be between 0 and the fit's cost, {fit.cost!r}; got {lower_bound!r}"
        )
    return value, fit.cost


def write_report(
    fit: FitState,
    path: PathLike,
    baseline: Any,
    source: Source | None,
    bounds: CostBounds | None,
    title: str | None,
    command_line: str | None = None,
) -> None:
    """Write the report. `source` replaces the data to which `fit` refers."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in REPORT_SUFFIXES:
        raise InputError(f"path must end in {' or '.join(REPORT_SUFFIXES)}; got {path!r}")
    if not isinstance(title, str | None):
        raise InputError(f"title must be a string; got {title!r}")
    data = read_fit_data(fit, source)
    current = None if baseline is None else read_baseline(data, baseline)
    content = build_content(data, current, bounds, title, command_line)
    with open_atomic(path) as file:
        if Path(path).suffix.lower() == ".html":
            from pithset.results.report.page import write_page

            write_page(file, content)
        else:
            from pithset.results.report.workbook import write_workbook

            write_workbook(file, content)
