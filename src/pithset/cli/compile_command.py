"""The command `compile`, which fills the kernel cache by solving small problems."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pithset.api import clustering
from pithset.api.coresets import coreset
from pithset.api.covering import solve_covering
from pithset.api.kcenter import kcenter
from pithset.api.klines import klines
from pithset.api.lower_bound import lower_bound
from pithset.api.streams import Stream
from pithset.api.univariate import coreset1d
from pithset.cli.console import print_notice
from pithset.cli.reports import Report
from pithset.cli.settings import Settings
from pithset.data.uncertain import Uncertain
from pithset.metrics.graph import Graph
from pithset.metrics.matrix import Matrix
from pithset.storage.format_detection import TableOpener

# Large enough for a fit to sample its data, and for the two kinds of distance kernel.
_ROW_COUNT = 30_000
_DIMENSIONS = (2, 70)
_SMALL_ROW_COUNT = 300
_K = 4


def run_compile(settings: Settings, opener: TableOpener, report: Report) -> None:
    """Compile the kernels of the common problems, so that no later call has to wait for them."""
    start = time.monotonic()
    tasks = list(_list_tasks())
    for number, (description, solve) in enumerate(tasks, 1):
        print_notice(f"{number} of {len(tasks)}: {description}")
        solve()
    seconds = time.monotonic() - start
    report.add_entry(f"The kernels are ready, after {seconds:.0f} s.", seconds=seconds)


def _list_tasks() -> Iterator[tuple[str, Callable[[], object]]]:
    from scipy.sparse import eye_array

    rng = np.random.default_rng(0)
    for dimension in _DIMENSIONS:
        offsets = 10.0 * rng.integers(_K, size=(_ROW_COUNT, 1))
        for dtype in "float64", "float32":
            rows = (rng.normal(size=(_ROW_COUNT, dimension)) + offsets).astype(dtype)
            for solve in clustering.kmedian, clustering.kmeans, clustering.kmedoids:
                name = f"{solve.__name__} in {dimension} dimensions, {dtype}"
                yield name, partial(solve, rows, _K)
    points = rng.normal(size=(_ROW_COUNT, 2))
    few_points = points[:_SMALL_ROW_COUNT]
    items = Uncertain.from_draws(points.reshape(-1, 3, 2))
    solve_kmedian = partial(clustering.kmedian, k=_K)
    yield "manhattan", partial(solve_kmedian, points, metric="manhattan")
    yield "haversine", partial(solve_kmedian, points, metric="haversine", weights=points[:, 0] ** 2)
    yield "uncertain items", partial(solve_kmedian, items, metric="haversine")
    yield "outliers", partial(solve_kmedian, points, outliers=0.01)
    yield "capacities", partial(solve_kmedian, points, capacity=1.02 * _ROW_COUNT / _K)
    yield "matrices", partial(solve_kmedian, Matrix(rng.random((_SMALL_ROW_COUNT, 20))))
    yield "graphs", partial(solve_kmedian, Graph(eye_array(_SMALL_ROW_COUNT, k=1)))
    yield "kcenter", partial(kcenter, few_points, _K)
    yield "solve_covering", partial(solve_covering, few_points, 1.0, _K)
    yield "klines", partial(klines, points, _K)
    yield "lower_bound", partial(lower_bound, few_points, _K)
    yield "cells", lambda: coreset(points, _K, method="cells").estimate_cost(points[:_K])
    yield "coreset", partial(coreset, points, _K)
    yield "streams", lambda: Stream(_K).update(points).coreset()
    for family in "monotone", "convex", "concave":
        yield f"coreset1d, {family}", partial(coreset1d, points[:, 0], family)
