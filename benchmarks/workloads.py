"""Seeded synthetic inputs. BENCH_SEED shifts every seed, to give held-out inputs."""

import os

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

SEED = int(os.environ.get("BENCH_SEED", "0"))
# Rows, columns and clusters.
SHAPES = [(4_000_000, 2, 20), (2_000_000, 16, 50), (400_000, 128, 100)]


def generate_mixture(n, d, k, seed=0):
    """Return float32 points (n, d) in k heavy-tailed clusters of unequal size, and the centers."""
    rng = np.random.default_rng(SEED + seed)
    proportions = rng.lognormal(0, 1.5, k)
    scales = rng.lognormal(0, 0.4, k)
    planted = rng.normal(0, np.interp(np.log2(d), [1, 4, 7], [30, 3, 1]), (k, d))
    labels = rng.choice(k, n, p=proportions / proportions.sum())
    points = rng.standard_normal((n, d), np.float32)
    points *= (scales[labels] / np.sqrt(rng.chisquare(3, n) / 3))[:, None]
    points += planted.astype(np.float32)[labels]
    return points, planted


def generate_uncertain_draws(n, draw_count, d, k, mode_count, seed=0):
    """Return draws (n, draw_count, d). With two modes, 10 to 50% of them are at the second."""
    rng = np.random.default_rng(SEED + seed)
    modes = generate_mixture(2 * n, d, k, seed)[0].reshape(2, n, 1, d)
    uniform_draws = rng.random((n, draw_count, 1))
    is_second_mode = uniform_draws < rng.uniform(0.1, 0.5, (n, 1, 1)) * (mode_count - 1)
    noise = rng.standard_normal((n, draw_count, d)) * rng.lognormal(0, 0.5, (n, 1, 1))
    return np.where(is_second_mode, modes[1], modes[0]) + noise


def generate_road_network(side, seed=0):
    """Return the travel times and coordinates of an irregular street grid with some highways."""
    rng = np.random.default_rng(SEED + seed)
    vertices = np.arange(side * side).reshape(side, side)
    spacings = np.exp(np.sin(np.linspace(0, 20, side) + rng.uniform(0, 6, (2, 1))))
    grid_lines = np.cumsum(spacings, axis=1)
    coordinates = np.stack(np.meshgrid(*grid_lines), axis=-1).reshape(-1, 2)
    coordinates += rng.normal(0, 0.2, (side**2, 2))
    tails = np.append(vertices[:, :-1], vertices.T[:, :-1])
    heads = np.append(vertices[:, 1:], vertices.T[:, 1:])
    street_indices = np.arange(len(tails)) // (side - 1)
    is_highway = street_indices % 97 == 0
    lengths = np.linalg.norm(coordinates[tails] - coordinates[heads], axis=1)
    times = lengths / np.where(is_highway, 3, 1)
    is_kept = (street_indices < side) | is_highway | (rng.random(len(tails)) < 0.4)
    adjacency = csr_array((times[is_kept], (tails[is_kept], heads[is_kept])), (side**2, side**2))
    return adjacency, coordinates


def generate_planted_lines(n, d, k, outliers=0.0, seed=0):
    """Return noisy points on k segments whose sizes differ 40-fold, and (anchors, directions)."""
    rng = np.random.default_rng(SEED + seed)
    anchors = rng.uniform(-5, 5, (k, d))
    directions = rng.standard_normal((k, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    proportions = np.geomspace(1, 40, k)
    labels = rng.choice(k, n, p=proportions / proportions.sum())
    points = anchors[labels] + rng.uniform(-8, 8, (n, 1)) * directions[labels]
    points += rng.laplace(0, 0.04, (n, d))
    is_outlier = rng.random(n) < outliers
    points[is_outlier] = rng.uniform(-10, 10, (is_outlier.sum(), d))
    return points, (anchors, directions)


def generate_separated_clusters(seed):
    """Return points, planted centers and a description of one random well-separated mixture.

    Clusters have unit variance on each axis, and `separation` is the minimum distance between
    two planted centers.
    """
    rng = np.random.default_rng([SEED, seed])
    dimension = round(2 * 32 ** rng.random() ** 2)
    k = round(10 * 30 ** rng.random())
    separation = 10 ** (1 + 8 * rng.random() ** 2)
    row_count = max(20 * k, round(10 ** rng.uniform(3.5, 5.4)))
    planted = rng.random((k, dimension))
    planted *= separation / pdist(planted).min()
    layout = rng.choice(["equal", "unequal", "small", "distant"])
    proportions = rng.lognormal(0, 1.5, k) if layout == "unequal" else np.ones(k)
    if layout in ("small", "distant"):  # A third of the clusters have only three rows each.
        proportions[: k // 3] = 0
    if layout == "distant":  # They lie outside the others, at distances of many scales.
        offsets = separation * np.geomspace(1, 1e4 * k, k // 3).cumsum()
        planted[: k // 3, 0] = planted.max() + offsets
    labels = np.append(
        np.arange(k).repeat(3), rng.choice(k, row_count, p=proportions / proportions.sum())
    )
    points = planted[rng.permutation(labels)] + rng.standard_normal((len(labels), dimension))
    return points, planted, f"{len(labels):,} x {dimension}, k = {k}, {separation:.3g}, {layout}"
