"""Convert the options of a call to the `Problem` that the samplers and solvers take."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from pithset.data import checks
from pithset.data.items import Items
from pithset.inputs import planning
from pithset.inputs.capacities import read_capacities
from pithset.inputs.dataset import Dataset
from pithset.inputs.previous import PreviousFit
from pithset.inputs.sites import align_site_values, read_site_options
from pithset.metrics.registry import GEOGRAPHIC_METRIC, ROAD_METRIC
from pithset.objectives.base import Objective
from pithset.objectives.discrete import DiscreteObjective
from pithset.objectives.penalized import replace_metric, replace_penalties
from pithset.objectives.penalties import Penalties
from pithset.objectives.problem import Problem
from pithset.objectives.registry import OBJECTIVES, get_objective_class
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

MAX_EFFORT = 10_000
_MAX_LISTED_MEDOIDS = 4000  # A longer list of sites is too slow to search.
_JOINT_OPTIONS = ("capacity", "demand", "min_load", "opening_cost", "max_distance", "previous")


@dataclass(frozen=True, eq=False)
class FitOptions:
    """The options of a clustering call, as the user passed them."""

    k: int | None
    objective: str = "kmedian"
    _: KW_ONLY
    candidates: Any = None
    fixed: Any = None
    outliers: float = 0.0
    demand: Any = None
    capacity: Any = None
    min_load: Any = None
    opening_cost: Any = None
    unit_cost: float = 1.0
    max_distance: float | None = None
    service_level: float = 1.0
    previous: PreviousFit | None = None
    reassignment_cost: float = 0.0
    medoids: bool = False
    effort: int = 1
    seed: int | None = 0

    def list_joint_options(self) -> list[str]:
        """Return the names of the options in use that need all items in memory."""
        names = [name for name in _JOINT_OPTIONS if getattr(self, name) is not None]
        return names if self.unit_cost == 1 else [*names, "unit_cost"]

    def find_joint_constraint(self) -> str | None:
        """Name any option that couples all items, so that no coreset can stand in for them."""
        if not resolve_objective_class(self.objective).is_additive:
            return f"objective={self.objective!r}"
        return next(iter(self.list_joint_options()), None)


def resolve_objective_class(name: Any) -> type[Objective]:
    """Return the class of the objective `name`, or raise if there is none."""
    return get_objective_class(checks.check_choice(name, "objective", OBJECTIVES))


def check_coreset_objective(name: Any) -> str:
    """Return `name`, or raise unless its objective has coresets."""
    choices = [choice for choice in OBJECTIVES if get_objective_class(choice).is_additive]
    return checks.check_choice(name, "objective", choices)


def check_outliers(outliers: Any, objective: str) -> float:
    """Return the outlier fraction, or raise if it is invalid for `objective`."""
    fraction = checks.check_fraction(outliers, "outliers", allow_zero=True)
    _check_supported_options(objective, outliers=fraction > 0)
    return fraction


def create_objective(dataset: Dataset, name: str) -> Objective:
    """Return the objective `name` with free centers, or raise if `dataset` does not suit it."""
    objective = resolve_objective_class(name)(dataset.metric)
    metrics = objective.supported_metrics
    if metrics is not None and dataset.metric.name not in metrics:
        is_default = dataset.metric.name == GEOGRAPHIC_METRIC
        reason = ", the default for latitude and longitude" * is_default
        raise InputError(
            f"objective={name!r} requires metric={' or '.join(map(repr, metrics))}; "
            f"got metric={dataset.metric.name!r}{reason}"
        )
    if dataset.is_flattened and not objective.is_additive:
        raise InputError(
            f"objective={name!r} does not support the unassigned problem (flatten(), or "
            "--unassigned): it would ignore the probabilities. Pass the uncertain items themselves"
        )
    objective.check_items(dataset.items)
    return objective


def restrict_to_sites(
    objective: Objective, items: Items, candidates: Array | None = None, medoids: bool = False
) -> Objective:
    """Confine the centers to `candidates`, the metric's sites, or the items' locations."""
    metric = objective.metric
    if candidates is None and medoids and metric.name == ROAD_METRIC:
        candidates = items.locations  # The metric's own sites are the network's vertices.
    if candidates is not None:
        return DiscreteObjective(objective, candidates, sites_include_locations=False)
    if (sites := metric.get_sites()) is not None:
        return DiscreteObjective(objective, sites, metric.locations_are_sites)
    if metric.has_free_centers and not medoids:
        return objective
    if 0 < items.location_count <= _MAX_LISTED_MEDOIDS:  # A list keeps locations of weight 0.
        sites = Items.from_points(items.locations).merge_duplicates().locations
    return DiscreteObjective(objective, sites, sites_include_locations=True)


def build_problem(dataset: Dataset, options: FitOptions) -> Problem:
    """Validate `options` against `dataset`."""
    checks.check_integer(options.effort, "effort", maximum=MAX_EFFORT)
    outliers = check_outliers(options.outliers, options.objective)
    _check_supported_options(
        options.objective,
        candidates=options.candidates is not None,
        fixed=options.fixed is not None,
        medoids=options.medoids,
        **dict.fromkeys(options.list_joint_options(), True),
    )
    candidate_sites, fixed_sites = read_site_options(dataset, options.candidates, options.fixed)
    candidates = candidate_sites.locations if candidate_sites else None
    fixed = fixed_sites.locations if fixed_sites else None
    k = _read_center_count(dataset, options, candidates, 0 if fixed is None else len(fixed))
    if dataset.coreset is not None:
        _check_coreset_options(dataset, options)
        dataset.coreset.check_problem(k, options.objective, outliers)
    objective = create_objective(dataset, options.objective)
    objective = restrict_to_sites(objective, dataset.items, candidates, options.medoids)
    has_limits = any(
        value is not None for value in (options.capacity, options.min_load, options.demand)
    )
    sites = candidates if candidates is None or fixed is None else np.vstack([candidates, fixed])
    objective = replace_metric(objective, dataset.metric.prepare(dataset.items, sites, has_limits))
    level = planning.read_service_level(options.max_distance, options.service_level, outliers)
    if level is not None and level.fraction == 1:
        objective = replace_penalties(objective, Penalties(level.max_distance, np.inf))
    problem = Problem(
        objective, k, fixed, outliers, is_k_free=options.k is None, service_level=level
    )
    unit_cost = planning.check_unit_cost(options.unit_cost)
    if not has_limits and options.opening_cost is None:
        return problem
    sites = get_user_sites(dataset, problem)
    listed_sites = candidate_sites or (fixed_sites if sites is None else None)
    if options.opening_cost is not None:
        values = align_site_values(dataset, listed_sites, options.opening_cost, "opening_cost")
        opening_costs = planning.read_opening_costs(problem, sites, values, unit_cost)
        problem = replace(problem, opening_costs=opening_costs)
    if not has_limits:
        return problem
    capacity = align_site_values(dataset, listed_sites, options.capacity, "capacity")
    min_load = align_site_values(dataset, listed_sites, options.min_load, "min_load")
    capacities = read_capacities(dataset, problem, sites, capacity, min_load, options.demand)
    return replace(problem, capacities=capacities)


def _read_center_count(
    dataset: Dataset, options: FitOptions, candidates: Array | None, fixed_count: int
) -> int:
    """Return `options.k` or, if it is None, the maximum number of centers."""
    sites = dataset.metric.get_sites() if candidates is None else candidates
    if (
        options.k is None
        and "opening_cost" in resolve_objective_class(options.objective).supported_options
    ):
        if options.opening_cost is None:
            raise InputError("k=None requires opening_cost; otherwise pass the number of centers")
        return min(len(dataset.items if sites is None else sites) + fixed_count, checks.MAX_CENTERS)
    k = checks.check_center_count(options.k)
    if fixed_count > k:
        raise InputError(f"k includes the {fixed_count} fixed centers; got k={k}")
    if sites is not None and k > len(sites) + fixed_count:
        raise InputError(f"k={k}, but there are only {len(sites)} candidate sites")
    return k


def _check_coreset_options(dataset: Dataset, options: FitOptions) -> None:
    """Raise for the options that an inexact coreset does not support."""
    if options.medoids and dataset.has_means:
        raise InputError(
            "medoids must be rows of the data, but this coreset has the means of cells, from "
            'method="cells" or a DynamicStream. Pass the original data or a sampled coreset, or '
            "list rows as candidates; to choose among the means, pass "
            "ps.Weighted(coreset.data, coreset.weights)"
        )
    is_used = {
        "k=None": options.k is None,
        "max_distance": options.max_distance is not None,
        "reassignment_cost": options.reassignment_cost != 0,
    }
    if names := [name for name in is_used if is_used[name]]:
        raise InputError(
            f"a Coreset as data does not support {' or '.join(names)}; pass the original data, or "
            "Weighted(coreset.data, coreset.weights) to treat its points as the data"
        )


def get_user_sites(dataset: Dataset, problem: Problem) -> Array | None:
    """Return the sites in the user's order, duplicates included; None if centers are free."""
    sites = get_user_site_items(dataset, problem)
    return None if sites is None else sites.locations


def get_user_site_items(dataset: Dataset, problem: Problem) -> Items | None:
    """Return `get_user_sites` as points, without converting compact rows."""
    if problem.objective.sites_include_locations and dataset.metric.get_sites() is None:
        return dataset.items.flatten()
    return problem.objective.get_site_items(dataset.items)


def _check_supported_options(objective: str, **is_used: bool) -> None:
    supported = resolve_objective_class(objective).supported_options
    if unsupported := [name for name in is_used if is_used[name] and name not in supported]:
        raise InputError(f"objective={objective!r} does not support {' or '.join(unsupported)}")
