"""Every problem through every interface, compared with its fastest peer or a baseline."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from bench_kmedian import compute_kmeans_on_means_cost, fit_faiss_kmeans, fit_pam_on_sample
from bench_lines import fit_repeated_ransac
from harness import (
    check_target,
    compute_geometric_mean,
    import_peer,
    measure_time,
    print_header,
    print_row,
    run_benchmarks,
)
from scipy.spatial.distance import cdist
from workloads import (
    SEED,
    SHAPES,
    generate_mixture,
    generate_planted_lines,
    generate_uncertain_draws,
)

import pithset as ps
from pithset.sklearn import KMedian

COLUMNS = ("case", "seconds", "in reads", "peer", "time ratio", "cost ratio")
# Rows, columns, k, distribution, dtype and memory layout.
KMEDIAN_CASES = [
    (100, 2, 3, "clustered", "f8", "C"),
    (5_000, 7, 12, "clustered", "f8", "frame"),
    (150_000, 1, 9, "clustered", "f8", "C"),
    (300_000, 3, 1, "structureless", "f4", "C"),
    (700_000, 5, 30, "sorted", "f8", "F"),
    (1_000_000, 2, 2000, "structureless", "f4", "C"),
    (1_500_000, 3, 64, "duplicates", "f4", "frame"),
    (800_000, 40, 25, "structureless", "f4", "C"),
    (500_000, 24, 400, "clustered", "f4", "C"),
    (120_000, 768, 40, "clustered", "f4", "C"),
    (3_000_000, 10, 16, "clustered", "f8", "frame"),
    (300_000, 128, 100, "structureless", "f4", "C"),
    (50_000_000, 3, 12, "clustered", "f4", "C"),
]
PEER_SCRIPT = """
import sys, faiss, pandas
points = pandas.read_{}(sys.argv[1]).to_numpy("float32")
model = faiss.Kmeans(points.shape[1], 15, min_points_per_centroid=1)
model.train(points)
model.index.search(points, 1)
print(model.centroids.tolist())
"""


def generate_points(n, d, k, distribution, dtype="f4"):
    points = generate_mixture(n, d, max(k, 2), seed=7)[0]
    if distribution == "structureless":
        points = np.random.default_rng(7).random((n, d), np.float32)
    elif distribution == "sorted":
        points = points[np.argsort(points[:, 0])]
    return (points.round() if distribution == "duplicates" else points).astype(dtype, copy=False)


def compare_with_peer(name, array, job, peer_name, peer_job, compute_peer_cost, repeats=3):
    """Print one row, and return the ratios of time and cost to the peer's.

    `job` returns its cost, and `compute_peer_cost` converts the result of `peer_job` to a cost.
    """
    read_seconds = measure_time(array.sum)[0]
    seconds, cost = measure_time(job, repeats)
    peer_seconds, peer_result = measure_time(peer_job, repeats)
    time_ratio = seconds / peer_seconds
    cost_ratio = cost / compute_peer_cost(peer_result)
    times = (f"{seconds:.3f}", f"{seconds / read_seconds:,.0f}")
    print_row(name, *times, peer_name, f"{time_ratio:.2f}", f"{cost_ratio:.3f}")
    return time_ratio, cost_ratio


def create_faiss_job(data, k):
    return lambda: fit_faiss_kmeans(np.ascontiguousarray(data, np.float32), k)


def check_dominance(results):
    """Check that no peer is both faster and lower in cost."""
    count = sum(time_ratio > 1 and cost_ratio > 1 + 1e-9 for time_ratio, cost_ratio in results)
    check_target("rows both slower and costlier", count, maximum=0)


def draw_shapes(seed, count=16):
    """Return random cases of at least 100,000 rows, whose labeling takes at most a second."""
    rng = np.random.default_rng(seed)
    options = (
        ["clustered", "structureless", "sorted", "duplicates"],
        ["f4", "f8"],
        ["C", "F", "frame"],
    )
    shapes = []
    while len(shapes) < count:
        n, d, k = np.exp(rng.uniform(np.log([1e5, 1, 1]), np.log([2e7, 769, 2001]))).astype(int)
        if n * d < 2e8 and n * k * (d + 8) < 4e10:
            choices = (str(rng.choice(values)) for values in options)
            shapes.append((round(int(n), -4), int(d), int(k), *choices))
    return shapes


def benchmark_random_shapes():
    """Run `benchmark_kmedian` on random cases, which BENCH_SEED selects."""
    benchmark_kmedian(draw_shapes(SEED))


def benchmark_kmedian(shapes=KMEDIAN_CASES):
    """Compare `kmedian` with faiss across shapes, distributions and memory layouts."""
    print_header("kmedian", *COLUMNS)
    results = []
    for n, d, k, distribution, dtype, layout in shapes:
        array = generate_points(n, d, k, distribution, dtype)
        data = {"C": np.asarray, "F": np.asfortranarray, "frame": pd.DataFrame}[layout](array)
        name = f"{n:,} x {d}, k = {k}, {distribution}, {np.dtype(dtype)}, {layout}"
        peer = ("faiss", create_faiss_job(data, k), partial(ps.cost, array))
        results.append(compare_with_peer(name, array, lambda: ps.kmedian(data, k).cost, *peer))
    large_results = [
        ratios for ratios, case in zip(results, shapes, strict=True) if case[0] >= 100_000
    ]
    time_ratios, cost_ratios = zip(*large_results, strict=True)
    check_target(
        "geometric mean of time from 100,000 rows", compute_geometric_mean(time_ratios), maximum=0.5
    )
    check_target("worst cost ratio from 100,000 rows", max(cost_ratios), maximum=1)
    check_dominance(results)


def fit_farthest_first(points, k):
    centers = [points[0]]
    distances = np.inf
    for _ in range(k):
        distances = np.minimum(distances, cdist(centers[-1][None], points)[0])
        centers.append(points[distances.argmax()])
    return centers[:k]


def benchmark_variants():
    """Compare the other objectives, options and interfaces with their peers."""
    print_header("Other problems; 600,000 x 4 and k = 15 unless stated", *COLUMNS)
    k = 15
    points = generate_points(600_000, 4, k, "clustered")
    weights = np.ones(len(points))
    lat_lon = (points[:, :2] * [0.5, 1.5]).clip(-89, 89).astype(float)
    draws = generate_uncertain_draws(40_000, 20, 3, k, 2, seed=7)
    line_points = generate_planted_lines(200_000, 4, 7, seed=7)[0]
    sites = points[:400]
    subset = points[:60_000]
    faiss_job = create_faiss_job(points, k)
    compute_cost = partial(ps.cost, points)

    # A peer is a name, and a job that returns centers.
    faiss = ("faiss", faiss_job)
    sampled_pam = ("sample + PAM", lambda: fit_pam_on_sample(lat_lon, weights, k))
    snapped_faiss = ("faiss, snapped", lambda: sites[cdist(faiss_job(), sites).argmin(axis=1)])
    traversal = ("farthest first", lambda: fit_farthest_first(points, k))
    cases = [
        ("manhattan", points, ps.kmedian, {"metric": "manhattan"}, faiss),
        ("outliers=0.05", points, ps.kmedian, {"outliers": 0.05}, faiss),
        ("haversine, d = 2", lat_lon, ps.kmedian, {"metric": "haversine"}, sampled_pam),
        ("400 candidates", points, partial(ps.kmedian, candidates=sites), {}, snapped_faiss),
        ("kmeans", points, ps.kmeans, {"objective": "kmeans"}, faiss),
        ("kcenter", points, ps.kcenter, {"objective": "kcenter"}, traversal),
    ]
    if onebatch := import_peer("onebatch"):
        model = onebatch.OneBatchPAM(n_medoids=k, distance="euclidean", random_state=0)
        pam = ("OneBatchPAM", lambda: subset[model.fit(subset).medoid_indices_])
        cases += [
            ("kmedoids, 60,000 rows", subset, ps.kmedoids, {}, pam),
            ("callable, 60,000 rows", subset, partial(ps.kmedian, metric=cdist), {}, pam),
        ]
    results = []
    for name, data, solver, cost_options, peer in cases:
        options = {key: value for key, value in cost_options.items() if key != "objective"}
        compute_peer_cost = partial(ps.cost, data, **cost_options)
        results.append(
            compare_with_peer(
                name, data, lambda: solver(data, k, **options).cost, *peer, compute_peer_cost
            )
        )
    results += [
        compare_with_peer(
            "uncertain, 40,000 x 20 x 3",
            draws,
            lambda: ps.kmedian(ps.Uncertain.from_draws(draws), k).cost,
            "KMeans on means",
            lambda: compute_kmeans_on_means_cost(draws, k),
            float,
        ),
        compare_with_peer(
            "klines, 200,000 rows, k = 7",
            line_points,
            lambda: ps.klines(line_points, 7).cost,
            "RANSAC",
            lambda: fit_repeated_ransac(line_points, 7, 0.4),
            partial(ps.cost, line_points, objective="klines"),
            repeats=1,
        ),
        compare_with_peer(
            "KMedian estimator",
            points,
            lambda: KMedian(k).fit(points).inertia_,
            *faiss,
            compute_cost,
        ),
    ]
    with TemporaryDirectory() as directory:
        for file_format in ("csv", "parquet"):
            path = f"{directory}/points.{file_format}"
            frame = pd.DataFrame(points, columns=list("abcd"))
            getattr(frame, f"to_{file_format}")(path, index=False)
            arguments = ("-m", "pithset", "cluster", path, "-k", "15", "--json")
            results.append(
                compare_with_peer(
                    f"command line, {file_format}",
                    points,
                    lambda: json.loads(run_python(*arguments))["cost"],
                    "pandas + faiss",
                    lambda: json.loads(run_python("-c", PEER_SCRIPT.format(file_format), path)),
                    compute_cost,
                )
            )
    # A capacity necessarily adds time and cost, so this row has no target.
    compare_with_peer(
        "capacity, 10% spare",
        points,
        lambda: ps.kmedian(points, k, capacity=44_000).cost,
        "the uncapacitated fit",
        lambda: ps.kmedian(points, k).cost,
        float,
    )
    check_dominance(results)


def run_python(*arguments, **environment):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | environment)


def benchmark_overheads():
    """Measure the speed-up from threads and the overhead of the estimator."""
    columns = ("n x d, k", "speed-up on faiss", "of two threads", "estimator over function")
    print_header("The three mixture shapes", *columns)
    results = []
    for n, d, k in SHAPES:
        points = generate_mixture(n, d, k)[0]
        serial_seconds = measure_time(lambda: ps.kmedian(points, k, n_jobs=1), 6)[0]
        seconds = measure_time(lambda: ps.kmedian(points, k, n_jobs=2), 6)[0]
        faiss_seconds = measure_time(create_faiss_job(points, k), 6)[0]
        estimator_seconds = measure_time(lambda: KMedian(k).fit(points), 6)[0]
        results.append(np.divide([faiss_seconds, serial_seconds, estimator_seconds], seconds))
        print_row(f"{n:,} x {d}, {k}", *(f"{ratio:.2f}" for ratio in results[-1]))
    faiss_ratios, _, estimator_ratios = np.transpose(results)
    check_target("minimum speed-up on faiss", faiss_ratios.min(), minimum=2)
    check_target("estimator over function", estimator_ratios.max(), maximum=1.1)
    points = generate_mixture(20_000_000, 16, 50)[0]
    serial_seconds = measure_time(lambda: ps.kmedian(points, 50, n_jobs=1))[0]
    seconds = measure_time(lambda: ps.kmedian(points, 50, n_jobs=2))[0]
    check_target(
        "speed-up of two threads at 20,000,000 x 16", serial_seconds / seconds, minimum=1.7
    )


def benchmark_startup():
    """Measure the import time, and a command with an empty and a populated kernel cache."""
    numpy_seconds = measure_time(lambda: run_python("-c", "import numpy"))[0]
    for arguments in (("-c", "import pithset"), ("-m", "pithset", "--help")):
        seconds = measure_time(lambda: run_python(*arguments))[0]
        check_target(f"{arguments[-1]} over import numpy", seconds / numpy_seconds, maximum=3)
    examples = Path(__file__).parents[1] / "examples"
    with TemporaryDirectory() as cache_directory:
        arguments = ("-m", "pithset", "cluster", str(examples / "cities.csv"), "-k", "6")
        arguments += ("--weight", "population", "--medoids")
        arguments += ("--baseline", str(examples / "depots.csv"))
        arguments += ("--report", str(Path(cache_directory, "plan.html")))
        start = time.perf_counter()
        run_python(*arguments, NUMBA_CACHE_DIR=cache_directory)
        check_target("seconds for the first demo", time.perf_counter() - start, maximum=6.5)
        seconds = measure_time(lambda: run_python(*arguments, NUMBA_CACHE_DIR=cache_directory))[0]
        check_target("seconds for a later one", seconds, maximum=2)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_kmedian,
        benchmark_random_shapes,
        benchmark_variants,
        benchmark_overheads,
        benchmark_startup,
    )
