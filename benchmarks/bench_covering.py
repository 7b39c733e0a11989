"""Covering and p-center problems, against published values and HiGHS on the standard models.

BENCH_SEED selects the seed of the searches. HIGHS_TIMEOUT limits each run of HiGHS, in seconds.
"""

import gzip
import os
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from datasets import read_orlib_instances, read_records, read_tsp_points
from harness import check_target, print_header, print_row, read_clock, run_benchmarks
from scipy.optimize import milp
from scipy.sparse import csr_array, eye_array, hstack
from scipy.spatial.distance import cdist
from sklearn.neighbors import radius_neighbors_graph

import pithset as ps

SEED = int(os.environ.get("BENCH_SEED", "0"))
HIGHS_TIMEOUT = float(os.environ.get("HIGHS_TIMEOUT", "60"))
# The published radii are in meters on a sphere of the equator's radius.
RADIANS_PER_METER = 1 / 6_378_100
KM_PER_RADIAN = 6371.0088
MIN_SPEEDUP = 10


def measure_once(job):
    start = read_clock()
    result = job()
    return read_clock() - start, result


def compile_kernels():
    points = np.random.default_rng(0).random((20_000, 2))
    for metric in "euclidean", "haversine":
        ps.solve_covering(points[:300], 0.1, 3, metric=metric)
        ps.kcenter(points, 300, metric=metric, candidates=points[:400])


def read_cover_instance(data_directory, name):
    """Return latitudes and longitudes, and demands."""
    text = gzip.decompress((data_directory / "location" / "cover" / f"{name}.txt.gz").read_bytes())
    parts = text.split(b"NODE_COORD_SECTION")[1].split(b"EOF")[0].split(b"DEMAND_SECTION")
    coordinates, demands = (np.array(part.split(), float) for part in parts)
    return coordinates.reshape(-1, 2), demands


def solve_standard_model(covers, weights=None, k=None):
    """Return HiGHS's seconds and result: the fewest sites or, with `k`, the uncovered weight."""
    item_count, site_count = covers.shape
    costs, constraints = np.ones(site_count), [(covers, 1, np.inf)]
    if k is not None:
        costs = np.append(np.zeros(site_count), weights)
        constraints = [(hstack([covers, eye_array(item_count)]), 1, np.inf)]
        constraints.append((np.append(np.ones(site_count), np.zeros(item_count)), 0, k))
    options = {"time_limit": HIGHS_TIMEOUT, "mip_rel_gap": 0}
    integrality = np.arange(len(costs)) < site_count
    return measure_once(
        partial(
            milp,
            costs,
            integrality=integrality,
            bounds=(0, 1),
            constraints=constraints,
            options=options,
        )
    )


def format_highs(seconds, result):
    if result.fun is None:
        return "none", f"{seconds:.1f}"
    return f"{result.fun:,.0f}{' (proved)' * (result.status == 0)}", f"{seconds:.1f}"


def check_gaps(name, gaps, mean, worst):
    check_target(f"{name}: mean gap in %", float(np.mean(gaps)), maximum=mean)
    check_target(f"{name}: worst gap in %", max(gaps), maximum=worst)


def solve_cover_record(data_directory, record):
    """Return the seconds, the fit and the instance of a row of the reference table."""
    points, demands = read_cover_instance(data_directory, record["instance"])
    radians = float(record["radius"]) * RADIANS_PER_METER
    options = {"weights": demands, "metric": "haversine", "seed": SEED}
    seconds, fit = measure_once(
        partial(ps.solve_covering, points, radians * KM_PER_RADIAN, int(record["p"]), **options)
    )
    return seconds, fit, (np.radians(points), demands, radians)


def benchmark_maximal_covering(data_directory):
    compile_kernels()
    print_header("Maximal covering", "instance", "k", "gap in %", "seconds")
    gaps = []
    for record in read_records(data_directory / "location" / "cover" / "reference.csv"):
        seconds, fit, _ = solve_cover_record(data_directory, record)
        gaps.append(100 * (1 - fit.covered_weight / float(record["value"])))
        print_row(record["instance"], record["p"], f"{gaps[-1]:.3f}", f"{seconds:.2f}")
    check_gaps("maximal covering", gaps, 0.2, 0.5)


def benchmark_highs(data_directory):
    """Compare the uncovered weight. HiGHS is given the pairs, and pithset must find them."""
    compile_kernels()
    print_header("Beside HiGHS", "instance", "k", "uncovered", "seconds", "HiGHS", "its seconds")
    records = read_records(data_directory / "location" / "cover" / "reference.csv")
    for record in (record for record in records if record["p"] == "50"):
        seconds, fit, (angles, demands, radians) = solve_cover_record(data_directory, record)
        covers = radius_neighbors_graph(angles, radians, metric="haversine", include_self=True)
        highs_seconds, result = solve_standard_model(covers, demands, int(record["p"]))
        name = f"{record['instance']} | {record['p']}"
        print_row(name, f"{fit.cost:,.0f}", f"{seconds:.2f}", *format_highs(highs_seconds, result))
        if result.fun is None or result.fun > fit.cost + 0.5:
            check_target(f"{name}: speedup", highs_seconds / seconds, minimum=MIN_SPEEDUP)


def benchmark_fewest_sites(data_directory):
    """Also solve k-median with only the routes within the radius, and that many centers."""
    compile_kernels()
    columns = ["sites", "seconds", "HiGHS", "its seconds", "k-median's seconds"]
    print_header("Fewest sites", "instance", "radius", *columns)
    excess_counts = []
    for name, radii in {
        "u1060": (500, 800, 1500),
        "rl1323": (600, 1200, 2500),
        "u1817": (100, 200, 400),
        "pcb3038": (70, 700),
    }.items():
        points = read_tsp_points(data_directory / "location" / "pcenter" / f"{name}.tsp.gz")
        distances = cdist(points, points)
        for radius in radii:
            seconds, fit = measure_once(partial(ps.solve_covering, points, radius, seed=SEED))
            highs_seconds, result = solve_standard_model(csr_array(1.0 * (distances <= radius)))
            k = len(fit.centers)
            routes = ps.Matrix(np.where(distances <= radius, distances, np.inf))
            median_seconds = measure_once(partial(ps.kmedian, routes, k, seed=SEED))[0]
            highs = format_highs(highs_seconds, result)
            print_row(name, radius, k, f"{seconds:.2f}", *highs, f"{median_seconds:.2f}")
            excess_counts += [] if result.fun is None else [k - round(result.fun)]
    check_target("sites above HiGHS's count", max(excess_counts), maximum=0)


def benchmark_pcenter(data_directory):
    compile_kernels()
    directory = data_directory / "location" / "pcenter"
    matrices = {name: ps.Matrix(costs) for name, costs, *_ in read_orlib_instances(data_directory)}
    rows = []
    for record in read_records(directory / "reference.csv"):
        name, k = record["instance"], int(record["p"])
        if name in matrices:
            name, solve = "pmed", partial(ps.kcenter, matrices[name])
        else:
            points = read_tsp_points(directory / f"{name}.tsp.gz")
            solve = partial(ps.kcenter, points, candidates=points)
        seconds, fit = measure_once(partial(solve, k, seed=SEED))
        rows.append((name, 100 * (fit.cost / float(record["value"]) - 1), seconds))
    table = pd.DataFrame(rows, columns=["name", "gap", "seconds"])
    print_header("p-center", "instances", "count", "mean gap in %", "worst", "mean seconds")
    for name, group in table.groupby("name", sort=False):
        values = group["gap"].mean(), group["gap"].max(), group["seconds"].mean()
        print_row(name, len(group), *(f"{value:.2f}" for value in values))
    check_gaps("p-center on TSPLIB", table.query("name != 'pmed'")["gap"], 0.3, 1.5)


def benchmark_large():
    """Cover a million points in the unit square. No cover of a plane beats the hexagonal one."""
    compile_kernels()
    points = np.random.default_rng(SEED).random((1_000_000, 2))
    columns = ["centers", "coverage", "hexagons per square", "seconds", "peak MB"]
    print_header("A million points", "radius", "k", *columns)
    for radius, k in (0.06, None), (0.06, 80), (0.005, None):
        tracemalloc.start()
        seconds, fit = measure_once(partial(ps.solve_covering, points, radius, k, seed=SEED))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        hexagon_count = 1 / (1.5 * 3**0.5 * radius**2)
        values = f"{fit.coverage:.4f}", f"{hexagon_count:.0f}", f"{seconds:.1f}", f"{peak:.0f}"
        print_row(radius, k, len(fit.centers), *values)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_maximal_covering,
        benchmark_highs,
        benchmark_fewest_sites,
        benchmark_pcenter,
        benchmark_large,
    )
