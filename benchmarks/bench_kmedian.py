"""k-median of certain and uncertain points, compared with k-means libraries."""

import tracemalloc

import datasets
import faiss
import kmedoids
import numpy as np
import pandas as pd
from harness import (
    check_target,
    compute_geometric_mean,
    import_peer,
    measure_time,
    print_header,
    print_row,
    run_benchmarks,
)
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics.pairwise import haversine_distances
from workloads import SHAPES, generate_mixture, generate_uncertain_draws

import pithset as ps


def fit_faiss_kmeans(points, k):
    """Return the centers of faiss, after labeling every row as pithset does."""
    # `min_points_per_centroid` only controls a warning about small inputs.
    model = faiss.Kmeans(points.shape[1], k, min_points_per_centroid=1)
    model.train(points)
    model.index.search(points, 1)
    return model.centroids


def fit_super_kmeans(points, k):
    model = superkmeans.SuperKMeans(n_clusters=k, dimensionality=points.shape[1])
    centers = model.train(points)
    model.assign(points, centers)
    return centers


SLOW_PEERS = {
    "KMeans": lambda points, k: KMeans(k, random_state=0).fit(points).cluster_centers_,
    "MiniBatchKMeans": lambda x, k: MiniBatchKMeans(k, random_state=0).fit(x).cluster_centers_,
}
if superkmeans := import_peer("superkmeans"):
    SLOW_PEERS["SuperKMeans"] = fit_super_kmeans


def benchmark_mixtures(peers=SLOW_PEERS):
    """Compare time and cost with the k-means peers on the three mixture shapes."""
    print_header(
        "Seconds, and cost over the planted centers'", "n x d, k", "pithset", "faiss", *peers
    )
    time_ratios = []
    planted_ratios = []
    peer_ratios = []
    for n, d, k in SHAPES:
        points, planted = generate_mixture(n, d, k)
        runs = [measure_time(lambda: ps.kmedian(points, k).centers, 5)]
        runs += [measure_time(lambda: fit_faiss_kmeans(points, k), 5)]
        runs += [measure_time(lambda: peer(points, k), 0) for peer in peers.values()]
        costs = [ps.cost(points, centers) / ps.cost(points, planted) for _, centers in runs]
        times = [seconds for seconds, _ in runs]
        cells = (f"{seconds:.3f}, {cost:.4f}" for seconds, cost in zip(times, costs, strict=True))
        print_row(f"{n:,} x {d}, {k}", *cells)
        time_ratios.append(times[0] / times[1])
        planted_ratios.append(costs[0])
        peer_ratios.append(costs[0] / min(costs[1:]))
    check_target("worst cost over planted", max(planted_ratios), maximum=1.005)
    check_target("worst cost over the best peer's", max(peer_ratios), maximum=1)
    check_target("worst time over faiss", max(time_ratios), maximum=1)
    check_target(
        "geometric mean of time over faiss", compute_geometric_mean(time_ratios), maximum=0.5
    )


def compute_item_means(items):
    """Return the spherical mean of each item, as latitude and longitude."""
    lat, lon = np.radians(items.locations.T)
    vectors = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    x, y, z = np.add.reduceat(vectors * items.probabilities[:, None], items.starts[:-1]).T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def fit_pam_on_sample(items, weights, k):
    """Return the FasterPAM medoids of 3,000 items drawn by weight, each reduced to its mean."""
    if isinstance(items, ps.Uncertain):
        items = compute_item_means(items)
    sample = items[np.random.default_rng(0).choice(len(items), 3000, p=weights / weights.sum())]
    result = kmedoids.fasterpam(haversine_distances(np.radians(sample)), k, random_state=0)
    return sample[result.medoids]


def benchmark_haversine(data_directory):
    """Compare haversine fits of public data with the best known costs."""
    cities = pd.read_parquet(data_directory / "points" / "geonames_cities500.parquet")
    cases = [("cities", cities[["lat", "lon"]].to_numpy(), cities["population"], 20, 777.93)]
    for name, k, best_cost in [
        ("aircraft_destinations", 8, 755.33),
        ("hurdat2_storm_fixes", 10, 972.23),
        ("geonames_ambiguous_names", 12, 1400.68),
    ]:
        items = datasets.read_uncertain_items(data_directory, name)
        cases.append((name, items, np.ones(len(items)), k, best_cost))
    print_header(
        "Seconds, and % above the best known cost (median of 10 seeds)",
        *("data", "k", "pithset", "effort=10", "sample + PAM"),
    )
    gaps = {1: [], 10: []}
    ratios = []
    for name, items, weights, k, best_cost in cases:
        weights = np.asarray(weights, float)
        cells = []
        seconds = {}
        options = {"weights": weights, "metric": "haversine"}
        for effort in gaps:
            runs = [
                measure_time(
                    lambda: ps.kmedian(items, k, effort=effort, seed=seed, **options).cost, 0
                )
                for seed in range(10)
            ]
            seconds[effort], cost = np.median(runs, axis=0)
            gaps[effort].append(100 * (cost / weights.sum() / best_cost - 1))
            cells.append(f"{seconds[effort]:.3f}, {gaps[effort][-1]:.3f}")
        peer_seconds, cost = measure_time(
            lambda: ps.cost(items, fit_pam_on_sample(items, weights, k), **options)
        )
        peer_gap = 100 * (cost / weights.sum() / best_cost - 1)
        print_row(name, k, *cells, f"{peer_seconds:.3f}, {peer_gap:.3f}")
        ratios.append(seconds[1] / peer_seconds)
    check_target("worst gap, %", max(gaps[1]), maximum=0.3)
    check_target("worst gap with effort=10, %", max(gaps[10]), maximum=0.02)
    check_target("worst time over sample + PAM", max(ratios), maximum=1)


def compute_kmeans_on_means_cost(draws, k):
    """Return the expected k-median cost of the centers that KMeans finds for the items' means."""
    centers = KMeans(k, random_state=0).fit(draws.mean(axis=1)).cluster_centers_
    costs = np.array([np.linalg.norm(draws - center, axis=2).mean(1) for center in centers])
    return costs.min(axis=0).sum()


def benchmark_uncertain():
    """Compare a fit of uncertain items with KMeans on their means."""
    print_header(
        "200,000 items of 50 draws, k = 20", "peaks", "pithset, s", "KMeans, s", "cost ratio"
    )
    speedups = []
    cost_ratios = []
    for mode_count in (1, 2):
        draws = generate_uncertain_draws(200_000, 50, 2, 20, mode_count)
        seconds, cost = measure_time(lambda: ps.kmedian(ps.Uncertain.from_draws(draws), 20).cost)
        peer_seconds, peer_cost = measure_time(lambda: compute_kmeans_on_means_cost(draws, 20), 0)
        print_row(mode_count, f"{seconds:.3f}", f"{peer_seconds:.2f}", f"{cost / peer_cost:.4f}")
        speedups.append(peer_seconds / seconds)
        cost_ratios.append(cost / peer_cost)
    check_target("minimum speed-up", min(speedups), minimum=10)
    check_target("worst cost ratio", max(cost_ratios), maximum=1)


def benchmark_memory():
    """Measure the peak memory of large fits, and the latency of small ones."""
    print_header(
        "Peak memory beyond the input and the result", "rows x 2", "weighted", "MB", "seconds"
    )
    memory_ratios = []
    for n in (4_000_000, 40_000_000):
        points = generate_mixture(n, 2, 20)[0]
        for weights in (None, np.random.default_rng(0).lognormal(size=n)):
            seconds, _ = measure_time(lambda: ps.kmedian(points, 20, weights=weights).cost, 1)
            tracemalloc.start()
            fit = ps.kmedian(points, 20, weights=weights)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            extra_bytes = peak_bytes - fit.labels.nbytes - fit.distances.nbytes
            tracemalloc.stop()
            print_row(f"{n:,}", weights is not None, f"{extra_bytes / 1e6:.0f}", f"{seconds:.3f}")
            memory_ratios.append(extra_bytes / (24 * n + 200e6))
    check_target("memory over 24 bytes a row + 200 MB", max(memory_ratios), maximum=1)
    small_inputs = [generate_mixture(1000, 2, 10, seed)[0].astype(float) for seed in range(5)]
    max_seconds = max(measure_time(lambda: ps.kmedian(points, 10))[0] for points in small_inputs)
    check_target("milliseconds for 1,000 rows, k = 10", 1e3 * max_seconds, maximum=20)


def benchmark_weber_instances(data_directory):
    """Compare with the reference costs of a multi-source Weber instance."""
    points = datasets.read_tsp_points(data_directory / "weber" / "p654.tsp.gz")
    gaps = [
        100 * (ps.kmedian(points, int(record["k"]), effort=10).cost / float(record["value"]) - 1)
        for record in datasets.read_records(data_directory / "weber" / "weber_reference.csv")
        if record["instance"] == "p654" and int(record["k"]) <= 25
    ]
    check_target("p654, k = 2 to 25, effort=10: worst gap, %", max(gaps), maximum=0.01)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_mixtures,
        benchmark_haversine,
        benchmark_uncertain,
        benchmark_memory,
        benchmark_weber_instances,
    )
