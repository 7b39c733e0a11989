"""Fit k lines."""

from typing import cast

from numpy.typing import ArrayLike

from pithset.api.pipeline import fit_data
from pithset.inputs.dataset import Data
from pithset.results.line_fit import LineFit


def klines(
    data: Data,
    k: int,
    *,
    weights: ArrayLike | None = None,
    outliers: float = 0.0,
    effort: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> LineFit:
    """Choose k lines that minimize the weighted sum of Euclidean distances to the nearest one.

    Parameters
    ----------
    data : array_like of shape (n, d), table, Weighted, Coreset or Dask collection
        Certain points, with d >= 2.
    k : int
        The number of lines.
    outliers : float, default 0
        The fraction of the total weight that may be left unserved. Set it to about the fraction
        that lies on no line.
    weights, effort, seed, n_jobs
        As in `kmedian`.

    Returns
    -------
    LineFit
        The lines, with the labels, distances and cost of `data`.

    Raises
    ------
    InputError
        If an argument is invalid, or the items are uncertain or have only one coordinate.

    Notes
    -----
    The search is a heuristic, so the quality of the lines is empirical. The labels and the cost
    are computed on all of `data`.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.klines([[0, 0], [3, 4], [6, 8]], 1)
    >>> abs(fit.directions).round(3).tolist()
    [[0.6, 0.8]]
    """
    return cast(LineFit, fit_data(**locals(), metric="euclidean", objective="klines"))
