"""The result of `klines`."""

from typing import Self

import numpy as np

from pithset import plotting
from pithset.inputs.dataset import MetricLike
from pithset.results.clustering import Clustering
from pithset.results.fit_record import parse_fit_fields
from pithset.results.serialization import Record
from pithset.runtime.aliases import Axes
from pithset.runtime.kernels import Array


class LineFit(Clustering):
    """The lines of `klines`, and the assignment of the points to them.

    Attributes
    ----------
    centers : ndarray of shape (k, 2 * d)
        A point on each line, followed by its direction. See `points` and `directions`.
    labels, distances, service_cost, objective, columns, radius, is_coreset_cost
        As in `Clustering`.
    center_indices, ids, lower_bound, names, capacities, min_loads, snap_distances : None
        These do not apply to lines.
    opening_cost, reassignment_cost, max_distance, service_level
        These are 0 or None.

    Examples
    --------
    >>> import pithset as ps
    >>> fit = ps.klines([[1, 1], [2, 2], [5, 5]], 1)
    >>> sorted(fit.segments[0].round(3).tolist())
    [[1.0, 1.0], [5.0, 5.0]]
    """

    @property
    def points(self) -> Array:
        """A point on each line, of shape (k, d)."""
        return np.hsplit(self.centers, 2)[0]

    @property
    def directions(self) -> Array:
        """The unit direction of each line, of shape (k, d)."""
        return np.hsplit(self.centers, 2)[1]

    @property
    def extents(self) -> Array:
        """The range of each line that its points project onto, of shape (k, 2).

        A row has the minimum and maximum t in ``points + t * directions``, or zeros for a line that
        serves no weight.
        """
        assert self._spans is not None
        return np.where(np.isfinite(self._spans.ranges[:-1]), self._spans.ranges[:-1], 0.0)

    @property
    def segments(self) -> Array:
        """The coordinates of the two endpoints of each extent, of shape (k, 2, d)."""
        return np.asarray(self.points[:, None] + self.extents[..., None] * self.directions[:, None])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the segments, and a sample of the points colored by line.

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
        >>> ax = ps.klines([[1, 1], [2, 2], [5, 5]], 1).plot()
        """
        return plotting.plot_lines(ax, self.segments, self._preview, self.columns)

    def _get_center_columns(self) -> list[tuple[str, Array]]:
        starts, ends = self.segments.transpose(1, 0, 2)
        parts = {"start": starts, "end": ends, "direction": self.directions}
        axes = list(enumerate(self._get_axis_names(starts.shape[1])))
        return [(f"{key}_{name}", part[:, i]) for key, part in parts.items() for i, name in axes]

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        return cls(**parse_fit_fields(record, metric, has_spans=True))
