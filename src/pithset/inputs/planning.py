"""Validate opening costs, service levels and the cost of reassignments."""

from numbers import Real
from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.groups import find_rows
from pithset.objectives.problem import OpeningCosts, Problem, ServiceLevel
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array


def check_non_negative_number(value: Any, name: str) -> float:
    """Return `value` as a finite float of at least 0."""
    if (number := checks.check_number(value, name)) < 0:
        raise InputError(f"{name} must be at least 0; got {name}={value!r}")
    return number


def check_unit_cost(unit_cost: Any) -> float:
    """Return `unit_cost` as a positive float by which other costs can be divided."""
    if (number := checks.check_number(unit_cost, "unit_cost")) < checks.MAX_MAGNITUDE**-0.25:
        raise InputError(f"unit_cost must be at least 1e-30; got unit_cost={unit_cost!r}")
    return number


def read_opening_costs(
    problem: Problem, sites: Array | None, opening_cost: Any, unit_cost: float
) -> OpeningCosts:
    """Return one cost for all centers or one per row of `sites`, in units of `unit_cost`."""
    if np.ndim(opening_cost) == 0:
        value = opening_cost.item() if isinstance(opening_cost, np.ndarray) else opening_cost
        value = check_non_negative_number(value, "opening_cost")
        if value == 0 and problem.is_k_free and sites is None:
            raise InputError(
                "with k=None and free centers, opening_cost must be positive; got opening_cost=0"
            )
        return OpeningCosts(np.array(value / unit_cost), sites)
    if sites is None:
        raise InputError(
            f"opening_cost has shape {np.shape(opening_cost)}, but one value per site requires "
            "candidates; otherwise pass one number"
        )
    values = checks.check_non_negative_array(
        opening_cost, len(sites), "opening_cost", "site", allow_all_zero=True
    )
    if problem.fixed is not None and (indices := find_rows(problem.fixed, sites)).min() < 0:
        raise InputError(
            "with one opening_cost per site, every fixed center must be among the sites; "
            f"row {indices.argmin()} of fixed is not"
        )
    return OpeningCosts(values / unit_cost, sites)


def read_service_level(max_distance: Any, fraction: Any, outliers: float) -> ServiceLevel | None:
    """Validate the options `max_distance` and `service_level`, which is `fraction`."""
    if not (isinstance(fraction, Real) and 0 < float(fraction) <= 1):
        raise InputError(f"service_level must be in (0, 1]; got service_level={fraction!r}")
    if max_distance is None:
        if fraction != 1:
            raise InputError(f"service_level={fraction!r} requires max_distance")
        return None
    if outliers and fraction != 1:
        raise InputError(
            f"service_level={fraction!r} serves every item, so it cannot be combined with "
            f"outliers={outliers:g}"
        )
    return ServiceLevel(check_non_negative_number(max_distance, "max_distance"), float(fraction))
