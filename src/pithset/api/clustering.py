"""The clustering functions that minimize a sum of costs over point centers."""

from numpy.typing import ArrayLike

from pithset.api.pipeline import fit_data
from pithset.inputs.dataset import Data, MetricLike
from pithset.results.clustering import Clustering


def kmedian(
    data: Data,
    k: int | None = None,
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    outliers: float = 0.0,
    demand: ArrayLike | None = None,
    capacity: ArrayLike | None = None,
    min_load: ArrayLike | None = None,
    opening_cost: ArrayLike | None = None,
    unit_cost: float = 1.0,
    max_distance: float | None = None,
    service_level: float = 1.0,
    previous: Clustering | None = None,
    reassignment_cost: float = 0.0,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Clustering:
    """Choose k centers that minimize the weighted sum of distances to them.

    The objective is ``sum_i w_i min_c sum_j p_ij d(x_ij, c)``, where item i has weight w_i and lies
    at x_ij with probability p_ij. So an uncertain item is assigned to one center, and its cost is
    its expected distance to it. A certain point has one location, of probability 1.

    Parameters
    ----------
    data : array_like, sparse array, table, Uncertain, Weighted, Coreset, Matrix, Graph or Dask
        The items. Points have shape (n, d) or (n,).
    k : int, optional
        The number of centers, including the fixed ones. With `opening_cost`, None lets the search
        choose it.
    weights : array_like of shape (n,), optional
        A non-negative weight for each item. It multiplies any weight that `data` has.
    metric : str, callable, PairwiseMetric, Matrix or Graph, optional
        "euclidean", "manhattan", "cosine", "haversine" (from latitude and longitude in degrees to
        kilometers), "precomputed", a name of `scipy.spatial.distance`, or a function
        ``(A, B) -> distances`` of shape (len(A), len(B)). Under a `Matrix` or `Graph`, locations
        are row or vertex indices; a `Graph` with coordinates also takes points. The default is the
        metric of `data` if it has one, "haversine" for columns named as latitude and longitude,
        and otherwise "euclidean".
    candidates : array_like, optional
        The sites from which centers are chosen. By default, centers may lie anywhere under
        "euclidean", "manhattan", "cosine" and "haversine", on any site of a `Matrix` or `Graph`,
        and on the data's locations under any other metric.
    fixed : array_like, optional
        Centers that must be part of the solution. Without `previous`, they come first.
    outliers : float, default 0
        The fraction of the total weight that may be left unserved, in [0, 1).
    demand : float or array_like of shape (n,), optional
        What each item adds to the load of its center; by default, its weight. `weights` then scale
        only the cost. An uncertain item's demand is multiplied by its total probability. It cannot
        be combined with `outliers`.
    capacity, min_load : float or array_like, optional
        The maximum and the minimum load of an open center: one number, one per site, or one per
        center if the centers are free or all fixed. An item is never split between centers.
    opening_cost : float or array_like, optional
        The cost of each open center, fixed ones included: one number, or one per site.
    unit_cost : float, default 1
        The cost of one unit of weight over one unit of distance, in the currency of `opening_cost`
        and `reassignment_cost`.
    max_distance : float, optional
        The maximum distance from an item to its center, inclusive. For an uncertain item, it limits
        the expected distance.
    service_level : float, default 1
        The minimum fraction of the weight within `max_distance`, in (0, 1]. The rest is served too.
    previous : Clustering, optional
        An earlier fit. The search starts from its centers, and a center that stays keeps its label,
        if that is below the new number of centers. Items match by id or index, else by position.
    reassignment_cost : float, default 0
        The cost per unit of weight of an item whose center is not at the location of its center in
        `previous`. New items have no such cost.
    effort : int, default 1
        A factor on the search time. The cost is never above that of ``effort=1``.
    seed : int or None, default 0
        The random seed; None draws a new one. On one machine and version, the same seed gives the
        same result for any `n_jobs`.
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Returns
    -------
    Clustering
        The centers, with the labels, distances and cost of `data`.

    Raises
    ------
    InputError
        If an argument is invalid, or `data` is a `Coreset` that was built for a smaller `k`,
        another objective or more `outliers`.
    CapacityError
        If no assignment within `capacity` and `min_load` was found.
    UnreachableError
        If an item that must be served has no route to the centers, or no solution was found that
        meets `max_distance` and `service_level`.

    Warns
    -----
    FewCentersWarning
        If fewer than `k` centers are returned, because more would not lower the cost.

    See Also
    --------
    lower_bound : Certify how far a cost can be from the optimum.
    cost_curve : Compare several values of `k`.

    Notes
    -----
    The search is a heuristic, so the quality of the centers is empirical. The labels and the cost
    are computed on all of `data`, and are not estimates. `demand`, `capacity`, `min_load`,
    `opening_cost`, `max_distance` and `previous` are not available for Dask input.

    References
    ----------
    .. [1] C. Lammersen, M. Schmidt and C. Sohler, "Coresets for Probabilistic Clustering",
       talk, 2011.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.kmedian([0, 1, 2, 10, 11, 12, 500], 2, outliers=0.15)
    >>> sorted(fit.centers.round(1).ravel().tolist())
    [1.0, 11.0]
    >>> fit.unserved_count
    1
    """
    return fit_data(**locals())


def kmedoids(
    data: Data,
    k: int | None = None,
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    fixed: ArrayLike | None = None,
    outliers: float = 0.0,
    demand: ArrayLike | None = None,
    capacity: ArrayLike | None = None,
    min_load: ArrayLike | None = None,
    opening_cost: ArrayLike | None = None,
    unit_cost: float = 1.0,
    max_distance: float | None = None,
    service_level: float = 1.0,
    previous: Clustering | None = None,
    reassignment_cost: float = 0.0,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Clustering:
    """Solve k-median with the data's own locations as the candidate centers.

    No n-by-n distance matrix is built.

    Parameters
    ----------
    data, k, weights, metric, fixed, outliers, demand, capacity, min_load, effort, seed, n_jobs
        As in `kmedian`.
    opening_cost, unit_cost, max_distance, service_level, previous, reassignment_cost
        As in `kmedian`.

    Returns
    -------
    Clustering
        Its `center_indices` are rows of `data` or, for uncertain items, of their `locations`. Under
        a `Matrix` or `Graph`, they are site indices.

    Raises
    ------
    InputError, CapacityError, UnreachableError
        As in `kmedian`.

    Notes
    -----
    The quality of the centers is empirical; ``lower_bound(data, k, medoids=True)`` certifies it.
    For Dask input, the medoids are chosen among the items of a coreset.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.kmedoids([0, 1, 2, 10, 11, 12], 2)
    >>> sorted(fit.center_indices.tolist())
    [1, 4]
    """
    return fit_data(**locals(), medoids=True)


def kmeans(
    data: Data,
    k: int | None = None,
    *,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    candidates: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    outliers: float = 0.0,
    demand: ArrayLike | None = None,
    capacity: ArrayLike | None = None,
    min_load: ArrayLike | None = None,
    opening_cost: ArrayLike | None = None,
    unit_cost: float = 1.0,
    max_distance: float | None = None,
    service_level: float = 1.0,
    previous: Clustering | None = None,
    reassignment_cost: float = 0.0,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Clustering:
    """Choose k centers that minimize the weighted sum of squared Euclidean distances to them.

    Parameters
    ----------
    data, k, weights, candidates, fixed, outliers, demand, capacity, min_load, effort, seed, n_jobs
        As in `kmedian`.
    opening_cost, unit_cost, max_distance, service_level, previous, reassignment_cost
        As in `kmedian`.
    metric : {"euclidean"}, optional
        No other metric is supported.

    Returns
    -------
    Clustering
        Its `cost` is a sum of squared distances, but its `distances` are not squared.

    Raises
    ------
    InputError, CapacityError
        As in `kmedian`.

    Notes
    -----
    The search is a heuristic, so the quality of the centers is empirical. The cost of an uncertain
    item is its expected squared distance.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.kmeans([0, 4, 100, 104], 2)
    >>> sorted(fit.centers.round(3).ravel().tolist()), round(fit.cost, 3)
    ([2.0, 102.0], 16.0)
    """
    return fit_data(**locals(), objective="kmeans")
