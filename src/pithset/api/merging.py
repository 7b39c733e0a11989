"""Merge finished summaries. A result retains its merge tree, which the next merge continues."""

from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from pithset.api.base_stream import check_same_traits
from pithset.api.dynamic_stream import DynamicStream
from pithset.api.stream1d import Stream1D
from pithset.api.streams import DEFAULT_METHOD, Stream
from pithset.coresets.cells import CELL_METHOD
from pithset.coresets.item_reducer import ItemPart
from pithset.coresets.merge_tree import MergeTree
from pithset.coresets.sample_sizes import ITEMS_PER_CENTER
from pithset.coresets.value_reducer import UNREDUCED_LEVELS, SummaryReducer, ValuePart
from pithset.data import checks
from pithset.data.column_roles import Columns
from pithset.data.geometry import get_crs
from pithset.data.uncertain import Uncertain
from pithset.inputs.dataset import resolve_metric
from pithset.results.cell_coreset import CellCoreset
from pithset.results.coreset import Coreset
from pithset.results.coreset1d import Coreset1D
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array

_LEVEL_SIZE_FACTOR = 8  # Levels are larger than the result, so that its own error dominates.
_DEFAULT_EPS_FACTOR = 1.8  # The error of merged 1-D summaries, relative to the eps of the inputs.

AnyStream = Stream | Stream1D | DynamicStream
Summary = Coreset | Coreset1D | AnyStream


def merge(*summaries: Summary, size: int | None = None, eps: float | None = None) -> Summary:
    """Combine summaries of disjoint data into one summary of their union.

    Parameters
    ----------
    *summaries : Coreset, Coreset1D, Stream, Stream1D or DynamicStream
        Summaries that were built for the same problem. They are not modified.
    size : int, optional
        The maximum size of the result. For clustering coresets, the default is the size of the
        largest, or at least ``200 * k`` if all are exact.
    eps : float, optional
        For univariate summaries, the maximum error of the result, in place of `size`. It must be
        at least the largest error of the inputs. By default, up to 15 summaries give their union,
        which has that error, and more are reduced to an error of at most 1.8 times their eps.

    Returns
    -------
    Coreset, Coreset1D, Stream, Stream1D or DynamicStream
        A stream if all inputs are streams and neither `size` nor `eps` is set; otherwise a coreset.

    Raises
    ------
    InputError
        If the summaries are incompatible, one is passed twice, or `size` or `eps` is invalid.

    Notes
    -----
    The error is certified for univariate summaries, and if all clustering coresets have
    ``method="cells"`` or are exact. Otherwise it is empirical.

    A running ``total = merge(total, day)`` does not accumulate error, because the result retains a
    merge tree of logarithmic size, which `save` also writes. Overlapping data cannot be detected,
    and count twice.

    Examples
    --------
    >>> import pithset as ps
    >>> monday = ps.coreset([[0, 0], [1, 1]], 2)
    >>> tuesday = ps.coreset([[5, 5]], 2)
    >>> len(ps.merge(monday, tuesday))
    3
    """
    if len(set(map(id, summaries))) < len(summaries):
        raise InputError("a summary is named twice in summaries, so its rows would count twice")
    if not summaries or not all(isinstance(summary, Summary) for summary in summaries):
        type_names = ", ".join(type(summary).__name__ for summary in summaries)
        raise InputError(f"summaries must be one or more coresets or streams; got ({type_names})")
    parts: list[Any] = list(summaries)
    if size is None and eps is None and all(isinstance(part, AnyStream) for part in parts):
        return cast(Summary, reduce(type(parts[0]).merge, parts[1:], copy(parts[0])))
    parts = [part for part in parts if not getattr(part, "is_empty", False)] or parts
    parts = [part.coreset() if isinstance(part, AnyStream) else part for part in parts]
    known_traits: dict[str, Any] = {}
    for part in parts:
        traits = _get_merge_traits(part)
        check_same_traits(known_traits, traits)
        known_traits |= {name: value for name, value in traits.items() if value is not None}
    size = None if size is None else checks.check_integer(size, "size")
    if isinstance(parts[0], Coreset1D):
        return _merge_univariate_coresets(parts, size, eps, known_traits.get("column"))
    if eps is not None:
        raise InputError(f"eps applies only to univariate summaries; got eps={eps!r}. Pass size")
    return _merge_coresets(parts, size, known_traits.get("outliers"))


def _get_merge_traits(summary: Coreset | Coreset1D) -> dict[str, Any]:
    """Return what must agree between summaries. The kind is first, since it determines the keys."""
    if isinstance(summary, Coreset1D):
        return {
            "the kind": "Coreset1D",
            "family": summary.family,
            "k": summary.k,
            "column": summary.column,
        }
    return {
        "the kind": "Coreset",
        "k": summary.k,
        "objective": summary.objective,
        "outliers": None if summary._is_exact else summary._outliers,
        "metric": resolve_metric(summary.metric).identity,
        "columns": summary.columns and sorted(summary.columns),
        "the CRS": get_crs(summary.columns),
        "the kind of item": "uncertain" if isinstance(summary.data, Uncertain) else "certain",
    }


def _merge_coresets(parts: list[Coreset], size: int | None, outliers: float | None) -> Coreset:
    """Merge the coresets in a stream. A retained tree enters in place of its own coreset."""
    first = parts[0]
    if size is None:
        min_size = ITEMS_PER_CENTER * first.k if all(part._is_exact for part in parts) else 0
        size = max(min_size, *map(len, parts))
    retained_levels = [part._get_levels() for part in parts]
    # Thinning an uncertain item twice would bias its cost, so no location is dropped here.
    item_starts: list[Array | None] = [
        part.data.starts for part in parts if isinstance(part.data, Uncertain)
    ]
    item_starts += [level.items.starts for levels in retained_levels for level in levels if level]
    location_counts = [int(np.diff(starts).max()) for starts in item_starts if starts is not None]
    is_cell_part = [isinstance(part, CellCoreset) for part in parts]
    has_cells = any(is_cell_part) and all(
        is_cell or part._is_exact for part, is_cell in zip(parts, is_cell_part, strict=True)
    )
    if has_cells:  # A stream of cells enlarges its own levels.
        outliers = 0.0
    empty_stream = Stream(
        first.k,
        size if has_cells else _LEVEL_SIZE_FACTOR * size,
        method=CELL_METHOD if has_cells else DEFAULT_METHOD,
        metric=first.metric,
        objective=first.objective,
        outliers=max(part._outliers or 0.0 for part in parts) if outliers is None else outliers,
        max_locations=max(location_counts, default=None),
    )
    stream = copy(empty_stream)
    for part, levels in zip(parts, retained_levels, strict=True):
        if not levels:
            stream.update(part)
            continue
        empty_stream.columns = stream.columns
        # The update validates `part`, and sets the stream's form and columns.
        restored_stream = copy(empty_stream).update(part)
        restored_stream._tree = MergeTree(
            [level and _adapt_level(level, part.columns, restored_stream) for level in levels]
        )
        stream.merge(restored_stream)
    stream = stream.compacted()
    merged = replace(stream._build_coreset(size), indices=None)
    return merged if merged._is_exact else merged._attach_levels(stream._tree.levels)


def _adapt_level(part: ItemPart, columns: Columns | None, stream: Stream) -> ItemPart:
    """Return a retained level that has `columns`, in the form in which `stream` stores it."""
    moments = None
    if part.moments and stream.method == CELL_METHOD:
        moments = part.moments.select_axes(stream.metric, columns, stream.columns)
    items = part.items
    if columns and stream.columns:
        order = list(map(columns.index, stream.columns))
        items = items.replace_locations(items.locations.take(order, 1))
    has_means = part.has_means or part.moments is not None
    return replace(part, items=items, moments=moments, has_means=has_means)


def _get_default_eps(summary: Coreset1D) -> float:
    """Return the error allowed for a merge of `summary`. Repeated merges do not raise it."""
    if summary._get_levels():
        return summary._merge_state.eps
    eps = max(summary._merge_state.eps, summary.error)
    return min(_DEFAULT_EPS_FACTOR * eps, (1 + eps) / 2)  # The second term keeps it below 1.


def _merge_univariate_coresets(
    parts: list[Coreset1D], size: int | None, eps: float | None, column: str | None
) -> Coreset1D:
    """Merge the retained trees and the other summaries into one tree, and reduce its union."""
    first = parts[0]
    retained_levels = [part._get_levels() for part in parts]
    leaves = [
        ValuePart(part.points, part.weights, part.error, part.interval)
        for part, levels in zip(parts, retained_levels, strict=True)
        if not levels
    ]
    error = max(part.error for levels in (leaves, *retained_levels) for part in levels if part)
    if eps is not None and (size is not None or checks.check_fraction(eps, "eps") < error):
        raise InputError(
            f"pass either size, or an eps of at least the summaries' error, {error:.3g}; "
            f"got size={size!r} and eps={eps!r}"
        )
    target_eps = max(map(_get_default_eps, parts)) if eps is None else float(eps)
    reducer = SummaryReducer(first.family, target_eps, first.k)
    # The leaves enter the tree as the binary digits of their count, with one reduction for each.
    new_levels: list[ValuePart | None] = []
    for level in range(len(leaves).bit_length()):
        start = len(leaves) % 2**level
        group = leaves[start : start + (len(leaves) & 2**level)]
        new_levels.append(reducer.reduce_part(reducer.join_parts(group), level) if group else None)
    tree = MergeTree(new_levels)
    for levels in retained_levels:
        tree = tree.merge_parts(reducer, levels, [])
    union = reducer.join_parts(tree.get_summaries())
    should_keep_union = eps is None and len(tree.levels) <= UNREDUCED_LEVELS
    result = reducer.shrink_part(union, 0.0 if should_keep_union else target_eps, size)
    if size is not None:
        # Later levels need not be much more accurate than `size` points can be.
        target_eps = max(target_eps, min(result.error - union.error, 0.5))
    merged = Coreset1D._from_part(result, first.family, first.k, column)
    return merged._attach_levels(tree.levels, target_eps)
