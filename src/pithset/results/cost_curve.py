"""The result of `cost_curve`."""

from dataclasses import dataclass

from pithset import plotting
from pithset.runtime.aliases import Axes, Table
from pithset.runtime.kernels import Array
from pithset.search.cost_curve import find_knee


@dataclass(frozen=True, eq=False, repr=False)
class CostCurve:
    """The centers and the cost for each of several values of k, as returned by `cost_curve`.

    Attributes
    ----------
    ks : ndarray of shape (m,)
        The numbers of centers, in ascending order.
    costs : ndarray of shape (m,)
        The cost of each solution on the data. It is inf where no solution was found, because k
        centers were too few for the routes or the capacities.
    centers : list of ndarray or None
        The centers of each solution, or None where there is none.

    Examples
    --------
    >>> import pithset as ps
    >>> curve = ps.cost_curve([0, 1, 5], [1, 2], candidates=[0, 1, 5])
    >>> curve.ks.tolist(), curve.costs.tolist()
    ([1, 2], [5.0, 1.0])
    """

    ks: Array
    costs: Array
    centers: list[Array | None]

    @property
    def suggested(self) -> int | None:
        """A heuristic choice of k, where the curve flattens most; None if it has no knee."""
        return find_knee(self.ks, self.costs)

    def to_table(self) -> Table:
        """Return a table with one row per value of k.

        Returns
        -------
        pyarrow.Table
            The columns ``k`` and ``cost``.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.cost_curve([0, 1, 5], [1, 2], candidates=[0, 1, 5]).to_table().to_pydict()
        {'k': [1, 2], 'cost': [5.0, 1.0]}
        """
        import pyarrow as pa

        return pa.table({"k": self.ks, "cost": self.costs})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the cost against k, and mark the suggested k.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Raises
        ------
        ImportError
            If Matplotlib, the ``plot`` extra, is not installed.

        Examples
        --------
        >>> import pithset as ps
        >>> ax = ps.cost_curve([0, 1, 5], [1, 2], candidates=[0, 1, 5]).plot()
        """
        return plotting.plot_cost_curve(ax, self.ks, self.costs, self.suggested)

    def __repr__(self) -> str:
        return f"CostCurve(k from {self.ks[0]} to {self.ks[-1]}, suggested={self.suggested})"
