"""Brute-force reference implementations and seeded inputs, shared by the tests."""

import itertools

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.spatial.distance import cdist

import pithset as ps

METRICS = ("euclidean", "manhattan", "haversine")
EARTH_RADIUS_KM = 6371.0088


def compute_distances(points, centers, metric="euclidean"):
    if metric != "haversine":
        return cdist(points, centers, {"manhattan": "cityblock"}.get(metric, metric))
    latitudes, longitudes = np.radians(points).T[..., None]
    center_latitudes, center_longitudes = np.radians(centers).T
    north = np.sin((latitudes - center_latitudes) / 2)
    east = np.sin((longitudes - center_longitudes) / 2)
    haversines = north**2 + np.cos(latitudes) * np.cos(center_latitudes) * east**2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversines, 1)))


def compute_cost_matrix(data, centers, metric="euclidean", power=1):
    """Return each item's sum of probability times distance**power to each center."""
    if not isinstance(data, ps.Uncertain):
        return compute_distances(data, centers, metric) ** power
    costs = compute_distances(data.locations, centers, metric) ** power
    return np.add.reduceat(costs * data.probabilities[:, None], data.starts[:-1])


def compute_optimum(costs, k):
    """Return the minimum cost over all choices of k columns of `costs`."""
    subsets = itertools.combinations(range(costs.shape[1]), k)
    return min(costs[:, columns].min(axis=1).sum() for columns in subsets)


def solve_outlier_relaxation(costs, weights, k, outliers):
    """Return the LP optimum. The variables are the served fractions, then the open fractions."""
    n, m = costs.shape
    assignment_rows = np.hstack([np.kron(np.eye(n), np.ones(m)), np.zeros((n, m))])
    linking_rows = np.hstack([np.eye(n * m), -np.tile(np.eye(m), (n, 1))])
    count_row = np.append(np.zeros(n * m), np.ones(m))
    return linprog(
        np.append(costs * weights[:, None], np.zeros(m)),
        np.vstack([assignment_rows, linking_rows, count_row, -weights @ assignment_rows]),
        np.concatenate([np.ones(n), np.zeros(n * m), [k, (outliers - 1) * weights.sum()]]),
    ).fun


def compute_capacitated_optimum(costs, weights, capacities, k):
    """Solve an integer program with a variable per item and site, followed by one per site."""
    n, m = costs.shape
    weighted_costs = costs * weights[:, None]
    assignment_rows = np.hstack([np.kron(np.eye(n), np.ones(m)), np.zeros((n, m))])
    capacity_rows = np.hstack([np.kron(weights, np.eye(m)), -np.diag(capacities * np.ones(m))])
    linking_rows = np.hstack([np.eye(n * m), -np.tile(np.eye(m), (n, 1))])
    result = milp(
        np.append(weighted_costs / weighted_costs.mean(), np.zeros(m)),
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(assignment_rows, 1, 1),
            LinearConstraint(np.vstack([capacity_rows, linking_rows]), ub=0),
            LinearConstraint(np.append(np.zeros(n * m), np.ones(m)), k, k),
        ],
        options={"mip_rel_gap": 0},
    )
    assignment = result.x[: n * m].reshape(n, m).round()
    return float(weights @ (costs * assignment).sum(axis=1))


def solve_transport_program(costs, weights, capacities, min_loads=0, **options):
    """Return the minimum cost, or None if infeasible. The variables are fractions of items."""
    item_count, k = costs.shape
    has_route = np.isfinite(costs)
    return linprog(
        (np.where(has_route, costs, 0) * weights[:, None]).ravel(),
        np.kron([weights, -weights], np.eye(k)),
        np.append(capacities, np.zeros(k) - min_loads),
        np.kron(np.eye(item_count), np.ones(k)),
        np.ones(item_count),
        bounds=[(0, int(is_allowed)) for is_allowed in has_route.ravel()],
        **options,
    ).fun


def compute_expected_maximum(items, distances):
    """Enumerate all realizations. `distances` has each location's distance to its center."""
    outcomes = [
        [*zip(distances[start:stop], items.probabilities[start:stop], strict=True), (0.0, 1 - mass)]
        for start, stop, mass in zip(items.starts[:-1], items.starts[1:], items.masses, strict=True)
    ]
    return sum(
        max(distance for distance, _ in realization)
        * np.prod([probability for _, probability in realization])
        for realization in itertools.product(*outcomes)
    )


def compute_line_distances(points, anchors, directions):
    unit_directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    offsets = points[:, None] - anchors
    projections = (offsets * unit_directions).sum(axis=2, keepdims=True) * unit_directions
    return np.linalg.norm(offsets - projections, axis=2)


def estimate_distortion(data, coreset, **options):
    """Return the maximum relative error over random centers, independently of `ps.distortion`."""
    rng = np.random.default_rng(1)
    locations = getattr(data, "locations", data)
    queries = [locations[rng.integers(len(locations), size=k)] for k in (1, 2, 5) * 10]
    return max(
        abs(ps.cost(coreset, centers, **options) / ps.cost(data, centers, **options) - 1)
        for centers in queries
    )


def assert_solution(fit, expected_centers, expected_cost):
    np.testing.assert_allclose(fit.centers.ravel(), expected_centers, rtol=0, atol=1e-5)
    np.testing.assert_allclose(fit.cost, expected_cost, rtol=1e-6)


def generate_blobs(row_count, dimension=2, k=5, seed=0):
    """Return points in k Gaussian clusters, and the planted centers."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-60, 60, (k, dimension))
    labels = rng.integers(k, size=row_count)
    return centers[labels] + rng.standard_normal((row_count, dimension)), centers


def generate_points(row_count, dimension=2, k=5, seed=0):
    return generate_blobs(row_count, dimension, k, seed)[0]


def generate_uncertain_items(item_count, max_locations=4, dimension=2, seed=0):
    """Return items with unequal masses and numbers of locations."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(item_count), rng.integers(1, max_locations + 1, item_count))
    probabilities = rng.random(len(ids)) + 0.05
    masses = np.minimum(rng.uniform(0.2, 1.6, item_count), 1)
    probabilities *= (masses / np.bincount(ids, probabilities))[ids]
    noise = 6 * rng.standard_normal((len(ids), dimension))
    locations = generate_points(item_count, dimension, seed=seed)[ids] + noise
    return ps.Uncertain.from_rows(ids, np.clip(locations, -89, 89), probabilities)


def generate_line_points(row_count, dimension, k, noise=0.02):
    """Return points near k lines of unequal weight, and the lines' anchors and directions."""
    rng = np.random.default_rng(0)
    anchors = rng.uniform(-5, 5, (k, dimension))
    directions = rng.standard_normal((k, dimension))
    line_weights = np.geomspace(1, 20, k)
    labels = rng.choice(k, row_count, p=line_weights / line_weights.sum())
    points = anchors[labels] + rng.uniform(-4, 4, (row_count, 1)) * directions[labels]
    return points + noise * rng.standard_normal((row_count, dimension)), (anchors, directions)


def generate_edge_case_points(rng, row_count, dimension, distribution):
    points = rng.standard_normal((row_count, dimension))
    match distribution:
        case "normal":
            return points
        case "ties":
            return rng.integers(0, 2 if dimension > 4 else 40, points.shape) * 1.0
        case "distant clusters":
            return points * 1e-3 + 30 * rng.integers(0, 2, (row_count, 1))
        case "dominant axis":
            return points * np.append(20, np.full(dimension - 1, 1e-3))
        case "multiscale":
            return points * 10 ** rng.uniform(-8, 1, (row_count, 1))
    raise ValueError(f"unknown distribution={distribution!r}")


def convert_to_shuffled_frame(items):
    """Return a table with the columns x, y, id and p, and one row per location."""
    ids = np.repeat(items.ids, np.diff(items.starts))
    frame = pd.DataFrame(items.locations, columns=["x", "y"]).assign(id=ids, p=items.probabilities)
    return frame.sample(frac=1, random_state=0, ignore_index=True)
