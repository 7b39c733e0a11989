"""Solve a mixed-integer linear program with HiGHS, interruptibly and within limits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pithset.runtime.interrupts import run_interruptibly
from pithset.runtime.kernels import Array

_OPTIMAL = 0
_INFEASIBLE = 2


class Constraint(NamedTuple):
    """The rows `lower <= matrix @ values <= upper`. `matrix` is dense or a SciPy sparse array."""

    matrix: Any
    lower: Array | float = -np.inf
    upper: Array | float = np.inf


class ProgramResult(NamedTuple):
    """The best values found, or None, and what HiGHS proved within its tolerances."""

    values: Array | None
    is_optimal: bool  # Within the requested gap.
    is_infeasible: bool
    lower_bound: float  # -inf if there is none.


def solve_integer_program(
    costs: Array,
    constraints: Sequence[Constraint],
    *,
    timeout_seconds: float,
    is_integer: Array | bool = True,
    lower: Array | float = 0.0,
    upper: Array | float = 1.0,
    max_nodes: int | None = None,
    relative_gap: float = 0.0,
) -> ProgramResult:
    """Minimize `costs @ values`. By default, every variable is binary.

    `max_nodes` limits the branching reproducibly. `timeout_seconds` is the last resort, and also
    ends a run that Ctrl-C has abandoned. Constraints hold to an absolute tolerance of about 1e-6,
    so the caller must scale them and verify the values.
    """
    # Importing `scipy.optimize` takes longer than a small fit.
    from scipy.optimize import milp

    result = run_interruptibly(
        milp,
        costs,
        integrality=is_integer,
        bounds=(lower, upper),
        constraints=[tuple(constraint) for constraint in constraints],
        options={
            "time_limit": timeout_seconds,
            "node_limit": max_nodes,
            "mip_rel_gap": relative_gap,
        },
    )
    values = None if result.x is None else np.where(is_integer, result.x.round(), result.x)
    # SciPy gives a model that HiGHS rejects the same status as an infeasible one.
    is_infeasible = result.status == _INFEASIBLE and "infeasible" in result.message
    bound = -np.inf if result.mip_dual_bound is None else float(result.mip_dual_bound)
    return ProgramResult(values, result.status == _OPTIMAL, is_infeasible, bound)
