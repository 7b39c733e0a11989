"""The longest delay of a signal handler, and so of Ctrl-C, in large jobs.

Delays are in CPU seconds, on one thread. Each job is interrupted
after `TIMEOUT` CPU seconds. Run it with an empty NUMBA_CACHE_DIR to include compilation.
"""

import os
import signal
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from harness import check_target, print_header, print_row, run_benchmarks
from scipy.sparse import diags_array

import pithset as ps

TIMEOUT = float(os.environ.get("TIMEOUT", "60"))
rng = np.random.default_rng(0)


def generate_points(row_count, dimension):
    return rng.random((row_count, dimension), np.float32)


def generate_graph(side):
    lengths = [1 + rng.random(side**2 - offset) for offset in (1, side)]
    return ps.Graph(diags_array(lengths, offsets=[1, side]).tocsr())


def generate_item(location_count):
    return ps.Uncertain.from_draws(rng.random((1, location_count, 2)))


kmedian = partial(ps.kmedian, n_jobs=1)
JOBS = {
    "emd": lambda: partial(ps.emd, generate_item(4000), generate_item(4000), n_jobs=1),
    "coreset1d": lambda: partial(ps.coreset1d, rng.lognormal(size=50_000_000), "convex"),
    "weighted1d": lambda: partial(
        ps.coreset1d, rng.lognormal(size=20_000_000), "convex", weights=rng.random(20_000_000)
    ),
    "centers1d": lambda: partial(ps.coreset1d, rng.lognormal(size=10**6), "centers", k=50),
    "graph": lambda: partial(kmedian, generate_graph(1000), 50),
    "many_centers": lambda: partial(kmedian, generate_points(500_000, 2), 20_000),
    "wide": lambda: partial(kmedian, generate_points(200_000, 768), 256),
    "lower_bound": lambda: partial(ps.lower_bound, generate_points(20_000, 2), 20, n_jobs=1),
    "matrix": lambda: partial(kmedian, ps.Matrix(generate_points(10_000, 10_000)), 50),
    "capacity_centers": lambda: partial(kmedian, generate_points(100_000, 2), 1000, capacity=102),
    "capacity_rows": lambda: partial(kmedian, generate_points(10**7, 2), 10, capacity=10**6),
}


def measure_delays(job):
    """Return the longest delay that ended at each source line of pithset."""
    delays = {}
    start_time = time.process_time()
    previous_time = start_time

    def record_delay(_, frame):
        nonlocal previous_time
        delay = time.process_time() - previous_time
        if delay > 0.1:
            stack = [entry for entry in traceback.extract_stack(frame) if "pithset" in entry[0]]
            location = " < ".join(f"{Path(entry[0]).name}:{entry[1]}" for entry in stack[:-4:-1])
            delays[location] = max(delay, delays.get(location, 0))
        previous_time = time.process_time()
        if previous_time - start_time > TIMEOUT:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, record_delay)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        with suppress(KeyboardInterrupt):
            job()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return delays


def benchmark_signal_latency():
    """Measure the longest time for which each job would ignore Ctrl-C."""
    print_header("Longest delay of a signal, in CPU seconds", "job", "seconds", "location")
    longest_delays = []
    for name, build_job in JOBS.items():
        delays = measure_delays(build_job()) or {"under 0.1 s everywhere": 0.1}
        location = max(delays, key=delays.get)
        print_row(name, f"{delays[location]:.2f}", location)
        longest_delays.append(delays[location])
    check_target("longest delay, seconds", max(longest_delays), maximum=1)


if __name__ == "__main__":
    run_benchmarks(benchmark_signal_latency)
