"""The distortion of coresets: their cost error at the worst centers that a search finds."""

import itertools

import numpy as np
from datasets import read_coordinate_sets
from harness import (
    check_target,
    compute_geometric_mean,
    measure_time,
    print_header,
    print_row,
    run_benchmarks,
)
from workloads import SEED, generate_mixture, generate_uncertain_draws

import pithset as ps

# Pairs of eps and k whose sizes are below those of most data sets.
EPS_CASES = ((0.3, 40), (0.2, 2), (0.1, 12), (0.05, 1), (0.05, 6), (0.02, 3))


def generate_inputs(n, seed=0):
    """Yield the name and data of each input."""
    for d in (2, 16, 128):
        yield f"mixture, d = {d}", generate_mixture(n, d, 30, seed)[0]
    for mode_count in (1, 2):
        draws = generate_uncertain_draws(n // 5, 40, 2, 30, mode_count, seed)
        yield f"uncertain, {mode_count}-peaked", ps.Uncertain.from_draws(draws)
    for d in (2, 64):
        yield f"blob, d = {d}", np.random.default_rng(seed).standard_normal((n, d), np.float32)


def measure_distortion(data, k, method):
    """Return the mean distortion at size 100 k over three seeds."""
    coresets = (ps.coreset(data, k, size=100 * k, method=method, seed=seed) for seed in range(3))
    return np.mean([ps.distortion(data, coreset, k) for coreset in coresets])


def benchmark_distortions():
    """Compare the distortion of the samplers at equal size."""
    methods = ("stratified", "sensitivity", "uniform")
    print_header("Distortion in % at size 100 k, mean of 3 seeds", "data", "k", *methods, "seconds")
    ratios = {"blob": [], "clustered": []}
    for (name, data), k in itertools.product(generate_inputs(100_000), (10, 50)):
        errors = [measure_distortion(data, k, method) for method in methods]
        seconds, _ = measure_time(lambda: ps.coreset(data, k, size=100 * k), 1)
        print_row(name, k, *(f"{100 * error:.2f}" for error in errors), f"{seconds:.3f}")
        ratios["blob" if "blob" in name else "clustered"].append(errors[0] / errors[1])
    check_target(
        "clustered: ratio to sensitivity sampling",
        compute_geometric_mean(ratios["clustered"]),
        maximum=0.25,
    )
    check_target("blobs: worst ratio to sensitivity sampling", max(ratios["blob"]), maximum=1.15)


def benchmark_size_rule():
    """Check that the size chosen for `eps` keeps the distortion within `eps`."""
    print_header("Worst distortion over eps, for k = 1, 3, 12", "data", "eps = 0.1", "0.05", "0.02")
    worst_ratios = []
    for name, data in generate_inputs(100_000, seed=1):
        ratios = [
            max(
                ps.distortion(data, ps.coreset(data, k, eps=eps), k, effort=2) / eps
                for k in (1, 3, 12)
            )
            for eps in (0.1, 0.05, 0.02)
        ]
        print_row(name, *(f"{ratio:.2f}" for ratio in ratios))
        worst_ratios.append(max(ratios))
    check_target("worst distortion over eps", max(worst_ratios), maximum=1)


def measure_eps_ratio(data, weights, objective):
    """Return the worst distortion over eps in `EPS_CASES`, or None if no coreset is reduced."""
    ratios = []
    for eps, k in EPS_CASES:
        options = {"weights": weights, "metric": "euclidean", "seed": SEED + 1}
        summary = ps.coreset(data, k, eps=eps, objective=objective, **options)
        if summary.bound != (0, 0):
            ratios.append(ps.distortion(data, summary, k, **options) / eps)
    return max(ratios, default=None)


def benchmark_other_size_rules(data_directory):
    """Check the size rules of k-means and lines on every public data set, and on synthetic ones."""
    objectives = ("kmeans", "klines")
    print_header("Worst distortion over eps", "directory", "data", *objectives)
    rng = np.random.default_rng(SEED + 1)
    synthetic_sets = [(f"blob, d = {d}", rng.standard_normal((20_000, d))) for d in (3, 4, 64)] + [
        (f"mixture, d = {d}", generate_mixture(20_000, d, 30, 1)[0]) for d in (3, 16)
    ]
    worst_ratios = dict.fromkeys(objectives, 0.0)
    for directory, name, data, weights in itertools.chain(
        (("synthetic", name, data, None) for name, data in synthetic_sets),
        read_coordinate_sets(data_directory),
    ):
        has_lines = isinstance(data, np.ndarray) and data.shape[1] > 1
        cells = []
        for objective in objectives[: 1 + has_lines]:
            ratio = measure_eps_ratio(data, weights, objective)
            worst_ratios[objective] = max(worst_ratios[objective], ratio or 0.0)
            cells.append("exact" if ratio is None else f"{ratio:.2f}")
        print_row(directory, name, *cells)
    for objective, ratio in worst_ratios.items():
        check_target(f"{objective}: worst distortion over eps", ratio, maximum=1)


def generate_planar_offsets(shape, rng, is_gaussian):
    """Return Gaussian offsets, or uniform ones in the unit disk, of shape (*shape, 2)."""
    if is_gaussian:
        return rng.standard_normal((*shape, 2))
    angles = rng.uniform(0, 2 * np.pi, shape)
    return np.sqrt(rng.random((*shape, 1))) * np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def benchmark_sparse_items():
    """Count the locations that eps = 0.1 keeps of 1,000, at a fifth of the cluster's radius."""
    columns = ("clusters", "items", "method", "most locations", "distortion, %", "seconds")
    print_header("2,000 planar items of 1,000 locations, k = 10", *columns)
    rng = np.random.default_rng(SEED + 1)
    counts = []
    for shapes in (("Gaussian", "Gaussian"), ("disk", "disk"), ("disk", "Gaussian")):
        means = rng.normal(0, 20, (10, 2))[rng.integers(10, size=2000)]
        means += generate_planar_offsets((2000,), rng, shapes[0] == "Gaussian")
        offsets = generate_planar_offsets((2000, 1000), rng, shapes[1] == "Gaussian")
        items = ps.Uncertain.from_draws(means[:, None] + offsets / 5)
        for method in ("lss-metric", "lss-euclidean"):
            seconds, summary = measure_time(
                lambda: ps.coreset(items, 10, eps=0.1, method=method), 1
            )
            counts.append(np.diff(summary.data.starts).max())
            error = 100 * ps.distortion(items, summary, 10)
            print_row(*shapes, method, counts[-1], f"{error:.2f}", f"{seconds:.1f}")
    check_target("most locations in an item", max(counts), maximum=100)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_distortions,
        benchmark_size_rule,
        benchmark_other_size_rules,
        benchmark_sparse_items,
    )
