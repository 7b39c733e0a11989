"""Opening costs beside HiGHS, service levels, and re-planning. BENCH_SEED shifts the seeds."""

import datasets
import numpy as np
from harness import check_target, measure_time, print_header, print_row, read_clock, run_benchmarks
from scipy import sparse
from scipy.optimize import milp
from workloads import SEED

import pithset as ps

HIGHS_TIMEOUT = 10  # Seconds.
HIGHS_INSTANCES = ("cap134", "capb", "Kcapmo1", "Kcapmq1", "ga250a-1", "ga250b-1")


def solve_standard_model(opening_costs, costs):
    """Return the best cost that HiGHS finds in time, or inf, and whether it is proved."""
    n, m = costs.shape
    assignments = sparse.hstack([sparse.kron(sparse.eye(n), np.ones((1, m))), np.zeros((n, m))])
    links = sparse.hstack([sparse.eye(n * m), -sparse.kron(np.ones((n, 1)), sparse.eye(m))])
    result = milp(
        np.append(costs, opening_costs),
        integrality=np.arange(n * m + m) >= n * m,
        bounds=(0, 1),
        constraints=[(assignments, 1, 1), (links, -np.inf, 0)],
        options={"time_limit": HIGHS_TIMEOUT, "mip_rel_gap": 0},
    )
    return np.inf if result.fun is None else result.fun, result.status == 0


def benchmark_uflp(data_directory):
    print_header("Uncapacitated facility location", "instance", "k", "seconds", "gap %", "bound %")
    gaps, times = [], []
    for name, opening_costs, costs, best in datasets.read_uflp_instances(data_directory):
        options = {"opening_cost": opening_costs, "seed": SEED}
        seconds, fit = measure_time(lambda: ps.kmedian(ps.Matrix(costs), **options), repeats=1)
        bound_gap = 100 * (1 - ps.lower_bound(ps.Matrix(costs), **options) / best)
        gaps.append(100 * (fit.cost / best - 1))
        times.append(seconds)
        print_row(name, len(fit.centers), f"{seconds:.3f}", f"{gaps[-1]:.4f}", f"{bound_gap:.2f}")
    check_target("mean gap in percent", np.mean(gaps), maximum=0.02)
    check_target("worst gap in percent", max(gaps), maximum=0.2)
    check_target("seconds for the slowest instance", max(times), maximum=HIGHS_TIMEOUT / 10)


def benchmark_highs(data_directory):
    print_header("HiGHS on the standard model", "instance", "seconds", "gap %", "is proved")
    for name, opening_costs, costs, best in datasets.read_uflp_instances(data_directory):
        if name in HIGHS_INSTANCES:
            start = read_clock()
            cost, is_proved = solve_standard_model(opening_costs, costs)
            seconds = read_clock() - start
            print_row(name, f"{seconds:.2f}", f"{100 * (cost / best - 1):.4f}", is_proved)


def benchmark_service_level(data_directory):
    print_header("Within 150 km", "problem", "level", "k", "achieved", "cost ratio", "seconds")
    towns, populations = datasets.read_country_towns(data_directory, "FR")
    sites = {"candidates": towns.loc[populations.nlargest(300).index], "opening_cost": 3e8}
    problems = {
        "free centers, k = 10": {"k": 10},
        "300 sites with opening costs": sites,
        "the same with capacities": sites | {"capacity": 0.2 * populations.sum()},
    }
    for name, options in problems.items():
        plain = None
        for level in (None, 0.93, 0.96):
            limit = {"max_distance": 150, "service_level": level} if level else {}
            seconds, fit = measure_time(
                lambda: ps.kmedian(towns, weights=populations, seed=SEED, **options, **limit), 1
            )
            plain = plain or fit
            achieved = np.average(fit.distances <= 150, weights=populations)
            ratio = fit.cost / plain.cost
            print_row(
                name, level, len(fit.centers), f"{achieved:.4f}", f"{ratio:.4f}", f"{seconds:.2f}"
            )


def benchmark_replanning(data_directory):
    print_header("Re-planning", "country", "k", "centers", "reassigned %", "service cost ratio")
    fractions, ratios = [], []
    rng = np.random.default_rng(SEED)
    for country in ("FR", "DE", "IT", "US", "BR", "PL"):
        towns, populations = datasets.read_country_towns(data_directory, country)
        is_kept = rng.random(len(towns)) > 0.03
        volumes = populations[is_kept] * rng.lognormal(0, 0.1, is_kept.sum())
        for k in (10, 40):
            for candidates in (None, towns.loc[populations.nlargest(300).index]):
                options = {"k": k, "candidates": candidates, "seed": SEED}
                previous = ps.kmedian(towns, weights=populations, **options)
                options |= {"data": towns[is_kept], "weights": volumes}
                fit = ps.kmedian(previous=previous, reassignment_cost=20, **options)
                fractions.append(100 * len(fit.compare_to(previous).reassigned) / is_kept.sum())
                ratios.append(fit.service_cost / ps.kmedian(**options).cost)
                kind = "free" if candidates is None else "300 sites"
                print_row(country, k, kind, f"{fractions[-1]:.2f}", f"{ratios[-1]:.4f}")
    check_target("percentage reassigned", max(fractions), maximum=1)
    check_target("service cost over a new fit's", max(ratios), maximum=1.01)


if __name__ == "__main__":
    run_benchmarks(benchmark_uflp, benchmark_highs, benchmark_service_level, benchmark_replanning)
