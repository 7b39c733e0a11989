"""Har-Peled's partitions of univariate data, on which his summaries are built."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pithset.data import checks
from pithset.inputs.values import check_interval, read_values
from pithset.runtime.kernels import Array
from pithset.univariate import partitions
from pithset.univariate.values import SortedValues

__all__ = ["exponential", "safe", "secure"]


def exponential(values: ArrayLike, eps: float) -> list[Array]:
    """Partition `values` into cells that grow geometrically from both ends to the median.

    Parameters
    ----------
    values : array_like of shape (n,)
        Finite values, in any order.
    eps : float
        The accuracy, strictly between 0 and 1. A smaller `eps` gives more cells.

    Returns
    -------
    list of ndarray
        The cells in ascending order of value, each as an array of indices into `values`.

    Raises
    ------
    InputError
        If `values` is empty, not univariate or not finite, or if `eps` is out of range.

    Notes
    -----
    The construction is deterministic. Each cell has at most eps / 4 times as many points as lie
    on either side of it, so one point per cell summarizes monotone functions. Unlike in the
    paper, the median forms its own cell.

    Equal values stay together, and a cell with one distinct value is exempt from this condition.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Lemma 3.2.

    Examples
    --------
    >>> import pithset as ps
    >>> cells = ps.partitions.exponential(range(1000), eps=0.5)
    >>> len(cells), sum(len(cell) for cell in cells)
    (159, 1000)
    """
    return _partition_values(
        values, eps, lambda data, eps: partitions.build_exponential_partition(data.w, eps)
    )


def safe(values: ArrayLike, eps: float) -> list[Array]:
    """Partition `values` so that each cell is small relative to the points far from it.

    Parameters
    ----------
    values : array_like of shape (n,)
        Finite values, in any order.
    eps : float
        The accuracy, strictly between 0 and 1. A smaller `eps` gives more cells.

    Returns
    -------
    list of ndarray
        The cells in ascending order of value, each as an array of indices into `values`.

    Raises
    ------
    InputError
        If `values` is empty, not univariate or not finite, or if `eps` is out of range.

    Notes
    -----
    The construction is deterministic. Enlarge a cell's range threefold about its midpoint. The
    cells entirely outside that interval hold at least 1 / eps times as many points as the cell.

    Equal values stay together, and a cell with one distinct value is exempt from this condition.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Lemma 4.3.

    Examples
    --------
    >>> import pithset as ps
    >>> cells = ps.partitions.safe(range(1000), eps=0.5)
    >>> len(cells), sum(len(cell) for cell in cells)
    (68, 1000)
    """
    return _partition_values(
        values, eps, lambda data, eps: partitions.build_safe_partition(data.x, data.w, eps)
    )


def secure(
    values: ArrayLike, eps: float, interval: tuple[float, float] | None = None
) -> list[Array]:
    """Partition `values` as `safe` does, but count only distant points in a security zone.

    Parameters
    ----------
    values : array_like of shape (n,)
        Finite values, in any order.
    eps : float
        The accuracy, strictly between 0 and 1. A smaller `eps` gives more cells.
    interval : (float, float), optional
        An interval that contains all the values. The default is their range.

    Returns
    -------
    list of ndarray
        The cells in ascending order of value, each as an array of indices into `values`.

    Raises
    ------
    InputError
        If `values` is empty, not univariate or not finite, if `eps` is out of range, or if
        `interval` does not contain the values.

    Notes
    -----
    The construction is deterministic. A cell's security zone extends halfway from the cell to each
    end of `interval`. The condition of `safe` holds when only the cells in that zone are counted.

    Equal values stay together, and a cell with one distinct value is exempt from this condition.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Theorem 4.6.

    Examples
    --------
    >>> import pithset as ps
    >>> cells = ps.partitions.secure(range(1000), eps=0.5)
    >>> len(cells), sum(len(cell) for cell in cells)
    (216, 1000)
    """

    def find_starts(data: SortedValues, eps: float) -> Array:
        ends = check_interval(interval, data.value_range)
        return partitions.build_secure_partition(data.x, data.w, eps, ends)

    return _partition_values(values, eps, find_starts)


def _partition_values(
    values: ArrayLike, eps: float, find_starts: Callable[[SortedValues, float], Array]
) -> list[Array]:
    """Validate the input, and convert the cells' starts among distinct values to input indices."""
    samples = read_values(values, None)[0]
    data = SortedValues.from_samples(samples)
    starts = find_starts(data, checks.check_fraction(eps, "eps"))
    order = np.argsort(samples, kind="stable")
    return np.split(order, np.searchsorted(samples[order], data.x[starts[1:]]))
