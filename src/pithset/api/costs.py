"""The cost of given centers, and the medians of uncertain items."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pithset.inputs.dataset import Data, MetricLike, read_dataset
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import check_outliers
from pithset.inputs.sources import create_source
from pithset.objectives.kmedian import compute_item_medians
from pithset.results.assignment import Assigner
from pithset.results.source_passes import compute_source_costs, find_joint_cost
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool

_MEDIAN_STEP_COUNT = 300  # A generous limit, since here the medians are the final result.


def cost(
    data: Data,
    centers: ArrayLike | tuple[ArrayLike, ArrayLike],
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    objective: str = "kmedian",
    outliers: float = 0.0,
    n_jobs: int | None = None,
) -> float:
    """Compute the cost of serving `data` from given centers.

    Parameters
    ----------
    data, weights, metric, outliers, n_jobs
        As in `kmedian`.
    centers : array_like
        Coordinates of shape (k, d), or site indices under a `Matrix` or `Graph`. For "klines", a
        pair ``(points, directions)``, or the `centers` of a `LineFit`.
    objective : {"kmedian", "kmeans", "kcenter", "klines"}, default "kmedian"
        The cost function, as defined by the function of that name.

    Returns
    -------
    float
        The cost, or inf if an item that must be served has no route to the centers.

    Raises
    ------
    InputError
        If an argument is invalid, or `data` is a `Coreset` that was built for another objective or
        more `outliers`. The number of centers may exceed the coreset's `k`.

    Notes
    -----
    The cost is computed on all of `data`. For k-center on uncertain items, it is the exact cost of
    the best labels that a search finds.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.cost([0, 1, 5], [1])
    5.0
    >>> ps.cost([0, 1, 5], [1], objective="kmeans")
    17.0
    """
    data, metric = bind_metric(data, metric, _are_sparse_row_indices(centers, data))
    assigner = Assigner(metric, objective, centers, check_outliers(outliers, objective))
    source = create_source(data, weights)
    with use_thread_pool(n_jobs):
        if source.should_stream(find_joint_cost(source, objective)):
            return compute_source_costs(source, [assigner])[0]
        dataset = source.load_dataset(metric)
        if dataset.coreset is not None:
            # Any number of centers is allowed, so that the coreset's error can be measured.
            dataset.coreset.check_problem(dataset.coreset.k, objective, assigner.outliers)
        return assigner.compute_cost(dataset)


def _are_sparse_row_indices(centers: Any, data: Any) -> bool:
    """Return whether `centers` are row indices, as `kmedoids` returns them for sparse `data`."""
    if not hasattr(data, "tocsr") or hasattr(centers, "tocsr") or np.ndim(centers) != 1:
        return False
    are_integers = np.asarray(centers).dtype.kind in "iu"
    if are_integers and data.shape[-1] in (1, len(centers)):
        raise InputError(
            "centers may be row indices or coordinates; pass data[centers] for the former, or "
            "floats for the latter"
        )
    return are_integers


def medians(data: Data, *, metric: MetricLike = None, n_jobs: int | None = None) -> Array:
    """Compute the 1-median of each uncertain item: the point of minimum expected distance.

    Parameters
    ----------
    data : Uncertain
        The items.
    metric : {"euclidean", "manhattan", "haversine"}, optional
        The default is "euclidean".
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Returns
    -------
    ndarray of shape (n, d)
        One point per item. It is approximated by a bounded number of iterations.

    Raises
    ------
    InputError
        If `data` is invalid, or `metric` is a function, a `Matrix` or a `Graph`.

    Examples
    --------
    >>> import pithset as ps
    >>> items = ps.Uncertain.from_rows(["a", "a", "a"], [1, 2, 90], [0.2, 0.6, 0.2])
    >>> ps.medians(items).round(2).tolist()
    [[2.0]]
    """
    with use_thread_pool(n_jobs):
        dataset = read_dataset(data, None, metric)
        if not dataset.metric.has_free_centers:
            raise InputError(
                "medians requires a metric with free centers, such as 'euclidean'; "
                f"got metric={dataset.metric.name!r}"
            )
        return compute_item_medians(dataset.metric, dataset.items, _MEDIAN_STEP_COUNT)
