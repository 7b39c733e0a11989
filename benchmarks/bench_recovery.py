"""Recovery of planted, well-separated clusters, over random shapes and scales."""

from harness import check_target, print_header, print_row, run_benchmarks
from workloads import generate_separated_clusters

import pithset as ps

RUN_COUNT = 200


def benchmark_planted_clusters():
    """Check that no fit costs much more than the planted centers."""
    print_header(
        f"Cost over the planted centers', {RUN_COUNT} inputs", "objective", "worst", "its input"
    )
    for solver in (ps.kmedian, ps.kmeans):
        results = []
        for seed in range(RUN_COUNT):
            points, planted, description = generate_separated_clusters(seed)
            fit = solver(points, len(planted), seed=seed)
            ratio = fit.cost / ps.cost(points, planted, objective=fit.objective)
            results.append((ratio, description))
        worst_ratio, description = max(results)
        print_row(solver.__name__, f"{worst_ratio:.4f}", description)
        check_target(f"{solver.__name__}: worst cost over planted", worst_ratio, maximum=1.01)


if __name__ == "__main__":
    run_benchmarks(benchmark_planted_clusters)
