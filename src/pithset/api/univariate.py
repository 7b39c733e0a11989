"""Summaries of univariate data that preserve the sum of every function in a family."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.pipeline import summarize_source
from pithset.api.stream1d import Stream1D
from pithset.coresets.merge_tree import MergeState
from pithset.data import checks
from pithset.data.frames import is_lazy
from pithset.inputs.sources import create_source
from pithset.inputs.values import check_family, check_interval, get_column_name, read_values
from pithset.results.coreset1d import Coreset1D
from pithset.runtime.errors import InputError
from pithset.runtime.threads import use_thread_pool
from pithset.univariate import construction, har_peled
from pithset.univariate.certificate import WorstCase, compare_values
from pithset.univariate.rays import Interval
from pithset.univariate.values import SortedValues, locate_points

_DEFAULT_EPS = 0.01


def coreset1d(
    values: ArrayLike,
    family: str,
    *,
    eps: float | None = None,
    size: int | None = None,
    weights: ArrayLike | None = None,
    k: int | None = None,
    interval: Interval | None = None,
    method: str = "minimal",
    n_jobs: int | None = None,
) -> Coreset1D:
    """Summarize univariate data so that the sum of every function in a family is preserved.

    For every f in `family`, the weighted sum of f over the summary has a relative error of at most
    the result's `error`.

    Parameters
    ----------
    values : array_like of shape (n,), Weighted or Dask collection
        The data.
    family : str
        Functions that are non-negative on `interval` and "linear", "increasing", "decreasing",
        "monotone" (either of these, or first decreasing and then increasing), "convex",
        "increasing-convex", "concave" or "unimodal" (which keeps every value). "centers" and
        "lines" are the distances to the nearest of `k` weighted centers, or of `k` lines.
    eps : float, optional
        The maximum error, in (0, 1); by default 0.01.
    size : int, optional
        The maximum number of points, in place of `eps`. The error is then the smallest found.
    weights : array_like of shape (n,), optional
        A non-negative weight for each value.
    k : int, optional
        From 1 to 100. Required for "centers" and "lines", and invalid for other families.
    interval : (float, float), optional
        The domain of the functions, which must contain the values; by default their range.
    method : {"minimal", "har-peled"}, default "minimal"
        "har-peled" uses the much larger constructions of [1]_. It does not accept `size` or Dask
        input.
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Returns
    -------
    Coreset1D
        The weighted points and their `error`.

    Raises
    ------
    InputError
        If an argument is invalid, or has a number that float64 cannot represent.

    See Also
    --------
    Stream1D : Build a summary batch by batch.

    Notes
    -----
    The error is certified: it is computed for the returned summary, and rounded up.

    References
    ----------
    .. [1] S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006.

    Examples
    --------
    >>> import numpy as np
    >>> import pithset as ps
    >>> summary = ps.coreset1d(np.arange(10_000), "convex", eps=0.01)
    >>> len(summary) < 500, summary.error <= 0.01
    (True, True)
    """
    k = check_family(family, k)
    is_published = checks.check_choice(method, "method", ("minimal", "har-peled")) == "har-peled"
    size, eps = checks.check_size_options(size, eps)
    if size is not None and is_published:
        raise InputError(f"method='har-peled' does not accept size; got size={size}")
    eps = eps or _DEFAULT_EPS
    if is_lazy(values) and weights is not None and not is_lazy(weights):
        # Dask would round large integers silently.
        weights = checks.check_exact_numbers(weights, "weights")
    source = create_source(values, weights)
    if source.should_stream("method='har-peled'" if is_published else None):
        stream_eps = eps if size is None else _choose_stream_eps(size, k)
        empty_stream = Stream1D(family, stream_eps, k=k, n_jobs=source.n_jobs)
        summary = summarize_source(source, empty_stream).coreset(size)
        return replace(summary, interval=check_interval(interval, summary.interval))
    with use_thread_pool(n_jobs):
        batch = source.load_batch()
        samples, sample_weights = read_values(batch.data, batch.weights)
        data = SortedValues.from_samples(samples, sample_weights)
        interval = check_interval(interval, data.value_range)
        if is_published:
            result = har_peled.summarize_values(data, family, k, interval, eps)
        else:
            result = construction.summarize_values(data, family, k, interval, eps, size)
        is_centroid = is_published and family == "linear"  # A centroid is not an input value.
        indices = None if is_centroid else locate_points(result.points, samples, sample_weights)
    return Coreset1D(
        result.points,
        result.weights,
        indices,
        result.error,
        family,
        interval,
        k,
        get_column_name(batch.data),
        _merge_state=MergeState(eps=0.0 if size else eps),
    )


def _choose_stream_eps(size: int, k: int | None) -> float:
    """Return an eps well below the error that a summary of `size` points can reach."""
    return float(np.clip(10 * (k or 1) ** 2 / size**1.5, 1e-4, 0.05))


def worst_case(
    values: ArrayLike,
    points: ArrayLike,
    point_weights: ArrayLike,
    family: str,
    *,
    weights: ArrayLike | None = None,
    interval: Interval | None = None,
) -> WorstCase:
    """Find the function in a family for which a summary has the largest relative error.

    Parameters
    ----------
    values : array_like of shape (n,) or Weighted
        The data.
    points, point_weights : array_like of shape (m,)
        The summary, from any source.
    family : str
        A family of `coreset1d`, other than "centers" and "lines".
    weights : array_like of shape (n,), optional
        A non-negative weight for each of `values`.
    interval : (float, float), optional
        The domain of the functions; by default the range of `values` and `points` together.

    Returns
    -------
    WorstCase
        The `error`, and a `function` that attains it.

    Raises
    ------
    InputError
        If an argument is invalid, or has a number that float64 cannot represent.

    Notes
    -----
    The maximum is taken over the whole family. For N values and points in all, rounding changes
    `error` by at most ``(1 + error) * (4 * N + 32) * 2**-53``.

    Examples
    --------
    >>> import pithset as ps
    >>> round(ps.worst_case([1, 2, 3, 4], [2, 4], [2, 2], "increasing").error, 6)
    1.0
    """
    if family in construction.FAMILIES_WITH_K:
        raise InputError(
            f"there is no exact check for family={family!r}; use the error that coreset1d certifies"
        )
    checks.check_choice(family, "family", construction.EXACTLY_CHECKED_FAMILIES)
    with use_thread_pool(None):
        data = SortedValues.from_samples(*read_values(values, weights))
        summary = SortedValues.from_samples(
            *read_values(points, point_weights, "points", "point_weights")
        )
        value_range = (
            min(data.value_range[0], summary.value_range[0]),
            max(data.value_range[1], summary.value_range[1]),
        )
        return compare_values(data, summary, family, check_interval(interval, value_range))


def worst_error(
    values: ArrayLike,
    points: ArrayLike,
    point_weights: ArrayLike,
    family: str,
    *,
    weights: ArrayLike | None = None,
    interval: Interval | None = None,
) -> float:
    """Compute the largest relative error of a summary over a family of functions.

    Parameters
    ----------
    values, points, point_weights, family, weights, interval
        As in `worst_case`.

    Returns
    -------
    float
        The `error` of `worst_case`.

    Raises
    ------
    InputError
        As in `worst_case`.

    Examples
    --------
    The mean preserves the sum of every linear function, but not of every convex one.

    >>> import pithset as ps
    >>> round(ps.worst_error([0, 2], [1], [2], "linear"), 6)
    0.0
    >>> round(ps.worst_error([0, 2], [1], [2], "convex"), 6)
    1.0
    """
    case = worst_case(values, points, point_weights, family, weights=weights, interval=interval)
    return case.error
