"""Seeded random location problems that combine the options, and their exact optima."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist

import pithset as ps


@dataclass
class LocationProblem:
    """A matrix of `distances`, and keyword arguments of `kmedian`."""

    distances: np.ndarray
    options: dict

    def solve(self, **options):
        return ps.kmedian(ps.Matrix(self.distances), **self.options, **options)

    def get_site_values(self, name, default):
        return np.broadcast_to(self.options.get(name, default), self.distances.shape[1])

    @property
    def demands(self):
        return self.options.get("demand", self.options["weights"])

    @property
    def is_distant(self):
        return self.distances > self.options.get("max_distance", np.inf)

    @property
    def distant_allowance(self):
        return (1 - self.options.get("service_level", 1)) * self.options["weights"].sum()

    @property
    def weighted_costs(self):
        costs = self.distances
        if previous := self.options.get("previous"):
            is_reassigned = previous.centers[previous.labels, None] != np.arange(costs.shape[1])
            costs = costs + self.options["reassignment_cost"] * is_reassigned
        return costs * self.options["weights"][:, None]


def generate_location_problem(seed, max_client_count=30):
    """Return a problem with tight load limits and a random subset of the other options."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(6, max_client_count + 1), rng.integers(4, 11)
    k = int(rng.integers(2, min(m, 2 + n // 3)))
    distances = cdist(rng.random((n, 2)), rng.random((m, 2))) * 100
    options = {"k": k, "weights": rng.integers(1, 30, n).astype(float)}
    if rng.random() < 0.4:
        options["demand"] = rng.integers(0, 30, n).astype(float)
    mean_load = options.get("demand", options["weights"]).sum() / k
    factors = rng.uniform(0.6, 1.4, m) if rng.random() < 0.5 else rng.uniform(1, 1.2)
    options["capacity"] = np.ceil(mean_load * factors)
    if rng.random() < 0.4:
        options["min_load"] = np.floor(options["capacity"] * rng.uniform(0.5, 0.9))
    if rng.random() < 0.5:
        options["opening_cost"] = rng.uniform(0, 100 * n, m if rng.random() < 0.7 else None)
        options["k"] = None if rng.random() < 0.6 else k
    if rng.random() < 0.2:
        options["fixed"] = [0]
    if rng.random() < 0.25:
        options["previous"] = ps.kmedian(ps.Matrix(distances), k)
        options["reassignment_cost"] = 15.0
    if (draw := rng.random()) < 0.25:
        options |= {"max_distance": rng.uniform(30, 50), "service_level": rng.uniform(0.6, 0.9)}
    elif draw < 0.4:
        options["max_distance"] = rng.uniform(50, 80)
    elif draw < 0.6:
        distances[rng.random((n, m)) < 0.25] = np.inf
    return LocationProblem(distances, options)


def compute_location_optimum(problem):
    """Return the optimum, or None. There is a variable per client and site, then one per site."""
    n, m = problem.distances.shape
    costs = problem.weighted_costs
    has_route = np.isfinite(costs)
    loads = np.kron(problem.demands, np.eye(m))
    capacities = problem.get_site_values("capacity", problem.demands.sum())
    k = problem.options["k"]
    distant_weights = problem.is_distant * problem.options["weights"][:, None]
    result = milp(
        np.append(np.where(has_route, costs, 0), problem.get_site_values("opening_cost", 0)),
        integrality=1,
        bounds=(
            np.append(np.zeros(n * m), np.isin(np.arange(m), problem.options.get("fixed", []))),
            np.append(has_route, np.ones(m)),
        ),
        constraints=[
            LinearConstraint(np.hstack([np.kron(np.eye(n), np.ones(m)), np.zeros((n, m))]), 1, 1),
            LinearConstraint(np.hstack([np.eye(n * m), -np.tile(np.eye(m), (n, 1))]), ub=0),
            LinearConstraint(np.hstack([loads, -np.diag(capacities)]), ub=0),
            LinearConstraint(
                np.hstack([loads, -np.diag(problem.get_site_values("min_load", 0))]), 0
            ),
            LinearConstraint(np.append(np.zeros(n * m), np.ones(m)), k or 1, k or m),
            LinearConstraint(np.append(distant_weights, np.zeros(m)), ub=problem.distant_allowance),
        ],
        options={"mip_rel_gap": 1e-7},
    )
    assert result.status in (0, 2)
    return result.fun if result.success else None


def check_location_fit(problem, fit):
    """Assert that `fit` satisfies every constraint, and reports its true cost and loads."""
    n, m = problem.distances.shape
    assigned = np.arange(n), fit.centers[fit.labels]
    loads = np.bincount(assigned[1], problem.demands, m)[fit.centers]
    assert fit.labels.min() >= 0
    assert len(set(fit.centers)) == len(fit.centers) == (problem.options["k"] or len(fit.centers))
    assert set(problem.options.get("fixed", [])) <= set(fit.centers)
    assert fit.loads.tolist() == loads.tolist()
    assert (loads <= problem.get_site_values("capacity", np.inf)[fit.centers]).all()
    assert (loads >= problem.get_site_values("min_load", 0)[fit.centers]).all()
    distant_weight = problem.options["weights"] @ problem.is_distant[assigned]
    assert distant_weight <= problem.distant_allowance + 1e-9
    opening_cost = problem.get_site_values("opening_cost", 0)[fit.centers].sum()
    assert np.isclose(fit.cost, problem.weighted_costs[assigned].sum() + opening_cost, 1e-12)
