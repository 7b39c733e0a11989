"""Fits on road networks, timed in single-source runs of SciPy's Dijkstra on the same network."""

import gzip
import tracemalloc

import numpy as np
from harness import check_target, measure_time, print_header, print_row, run_benchmarks
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

import pithset as ps

SEEDS = range(3)
# The maximum cost and the maximum time in Dijkstra runs, by network and k.
TARGETS = {("moscow", 20): (2.4385e9, 50), ("sydney", 200): (52_270, None)}


def read_moscow_arcs(directory):
    def read_pairs(name):
        return np.frombuffer(gzip.decompress((directory / name).read_bytes()), "<i4").reshape(-1, 2)

    coordinates = read_pairs("moscow.co.bin.gz").astype(float)
    ends = read_pairs("moscow.gr.bin.gz") - 1
    tails, heads = np.vstack([ends, ends[:, ::-1]]).T
    return tails, heads, np.linalg.norm(coordinates[tails] - coordinates[heads], axis=1)


def read_tntp_arcs(path):
    """Return the arcs of a TNTP file, without its zones, which no route may cross."""
    text = gzip.decompress(path.read_bytes()).decode()
    first_node = int(text.split("<FIRST THRU NODE>")[1].split()[0])
    rows = [line.split() for line in text.splitlines()]
    table = np.array([row[:4] for row in rows if row and row[0].isdigit()], float)
    table = table[table[:, :2].min(axis=1) >= first_node]
    return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 3]


def read_network(data_directory, name):
    """Return the adjacency of the largest strongly connected component, and its `Graph`."""
    directory = data_directory / "roads"
    is_directed = name != "moscow"
    tails, heads, lengths = (
        read_tntp_arcs(directory / f"{name}_net.tntp.gz")
        if is_directed
        else read_moscow_arcs(directory)
    )
    size = int(max(tails.max(), heads.max())) + 1
    order = np.argsort(lengths, kind="stable")  # Of parallel arcs, the shortest is kept.
    arcs = order[np.unique((tails * np.int64(size) + heads)[order], return_index=True)[1]]
    adjacency = csr_array((lengths[arcs], (tails[arcs], heads[arcs])), (size, size))
    labels = connected_components(adjacency, connection="strong")[1]
    vertices = np.flatnonzero(labels == np.bincount(labels).argmax())
    adjacency = adjacency[vertices][:, vertices]
    return adjacency, ps.Graph(adjacency, is_directed)


def measure_dijkstra(adjacency):
    return measure_time(lambda: dijkstra(adjacency, indices=0))[0]


def benchmark_vertices(data_directory):
    """Cluster all vertices. The parameters were set on the two cases that have a target."""
    cases = [*TARGETS, ("moscow", 200), ("chicago", 50), ("philadelphia", 10)]
    print_header("All vertices", "network", "k", "seconds", "Dijkstra runs", "cost by seed")
    checks = []
    for name, k in cases:
        adjacency, graph = read_network(data_directory, name)
        seconds, fit = measure_time(lambda: ps.kmedian(graph, k), 1)
        run_count = seconds / measure_dijkstra(adjacency)
        distances = dijkstra(adjacency.T, indices=fit.centers, min_only=True)
        np.testing.assert_allclose(fit.distances, distances)
        costs = [fit.cost, *(ps.kmedian(graph, k, seed=seed).cost for seed in SEEDS[1:])]
        cells = ", ".join(f"{cost:.5g}" for cost in costs)
        print_row(name, k, f"{seconds:.2f}", f"{run_count:.0f}", cells)
        max_cost, max_run_count = TARGETS.get((name, k), (None, None))
        checks += [(f"cost on {name}", fit.cost, max_cost)]
        checks += [(f"Dijkstra runs on {name}", run_count, max_run_count)]
    for name, value, maximum in checks:
        if maximum is not None:
            check_target(name, value, maximum)


def benchmark_candidates(data_directory):
    """Serve 20,000 weighted customers in Moscow from 100 candidates, with one search from each."""
    adjacency, graph = read_network(data_directory, "moscow")
    rng = np.random.default_rng(0)
    customers, sites = (rng.choice(graph.shape[0], count, False) for count in (20_000, 100))
    weights = rng.integers(1, 10, len(customers))
    options = {"data": customers, "weights": weights, "metric": graph, "candidates": sites}
    jobs = {
        "k = 10": lambda: ps.kmedian(k=10, **options),
        "capacities": lambda: ps.kmedian(k=10, capacity=weights.sum() / 9.5, **options),
        "opening costs": lambda: ps.kmedian(k=None, opening_cost=3e7, **options),
        "covering": lambda: ps.solve_covering(radius=8000, k=10, **options),
    }
    print_header("100 candidates", "case", "seconds", "Dijkstra runs per candidate")
    ratios = []
    for name, job in jobs.items():
        seconds = measure_time(job, 1)[0]
        ratios.append(seconds / measure_dijkstra(adjacency) / len(sites))
        print_row(name, f"{seconds:.2f}", f"{ratios[-1]:.2f}")
    check_target("Dijkstra runs per candidate", max(ratios), maximum=1)


def benchmark_memory(data_directory):
    """Measure the peak memory of a fit on Moscow."""
    graph = read_network(data_directory, "moscow")[1]
    ps.kmedian(graph, 20)  # Compiles the kernels.
    tracemalloc.start()
    ps.kmedian(graph, 20)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check_target("peak bytes per vertex", peak_bytes / graph.shape[0], maximum=1000)


if __name__ == "__main__":
    run_benchmarks(benchmark_vertices, benchmark_candidates, benchmark_memory)
