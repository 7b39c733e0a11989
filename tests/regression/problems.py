"""Seeded problems that reach every branch of the solvers and the coreset constructions.

Run this file to print each problem's cost and a digest of its result. A refactoring must leave the
output unchanged. After a deliberate change to a solver, pass `--record` to update `costs.json`.
"""

import hashlib
import json
import sys
from pathlib import Path

import dask.array as da
import numpy as np
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

import pithset as ps

COSTS_PATH = Path(__file__).with_name("costs.json")


def generate_points(row_count, dimension=2, cluster_count=6, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-40, 40, (cluster_count, dimension))
    labels = rng.integers(cluster_count, size=row_count)
    return centers[labels] + 2 * rng.normal(size=(row_count, dimension))


def generate_weights(row_count):
    return np.random.default_rng(1).integers(1, 10, row_count).astype(float)


def generate_uncertain_items(item_count, location_count):
    noise = np.random.default_rng(2).normal(0, 3, (item_count, location_count, 2))
    return ps.Uncertain.from_draws(generate_points(item_count)[:, None] + noise)


def generate_distant_points():
    return np.vstack([generate_points(80_000), np.outer([1e5, 1e7, 1e9], [1, 1])])


def generate_line_points(row_count):
    rng = np.random.default_rng(3)
    anchors, directions = rng.normal(size=(2, 3, 2))[:, rng.integers(3, size=row_count)]
    noise = rng.normal(0, 0.02, (row_count, 2))
    return anchors + rng.uniform(-9, 9, (row_count, 1)) * directions + noise


def generate_grid_graph(side):
    vertices = np.arange(side**2).reshape(side, side)
    tails = np.append(vertices[:, :-1], vertices[:-1])
    heads = np.append(vertices[:, 1:], vertices[1:])
    return ps.Graph(coo_array((generate_weights(len(tails)), (tails, heads)), (side**2, side**2)))


def generate_matrix_with_missing_routes():
    costs = cdist(generate_points(300), generate_points(60))
    return ps.Matrix(np.where(costs > 30, np.inf, costs))


def solve_on_coreset(data, k, **options):
    objective = options.get("objective", "kmedian")
    return getattr(ps, objective)(ps.coreset(data, k, **options), k)


def solve_on_stream():
    stream = ps.Stream(6, size=500)
    for batch in np.split(generate_points(20_000), 4):
        stream = stream.update(batch).compacted()
    return ps.kmedian(stream.coreset(), 6)


PROBLEMS = {
    "small": lambda: ps.kmedian(generate_points(500), 6),
    "sampled": lambda: ps.kmedian(generate_points(100_000), 6),
    "weighted_effort": lambda: ps.kmedian(
        generate_points(20_000), 6, weights=generate_weights(20_000), effort=3
    ),
    "distant_clusters": lambda: ps.kmedian(generate_distant_points(), 9),
    "single_median": lambda: ps.kmedian(generate_points(30_000, 3), 1),
    "one_dimension": lambda: ps.kmedian(generate_points(30_000, 1), 4),
    "high_dimension": lambda: ps.kmedian(generate_points(20_000, 70).astype(np.float32), 6),
    "large_k": lambda: ps.kmedian(generate_points(60_000, 2, 300), 300),
    "manhattan_fixed": lambda: ps.kmedian(
        generate_points(9000), 7, metric="manhattan", fixed=[[0, 0]]
    ),
    "haversine_outliers": lambda: ps.kmedian(
        generate_points(30_000), 6, metric="haversine", outliers=0.05
    ),
    "heavy_outliers": lambda: ps.kmedian(
        generate_points(40), 3, weights=generate_weights(40) ** 3, outliers=0.2
    ),
    "uncertain": lambda: ps.kmedian(generate_uncertain_items(6000, 20), 6),
    "candidates": lambda: ps.kmedian(generate_points(9000), 6, candidates=generate_points(3000)),
    "medoids": lambda: ps.kmedoids(generate_points(20_000, 10), 6),
    "callable": lambda: ps.kmedian(generate_points(6000), 6, metric=cdist),
    "matrix": lambda: ps.kmedian(generate_matrix_with_missing_routes(), 8),
    "graph": lambda: ps.kmedian(generate_grid_graph(55), 4),
    "kmeans": lambda: ps.kmeans(generate_points(50_000, 12), 6),
    "single_mean": lambda: ps.kmeans(generate_uncertain_items(500, 4), 1),
    "klines_small": lambda: ps.klines(generate_line_points(200), 3),
    "klines_outliers": lambda: ps.klines(generate_line_points(40_000), 3, outliers=0.05),
    "kcenter": lambda: ps.kcenter(generate_points(5000), 6),
    "kcenter_uncertain": lambda: ps.kcenter(generate_uncertain_items(200, 4), 6),
    "capacity": lambda: ps.kmedian(generate_points(20_000), 6, capacity=3400),
    "site_capacities": lambda: ps.kmedian(
        generate_points(150),
        6,
        weights=generate_weights(150),
        candidates=generate_points(20),
        capacity=100 + 10 * generate_weights(20),
        outliers=0.02,
    ),
    "dask_outliers": lambda: ps.kmedian(
        da.from_array(generate_points(120_000), chunks=(70_000, 2)), 6, outliers=0.01
    ),
    "stream": solve_on_stream,
    "coreset_uncertain": lambda: solve_on_coreset(generate_uncertain_items(3000, 30), 6),
    "coreset_klines": lambda: solve_on_coreset(generate_line_points(9000), 3, objective="klines"),
    "coreset_grid": lambda: solve_on_coreset(generate_points(9000), 6, method="grid"),
    "coreset_rings": lambda: solve_on_coreset(
        generate_uncertain_items(3000, 4), 6, method="lss-euclidean"
    ),
    "cost_curve": lambda: ps.cost_curve(generate_points(9000), range(4, 8)).costs[2:],
    "lower_bound": lambda: ps.lower_bound(generate_points(300), 6),
    "univariate": lambda: np.square(ps.coreset1d(generate_points(9000, 1), "centers", k=2).weights),
}


def solve_problem(name):
    """Return the problem's cost, and a digest of its complete result."""
    result = PROBLEMS[name]()
    arrays = [result]
    if isinstance(result, ps.Clustering):
        arrays = [result.cost, result.centers, result.labels, result.distances, result.loads]
    digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays))
    return float(np.sum(arrays[0])), digest.hexdigest()[:16]


if __name__ == "__main__":
    costs = {}
    for name in PROBLEMS:
        costs[name], digest = solve_problem(name)
        print(name, costs[name], digest)
    if "--record" in sys.argv:
        COSTS_PATH.write_text(json.dumps(costs, indent=2) + "\n")
