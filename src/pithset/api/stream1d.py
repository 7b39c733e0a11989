"""A certified univariate summary that is updated batch by batch, and can be merged."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset.api.base_stream import MAX_COUNT, BaseStream, has_no_rows
from pithset.coresets.merge_tree import MergeState, MergeTree
from pithset.coresets.value_reducer import LEAF_SIZE, ValuePart, ValueReducer
from pithset.data import checks
from pithset.inputs.dataset import MetricLike
from pithset.inputs.values import check_family, get_column_name, read_values
from pithset.results import serialization
from pithset.results.coreset1d import Coreset1D
from pithset.results.serialization import Record
from pithset.runtime.errors import InputError
from pithset.runtime.locks import get_lock
from pithset.runtime.threads import use_thread_pool

MIN_STREAM_EPS = 1e-5


class Stream1D(BaseStream[ValuePart]):
    """A summary of univariate data that is updated batch by batch.

    Parameters
    ----------
    family : str
        The functions whose sums are preserved, as in `coreset1d`.
    eps : float, default 0.01
        The maximum relative error, in [1e-5, 1).
    k, n_jobs
        As in `coreset1d`.

    Attributes
    ----------
    count : int
        The number of values seen, including those of weight 0.
    column : str or None
        The name of the first named column seen.

    Raises
    ------
    InputError
        If an argument is invalid.

    Notes
    -----
    The error is certified to be at most `eps` after any sequence of updates and merges. Threads may
    share a stream, and reading or saving it does not change it.

    Examples
    --------
    >>> import pithset as ps
    >>> stream = ps.Stream1D("convex", eps=0.01)
    >>> stream.update(range(1000)).update(range(1000, 2000)).coreset().error <= 0.01
    True
    """

    def __init__(
        self, family: str, eps: float = 0.01, *, k: int | None = None, n_jobs: int | None = None
    ) -> None:
        super().__init__(n_jobs)
        self.family = family
        self.k = check_family(family, k)
        self.eps = checks.check_fraction(eps, "eps")
        if self.eps < MIN_STREAM_EPS:
            raise InputError(
                f"a stream requires an eps of at least {MIN_STREAM_EPS:g}; got eps={eps}"
            )
        self.column: str | None = None

    def update(self, values: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Add a batch of values. If this raises or is interrupted, no partial batch is added.

        Parameters
        ----------
        values : float, array_like of shape (n,) or Weighted
            The values, which the stream neither modifies nor references afterward.
        weights : array_like of shape (n,), optional
            A non-negative weight for each value.

        Returns
        -------
        Stream1D
            This stream.

        Raises
        ------
        InputError
            If an argument is invalid, or has a number that float64 cannot represent.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.Stream1D("convex").update([1, 2, 3]).update(4).count
        4
        """
        if has_no_rows(values):
            return self
        points, point_weights = read_values(
            [values] if np.isscalar(values) else values, weights, allow_all_zero=True
        )
        value_count = len(points)
        if point_weights is not None:
            points = points[point_weights > 0]
            point_weights = point_weights[point_weights > 0]
        parts = []
        for start in range(0, len(points), LEAF_SIZE):
            rows = slice(start, start + LEAF_SIZE)
            # A full leaf is reduced at once. A smaller one is buffered, so it must be a copy.
            leaf_points = points[rows] if rows.stop <= len(points) else points[rows].copy()
            leaf_weights = None if point_weights is None else point_weights[rows]
            value_range = (float(leaf_points.min()), float(leaf_points.max()))
            parts.append(ValuePart(leaf_points, leaf_weights, 0.0, value_range))
        with get_lock(self):
            vars(self).update(
                _tree=self._extend_tree(self._part_reducer, parts),
                count=self.count + value_count,
                column=self.column or get_column_name(values),
            )
        return self

    def coreset(self, size: int | None = None) -> Coreset1D:
        """Return a summary of all values seen so far.

        Parameters
        ----------
        size : int, optional
            The maximum number of points. The error is then the smallest found, which may exceed
            `eps`.

        Returns
        -------
        Coreset1D
            The weighted points and their certified `error`.

        Raises
        ------
        InputError
            If the stream is empty, or `size` is invalid.

        Examples
        --------
        >>> import pithset as ps
        >>> len(ps.Stream1D("convex").update(range(1000)).coreset(size=20)) <= 20
        True
        """
        size = None if size is None else checks.check_integer(size, "size")
        snapshot = self.compacted()
        with use_thread_pool(self.n_jobs):
            part = self._part_reducer.shrink_part(snapshot._join_levels(), self.eps, size)
        summary = Coreset1D._from_part(part, self.family, self.k, snapshot.column)
        return replace(summary, _merge_state=MergeState(eps=0.0 if size else self.eps))

    @property
    def _part_reducer(self) -> ValueReducer:
        return ValueReducer(self.family, self.eps, self.k)

    def _get_merge_traits(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("family", "eps", "k", "column")}

    def _adopt_schema(self, other: Self) -> None:
        self.column = self.column or other.column

    def _build_record(self) -> Record:
        stream = self.compacted()
        return {
            "kind": "stream1d",
            "family": stream.family,
            "eps": stream.eps,
            "k": stream.k,
            "count": stream.count,
            "column": stream.column,
            "levels": serialization.encode_value_levels(stream._tree.levels),
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        stream = cls(record["family"], record["eps"], k=record["k"])
        stream.count = checks.check_integer(record["count"], "count", 0, MAX_COUNT)
        stream.column = serialization.parse_text(record["column"])
        stream._tree = MergeTree(serialization.parse_value_levels(record["levels"]))
        return stream

    def __repr__(self) -> str:
        return f"Stream1D({self.family}, eps={self.eps:g}, {self.count:,} values seen)"
