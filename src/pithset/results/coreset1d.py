"""The result of `coreset1d`, and the certified estimates that it provides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from math import frexp, nextafter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pithset import plotting
from pithset.coresets.value_reducer import ValuePart
from pithset.data import checks
from pithset.inputs.dataset import MetricLike
from pithset.inputs.values import check_family
from pithset.results import serialization
from pithset.results.mergeable import MergeableSummary
from pithset.results.serialization import Record
from pithset.runtime.aliases import Axes, Table
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.univariate import shape_checks
from pithset.univariate.rounding import round_down, round_nearest, round_up, sum_products
from pithset.univariate.scaling import MAX_TOTAL_ERROR
from pithset.univariate.values import ROUNDOFF

type Function = Callable[[Array], ArrayLike]

# The families that contain every step function x > t, and every hinge function max(x - t, 0).
_STEP_FAMILIES = ("increasing", "monotone", "unimodal")
_HINGE_FAMILIES = ("increasing-convex", "convex", *_STEP_FAMILIES)
# With a total weight near 2**550, no sum can overflow, and only quotients can underflow.
_TOTAL_WEIGHT_EXPONENT = 550


class Estimate(NamedTuple):
    """A quantity computed on a summary, with certified bounds on its value for the full data.

    Attributes
    ----------
    value : float
        The quantity for the summary.
    low, high : float
        The quantity for the full data lies between these. `high` may be inf if the summary's error
        is 1 or more.

    Examples
    --------
    >>> import pithset as ps
    >>> value, low, high = ps.coreset1d(range(100), "monotone").tail_probability(74.5)
    >>> low <= 0.25 <= high
    True
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Coreset1D(MergeableSummary[ValuePart]):
    """Weighted points that preserve the sum of every function in a family over univariate data.

    `coreset1d`, `Stream1D.coreset`, `merge` and `load` create instances.

    Attributes
    ----------
    points : ndarray of shape (m,)
        The points, in ascending order.
    weights : ndarray of shape (m,)
        The weight of each point.
    indices : ndarray of shape (m,) or None
        Each point's index in the input. None for streamed or merged data, and for a centroid.
    error : float
        A certified bound on ``abs(f(summary) / f(data) - 1)`` for every f in `family`, where
        ``f(...)`` is the weighted sum of f.
    family : str
        The family of functions; see `coreset1d`.
    interval : (float, float)
        The domain on which the functions must be non-negative and have the family's shape.
    k : int or None
        The number of centers or lines, for those families.
    column : str or None
        The name of the input column, if it had one.

    Examples
    --------
    >>> import pithset as ps
    >>> summary = ps.coreset1d([1, 1, 2, 50], "unimodal")
    >>> summary.points.tolist(), summary.weights.tolist()
    ([1.0, 2.0, 50.0], [2.0, 1.0, 1.0])
    """

    points: Array
    weights: Array
    indices: Array | None
    error: float
    family: str
    interval: tuple[float, float]
    k: int | None = None
    column: str | None = None

    @classmethod
    def _from_part(cls, part: ValuePart, family: str, k: int | None, column: str | None) -> Self:
        assert part.weights is not None
        return cls(part.points, part.weights, None, part.error, family, part.interval, k, column)

    @property
    def guarantee(self) -> str:
        """A sentence that states the certified error."""
        kind = {
            "centers": f"distance to {self.k} weighted centers",
            "lines": f"distance to {self.k} lines",
        }.get(self.family, f"{self.family} function")
        return (
            f"Certified: the sum of every non-negative {kind} on [{self.interval[0]:g}, "
            f"{self.interval[1]:g}] has a relative error of at most "
            f"{format_upper_bound(self.error)}."
        )

    def integrate(self, f: Function, *, floor: float = 0.0) -> float:
        """Compute the weighted sum of a function over the summary.

        Parameters
        ----------
        f : callable
            Maps an array of points to an array of values. It is checked as in `bounds`.
        floor : float, default 0
            A lower bound of `f` on `interval`, for a function that takes negative values.

        Returns
        -------
        float
            An estimate of the sum over the full data.

        Raises
        ------
        InputError
            If `f` is found to be below `floor`, not finite, or outside `family`.

        Examples
        --------
        >>> import pithset as ps
        >>> round(ps.coreset1d([1, 2, 3], "convex").integrate(lambda x: x**2), 6)
        14.0
        """
        return round_nearest(sum_products(self.weights, self._evaluate_function(f, floor)[0]))

    def bounds(self, f: Function, *, floor: float = 0.0) -> tuple[float, float]:
        """Bound the weighted sum of a function over the full data.

        Parameters
        ----------
        f : callable
            Maps an array of points to an array of values. ``f - floor`` must be in `family`.
        floor : float, default 0
            A lower bound of `f` on `interval`, for a function that takes negative values.

        Returns
        -------
        low, high : float
            The bounds. `high` is inf if `error` is 1 or more.

        Raises
        ------
        InputError
            If `f` is found to be below `floor`, not finite, or outside `family`.

        Notes
        -----
        The bounds are certified if ``f - floor`` is in `family`, and if `f` is accurate to two
        units in the last place. To detect mistakes, `f` is evaluated at the endpoints of `interval`
        and at thousands of points between them, which does not prove membership.

        Examples
        --------
        >>> import pithset as ps
        >>> low, high = ps.coreset1d(range(1000), "convex").bounds(lambda x: x**2)
        >>> low <= sum(x**2 for x in range(1000)) <= high
        True
        """
        values, floor, precision = self._evaluate_function(f, floor)
        # The sum splits into that of f - floor, which `error` covers, and floor times the weight.
        excess = sum_products(self.weights, values - floor)
        noise = Fraction(2 * precision) * sum_products(self.weights, np.abs(values))
        offset = Fraction(floor) * Fraction(self.weights.sum())
        offset_error = abs(offset) * Fraction(self._weight_error + self._rounding_error)
        low_factor, high_factor = self._compute_ratio_bounds(0.0)
        low = round_down(offset - offset_error + (excess - noise) * low_factor)
        if high_factor is None:
            return low, np.inf
        return low, round_up(offset + offset_error + (excess + noise) * high_factor)

    def tail_probability(self, threshold: float) -> Estimate:
        """Estimate the tail probability, P(X > threshold).

        Parameters
        ----------
        threshold : float
            The value to exceed.

        Returns
        -------
        Estimate
            The summary's `value`, with certified bounds `low` and `high` for the full data.

        Raises
        ------
        InputError
            If `threshold` is not a finite float64 number, or `family` is not "increasing",
            "monotone" or "unimodal".

        Examples
        --------
        >>> import pithset as ps
        >>> round(ps.coreset1d([1, 1, 2, 50], "increasing").tail_probability(10).value, 6)
        0.25
        """
        self._check_family("a tail probability", _STEP_FAMILIES)
        is_above = self.points > checks.check_exact_number(threshold, "threshold")
        value, low, high = self._estimate_mean(is_above.astype(np.float64))
        return Estimate(min(value, 1.0), low, min(high, 1.0))

    def stop_loss(self, retention: float) -> Estimate:
        """Estimate the net stop-loss premium, E[max(X - retention, 0)].

        Parameters
        ----------
        retention : float
            The threshold that is subtracted from each value.

        Returns
        -------
        Estimate
            The summary's `value`, with certified bounds `low` and `high` for the full data.

        Raises
        ------
        InputError
            If `retention` is not a finite float64 number, or `family` is not "convex",
            "increasing-convex", "increasing", "monotone" or "unimodal".

        Examples
        --------
        >>> import pithset as ps
        >>> round(ps.coreset1d([1, 1, 2, 50], "convex").stop_loss(10).value, 6)
        10.0
        """
        self._check_family("a stop-loss premium", _HINGE_FAMILIES)
        retention = checks.check_exact_number(retention, "retention")
        return self._estimate_mean(np.maximum(self.points - retention, 0))

    def expected_shortfall(self, level: float) -> Estimate:
        """Estimate the expected shortfall: the mean of the largest ``1 - level`` of the values.

        It equals the minimum over t of ``t + E[max(X - t, 0)] / (1 - level)``.

        Parameters
        ----------
        level : float
            The fraction of the weight below the tail, in [0, 1).

        Returns
        -------
        Estimate
            The summary's `value`, with certified bounds `low` and `high` for the full data.

        Raises
        ------
        InputError
            If `level` is invalid, or `family` does not support `stop_loss`.

        Examples
        --------
        >>> import pithset as ps
        >>> round(ps.coreset1d([1, 1, 2, 50], "convex").expected_shortfall(0.5).value, 6)
        26.0
        """
        self._check_family("expected shortfall", _HINGE_FAMILIES)
        level = checks.check_fraction(
            checks.check_exact_number(level, "level"), "level", allow_zero=True
        )
        weights = np.ldexp(self.weights, _TOTAL_WEIGHT_EXPONENT - frexp(self.weights.sum())[1])
        # The objective t + E[max(X - t, 0)] / (1 - level) is piecewise linear in t.
        breakpoints = np.append(self.interval[0], self.points)
        tail_weight = (1 - level) * weights.sum()
        upper_weights = _compute_suffix_sums(weights)
        premiums = _compute_suffix_sums(np.diff(breakpoints) * upper_weights) / tail_weight

        def minimize_objective(premiums: Array) -> float:
            return float((breakpoints[:-1] + premiums).min(initial=breakpoints[-1]))

        _, low_factor, high_factor = self._bound_mean(Fraction(1))
        low = minimize_objective(np.nextafter(premiums, 0) * low_factor)
        high = self.interval[1]
        if high_factor < np.inf:
            high = minimize_objective(np.nextafter(premiums, np.inf) * high_factor)
        # The objective cancels at a t far below the result, so `value` is a direct mean.
        tail_weights = np.clip(tail_weight - np.append(upper_weights[1:], 0), 0, weights)
        value = float(sum_products(tail_weights, self.points) / Fraction(tail_weights.sum()))
        return Estimate(
            min(max(value, low), high), nextafter(low, -np.inf), nextafter(high, np.inf)
        )

    def to_table(self) -> Table:
        """Return a table with one row per point.

        Returns
        -------
        pyarrow.Table
            The columns ``value`` and ``weight``.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.coreset1d([1, 1, 2], "unimodal").to_table().to_pydict()
        {'value': [1.0, 2.0], 'weight': [2.0, 1.0]}
        """
        import pyarrow as pa

        return pa.table({"value": self.points, "weight": self.weights})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the stop-loss premium for a convex family, and the tail probability for any other.

        If `family` covers the plotted quantity, a band shows its certified bounds.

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
        >>> ax = ps.coreset1d(range(1, 100), "convex").plot()
        """
        heights = _compute_suffix_sums(self.weights) / self.weights.sum()
        is_premium = self.family in _HINGE_FAMILIES and self.family not in _STEP_FAMILIES
        if is_premium:
            heights = np.append(_compute_suffix_sums(np.diff(self.points) * heights[1:]), 0)
        _, low, high = self._bound_mean(Fraction(1))
        band = (low, high) if self.family in _HINGE_FAMILIES else None
        return plotting.plot_tail(
            ax, self.points, heights, band, is_premium, self.column or "value"
        )

    @property
    def _rounding_error(self) -> float:
        """A bound on the relative rounding error of a computed sum over the points."""
        return 4 * (len(self) + 4) * ROUNDOFF

    @property
    def _weight_error(self) -> float:
        """The relative error of the total weight, which every construction preserves."""
        return min(self.error, MAX_TOTAL_ERROR)

    def _compute_ratio_bounds(self, extra_error: float) -> tuple[Fraction, Fraction | None]:
        """Return the extreme ratios of the data's sum to the computed one; None is unbounded."""
        error = Fraction(self.error)
        rounding = Fraction(self._rounding_error + extra_error)
        return (1 - rounding) / (1 + error), (1 + rounding) / (1 - error) if error < 1 else None

    def _bound_mean(self, mean: Fraction) -> Estimate:
        """Bound the data's mean, given the summary's: a sum divided by the total weight."""
        low_factor, high_factor = self._compute_ratio_bounds(self._weight_error)
        high = np.inf if high_factor is None else round_up(mean * high_factor)
        return Estimate(float(mean), round_down(mean * low_factor), high)

    def _estimate_mean(self, values: Array) -> Estimate:
        return self._bound_mean(sum_products(self.weights, values) / Fraction(self.weights.sum()))

    def _check_family(self, quantity: str, families: tuple[str, ...]) -> None:
        """Raise unless the summary's family is among the `families` that cover `quantity`."""
        if self.family not in families:
            raise InputError(
                f"a {self.family!r} summary does not cover {quantity}; "
                f"build it with family={families[0]!r} or {families[1]!r}"
            )

    def _evaluate_function(self, f: Function, floor: float) -> tuple[Array, float, float]:
        """Check `f` on `interval`. Return its values at `points`, its floor and its precision."""
        floor = checks.check_exact_number(floor, "floor")
        x = shape_checks.build_test_points(self.points, self.interval)
        with np.errstate(all="ignore"):  # Non-finite results are reported below.
            results = checks.check_float_array(f(x.copy()), "the result of f")
        if results.shape not in ((), x.shape):
            raise InputError(
                f"f must return one value per point, of shape {x.shape}; got {results.shape}"
            )
        precision = float(np.finfo(results.dtype).eps)
        values = np.broadcast_to(results, x.shape).astype(np.float64)
        is_regular = ~shape_checks.find_singularities(self.family, x, values, self.points)
        x = x[is_regular]
        values = values[is_regular]
        indices = np.searchsorted(x, self.points)
        is_invalid = ~np.isfinite(values)
        if not is_invalid.any():
            noise = shape_checks.estimate_noise(x, values, floor, precision)
            is_invalid = values < floor - noise
            is_invalid[indices] |= values[indices] < floor
        if is_invalid.any():
            index = is_invalid.argmax()
            raise InputError(
                f"f({x[index]}) is {values[index]}, but f must be finite and at least {floor} on "
                f"interval={self.interval}; for a signed f, pass floor=c with c <= f there"
            )
        # The noise grows with the largest value, so the range of `points` is also checked alone.
        for span in slice(None), slice(indices[0], indices[-1] + 1):
            noise = shape_checks.estimate_noise(x[span], values[span], floor, precision)
            if shape := shape_checks.find_violated_shape(self.family, x[span], values[span], noise):
                raise InputError(
                    f"f is not {shape} on interval={self.interval}, so a {self.family!r} summary "
                    "does not cover it; build the summary for a family that contains f"
                )
        # A value within the noise of `floor` may be real, so the floor is lowered to it.
        return values[indices], min(floor, float(values.min())), precision

    def _get_public_arrays(self) -> list[Any]:
        return [self.points, [self.error, *self.interval], self.weights]

    def _build_record(self) -> Record:
        part = ValuePart(self.points, self.weights, self.error, self.interval)
        return {
            "kind": "coreset1d",
            **serialization.encode_value_part(part),
            "indices": self.indices,
            "family": self.family,
            "k": self.k,
            "column": self.column,
            "eps": self._merge_state.eps,
            "levels": serialization.encode_value_levels(self._get_levels()),
        }

    @classmethod
    def _parse_record(cls, record: Record, metric: MetricLike) -> Self:
        summary = cls._from_part(
            serialization.parse_value_part(record),
            record["family"],
            check_family(record["family"], record["k"]),
            serialization.parse_text(record["column"]),
        )
        indices = serialization.parse_optional_array(record["indices"], (len(summary),), np.int64)
        levels = serialization.parse_value_levels(record.get("levels", []))
        eps = checks.check_number(record.get("eps", 0.0), "eps")
        return replace(summary, indices=indices)._attach_levels(levels, eps)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        error = format_upper_bound(self.error)
        return f"Coreset1D({len(self):,} points, {self.family}, error <= {error})"


def _compute_suffix_sums(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]


def format_upper_bound(bound: float) -> str:
    """Format `bound` with three significant digits, rounding up."""
    return f"{float(Context(3, ROUND_CEILING).create_decimal(repr(float(bound)))):g}"
