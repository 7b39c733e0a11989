"""The public containers for weighted points and for uncertain items."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.frames import get_index, is_lazy
from pithset.data.groups import sort_by_label
from pithset.data.items import Items
from pithset.data.labels import align_series, factorize_ids
from pithset.data.point_tables import find_table_labels, read_points
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

# A probability rounded to two decimals, such as 0.17, has an error of up to 0.005.
_ROUNDING_PER_ROW = 0.005
_MAX_ROUNDING = 0.02
_SUM_TOLERANCE = 1e-12  # Covers the floating-point error of a sum of probabilities.


@dataclass(frozen=True, eq=False, repr=False)
class Weighted:
    """Points with weights, accepted wherever `data` is.

    Parameters
    ----------
    data : ndarray of shape (n, d) or (n,)
        The points. They are not copied.
    weights : array_like of shape (n,)
        The finite, non-negative weight of each point. At least one must be positive.
    columns : tuple of str, optional
        The names of the columns of `data`.

    Raises
    ------
    InputError
        If `weights` has the wrong shape or an invalid value.

    Examples
    --------
    >>> import numpy as np
    >>> import pithset as ps
    >>> points = ps.Weighted(np.array([0.0, 1.0, 10.0]), [1, 1, 5])
    >>> points
    Weighted(3 points, total weight 7)
    >>> ps.kmedian(points, k=1).centers.tolist()
    [[10.0]]
    """

    data: Array
    weights: Array
    columns: Columns | None = None
    _is_flattened: bool = field(kw_only=True, default=False)

    def __post_init__(self) -> None:
        # Kernels do not validate weights. A broadcast value needs to be checked only once.
        labels = self.data.ids if isinstance(self.data, Uncertain) else get_index(self.data)
        label_columns = () if get_index(self.weights) is None else find_table_labels(self.data)
        weights = align_series(self.weights, labels, "weights", label_columns)
        weights = checks.check_float_array(weights, "weights")
        if hasattr(self.data, "tocsr"):
            raise InputError("Weighted requires dense data; pass sparse data with weights= instead")
        count = len(self.data)
        if weights.strides == (0,) and len(weights) == count > 0:
            weight = checks.check_non_negative_array(weights[:1], 1, "weights")
            weights = np.broadcast_to(weight, count)
        else:
            weights = checks.check_non_negative_array(weights, count, "weights")
        object.__setattr__(self, "weights", weights)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"Weighted({len(self):,} points, total weight {self.weights.sum():g})"


@dataclass(frozen=True, eq=False)
class LazyUncertain:
    """Uncertain items in the columns of a Dask DataFrame."""

    ids: Any
    locations: Any
    probabilities: Any
    normalize: bool

    npartitions = None  # With `__dask_graph__`, this marks the object as lazy for `is_lazy`.

    def __dask_graph__(self) -> None:
        """Return None, which Dask interprets as having no graph."""


@dataclass(frozen=True, eq=False, repr=False)
class Uncertain:
    """Items that are each a discrete probability distribution over locations.

    Create them with `from_rows` or `from_draws`, and pass them as `data`. An item is assigned to
    one center as a whole, and its cost is its expected cost at that center.

    Attributes
    ----------
    ids : ndarray of shape (n,)
        The id of each item.
    columns : tuple of str or None
        The names of the columns of `locations`, if they came from a table.
    locations : ndarray of shape (rows, d)
        The possible locations of all items.
    probabilities : ndarray of shape (rows,)
        The probability of each location.
    starts : ndarray of shape (n + 1,)
        Item i has the rows `starts[i]:starts[i + 1]` of `locations` and `probabilities`.
    masses : ndarray of shape (n,)
        The probability that each item exists.

    References
    ----------
    .. [1] C. Lammersen, M. Schmidt and C. Sohler, "Coresets for Probabilistic Clustering",
       talk, 2011.

    Examples
    --------
    >>> import pithset as ps
    >>> items = ps.Uncertain.from_rows(["a", "a", "b"], [0, 2, 9], [0.5, 0.5, 0.25])
    >>> items
    Uncertain(2 items, 3 locations, d=1)
    >>> items.masses.tolist()
    [1.0, 0.25]
    """

    _items: Items
    ids: Array
    columns: Columns | None = None

    @classmethod
    def from_rows(
        cls,
        ids: ArrayLike,
        locations: ArrayLike,
        probabilities: ArrayLike | None = None,
        normalize: bool = False,
    ) -> Uncertain:
        """Create items from a table that has one row per possible location.

        Parameters
        ----------
        ids : array_like of shape (rows,)
            The item of each row, as all strings or all numbers. The rows of an item need not
            be adjacent. Items are ordered by the first appearance of their ids.
        locations : array_like of shape (rows, d) or (rows,)
            The location of each row.
        probabilities : array_like of shape (rows,), optional
            The probability of each row. If an item's sum is below 1, it is the probability
            that the item exists. By default, an item's rows are equally likely.
        normalize : bool, default False
            Whether to scale each item's probabilities to sum to 1.

        Returns
        -------
        Uncertain
            The items. If the arguments are columns of a Dask DataFrame, the result is a lazy
            placeholder that can only be passed as `data`.

        Raises
        ------
        InputError
            If the lengths differ, an id is missing, a location is not finite, or a probability
            is negative. Without `normalize`, also if an item's sum exceeds 1 by more than
            rounding (0.005 per row, and at most 0.02). With it, also if an item's sum is 0.

        Examples
        --------
        >>> import pithset as ps
        >>> items = ps.Uncertain.from_rows(["a", "b", "a"], [0, 9, 2], [3, 5, 1], normalize=True)
        >>> items.ids.tolist(), items.probabilities.tolist()
        (['a', 'b'], [0.75, 0.25, 1.0])
        """
        if is_lazy(locations):
            return cast(Uncertain, LazyUncertain(ids, locations, probabilities, normalize))
        rows, columns, _, index, _ = read_points(locations, "locations", is_geographic=False)
        index = get_index(ids) if index is None else index
        unique_ids, item_indices = factorize_ids(align_series(ids, index, "ids"), len(rows))
        probabilities = align_series(probabilities, index, "probabilities")
        if probabilities is None:
            row_probabilities = np.ones(len(rows))
        else:
            row_probabilities = checks.check_non_negative_array(
                probabilities, len(rows), "probabilities", "row"
            )
        sums = np.bincount(item_indices, row_probabilities)
        if probabilities is not None:
            _check_probability_sums(sums, np.bincount(item_indices), unique_ids, normalize)
        masses = np.ones(len(unique_ids)) if normalize else np.minimum(sums, 1.0)
        # Rows of probability 0 are dropped, unless that would leave their item empty.
        is_absent = (sums == 0)[item_indices]
        order, starts = sort_by_label(
            np.where((row_probabilities > 0) | is_absent, item_indices, -1), len(unique_ids)
        )
        _check_location_count(np.diff(starts).max())
        row_probabilities = (row_probabilities + is_absent)[order]
        totals = np.add.reduceat(row_probabilities, starts[:-1])
        conditional = row_probabilities / np.repeat(totals, np.diff(starts))
        items = Items(rows.take(order, axis=0), masses, starts, conditional)
        return cls(items, unique_ids, columns)

    @classmethod
    def from_draws(cls, draws: ArrayLike) -> Uncertain:
        """Create items from equally likely draws, such as samples from a posterior.

        Parameters
        ----------
        draws : array_like of shape (items, draws, d) or (items, draws)
            The locations of each item. A C-order float array is not copied, so do not modify
            it while the items are in use.

        Returns
        -------
        Uncertain
            The items, with ids from 0 and masses of 1.

        Raises
        ------
        InputError
            If `draws` is empty, has another shape, or contains a value that is not finite.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.Uncertain.from_draws([[0, 1, 2], [7, 8, 9]])
        Uncertain(2 items, 6 locations, d=1)
        """
        array = checks.check_float_array(draws, "draws")
        if array.ndim not in (2, 3) or array.size == 0:
            raise InputError(f"draws must have shape (items, draws, d); got shape {array.shape}")
        item_count, draw_count = array.shape[:2]
        _check_location_count(draw_count)
        try:
            rows = checks.check_points(array.reshape(item_count * draw_count, -1), "draws")
        except InputError:
            checks.check_points(
                array.reshape(item_count, -1), "draws"
            )  # Reports the item's index as the row.
            raise
        starts = np.arange(item_count + 1) * draw_count
        items = Items(
            rows, np.broadcast_to(1.0, item_count), starts, np.full(len(rows), 1 / draw_count)
        )
        return cls(items, np.arange(item_count))

    @property
    def locations(self) -> Array:
        """The possible locations of all items, of shape (rows, d)."""
        return self._items.locations

    @property
    def starts(self) -> Array:
        """The first row of each item in `locations`, followed by the number of rows."""
        return self._items.get_segments()[0]

    @property
    def masses(self) -> Array:
        """The probability that each item exists."""
        return self._items.weights

    @property
    def probabilities(self) -> Array:
        """The probability of each row of `locations`. An item's rows sum to its mass."""
        return self._items.flatten().weights

    def flatten(self, weights: ArrayLike | None = None) -> Weighted:
        """Convert every location to a point that is weighted by its probability.

        Clustering these points solves the unassigned problem, in which each location is assigned to
        its own nearest center, independently of the rest of its item.

        Parameters
        ----------
        weights : array_like of shape (n,), optional
            A weight for each item, which multiplies the probabilities of its locations.

        Returns
        -------
        Weighted
            One point per row of `locations`.

        Raises
        ------
        InputError
            If `weights` has the wrong shape, has a negative or non-finite value, or is all zero.

        Examples
        --------
        >>> import pithset as ps
        >>> items = ps.Uncertain.from_draws([[0, 1], [8, 9]])
        >>> items.flatten(weights=[1, 4]).weights.tolist()
        [0.5, 0.5, 2.0, 2.0]
        """
        masses = self.masses
        if weights is not None:
            weights = align_series(weights, self.ids, "weights")
            masses = masses * checks.check_non_negative_array(weights, len(self), "weights")
        points = self._items.replace_weights(masses).flatten()
        is_uncertain = len(points) > len(self) or bool(self.masses.min() < 1)
        return Weighted(points.locations, points.weights, self.columns, _is_flattened=is_uncertain)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        row_count, d = self.locations.shape
        return f"Uncertain({len(self):,} items, {row_count:,} locations, d={d})"


def collect_item_weights(ids: Any, weights: Any) -> Array:
    """Return one weight per item, from a column that repeats it on each of the item's rows."""
    row_weights = checks.check_non_negative_array(
        weights, len(ids), "weights", "row", allow_all_zero=True
    )
    unique_ids, item_indices = factorize_ids(ids, len(row_weights))
    item_weights = np.empty(len(unique_ids))
    item_weights[item_indices] = row_weights
    if len(conflicts := np.flatnonzero(item_weights[item_indices] != row_weights)):
        item = item_indices[conflicts[0]]
        raise InputError(
            f"item {unique_ids.tolist()[item]!r} has the weights {row_weights[conflicts[0]]:g} "
            f"and {item_weights[item]:g}; all rows of an item must have the same weight, "
            "and values that differ by row must be passed as probabilities"
        )
    return item_weights


def _check_location_count(location_count: int) -> None:
    checks.check_integer(
        location_count, "the number of locations in an item", maximum=checks.MAX_LOCATIONS
    )


def _check_probability_sums(sums: Array, counts: Array, ids: Array, normalize: bool) -> None:
    if normalize:
        is_invalid = sums == 0
        explanation = "so they cannot be normalized"
    else:
        is_invalid = (
            sums > 1 + np.minimum(counts * _ROUNDING_PER_ROW, _MAX_ROUNDING) + _SUM_TOLERANCE
        )
        explanation = "above 1; if they are counts, normalize them (normalize=True, or --normalize)"
    if is_invalid.any():
        item = int(is_invalid.argmax())
        raise InputError(
            f"the probabilities of item {ids.tolist()[item]!r} sum to {sums[item]:g}, {explanation}"
        )
