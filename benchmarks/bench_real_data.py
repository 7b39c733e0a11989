"""Photos, text embeddings and tables, each beside its fastest peer.

BENCH_SEED shifts the seeds, and a value other than 0 also selects other photos and shapes.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import kmedoids
import numpy as np
from bench_kmedian import compute_item_means, fit_faiss_kmeans
from bkmeans import BKMeans
from harness import (
    check_target,
    compute_geometric_mean,
    import_peer,
    measure_time,
    print_header,
    print_row,
    run_benchmarks,
)
from workloads import SEED, generate_mixture

import pithset as ps

PHOTOS = ["china", "astronaut", "flower", "chelsea", "immunohistochemistry", "hubble_deep_field"]
COLUMNS = ("case", "seconds", "peer's seconds", "time ratio", "cost ratio")


def get_photo_name(index):
    return PHOTOS[(SEED + index) % len(PHOTOS)]


def compare_runs(name, run, peer_run):
    """Print a row for two pairs of seconds and cost, and return the time and cost ratios."""
    time_ratio, cost_ratio = np.divide(run, peer_run)
    print_row(name, f"{run[0]:.3f}", f"{peer_run[0]:.3f}", f"{time_ratio:.2f}", f"{cost_ratio:.4f}")
    return time_ratio, cost_ratio


def compare_with_faiss(name, solver, points, k):
    run = measure_time(lambda: solver(points, k, seed=SEED).cost)
    seconds, centers = measure_time(lambda: fit_faiss_kmeans(points, k))
    peer_cost = ps.cost(points, centers, objective=solver.__name__)
    return compare_runs(f"{name}, k = {k}", run, (seconds, peer_cost))


def run_super_kmeans(python, points, k):
    """Return the seconds and the centers of SuperKMeans, which runs in the interpreter `python`."""
    with TemporaryDirectory() as directory:
        points_path, centers_path = Path(directory, "points.npy"), Path(directory, "centers.npy")
        np.save(points_path, points)
        script = Path(__file__).with_name("superkmeans_peer.py")
        output = subprocess.check_output([python, script, points_path, str(k), centers_path])
        return float(output), np.load(centers_path)


def benchmark_patches():
    """Compare large k with SuperKMeans. SUPERKMEANS_PYTHON can name an interpreter that has it."""
    if not (python := os.environ.get("SUPERKMEANS_PYTHON")) and not import_peer("superkmeans"):
        return
    print_header("Image patches, beside hierarchical SuperKMeans", *COLUMNS)
    ratios = []
    for index, side, k in [(0, 12, 1000), (0, 12, 4000), (1, 10, 2000)]:
        points = datasets.draw_patches(get_photo_name(index), side, 200_000, SEED)
        peer_seconds, centers = run_super_kmeans(python or sys.executable, points, k)
        for solver in (ps.kmeans, ps.kmedian):
            name = f"{get_photo_name(index)}, {len(points):,} x {3 * side**2}, k = {k:,}"
            run = measure_time(lambda: solver(points, k, seed=SEED).cost, 1)
            peer_run = peer_seconds, ps.cost(points, centers, objective=solver.__name__)
            ratios.append(compare_runs(f"{solver.__name__}, {name}", run, peer_run))
    check_target("worst time over SuperKMeans", max(time for time, _ in ratios), maximum=0.5)
    check_target("worst cost over SuperKMeans", max(cost for _, cost in ratios), maximum=1)


def fit_fasterpam(points, k):
    """Return the medoids of FasterPAM, on a float32 matrix from one matrix product."""
    offsets = points - points.mean(axis=0)
    squared_norms = np.vecdot(offsets, offsets)
    distances = offsets @ offsets.T
    distances *= -2
    distances += squared_norms
    distances += squared_norms[:, None]
    np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
    result = kmedoids.fasterpam(distances, k, random_state=SEED, n_cpu=os.process_cpu_count())
    return points[result.medoids]


def benchmark_medoids(data_directory):
    """Compare `kmedoids` with FasterPAM and its matrix, on patches and text embeddings."""
    inputs = {get_photo_name(0): datasets.draw_patches(get_photo_name(0), 10, 12_000, SEED)}
    if import_peer("onnxruntime", extra="bench-text"):
        inputs["BANKING77"] = datasets.embed_questions(data_directory)
    print_header("kmedoids, beside FasterPAM", *COLUMNS)
    ratios = []
    for name, points in inputs.items():
        for k in (40, 100, 400, 1200):
            run = measure_time(lambda: ps.kmedoids(points, k, seed=SEED).cost, 1)
            seconds, centers = measure_time(lambda: fit_fasterpam(points, k), 0)
            peer_run = seconds, ps.cost(points, centers)
            ratios.append(compare_runs(f"{name}, k = {k:,}", run, peer_run))
    time_ratios, cost_ratios = zip(*ratios, strict=True)
    check_target("worst time over FasterPAM", max(time_ratios), maximum=1)
    check_target("geometric mean of it", compute_geometric_mean(time_ratios), maximum=0.5)
    check_target("worst cost over FasterPAM", max(cost_ratios), maximum=1.003)


def benchmark_growth():
    """Double k, the rows and the columns in turn, and report the largest step in time."""
    patches = datasets.draw_patches(get_photo_name(0), 8, 100_000, SEED)
    narrow = generate_mixture(100_000, 8, 50)[0]
    ks = 2 ** np.arange(3, 13)
    sweeps = {
        "k, patches": [(patches, k) for k in ks],
        "k, 8 columns": [(narrow, k) for k in ks],
        "rows, k = 256": [(patches[:: 2**power].copy(), 256) for power in range(6, -1, -1)],
        "columns, k = 64": [(generate_mixture(50_000, 2**i, 64)[0], 64) for i in range(1, 10)],
    }
    print_header("Seconds after each doubling", "function", "sweep", "seconds", "largest step")
    steps = []

    def report_sweep(function, name, inputs):
        times = [measure_time(lambda: function(*arguments), 1)[0] for arguments in inputs]
        steps.append(max(np.divide(times[1:], times[:-1])))
        cells = " ".join(f"{seconds:.2f}" for seconds in times)
        print_row(function.__name__, name, cells, f"{steps[-1]:.1f}")

    for solver in (ps.kmeans, ps.kmedian, ps.kmedoids):
        for name, inputs in sweeps.items():
            report_sweep(solver, name, inputs)
    curve_inputs = [(narrow, range(1, k + 1)) for k in (25, 50, 100, 200)]
    report_sweep(ps.cost_curve, "largest k, 25 to 200", curve_inputs)
    check_target("largest step", max(steps), maximum=3)


def benchmark_small_table():
    """Compare with faiss where the search's fixed overhead dominates."""
    print_header("A small table, beside faiss", *COLUMNS)
    ratio = compare_with_faiss("6,000 x 6", ps.kmedian, generate_mixture(6000, 6, 11)[0], 11)[0]
    check_target("time over faiss", ratio, maximum=2)


def benchmark_tables(data_directory):
    """Compare `kmeans` with faiss on pixels and on a table of flights."""
    pixels = datasets.read_photo(get_photo_name(0)).reshape(-1, 3).astype(np.float32)
    flights = datasets.read_standardized_flights(data_directory)
    print_header("kmeans on pixels and flights, beside faiss", *COLUMNS)
    cases = [("pixels", pixels, k) for k in (16, 64, 256)]
    cases += [("flights", flights, k) for k in (20, 60, 200)]
    ratios = [compare_with_faiss(name, ps.kmeans, points, k)[0] for name, points, k in cases]
    check_target("worst time over faiss", max(ratios), maximum=1)
    check_target("geometric mean of it", compute_geometric_mean(ratios), maximum=0.5)


def benchmark_wide_mixtures():
    """Compare `kmedian` with faiss on random shapes of about 100 columns."""
    print_header("Mixtures in about 100 dimensions, beside faiss", *COLUMNS)
    ratios = []
    for n, d, k in np.random.default_rng(SEED).integers((200, 80, 30), (600, 140, 200), (4, 3)):
        points = generate_mixture(1000 * n, d, k)[0]
        ratios.append(compare_with_faiss(f"{len(points):,} x {d}", ps.kmedian, points, k)[0])
    check_target("worst time over faiss", max(ratios), maximum=0.5)


def benchmark_threads():
    """Measure the speedup of two threads, for a fit and for its pass over all the rows."""
    points = generate_mixture(3_000_000, 3, 20)[0]
    centers = ps.kmedian(points, 20).centers
    stages = {
        "fit": lambda n_jobs: ps.kmedian(points, 20, n_jobs=n_jobs),
        "validation and labels": lambda n_jobs: ps.cost(points, centers, n_jobs=n_jobs),
    }
    times = {
        name: np.array([measure_time(lambda: job(n_jobs), 15)[0] for n_jobs in (1, 2)])
        for name, job in stages.items()
    }
    times["search and statistics"] = times["fit"] - times["validation and labels"]
    print_header("3,000,000 x 3, k = 20", "stage", "one thread", "two", "serial share")
    for name, (serial, parallel) in times.items():
        print_row(name, f"{serial:.3f}", f"{parallel:.3f}", f"{2 * parallel / serial - 1:.2f}")
    check_target("speedup of two threads", np.divide(*times["fit"]), minimum=1.6)


def benchmark_kmeans_instances(data_directory):
    """Compare `kmeans` with breathing k-means, by the means of several seeds."""
    print_header("kmeans, beside bkmeans", *COLUMNS)
    seeds = range(SEED, SEED + 6)
    ratios = []
    for name, k in [
        ("ruspini", 8),
        ("glass", 6),
        ("tsplib1060", 50),
        ("tsplib3038", 25),
        ("tsplib3038", 100),
        ("image", 50),
        ("page", 30),
        ("pendigit", 50),
    ]:
        points = datasets.read_kmeans_points(data_directory, name)
        runs = [measure_time(lambda: ps.kmeans(points, k, seed=seed).cost, 1) for seed in seeds]
        peer_runs = [
            measure_time(lambda: BKMeans(n_clusters=k, random_state=seed).fit(points).inertia_, 1)
            for seed in seeds
        ]
        ratios.append(compare_runs(f"{name}, k = {k}", np.mean(runs, 0), np.mean(peer_runs, 0)))
    check_target("worst time over bkmeans", max(time for time, _ in ratios), maximum=1)
    check_target("worst cost over bkmeans", max(cost for _, cost in ratios), maximum=1.002)


def benchmark_uncertain_seeds(data_directory):
    """Compare the worst of 12 seeds with the best, and with the centers of the items' means."""
    print_header("The worst of 12 seeds, % above", "data", "k", "the best", "the means' centers")
    gaps = []
    options = {"metric": "haversine"}
    for name in ("aircraft_destinations", "hurdat2_storm_fixes", "geonames_ambiguous_names"):
        items = datasets.read_uncertain_items(data_directory, name)
        for k in (5, 8, 13):
            costs = [ps.kmedian(items, k, seed=SEED + seed, **options).cost for seed in range(12)]
            centers = ps.kmedian(compute_item_means(items), k, seed=SEED, **options).centers
            references = np.array([min(costs), ps.cost(items, centers, **options)])
            gaps.append(100 * (max(costs) / references - 1))
            print_row(name, k, *(f"{gap:.2f}" for gap in gaps[-1]))
    check_target("worst gap to the best seed, %", max(gap for gap, _ in gaps), maximum=0.5)
    check_target("worst gap to the means' centers, %", max(gap for _, gap in gaps), maximum=0)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_patches,
        benchmark_medoids,
        benchmark_growth,
        benchmark_small_table,
        benchmark_tables,
        benchmark_wide_mixtures,
        benchmark_threads,
        benchmark_kmeans_instances,
        benchmark_uncertain_seeds,
    )
