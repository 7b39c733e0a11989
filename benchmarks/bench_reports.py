"""The size of the reports on a million clients, and the time to write them."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import check_target, print_header, print_row, read_clock, run_benchmarks

import pithset as ps

CLIENT_COUNT = 1_100_000  # More than one sheet holds.
MAX_PAGE_MEGABYTES = 10


def benchmark_reports():
    points = np.random.default_rng(0).normal([48, 9], [3, 5], (CLIENT_COUNT, 2))
    clients = pd.DataFrame(points, columns=["lat", "lon"])
    clients["name"] = [f"Customer {row}" for row in range(CLIENT_COUNT)]
    fit = ps.kmedian(clients, 20)
    baseline = np.vstack([fit.centers[1:], points[:1]])
    print_header(f"{CLIENT_COUNT:,} named clients, with a baseline", "format", "seconds", "MB")
    megabytes = {}
    with tempfile.TemporaryDirectory() as output_directory:
        for suffix in (".html", ".xlsx"):
            path = Path(output_directory, f"plan{suffix}")
            start = read_clock()
            fit.write_report(path, baseline)
            megabytes[suffix] = path.stat().st_size / 1e6
            print_row(suffix, f"{read_clock() - start:.1f}", f"{megabytes[suffix]:.1f}")
    check_target("megabytes of the page", megabytes[".html"], maximum=MAX_PAGE_MEGABYTES)


if __name__ == "__main__":
    run_benchmarks(benchmark_reports)
