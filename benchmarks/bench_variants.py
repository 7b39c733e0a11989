"""Outliers, k-means, and the published samplers."""

import sys
from pathlib import Path

import datasets
import numpy as np
from harness import check_target, measure_time, print_header, print_row, run_benchmarks
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from workloads import SHAPES, generate_mixture, generate_uncertain_draws

import pithset as ps

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from reference import generate_uncertain_items

EARTH_RADIUS_KM = 6371
METHODS = ("stratified", "sensitivity", "uniform", "chen", "lss-metric", "lss-euclidean")


def benchmark_outliers():
    """Count the fits that recover all planted centers despite 1% of distant outliers."""
    success_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        planted = rng.permutation(np.indices((6, 6)).reshape(2, -1).T * 15.0)[:10]
        proportions = rng.lognormal(0, 0.7, 10)
        labels = rng.choice(10, 10**6, p=proportions / proportions.sum())
        points = planted[labels] + rng.normal(size=(10**6, 2))
        points[rng.choice(10**6, 10_000, replace=False)] = rng.standard_cauchy((10_000, 2)) * 1e4
        centers = ps.kmedian(points, 10, outliers=0.01, seed=seed).centers
        success_count += cdist(planted, centers).min(axis=1).max() < 0.5
    check_target("seeds in which all 10 centers are found", success_count, minimum=20)


def benchmark_kmeans():
    """Compare `kmeans` with scikit-learn's KMeans."""
    print_header("k-means", "n x d, k", "pithset, s", "scikit-learn, s", "cost ratio")
    results = []
    for n, d, k in SHAPES:
        points = generate_mixture(n, d, k)[0]
        seconds, cost = measure_time(lambda: ps.kmeans(points, k).cost)
        peer_seconds, centers = measure_time(
            lambda: KMeans(k, random_state=0).fit(points).cluster_centers_, 0
        )
        results.append(
            (peer_seconds / seconds, cost / ps.cost(points, centers, objective="kmeans"))
        )
        print_row(
            f"{n:,} x {d}, {k}", f"{seconds:.3f}", f"{peer_seconds:.1f}", f"{results[-1][1]:.4f}"
        )
    check_target("minimum speed-up", min(speedup for speedup, _ in results), minimum=10)
    check_target("worst cost ratio", max(ratio for _, ratio in results), maximum=1)


def convert_to_cartesian(items):
    """Convert the locations from latitude and longitude to 3-D coordinates in kilometers."""
    lat, lon = np.radians(items.locations.T)
    vectors = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    ids = np.repeat(items.ids, np.diff(items.starts))
    return ps.Uncertain.from_rows(ids, EARTH_RADIUS_KM * vectors, items.probabilities)


def measure_distortion(items, k, size, method, seed_count=3):
    """Return the mean distortion in % over the seeds."""
    seeds = range(seed_count)
    summaries = (ps.coreset(items, k, size=size, method=method, seed=seed) for seed in seeds)
    return 100 * np.mean([ps.distortion(items, summary, k) for summary in summaries])


def benchmark_published_methods(data_directory):
    """Compare the distortion of all samplers on uncertain items."""
    draws = generate_uncertain_draws(20_000, 30, 2, 10, 1)
    draws[:100] += 300 * np.random.default_rng(0).standard_normal((100, 30, 2))
    cases = {
        name: convert_to_cartesian(datasets.read_uncertain_items(data_directory, name))
        for name in ("aircraft_destinations", "hurdat2_storm_fixes", "geonames_ambiguous_names")
    } | {
        "weather_station_days": datasets.read_uncertain_items(
            data_directory, "weather_station_days", ("temp", "dewp", "humid", "wind_speed")
        ),
        "eight_schools_posterior": datasets.read_uncertain_items(
            data_directory, "eight_schools_posterior", ["theta"]
        ),
        "unequal masses": generate_uncertain_items(20_000, 30),
        "few high-variance items": ps.Uncertain.from_draws(draws),
        "two-peaked": ps.Uncertain.from_draws(generate_uncertain_draws(20_000, 30, 2, 10, 2)),
    }
    print_header("Distortion in % at size 50 k, then 200 k, for k = 5", "data", *METHODS)
    worst_error = 0
    for name, items in cases.items():
        errors = [
            [measure_distortion(items, 5, size, method) for size in (250, 1000)]
            for method in METHODS
        ]
        print_row(name, *(f"{small:.1f}, {large:.1f}" for small, large in errors))
        worst_error = max(worst_error, *(large for _, large in errors[3:]))
    check_target("worst distortion of a published sampler, %", worst_error, maximum=15)


def benchmark_distortion_plot(data_directory):
    """Draw docs/distortion.png."""
    from matplotlib.figure import Figure

    items = convert_to_cartesian(
        datasets.read_uncertain_items(data_directory, "geonames_ambiguous_names")
    )
    sizes = [250, 500, 1000, 2000, 4000]
    ax = Figure(figsize=(6, 4), layout="constrained").subplots()
    for method in METHODS:
        errors = [measure_distortion(items, 5, size, method, 5) for size in sizes]
        ax.loglog(sizes, errors, "o-", label=method)
    ax.set(xlabel="size", ylabel="distortion, %", title="13,168 ambiguous place names, k = 5")
    ax.set_xticks(sizes, map(str, sizes))
    ax.set_yticks([0.2, 1, 5], ["0.2", "1", "5"])
    ax.minorticks_off()
    ax.legend(frameon=False)
    ax.figure.savefig(Path(__file__).parents[1] / "docs" / "distortion.png", dpi=100)


def benchmark_lss_speed():
    """Compare the time of the lss-euclidean sampler with that of the default."""
    items = ps.Uncertain.from_draws(generate_uncertain_draws(100_000, 50, 2, 20, 2))
    seconds, peer_seconds = (
        measure_time(lambda: ps.coreset(items, 20, method=method))[0]
        for method in ("stratified", "lss-euclidean")
    )
    check_target(
        f"lss-euclidean over the default ({peer_seconds:.2f} s)", peer_seconds / seconds, maximum=5
    )
    print(f"\nmedians of all items: {measure_time(lambda: ps.medians(items))[0]:.2f} s")


if __name__ == "__main__":
    run_benchmarks(
        benchmark_outliers,
        benchmark_kmeans,
        benchmark_published_methods,
        benchmark_distortion_plot,
        benchmark_lss_speed,
    )
