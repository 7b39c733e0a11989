"""Load limits, against published values and HiGHS on the standard model.

BENCH_SEED selects the seed of the searches, and the random problems. INSTANCES is a regular
expression for the published instances. HIGHS_TIMEOUT is HiGHS's minimum limit, and 0 skips it.
"""

import gzip
import os
import re
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from datasets import read_records
from harness import check_target, measure_time, print_header, print_row, read_clock, run_benchmarks
from scipy import sparse
from scipy.optimize import milp
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from workloads import generate_mixture

import pithset as ps

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from location_problems import (
    check_location_fit,
    compute_location_optimum,
    generate_location_problem,
)

SEED = int(os.environ.get("BENCH_SEED", "0"))
INSTANCES = os.environ.get("INSTANCES", "")
HIGHS_TIMEOUT = float(os.environ.get("HIGHS_TIMEOUT", "10"))
MAX_HIGHS_PAIRS = 300_000
MIN_SPEEDUP = 10


def compile_kernels():
    points = np.random.default_rng(0).random((5000, 2))
    ps.kmedoids(points, 4, demand=1, capacity=1260)
    ps.kmedoids(points[:300], 60, demand=1, capacity=5)
    ps.kmedian(ps.Matrix(cdist(points[:25], points[:9])), capacity=9, opening_cost=np.arange(9))


def read_instances(data_directory, kind):
    """Yield the record and the numbers of each selected instance."""
    directory = data_directory / "location" / kind
    for record in read_records(directory / "reference.csv"):
        if re.search(INSTANCES, record["instance"]):
            text = gzip.decompress((directory / f"{record['instance']}.txt.gz").read_bytes())
            yield record, np.array(text.translate(None, b"\0\x1a").split(), float)


def solve_standard_model(costs, demands, capacities, opening_costs, k, timeout):
    """Return HiGHS's result. There is a variable per client and site, and then one per site."""
    n, m = costs.shape
    sites = sparse.eye_array(m)
    matrix = sparse.block_array(
        [
            [sparse.kron(sparse.eye_array(n), np.ones((1, m))), None],
            [sparse.eye_array(n * m), -sparse.kron(np.ones((n, 1)), sites)],
            [sparse.kron(demands[None], sites), -sparse.diags_array(capacities * np.ones(m))],
            [None, np.ones((1, m))],
        ]
    )
    counts = [n, n * m + m, 1]
    bounds = np.repeat([1, -np.inf, k or 0], counts), np.repeat([1, 0, k or m], counts)
    return milp(
        np.append(costs, opening_costs * np.ones(m)),
        integrality=1,
        bounds=(0, 1),
        constraints=(matrix, *bounds),
        options={"time_limit": timeout},
    )


def compare_instances(title, instances, max_mean_gap, max_gap):
    """Print a row per instance, which has a record, a job, and any arguments of the model.

    HiGHS runs for at least `MIN_SPEEDUP` times as long as the job. It is too fast if it reaches the
    job's cost only under a limit above `HIGHS_TIMEOUT`.
    """
    compile_kernels()
    print_header(title, "instance", "gap, %", "seconds", "HiGHS: gap, %", "HiGHS: seconds")
    gaps, too_fast_count = [], 0
    for record, job, model in instances:
        start = read_clock()
        fit = job(seed=SEED)
        seconds = read_clock() - start
        assert (fit.loads <= fit.capacities).all()
        gaps.append(100 * (fit.cost / float(record["value"]) - 1))
        peer = "", ""
        if model and HIGHS_TIMEOUT:
            start = read_clock()
            cost = solve_standard_model(*model, max(HIGHS_TIMEOUT, MIN_SPEEDUP * seconds)).fun
            peer_seconds = read_clock() - start
            peer_gap = 100 * ((cost or np.inf) / float(record["value"]) - 1)
            peer = f"{peer_gap:.2f}", f"{peer_seconds:.1f}"
            if peer_gap <= gaps[-1] and MIN_SPEEDUP * seconds > HIGHS_TIMEOUT < peer_seconds:
                too_fast_count += (
                    solve_standard_model(*model, HIGHS_TIMEOUT).fun or np.inf
                ) > fit.cost
        print_row(record["instance"], f"{gaps[-1]:.2f}", f"{seconds:.2f}", *peer)
    check_target(f"{title}: mean gap of {len(gaps)}, %", np.mean(gaps), maximum=max_mean_gap)
    check_target(f"{title}: worst gap, %", max(gaps), maximum=max_gap)
    if HIGHS_TIMEOUT:
        check_target(f"{title}: speedups below {MIN_SPEEDUP}", too_fast_count, maximum=0)


def benchmark_cpmp(data_directory):
    """Capacitated p-median. The cost is the plain sum of distances."""

    def generate_instances():
        for record, values in read_instances(data_directory, "cpmp"):
            rows = values[2:].reshape(-1, 4)
            data, capacity, demands, k = rows[:, :2], rows[0, 2], rows[:, 3], int(values[1])
            costs = cdist(data, data) if len(data) ** 2 <= MAX_HIGHS_PAIRS else None
            if record["distance"] == "floor":
                data = ps.Matrix(costs := np.floor(costs))
            job = partial(ps.kmedoids, data, k, demand=demands, capacity=capacity)
            yield record, job, None if costs is None else (costs, demands, capacity, 0, k)

    compare_instances("Capacitated p-median", generate_instances(), 1, 3)


def benchmark_sscflp(data_directory):
    """Single-source capacitated facility location. A cost is for a client's whole demand."""

    def generate_instances():
        for record, values in read_instances(data_directory, "sscflp"):
            m, n = values[:2].astype(int)
            capacities, opening_costs = values[2 : 2 + 2 * m].reshape(m, 2).T
            demands, costs = np.split(values[2 + 2 * m :], [n])
            costs = costs.reshape(m, n).T
            options = {"demand": demands, "capacity": capacities, "opening_cost": opening_costs}
            job = partial(ps.kmedian, ps.Matrix(costs), **options)
            yield record, job, (costs, demands, capacities, opening_costs, None)

    compare_instances("Single-source facility location", generate_instances(), 0.5, 2)


def benchmark_small():
    """Random problems of up to 30 clients that combine the options."""
    gaps, rejected_count, unproved_count = [], 0, 0
    for seed in range(1000 * (SEED + 1), 1000 * (SEED + 1) + 200):
        problem = generate_location_problem(seed)
        optimum = compute_location_optimum(problem)
        try:
            check_location_fit(problem, fit := problem.solve())
            gaps.append(100 * (fit.cost / optimum - 1))
        except (ps.CapacityError, ps.UnreachableError) as error:
            rejected_count += optimum is not None
            unproved_count += not error.is_infeasible
    check_target("feasible problems rejected", rejected_count, maximum=0)
    check_target("errors without a proof", unproved_count, maximum=0)
    check_target(f"worst gap of {len(gaps)} feasible problems, %", max(gaps), maximum=1)


def benchmark_tight():
    """Free centers with little spare capacity."""
    points = generate_mixture(200_000, 2, 20)[0]
    weights = np.random.default_rng(0).lognormal(size=200_000)
    job = partial(ps.kmedian, points, 20, weights=weights)
    uncapacitated_seconds = measure_time(job)[0]
    for slack in (1.01, 1.2):
        capacity = slack * weights.sum() / 20
        seconds = measure_time(partial(job, capacity=capacity), repeats=1)[0]
        costs = [job(capacity=capacity, seed=seed).cost for seed in range(5)]
        spread = 100 * (max(costs) / min(costs) - 1)
        name = f"slack {slack}: time ratio ({seconds:.2f} s; costs of 5 seeds within {spread:.2f}%)"
        check_target(name, seconds / uncapacitated_seconds, maximum=30)


def measure_peak_bytes(job):
    tracemalloc.start()
    job()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def benchmark_scale():
    """A million clients and 1,000 candidates, of which about 120 open."""
    compile_kernels()
    rng = np.random.default_rng(SEED)
    sites, points = np.split(rng.permutation(generate_mixture(1_001_000, 2, 50)[0]), [1000])
    weights = rng.lognormal(size=len(points))
    plain = partial(ps.kmedian, points, weights=weights, candidates=sites)
    plain_seconds, fit = measure_time(partial(plain, 100), repeats=1)
    opening_costs = fit.cost / 200 * rng.uniform(0.7, 1.3, 1000)
    capacities = weights.sum() / 100 * rng.uniform(0.7, 1.3, 1000)
    job = partial(plain, opening_cost=opening_costs)
    opening_seconds, relaxed = measure_time(job, repeats=1)
    seconds, fit = measure_time(partial(job, capacity=capacities), repeats=1)
    print(
        f"\n{seconds:.2f} s, {len(fit.centers)} centers, cost ratio {fit.cost / relaxed.cost:.3f}"
    )
    check_target("time over the fit without capacities", seconds / opening_seconds, maximum=30)
    check_target("time over the plain fit with k = 100", seconds / plain_seconds, maximum=30)
    peak_bytes = measure_peak_bytes(partial(job, capacity=capacities))
    check_target("peak bytes per client", peak_bytes / len(points), maximum=400)


def benchmark_sparse():
    """200,000 clients with routes to their 12 nearest of 2,000 sites, of which 800 open."""
    rng = np.random.default_rng(SEED)
    distances, sites = KDTree(rng.random((2000, 2))).query(rng.random((200_000, 2)), 12)
    starts = 12 * np.arange(len(sites) + 1)
    matrix = ps.Matrix(sparse.csr_array((distances.ravel(), sites.ravel(), starts)))
    job = partial(ps.kmedian, matrix, 800, capacity=290)
    start = read_clock()
    peak_bytes = measure_peak_bytes(job)
    name = f"peak bytes per route ({read_clock() - start:.1f} s)"
    check_target(name, peak_bytes / distances.size, maximum=200)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small,
        benchmark_cpmp,
        benchmark_sscflp,
        benchmark_tight,
        benchmark_scale,
        benchmark_sparse,
    )
