"""Streams, files larger than memory, and Dask."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import duckdb
import numpy as np
import pyarrow as pa
from dask.distributed import Client
from harness import check_target, import_peer, measure_time, print_header, print_row, run_benchmarks
from pyarrow import parquet
from sklearn.cluster import MiniBatchKMeans
from workloads import generate_mixture

import pithset as ps

# A child inherits its parent's peak memory, so a small intermediate process measures it.
PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run_cluster_command(path):
    """Return the cost that `pithset cluster` reports, and its peak resident megabytes."""
    arguments = [sys.executable, "-m", "pithset", "cluster", path, "-k", "20", "--json"]
    output = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *arguments])
    lines = output.splitlines()
    return json.loads(lines[0])["cost"], int(lines[1]) / 1024


def benchmark_files():
    """Measure the command line on Parquet files of 10 and 100 million rows."""
    points = generate_mixture(100_000_000, 2, 20)[0]
    times = []
    print_header("pithset cluster on Parquet", "rows", "seconds", "MB", "DuckDB's read, s")
    with TemporaryDirectory() as directory:
        for n in (10_000_000, 100_000_000):
            path = str(Path(directory) / "points.parquet")
            parquet.write_table(pa.table({"x": points[:n, 0], "y": points[:n, 1]}), path)
            read_seconds = measure_time(
                lambda: sum(map(len, duckdb.read_parquet(path).to_arrow_reader())), 2
            )[0]
            seconds, (cost, megabytes) = measure_time(lambda: run_cluster_command(path), 1)
            print_row(f"{n:,}", f"{seconds:.2f}", f"{megabytes:.0f}", f"{read_seconds:.2f}")
            times.append(seconds)
    check_target("resident MB", megabytes, maximum=600)
    check_target("time over DuckDB's read", seconds / read_seconds, maximum=4)
    check_target("cost over the in-memory fit's", cost / ps.kmedian(points, 20).cost, maximum=1.005)
    check_target("time over that of a tenth of the rows", times[1] / times[0], maximum=12)


def update_summary(stream, batches):
    """Add `batches` to a stream or a sketch, and return it."""
    for batch in batches:
        stream.update(batch)
    return stream


def benchmark_drift():
    """Compare the distortion of a stream with that of a coreset built in one call."""
    print_header(
        "Distortion in % after 1,000 batches, median of 10 seeds", "order", "stream", "one shot"
    )
    points = generate_mixture(4_000_000, 2, 10)[0]
    ratios = []
    orders = {
        "shuffled": points,
        "sorted": points[np.argsort(points[:, 0])],
        "drifting": points + np.linspace(0, 200, len(points), dtype=np.float32)[:, None],
    }
    for name, rows in orders.items():
        distortions = []
        for seed in range(10):
            stream = update_summary(ps.Stream(10, 1000, seed=seed), np.split(rows, 1000))
            coresets = (stream.coreset(), ps.coreset(rows, 10, size=1000, seed=seed))
            distortions.append([ps.distortion(rows, coreset, 10) for coreset in coresets])
        errors = np.median(distortions, axis=0)
        print_row(name, *(f"{100 * error:.2f}" for error in errors))
        ratios.append(errors[0] / errors[1])
    check_target("worst ratio to one shot", max(ratios), maximum=2)


def fit_minibatch_kmeans(batches):
    model = MiniBatchKMeans(50, random_state=0)
    for batch in batches:
        model.partial_fit(batch)


def benchmark_throughput():
    """Measure `Stream.update` on large batches and on single rows."""
    batches = np.split(generate_mixture(3_000_000, 16, 50)[0], 30)
    seconds = measure_time(lambda: update_summary(ps.Stream(50), batches).coreset())[0]
    peer_seconds = measure_time(lambda: fit_minibatch_kmeans(batches))[0]
    name = f"time over partial_fit's ({3 / seconds:.1f} million rows a second)"
    check_target(name, seconds / peer_seconds, maximum=1)
    rows = batches[0][:, None]
    seconds = measure_time(lambda: update_summary(ps.Stream(50), rows).coreset(), 1)[0]
    check_target("microseconds for a single row", 1e6 * seconds / len(rows), maximum=30)


BICO_SCRIPT = """
import sys, time, bico, numpy
points, model, start = numpy.load(sys.argv[1]).astype(float), bico.BICO(50), time.perf_counter()
for batch in numpy.split(points, 3):
    model.partial_fit(batch)
print(len(points) / (time.perf_counter() - start))
"""


def benchmark_bico():
    """Compare throughput with BICO, which needs an old NumPy, in the interpreter BICO_PYTHON."""
    if "BICO_PYTHON" not in os.environ:
        print("\nskipped bico: it needs BICO_PYTHON")
        return
    points = generate_mixture(3_000_000, 16, 50)[0]
    seconds = measure_time(lambda: update_summary(ps.Stream(50), np.split(points, 30)).coreset())[0]
    with TemporaryDirectory() as directory:
        np.save(path := f"{directory}/points.npy", points[:300_000])
        output = subprocess.check_output([os.environ["BICO_PYTHON"], "-c", BICO_SCRIPT, path])
    check_target("rows a second over BICO's", len(points) / seconds / float(output), minimum=10)


def benchmark_values():
    """Compare `Stream1D` with t-digest."""
    if not (datasketches := import_peer("datasketches")):
        return
    unsorted = np.random.default_rng(0).lognormal(size=1_000_000)
    ordered = np.sort(unsorted)
    outside_in = np.column_stack([ordered[:500_000], ordered[:499_999:-1]]).ravel()
    print_header("Stream1D at eps = 0.01", "order", "family", "points", "time over t-digest's")
    ratios = []
    for name, sequence in {"random": unsorted, "sorted": ordered, "outside in": outside_in}.items():
        batches = np.split(sequence, 100)
        peer_seconds = measure_time(
            lambda: update_summary(datasketches.tdigest_double(200), batches)
        )[0]
        for family, max_size in (("monotone", 4000), ("convex", 600)):
            seconds, summary = measure_time(
                lambda: update_summary(ps.Stream1D(family), batches).coreset()
            )
            print_row(name, family, len(summary), f"{seconds / peer_seconds:.2f}")
            ratios += [len(summary) / max_size, seconds / peer_seconds]
    check_target("worst size or time over its limit", max(ratios), maximum=1)


def benchmark_dask_workers():
    """Measure the speed-up from a second Dask worker."""
    points = da.random.default_rng(0).standard_normal((60_000_000, 2), chunks=(3_000_000, 2))
    runs = []
    for worker_count in (1, 2):
        with Client(
            n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ):
            runs.append(measure_time(lambda: ps.kmedian(points, 20).cost, 1))
    assert runs[0][1] == runs[1][1]
    check_target(
        f"speed-up with two workers ({runs[1][0]:.1f} s)", runs[0][0] / runs[1][0], minimum=1.6
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_files,
        benchmark_drift,
        benchmark_throughput,
        benchmark_bico,
        benchmark_values,
        benchmark_dask_workers,
    )
