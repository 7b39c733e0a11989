"""The errors that report why no assignment satisfies the load limits."""

from pithset.data.items import Items
from pithset.objectives.problem import Problem
from pithset.runtime.errors import CapacityError


def build_capacity_error(
    problem: Problem, items: Items, conflict: tuple[str, ...]
) -> CapacityError:
    """Describe the constraints in `conflict`, or a failed search if it is empty."""
    assert problem.capacities is not None
    demands = problem.capacities.get_demands(items)
    centers = "any number of centers" if problem.is_k_free else f"k={problem.k} centers"
    min_loads, capacities = problem.capacities.limits
    level = problem.service_level
    is_used = {
        "capacity": capacities.min() < demands.sum(),
        "min_load": min_loads.any(),
        "routes": level is not None and level.fraction == 1,
        "service_level": level is not None and level.fraction < 1,
    }
    names = conflict or [name for name in is_used if is_used[name]] or ["routes"]
    constraints = " and ".join(_describe_constraint(problem, name) for name in names)
    subject = (
        f"assignment of the demand {demands.sum():g} to {centers} that satisfies {constraints} "
        f"without splitting an item (the largest is {demands.max():g})"
    )
    if conflict:
        return CapacityError(f"there is no {subject}")
    return CapacityError(
        f"found no {subject}, although one may exist; relax the limits, or raise effort",
        is_infeasible=False,
    )


def _describe_constraint(problem: Problem, name: str) -> str:
    assert problem.capacities is not None
    level = problem.service_level
    if name == "service_level" and level is not None:
        return f"service_level={level.fraction:g} within max_distance={level.max_distance:g}"
    if name == "routes":
        is_limited = level is not None and level.fraction == 1
        return f"max_distance={level.max_distance:g}" if level and is_limited else "the routes"
    min_loads, capacities = problem.capacities.limits
    values = capacities if name == "capacity" else min_loads
    return name if values.ndim else f"{name}={values:g}"
