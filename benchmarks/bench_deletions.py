"""`DynamicStream`: its distortion after deletions, its speed and its memory."""

import pickle

import numpy as np
import pandas as pd
from harness import check_target, measure_time, print_header, print_row, run_benchmarks
from workloads import SEED, generate_mixture

import pithset as ps

K = 20
ROW_COUNT = 2_000_000
REMAINING_FRACTION = 0.02
BATCH_SIZES = (1000, 100_000)


def generate_inputs(data_directory):
    """Yield a name, points, weights, and the options of the stream."""
    rng = np.random.default_rng(SEED + 1)
    for d in (2, 3):
        points = generate_mixture(ROW_COUNT, d, K, seed=1)[0]
        yield f"mixture, d = {d}", points, None, {"extent": [points.min(0), points.max(0)]}
    points = generate_mixture(ROW_COUNT, 2, K, seed=2)[0].astype(float) + 5e6
    options = {"extent": [[0, 0], [1e7, 1e7]]}
    yield "mixture in an extent of side 1e7", points, None, options
    yield "the same, k-means", points, None, options | {"objective": "kmeans"}
    yield "uniform", rng.random((ROW_COUNT, 2)), None, {"extent": [[0, 0], [1, 1]]}
    cities = pd.read_parquet(data_directory / "points" / "geonames_cities500.parquet")
    rows = rng.integers(len(cities), size=ROW_COUNT)
    points = cities[["lat", "lon"]].to_numpy()[rows] + rng.normal(0, 0.05, (ROW_COUNT, 2))
    weights = cities["population"].to_numpy()[rows]
    yield "around cities, by population", points, weights, {"metric": "haversine"}


def apply_updates(update, points, weights, ids, batch_size=100_000):
    """Call `update` on the rows `ids`, in batches."""
    for start in range(0, len(ids), batch_size):
        rows = ids[start : start + batch_size]
        update(points.take(rows, axis=0), rows, None if weights is None else weights[rows])


def measure_distortion(stream, points, weights, rows):
    weights = None if weights is None else weights[rows]
    return 100 * ps.distortion(points[rows], stream.coreset(), K, weights=weights)


def benchmark_deletions(data_directory):
    """Insert two million rows, delete 98%, and compare with a stream of the remaining rows."""
    columns = ("data", "distortion before, %", "after, %", "identical", "points", "MB")
    print_header(f"Deleting 98% of {ROW_COUNT:,} rows, k = {K}", *columns)
    rng = np.random.default_rng(SEED)
    errors = []
    mismatch_count = 0
    for name, points, weights, options in generate_inputs(data_directory):
        remaining, deleted = np.split(
            rng.permutation(ROW_COUNT), [int(REMAINING_FRACTION * ROW_COUNT)]
        )
        stream, direct_stream = (ps.DynamicStream(K, seed=SEED + 5, **options) for _ in range(2))
        apply_updates(stream.insert_points, points, weights, np.arange(ROW_COUNT))
        initial_error = measure_distortion(stream, points, weights, slice(None))
        apply_updates(stream.delete_points, points, weights, deleted)
        errors.append(measure_distortion(stream, points, weights, remaining))
        apply_updates(direct_stream.insert_points, points, weights, remaining)
        summary = stream.coreset()
        is_identical = summary.to_table().equals(direct_stream.coreset().to_table())
        mismatch_count += not is_identical
        megabytes = len(pickle.dumps(stream)) // 10**6
        cells = (f"{initial_error:.2f}", f"{errors[-1]:.2f}", is_identical, len(summary), megabytes)
        print_row(name, *cells)
    check_target("worst distortion after the deletions, %", max(errors), maximum=2)
    check_target("coresets that depend on the history", mismatch_count, maximum=0)


def benchmark_update_rate(data_directory):
    """Time the insertion and deletion of 400,000 rows, on one thread."""
    print_header("Million updates per second", "data", *(f"{n:,} per call" for n in BATCH_SIZES))
    ids = np.arange(400_000)
    rates = []
    for name, points, weights, options in generate_inputs(data_directory):
        stream = ps.DynamicStream(K, **options)
        for batch_size in BATCH_SIZES:

            def insert_and_delete():
                for update in (stream.insert_points, stream.delete_points):
                    apply_updates(update, points, weights, ids, batch_size)

            rates.append(2 * len(ids) / measure_time(insert_and_delete, 1)[0] / 1e6)
        print_row(name, *(f"{rate:.2f}" for rate in rates[-len(BATCH_SIZES) :]))
    check_target("million updates per second", min(rates), minimum=0.5)


if __name__ == "__main__":
    run_benchmarks(benchmark_deletions, benchmark_update_rate)
