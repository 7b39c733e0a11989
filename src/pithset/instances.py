"""Har-Peled's lower-bound instances: values for which every summary or partition is large."""

import numpy as np

from pithset.data import checks
from pithset.runtime.kernels import Array

__all__ = ["concave", "safe", "unimodal", "weighted_centers"]

_MAX_EXPONENT = 480  # 4^-480 = 2^-960, which leaves a margin above underflow.


def unimodal(n: int) -> Array:
    """Return `n` values that a summary for unimodal functions must all keep.

    Parameters
    ----------
    n : int
        The number of values, at least 1.

    Returns
    -------
    ndarray of shape (n,)
        The values 0, 1, ..., n - 1.

    Raises
    ------
    InputError
        If `n` is not a positive integer.

    Notes
    -----
    Any distinct values have this property, because the indicator of one value is unimodal.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Lemma 3.4.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.instances.unimodal(4)
    array([0., 1., 2., 3.])
    """
    return np.arange(float(checks.check_integer(n, "n")))


def concave(n: int) -> Array:
    """Return `n` values that need a large summary for concave functions on [0, 1].

    Parameters
    ----------
    n : int
        The number of values, from 1 to 480. The limit prevents underflow.

    Returns
    -------
    ndarray of shape (n,)
        The values 4^-i for i from 1 to n, in descending order.

    Raises
    ------
    InputError
        If `n` is not an integer from 1 to 480.

    Notes
    -----
    A summary with relative error eps needs on the order of log(eps n) / eps points. The paper
    uses a smaller ratio than 1/4, which underflows float64 at the fourth value.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Lemma 3.9.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.instances.concave(3).tolist()
    [0.25, 0.0625, 0.015625]
    """
    return np.asarray(0.25 ** np.arange(1, checks.check_integer(n, "n", maximum=_MAX_EXPONENT) + 1))


def safe(n: int) -> Array:
    """Return `n` values whose safe partitions all have many cells.

    Parameters
    ----------
    n : int
        The number of values, from 1 to 480. The limit prevents underflow.

    Returns
    -------
    ndarray of shape (n,)
        The values -4^-i for i from 1 to n, in ascending order.

    Raises
    ------
    InputError
        If `n` is not an integer from 1 to 480.

    Notes
    -----
    An eps-safe partition, as `partitions.safe` builds, needs on the order of log(eps n) / eps
    cells.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Lemma 4.3.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.instances.safe(3).tolist()
    [-0.25, -0.0625, -0.015625]
    """
    return -concave(n)


def weighted_centers(k: int) -> Array:
    """Return 2^k values that a summary for `k` weighted centers must all keep.

    Parameters
    ----------
    k : int
        The number of centers, from 1 to 5. Beyond that, float64 cannot keep the values distinct.

    Returns
    -------
    ndarray of shape (2**k,)
        Ascending values from 0 to 1.

    Raises
    ------
    InputError
        If `k` is not an integer from 1 to 5.

    Notes
    -----
    The claim holds for a relative error of at most 1/2. The instance for k consists of two small,
    distant copies of the instance for k - 1.

    References
    ----------
    S. Har-Peled, "Coresets for Discrete Integration and Clustering", 2006, Theorem 5.4.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.instances.weighted_centers(2).round(3).tolist()
    [0.0, 0.008, 0.992, 1.0]
    """
    separation = 32 * 2 ** checks.check_integer(k, "k", maximum=5)
    values = np.array([0.0, 1.0])
    for _ in range(k - 1):
        values = np.append(values, values + separation * values[-1])
    return np.asarray(values / values[-1])
