"""k-lines clustering, compared with repeated RANSAC."""

import itertools
import time
import warnings

import numpy as np
import pandas as pd
from harness import check_target, measure_time, print_header, print_row, run_benchmarks
from skimage.measure import LineModelND, ransac
from workloads import generate_planted_lines

import pithset as ps


def compute_cost(points, lines, outliers=0.0):
    return ps.cost(points, lines, objective="klines", outliers=outliers)


def fit_repeated_ransac(points, k, threshold):
    """Fit up to k lines in turn, removing the inliers of each. Return (points, directions)."""
    lines = []
    while len(lines) < k and len(points) > 2:
        with warnings.catch_warnings(action="ignore"):
            model, inliers = ransac(points, LineModelND, 2, threshold, rng=0)
        lines.append((model.origin, model.direction))
        points = points[~inliers]
    return tuple(np.transpose(lines, (1, 0, 2)))


def select_threshold(points, k, thresholds, outliers=0.0):
    """Return the RANSAC threshold that has the lowest cost on a sample."""
    sample = points[:: 1 + len(points) // 20_000]
    costs = [
        compute_cost(sample, fit_repeated_ransac(sample, k, threshold), outliers)
        for threshold in thresholds
    ]
    return thresholds[np.argmin(costs)]


def benchmark_planted_lines():
    """Count the fits that recover planted lines."""
    columns = ("d", "outliers", "k = 3", "6", "10", "seconds")
    print_header("Of 20 seeds, fits within 1% of the planted lines", *columns)
    min_success_count = 20
    for d, outliers in itertools.product((2, 3, 10), (0.0, 0.1)):
        success_counts = []
        times = []
        for k in (3, 6, 10):
            success_counts.append(0)
            for seed in range(20):
                points, lines = generate_planted_lines(50_000, d, k, outliers, seed)
                start = time.perf_counter()
                cost = ps.klines(points, k, outliers=outliers, seed=seed).cost
                times.append(time.perf_counter() - start)
                success_counts[-1] += cost <= 1.01 * compute_cost(points, lines, outliers)
        print_row(d, outliers, *success_counts, f"{np.median(times):.3f}")
        min_success_count = min(min_success_count, *success_counts)
    check_target("minimum number of fits within 1%", min_success_count, minimum=19)


def benchmark_million_points():
    """Compare time and cost with RANSAC on a million points."""
    points = generate_planted_lines(1_000_000, 3, 5)[0]
    threshold = select_threshold(points, 5, (0.1, 0.2, 0.4, 0.8))
    peer_seconds, lines = measure_time(lambda: fit_repeated_ransac(points, 5, threshold), 0)
    seconds, cost = measure_time(lambda: ps.klines(points, 5).cost)
    check_target(
        f"speed-up on RANSAC ({seconds:.3f} s, {peer_seconds:.1f} s)",
        peer_seconds / seconds,
        minimum=10,
    )
    check_target("cost over RANSAC's", cost / compute_cost(points, lines), maximum=1)


def measure_distortion(points, method):
    """Return the median distortion at size 1,000 and k = 4 over ten seeds."""
    options = {"size": 1000, "objective": "klines", "method": method}
    coresets = (ps.coreset(points, 4, seed=seed, **options) for seed in range(10))
    return np.median([ps.distortion(points, coreset, 4) for coreset in coresets])


def benchmark_distant_line():
    """Compare the samplers on data with a small, distant line."""
    print_header("Distortion in % at size 1,000, median of 10 seeds", "d", "stratified", "uniform")
    for d in (2, 10):
        points = generate_planted_lines(50_000, d, 3)[0]
        rng = np.random.default_rng(0)
        points[:25] = 1000 + rng.uniform(-8, 8, (25, 1)) * rng.standard_normal(d)
        errors = [measure_distortion(points, method) for method in ("stratified", "uniform")]
        print_row(d, *(f"{100 * error:.1f}" for error in errors))
        check_target(
            f"d = {d}: distortion over uniform sampling's", errors[0] / errors[1], maximum=0.2
        )


def fit_least_squares_line(points):
    return points.mean(axis=0), np.linalg.svd(points - points.mean(axis=0), False)[2][0]


def benchmark_real_data(data_directory):
    """Compare with reference labels and with RANSAC on public data."""
    ratios = []
    for _, table in pd.read_csv(data_directory / "lines" / "jlinkage_lines.csv").groupby("dataset"):
        points = table[["x", "y"]].to_numpy()
        labels = table["label"]
        outliers = (labels == 0).mean()
        lines = [
            fit_least_squares_line(points[labels == index + 1]) for index in range(labels.max())
        ]
        reference_cost = compute_cost(points, tuple(np.transpose(lines, (1, 0, 2))), outliers)
        cost = ps.klines(points, len(lines), outliers=outliers).cost
        ratios.append(1.0 if cost == reference_cost else cost / max(reference_cost, 1e-300))
    name = f"J-linkage sets at or below the labeled cost {np.round(ratios, 2)}"
    check_target(name, np.sum(np.array(ratios) <= 1), minimum=9)
    print_header("Seconds and cost", "data", "k", "outliers", "pithset", "RANSAC, best threshold")
    for name, k, outliers, thresholds in [
        ("intel_lab_lidar", 20, 0.4, (0.05, 0.1, 0.2, 0.4)),
        ("brick_edges", 30, 0.2, (1, 2, 4)),
        ("rocket_edges", 12, 0.4, (1, 2, 4, 8)),
    ]:
        table = pd.read_parquet(data_directory / "lines" / f"{name}.parquet")
        points = table[["x", "y"]].to_numpy(float)
        threshold = select_threshold(points, k, thresholds, outliers)
        runs = [measure_time(lambda: ps.klines(points, k, outliers=outliers).cost, 1)]
        runs += [
            measure_time(
                lambda: compute_cost(points, fit_repeated_ransac(points, k, threshold), outliers), 0
            )
        ]
        print_row(name, k, outliers, *(f"{seconds:.2f}, {cost:,.0f}" for seconds, cost in runs))


if __name__ == "__main__":
    run_benchmarks(
        benchmark_planted_lines,
        benchmark_million_points,
        benchmark_distant_line,
        benchmark_real_data,
    )
