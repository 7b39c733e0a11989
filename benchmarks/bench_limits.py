"""Jobs at the stated limits, each in a process whose memory and time are limited."""

import multiprocessing
import resource
import time

import numpy as np
from harness import check_target, print_header, print_row, run_benchmarks

import pithset as ps

MEMORY_LIMIT_BYTES = 12 << 30
TIMEOUT_SECONDS = 120


def generate_array(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


JOBS = {
    "k = 100,000 on 1,000,000 x 2": lambda: ps.kmedian(generate_array(1_000_000, 2), 100_000),
    "d = 1,000,000 on 60 rows": lambda: ps.kmedian(generate_array(60, 1_000_000), 5),
    "100,000,000 locations in one item": lambda: ps.kmedian(
        ps.Uncertain.from_draws(generate_array(1, 100_000_000, 2)), 1
    ),
    "a 30,000 x 30,000 matrix, k = 50": lambda: ps.kmedian(
        ps.Matrix(generate_array(30_000, 30_000)), 50
    ),
    "a 100 x 2,000,000 matrix, k = 10": lambda: ps.kmedian(
        ps.Matrix(generate_array(100, 2_000_000)), 10
    ),
}


def run_limited_job(name):
    """Run a job under the memory limit. Return its seconds and peak resident gigabytes."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    start = time.perf_counter()
    JOBS[name]()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def benchmark_limits():
    """Check that every job finishes within the memory limit and the timeout."""
    print_header("At the limits", "job", "seconds", "resident GB")
    failure_count = 0
    for name in JOBS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                seconds, gigabytes = pool.apply_async(run_limited_job, [name]).get(TIMEOUT_SECONDS)
                print_row(name, f"{seconds:.1f}", f"{gigabytes:.1f}")
            except (MemoryError, multiprocessing.TimeoutError) as error:
                print_row(name, type(error).__name__, "")
                failure_count += 1
    check_target("jobs stopped by the memory limit or timeout", failure_count, maximum=0)


if __name__ == "__main__":
    run_benchmarks(benchmark_limits)
