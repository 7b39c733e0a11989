"""Coresets of cells, and the gap that `lower_bound` proves.

Parameters were set on the inputs of BENCH_SEED=0, and on the cities with k = 1, 4 and 20.
"""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from harness import check_target, measure_time, print_header, print_row, read_clock, run_benchmarks
from workloads import SEED, generate_mixture, generate_uncertain_draws

import pithset as ps

K = 20
CELL_COUNT = 14_000
MAX_GAP_SECONDS = 13


def generate_points(row_count, dimension=2):
    return generate_mixture(row_count, dimension, K)[0].astype(np.float64)


def measure_width(summary, points, centers):
    """Return the width of the interval in percent of the cost, or inf if it misses the cost."""
    cost = ps.cost(points, centers)
    _, low, high = summary.estimate_cost(centers)
    return 100 * (high - low) / cost if low <= cost <= high else np.inf


def merge_shards(points, shard_count):
    """Stream each shard in batches, and keep a running merge of their coresets."""
    total = ps.Stream(K, CELL_COUNT, method="cells")
    for shard in np.array_split(points, shard_count):
        stream = ps.Stream(K, CELL_COUNT, method="cells")
        for batch in np.array_split(shard, 5):
            stream.update(batch)
        total = ps.merge(total, stream.coreset())
    return total


def benchmark_cells():
    """Measure intervals, sizes and times on a million points in the plane."""
    points = generate_points(1_000_000)
    fit_seconds, fit = measure_time(lambda: ps.kmedian(points, K), 8)
    build = partial(ps.coreset, k=K, method="cells")
    seconds, summary = measure_time(lambda: build(points, size=CELL_COUNT), 8)
    name = f"time over a fit's ({seconds:.3f} s and {fit_seconds:.3f} s)"
    check_target(name, seconds / fit_seconds, maximum=3)
    check_target("% width", measure_width(summary, points, fit.centers), maximum=0.5)
    width = measure_width(build(points + 5e6, size=CELL_COUNT), points + 5e6, fit.centers + 5e6)
    check_target("% width at an offset of 5e6", width, maximum=0.5)
    for name, rows in ("sorted", points[points[:, 0].argsort()]), ("shuffled", points):
        width = measure_width(merge_shards(rows, 20), points, fit.centers)
        check_target(f"% width of 20 merged streams, {name}", width, maximum=1.5)
    seconds, summary = measure_time(lambda: build(points, eps=0.05), 8)
    check_target("bound with eps=0.05", summary.bound[0], maximum=0.05)
    check_target("cells with eps=0.05", len(summary), maximum=30_000)
    check_target(f"time over a fit's with eps ({seconds:.3f} s)", seconds / fit_seconds, maximum=3)


def measure_gap(name, data, k, solve=ps.kmedian, summary=None, **options):
    """Print and return the gap of a default fit in percent, and the seconds of the bound."""
    fit = solve(data, k, **options)
    options |= {"objective": fit.objective, "medoids": solve is ps.kmedoids}
    start = read_clock()
    bound = ps.lower_bound(data if summary is None else summary, k, **options)
    seconds = read_clock() - start
    gap = 100 * (fit.cost / bound - 1)
    print_row(name, k, f"{gap:.2f}%", f"{seconds:.1f}")
    return gap, seconds


def start_gap_table(title, metric="euclidean"):
    ps.lower_bound(generate_points(20_000) / 100, 2, metric=metric)  # Loads the kernels.
    print_header(title, "input", "k", "gap", "seconds")


def check_gaps(runs):
    gaps, seconds = np.transpose(runs)
    check_target("largest % gap", gaps.max(), maximum=1)
    check_target("most seconds", seconds.max(), maximum=MAX_GAP_SECONDS)


def benchmark_mixture():
    points = generate_points(1_500_000)
    summary = ps.coreset(points, K, method="cells", size=CELL_COUNT)
    start_gap_table("1.5 million mixture points")
    runs = [measure_gap("the points", points, k) for k in (3, 10, K)]
    check_gaps([*runs, measure_gap("14,000 cells", points, K, summary=summary)])


def benchmark_cities(data_directory):
    table = pd.read_parquet(data_directory / "points" / "geonames_cities500.parquet")
    start_gap_table("The world's cities by population", "haversine")
    cities = ps.Weighted(table[["lat", "lon"]], table["population"].to_numpy())
    check_gaps([measure_gap("cities", cities, k) for k in (2, 5, 10, 15, K)])


def benchmark_variants():
    points = generate_points(1_000_000)
    start_gap_table("Other problems")
    measure_gap("5% outliers", points, K, outliers=0.05)
    measure_gap("2,000 candidates", points, K, candidates=points[:2000])
    measure_gap("medoids", points, K, ps.kmedoids)
    measure_gap("k-means", points, K, ps.kmeans)
    measure_gap("k = 100", points, 100)
    measure_gap("uniform", np.random.default_rng(SEED).random(points.shape), K)
    measure_gap("3 dimensions", generate_points(1_000_000, 3), K)
    items = ps.Uncertain.from_draws(generate_uncertain_draws(100_000, 8, 2, K, 1))
    measure_gap("100,000 uncertain items of 8 locations", items, K)
    points = generate_points(200_000, 16)
    measure_gap("200,000 x 16, 2,000 candidates", points, K, candidates=points[:2000])


def benchmark_memory():
    """Measure the peak of NumPy's allocations for 10,000 points."""
    for dimension, medoids in (2, False), (2, True), (16, True):
        points = generate_points(10_000, dimension)
        ps.lower_bound(points[:2000], 2, medoids=medoids)
        tracemalloc.start()
        ps.lower_bound(points, K, medoids=medoids)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        check_target(f"MB in {dimension} dimensions, {medoids=}", peak_bytes / 1e6, maximum=150)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_cells, benchmark_mixture, benchmark_cities, benchmark_variants, benchmark_memory
    )
