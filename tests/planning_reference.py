"""Random facility location problems, and their optima from an integer program."""

from dataclasses import dataclass

import numpy as np
from reference import compute_cost_matrix, generate_uncertain_items
from scipy import sparse
from scipy.optimize import milp
from scipy.sparse.csgraph import shortest_path

import pithset as ps

INPUT_KINDS = ("points", "haversine", "matrix", "graph", "uncertain", "medoids", "kmeans", "spread")


@dataclass
class Instance:
    """A call without planning options, and its dense tables of shape (items, sites)."""

    solve: object
    distances: np.ndarray
    costs: np.ndarray
    weights: np.ndarray


def generate_instance(kind, rng, item_count=24, site_count=10):
    """Return a problem with listed sites. "spread" is k-means of uncertain items."""
    weights = rng.integers(1, 10, item_count).astype(float)
    data, sites = 10 * rng.random((item_count, 2)), 10 * rng.random((site_count, 2))
    options = {"weights": weights, "candidates": sites}
    function = ps.kmeans if kind in ("kmeans", "spread") else ps.kmedian
    metric = "haversine" if kind == "haversine" else "euclidean"
    if kind in ("uncertain", "spread"):
        data = generate_uncertain_items(item_count, seed=int(rng.integers(1000)))
        options["candidates"] = sites = rng.permutation(data.locations)[:site_count] + 0.1
        weights = weights * data.masses
    elif kind == "medoids":
        function, sites = ps.kmedoids, data
        del options["candidates"]
    if kind == "matrix":
        costs = distances = rng.integers(1, 100, (item_count, site_count)).astype(float)
        data, options = ps.Matrix(distances), {"weights": weights}
    elif kind == "graph":
        lengths = rng.random((item_count,) * 2) * (rng.random((item_count,) * 2) < 0.1)
        lengths += np.eye(item_count, k=1)
        costs = distances = shortest_path(lengths, directed=False)[:, :site_count]
        data = ps.Graph(sparse.csr_array(lengths))
        options["candidates"] = np.arange(site_count)
    else:
        options["metric"] = metric
        masses = getattr(data, "masses", np.ones(item_count))[:, None]
        distances = compute_cost_matrix(data, sites, metric) / masses
        costs = compute_cost_matrix(data, sites, metric, 1 + (function is ps.kmeans)) / masses

    def solve(k=None, **planning_options):
        return function(data, k, **options, **planning_options)

    return Instance(solve, distances, costs, weights)


def draw_options(instance, rng):
    """Return a random combination of the planning options."""
    site_count = instance.costs.shape[1]
    options = {"k": int(rng.integers(2, 6))}
    scale = instance.weights @ instance.costs.mean(axis=1) / 20
    if rng.random() < 0.7:
        options["opening_cost"] = scale * rng.uniform(0.2, 2, rng.choice([None, site_count]))
        options["k"] = rng.choice([None, None, options["k"]])
    if rng.random() < 0.5:
        options["max_distance"] = np.quantile(instance.distances, rng.uniform(0.15, 0.5)) * 1.001
        options["service_level"] = rng.choice([0.8, 0.9, 0.95, 1.0])
    if rng.random() < 0.5:
        fixed_costs = scale * rng.uniform(0, 5, site_count)
        options["previous"] = instance.solve(int(rng.integers(2, 6)), opening_cost=fixed_costs)
        options["reassignment_cost"] = rng.uniform(0, 0.2) * instance.costs.mean()
    return options


def build_cost_table(instance, previous=None, reassignment_cost=0.0):
    """Return the weighted cost of each item at each site, with that of a reassignment."""
    costs = instance.costs
    if previous is not None:
        previous_sites = previous.center_indices[previous.labels]
        costs = costs + reassignment_cost * (previous_sites[:, None] != np.arange(costs.shape[1]))
    return instance.weights[:, None] * costs


def compute_planning_optimum(
    instance, k, opening_cost=0.0, max_distance=np.inf, service_level=1.0, **replanning
):
    """Return the optimum of the standard model, or None if it is infeasible."""
    n, m = instance.costs.shape
    distant_weights = instance.weights[:, None] * (instance.distances > max_distance)
    rows = sparse.kron(sparse.eye(n), np.ones((1, m)))
    links = sparse.hstack([sparse.eye(n * m), -sparse.kron(np.ones((n, 1)), sparse.eye(m))])
    allowance = (1 - service_level) * instance.weights.sum() + 1e-9
    result = milp(
        np.append(build_cost_table(instance, **replanning), np.broadcast_to(opening_cost, m)),
        integrality=1,
        bounds=(0, 1),
        constraints=[
            (sparse.hstack([rows, sparse.csr_array((n, m))]), 1, 1),
            (links, -np.inf, 0),
            (np.append(np.zeros(n * m), np.ones(m)), k or 1, k or m),
            (np.append(distant_weights, np.zeros(m)), 0, allowance),
        ],
        options={"mip_rel_gap": 0},
    )
    return result.fun


def assert_valid_plan(
    instance, fit, k, opening_cost=0.0, max_distance=np.inf, service_level=1.0, **replanning
):
    """Recompute the constraints and the cost breakdown of `fit` from its labels."""
    items = np.arange(len(fit.labels))
    sites = fit.center_indices[fit.labels]
    assert fit.labels.min() >= 0
    assert len(set(fit.center_indices)) == len(fit.centers) == (k or len(fit.centers))
    np.testing.assert_allclose(fit.service_cost, instance.weights @ instance.costs[items, sites])
    site_costs = np.broadcast_to(opening_cost, instance.costs.shape[1])
    np.testing.assert_allclose(fit.opening_cost, site_costs[fit.center_indices].sum())
    item_cost = build_cost_table(instance, **replanning)[items, sites].sum()
    np.testing.assert_allclose(fit.cost, item_cost + fit.opening_cost)
    fraction = np.average(instance.distances[items, sites] <= max_distance, None, instance.weights)
    assert fraction >= service_level - 1e-9
    if max_distance < np.inf:
        np.testing.assert_allclose(fit.service_level, fraction)
    if (previous := replanning.get("previous")) is not None:
        for label, site in enumerate(previous.center_indices[: len(fit.centers)]):
            assert site not in fit.center_indices or fit.center_indices[label] == site
