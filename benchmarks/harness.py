"""Timing, Markdown tables, and the comparison of measurements with their targets."""

import argparse
import importlib
import importlib.util
import inspect
import os
import sys
import time
from pathlib import Path

import numpy as np

REPEAT_TIMEOUT = 8  # Seconds after which a job that has run twice is not repeated.
IDLE_SECONDS = 0.15  # Lets the threads of the previous job stop busy-waiting.
# On a busy machine, set BENCH_CPU_TIME=1 and restrict the process to one core.
read_clock = time.process_time if os.environ.get("BENCH_CPU_TIME") else time.perf_counter

missed_targets = []


def import_peer(name, extra="bench-source"):
    """Return the module of a peer in the optional `extra`, or None after a notice."""
    if importlib.util.find_spec(name) is None:
        print(f'\nskipped the peer {name}: it needs pip install ".[{extra}]"', flush=True)
        return None
    return importlib.import_module(name)


def measure_time(job, repeats=3):
    """Return the minimum seconds of up to `repeats + 1` calls of `job`, and its last result."""
    times = []
    while len(times) <= repeats and (len(times) < 2 or sum(times) < REPEAT_TIMEOUT):
        time.sleep(IDLE_SECONDS)
        start = read_clock()
        result = job()
        times.append(read_clock() - start)
    return min(times), result


def print_header(title, *columns):
    """Print a section title and the header of its table."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def check_target(name, value, maximum=None, minimum=None):
    """Print whether `value` meets its limit, and record a failure for the exit status."""
    is_met = (maximum is None or value <= maximum) and (minimum is None or value >= minimum)
    limit = f"at most {maximum:g}" if minimum is None else f"at least {minimum:g}"
    print(f"\n{'met' if is_met else 'MISSED'}: {name} = {value:.5g} ({limit})", flush=True)
    if not is_met:
        missed_targets.append(name)


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def run_benchmarks(*benchmarks):
    """Run the benchmarks named on the command line, or all. `data_directory` comes from --data."""
    by_name = {function.__name__.removeprefix("benchmark_"): function for function in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, help="the directory of public data sets")
    options = parser.parse_args()
    for name in options.names or by_name:
        if "data_directory" not in inspect.signature(by_name[name]).parameters:
            by_name[name]()
        elif options.data:
            by_name[name](options.data)
        else:
            print(f"\nskipped {name}: it needs --data")
    sys.exit(f"\nMissed: {'; '.join(missed_targets)}" if missed_targets else 0)
