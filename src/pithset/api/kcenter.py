"""Minimize the maximum distance to k centers."""

from numpy.typing import ArrayLike

from pithset.api.pipeline import fit_data
from pithset.inputs.dataset import Data, MetricLike, check_exact_coordinates
from pithset.results.clustering import Clustering


def kcenter(
    data: Data,
    k: int,
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Clustering:
    """Choose k centers and labels that minimize the (expected) maximum distance.

    Parameters
    ----------
    data, k, metric, candidates, fixed, effort, seed, n_jobs
        As in `kmedian`, except that `data` must be in memory.
    weights : array_like of shape (n,), optional
        The number of independent copies of each item. For certain points, it only matters whether
        a weight is positive.

    Returns
    -------
    Clustering
        Its `cost` is exact for its labels, and its `lower_bound` is set.

    Raises
    ------
    InputError
        If an argument is invalid, or has integers that float64 cannot represent; or if `data` is a
        Dask collection, an inexact `Coreset` or the result of `Uncertain.flatten`.
    UnreachableError
        If an item has no route to the centers.

    Notes
    -----
    Uncertain items are taken to be independent. `lower_bound` is certified. For certain points,
    under a true metric and without `candidates`, the cost is at most twice that bound, up to
    rounding.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.kcenter([0, 2, 10, 14], 2, candidates=[1, 6, 12])
    >>> fit.cost, fit.lower_bound <= fit.cost
    (2.0, True)
    """
    fit = fit_data(**locals(), objective="kcenter")
    check_exact_coordinates(data=data, candidates=candidates, fixed=fixed)
    return fit
