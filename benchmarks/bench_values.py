"""Certified summaries of univariate data, compared with quantile sketches."""

from functools import partial

import numpy as np
import pandas as pd
from harness import check_target, import_peer, measure_time, print_header, print_row, run_benchmarks

import pithset as ps

# The maximum sizes at eps = 0.1, 0.01 and 0.001.
MAX_SIZES = {"monotone": (125, 1000, 7600), "convex": (40, 110, 300), "concave": (6, 10, 25)}


def benchmark_sizes():
    """Measure the size of the summary for each family and eps."""
    values = np.random.default_rng(0).standard_normal(1_000_000)
    print_header("Points kept of a million normal values", "family", "eps = 0.1", "0.01", "0.001")
    ratios = []
    for family, limits in MAX_SIZES.items():
        summary_sizes = [len(ps.coreset1d(values, family, eps=eps)) for eps in (0.1, 0.01, 0.001)]
        print_row(family, *summary_sizes)
        ratios += list(np.divide(summary_sizes, limits))
    for k, limit in ((2, 100), (3, 200), (5, 500)):
        size = len(ps.coreset1d(values, "centers", k=k, eps=0.1))
        print_row(f"centers, k = {k}", size, "", "")
        ratios.append(size / limit)
    check_target("worst size over its limit", max(ratios), maximum=1)
    seconds = measure_time(lambda: ps.coreset1d(values, "centers", k=5, eps=0.1))[0]
    sort_seconds = measure_time(lambda: np.sort(values))[0]
    check_target("centers, k = 5: time over np.sort", seconds / sort_seconds, maximum=60)


def time_sketch(create_sketch, values):
    return measure_time(lambda: create_sketch().update(values))[0]


def benchmark_speed():
    """Compare the time with sorting and with the REQ and t-digest sketches."""
    if not (datasketches := import_peer("datasketches")):
        return
    rng = np.random.default_rng(0)
    values = rng.pareto(1.8, 10_000_000)
    weights = rng.lognormal(size=10_000_000)
    sort_seconds = measure_time(lambda: np.sort(values))[0]
    argsort_seconds = measure_time(lambda: np.argsort(values))[0]
    float32_values = values.astype(np.float32)
    req_seconds = time_sketch(partial(datasketches.req_floats_sketch, 12), float32_values)
    digest_seconds = time_sketch(partial(datasketches.tdigest_double, 200), values)
    print_header("Seconds for ten million values", "method", "unweighted", "weighted")
    print_row("np.sort, np.argsort", f"{sort_seconds:.3f}", f"{argsort_seconds:.3f}")
    print_row("REQ", f"{req_seconds:.3f}", "")
    print_row("t-digest", f"{digest_seconds:.3f}", "")
    times = []
    for family in MAX_SIZES:
        jobs = (partial(ps.coreset1d, values, family, weights=w) for w in (None, weights))
        times.append([measure_time(job)[0] for job in jobs])
        print_row(family, *(f"{seconds:.3f}" for seconds in times[-1]))
    unweighted_seconds, weighted_seconds = np.max(times, axis=0)
    check_target("time over np.sort", unweighted_seconds / sort_seconds, maximum=2.5)
    check_target(
        "speed-up on the faster sketch",
        min(req_seconds, digest_seconds) / unweighted_seconds,
        minimum=2,
    )
    check_target("weighted: time over np.argsort", weighted_seconds / argsort_seconds, maximum=2)


def benchmark_stop_loss():
    """Compare the worst stop-loss error with that of a t-digest of equal size."""
    if not (datasketches := import_peer("datasketches")):
        return
    values = np.random.default_rng(0).pareto(1.8, 10_000_000)
    digest = datasketches.tdigest_double(200)
    digest.update(values)
    digest.compress()
    # After 32 bytes of header, the serialized form lists each centroid's mean and weight.
    centroids = np.frombuffer(digest.serialize(), [("x", "<f8"), ("w", "<u8")], offset=32)
    assert centroids["w"].sum() == len(values)
    peer_error = ps.worst_error(values, centroids["x"], centroids["w"], "increasing-convex")
    error = ps.coreset1d(values, "increasing-convex", size=len(centroids)).error
    name = f"certified error {error:.2g} over t-digest's {peer_error:.2g}, {len(centroids)} points"
    check_target(name, error / peer_error, maximum=0.25)


def measure_error(values, summary, evaluate_rays):
    """Return the largest relative error of `summary`, at thresholds concentrated in both tails."""
    distinct = np.unique(values)
    ends = distinct[[0, -1]]
    ranks = np.geomspace(1, len(distinct), 150).astype(int) - 1
    return max(
        abs(summary.weights @ summary_terms / data_terms.sum() - 1)
        for threshold in distinct[np.append(ranks, -1 - ranks)]
        for summary_terms, data_terms in zip(
            evaluate_rays(summary.points, threshold, *ends),
            evaluate_rays(values, threshold, *ends),
            strict=True,
        )
        if data_terms.any()
    )


def benchmark_losses(data_directory):
    """Check the certified error against direct sums on public data."""
    # The extreme rays of each family at threshold t, for values x in [a, b].
    rays = {
        "monotone": lambda x, t, a, b: (x <= t, x >= t),
        "convex": lambda x, t, a, b: (np.maximum(x - t, 0), np.maximum(t - x, 0)),
        "concave": lambda x, t, a, b: ((np.minimum(x, t) - a) * (b - np.maximum(x, t)),),
    }
    print_header("Points kept at eps = 0.01, and measured over certified error", "data", *rays)
    worst_ratio = 0.0
    for path in sorted((data_directory / "losses").iterdir()):
        table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        column_name = table.columns.intersection(["loss", "arr_delay", "population"])[0]
        values = table[column_name].to_numpy(float)
        cells = []
        for family, evaluate_rays in rays.items():
            summary = ps.coreset1d(values, family)
            ratio = measure_error(values, summary, evaluate_rays) / summary.error
            cells.append(f"{len(summary)}, {ratio:.4f}")
            worst_ratio = max(worst_ratio, ratio, summary.error / 0.01)
        print_row(path.stem, *cells)
    check_target("measured over certified error, and that over eps", worst_ratio, maximum=1)


if __name__ == "__main__":
    run_benchmarks(benchmark_sizes, benchmark_speed, benchmark_stop_loss, benchmark_losses)
