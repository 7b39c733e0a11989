"""Discrete problems: k-medoids, cost matrices, road networks and certified lower bounds."""

import tracemalloc

import datasets
import kmedoids
import numpy as np
from harness import check_target, import_peer, measure_time, print_header, print_row, run_benchmarks
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from workloads import generate_mixture, generate_road_network

import pithset as ps


def time_fasterpam(distances, k, run_count=1):
    """Return the seconds and minimum cost of the runs, on one thread or on all if faster."""

    def compute_min_cost(thread_count):
        return min(
            kmedoids.fasterpam(distances, k, random_state=seed, n_cpu=thread_count).loss
            for seed in range(run_count)
        )

    thread_counts = (1, -1) if len(distances) >= 1000 else (1,)
    return min(measure_time(lambda: compute_min_cost(count), 0) for count in thread_counts)


def compare_with_optima(title, instances, run_count, efforts):
    """Print a table. Return each solver's total seconds, and its % gap on each instance."""
    print_header(f"{title}: seconds, % above the optimum", "instance", "p", "FasterPAM", *efforts)
    ps.kmedian(ps.Matrix(1 - np.eye(200)), 5, effort=2)  # Compiles the kernels.
    results = []
    for name, distances, p, optimum in instances:
        runs = [time_fasterpam(distances, p, run_count)]
        runs += [
            measure_time(lambda: ps.kmedian(ps.Matrix(distances), p, effort=effort).cost, 0)
            for effort in efforts
        ]
        results.append([(seconds, 100 * (cost / optimum - 1)) for seconds, cost in runs])
        print_row(name, p, *(f"{seconds:.3f}, {gap:.3f}" for seconds, gap in results[-1]))
    seconds, gaps = np.transpose(results)
    total_seconds = seconds.sum(axis=1)
    totals = zip(total_seconds, gaps.mean(axis=1), strict=True)
    print_row("all", "", *(f"{total:.2f}, {mean_gap:.3f}" for total, mean_gap in totals))
    return total_seconds, gaps


def benchmark_orlib(data_directory):
    """Compare with FasterPAM and the optima of the OR-Library p-median instances."""
    instances = datasets.read_orlib_instances(data_directory)
    seconds, gaps = compare_with_optima("OR-Library, ten FasterPAM runs", instances, 10, (1, 30))
    check_target("mean gap, %", gaps[1].mean(), maximum=0.05)
    check_target("time over ten FasterPAM runs", seconds[1] / seconds[0], maximum=1)
    check_target("optima with effort=30", np.sum(gaps[2] < 1e-9), minimum=40)


def benchmark_tsplib(data_directory):
    """Compare with FasterPAM and the reference costs of the TSPLIB instances."""
    instances = datasets.read_tsplib_instances(data_directory)
    seconds, gaps = compare_with_optima("TSPLIB", instances, 1, (1, 30))
    check_target("mean gap, %", gaps[1].mean(), maximum=0.3)
    check_target("time over FasterPAM", seconds[1] / seconds[0], maximum=2)
    check_target("mean gap with effort=30, %", gaps[2].mean(), maximum=0.05)


def benchmark_medoids():
    """Compare `kmedoids` with OneBatchPAM and FasterPAM, and measure its memory."""
    if onebatch := import_peer("onebatch"):
        points = generate_mixture(100_000, 16, 50)[0]
        seconds, cost = measure_time(lambda: ps.kmedoids(points, 50).cost)
        peer = onebatch.OneBatchPAM(n_medoids=50, distance="euclidean", random_state=0)
        peer_seconds, medoid_indices = measure_time(lambda: peer.fit(points).medoid_indices_, 1)
        check_target(
            f"speed-up on OneBatchPAM ({peer_seconds:.2f} s)", peer_seconds / seconds, minimum=10
        )
        check_target(
            "cost over OneBatchPAM's", cost / ps.cost(points, points[medoid_indices]), maximum=1
        )
    points = generate_mixture(20_000, 16, 50)[0]
    peer_seconds, peer_cost = time_fasterpam(cdist(points, points).astype(np.float32), 50)
    seconds, cost = measure_time(lambda: ps.kmedoids(points, 50).cost)
    check_target(
        f"cost over FasterPAM's ({seconds:.3f} s, {peer_seconds:.1f} s)",
        cost / peer_cost,
        maximum=1.002,
    )
    points = generate_mixture(5_000_000, 16, 50)[0]
    tracemalloc.start()
    seconds, _ = measure_time(lambda: ps.kmedoids(points, 50).cost, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check_target(
        f"MB beyond the input at 5 million rows ({seconds:.1f} s)", peak_bytes / 1e6, maximum=500
    )


def compute_alternation_cost(adjacency, coordinates, k, seed):
    """Move each center to the vertex nearest its cluster's median five times; return the cost."""
    centers = np.random.default_rng(seed).choice(len(coordinates), k, replace=False)
    for _ in range(5):
        paths = dijkstra(adjacency, False, centers, min_only=True, return_predecessors=True)
        nearest_centers = paths[2]
        medians = [np.median(coordinates[nearest_centers == center], axis=0) for center in centers]
        centers = cdist(medians, coordinates).argmin(axis=1)
    return dijkstra(adjacency, False, centers, min_only=True).sum()


def benchmark_network():
    """Measure a fit on a road network of a million vertices."""
    adjacency, coordinates = generate_road_network(1000)
    ps.kmedian(ps.Graph(generate_road_network(100)[0]), 20)  # Compiles the kernels.
    dijkstra_seconds, _ = measure_time(lambda: dijkstra(adjacency, False, 0))
    tracemalloc.start()
    seconds, cost = measure_time(lambda: ps.kmedian(ps.Graph(adjacency), 20).cost, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check_target(
        f"time in SciPy Dijkstra runs ({seconds:.1f} s)", seconds / dijkstra_seconds, maximum=500
    )
    check_target("peak GB", peak_bytes / 1e9, maximum=2)
    baseline_cost = min(
        compute_alternation_cost(adjacency, coordinates, 20, seed) for seed in range(20)
    )
    check_target(
        "cost over the best of 20 runs of the alternating heuristic",
        cost / baseline_cost,
        maximum=1,
    )


def benchmark_bounds(data_directory):
    """Compare `lower_bound` with the OR-Library optima."""
    runs = [
        (*measure_time(lambda: ps.lower_bound(ps.Matrix(distances), p), 0), optimum)
        for _, distances, p, optimum in datasets.read_orlib_instances(data_directory)
    ]
    seconds, lower_bounds, optima = np.transpose(runs)
    gaps = 100 * (1 - lower_bounds / optima)
    check_target(
        f"worst % below the optimum ({seconds.sum():.1f} s for all 40)", gaps.max(), maximum=1.5
    )
    check_target("minimum % below the optimum", gaps.min(), minimum=0)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_orlib, benchmark_tsplib, benchmark_medoids, benchmark_network, benchmark_bounds
    )
