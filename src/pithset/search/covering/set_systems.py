"""The relation "this site covers this item", which the covering search reads in both directions."""

from typing import NamedTuple

import numpy as np

from pithset.data.groups import sort_by_label, sum_by_label
from pithset.metrics.range_search import Pairs
from pithset.runtime.interrupts import run_interruptibly
from pithset.runtime.kernels import Array

# The integer weights sum to about this, which keeps the precision of a float.
_TOTAL_WEIGHT = 2**53
# The entries to which partial coverage may expand: a minimum, and a multiple of the pairs.
_MIN_EXPANDED_ENTRIES = 8_000_000
_MAX_EXPANSION = 4


class SetSystem(NamedTuple):
    """A Boolean matrix in compressed form, by site and by item. Every item has a site."""

    site_starts: Array
    site_items: Array
    item_starts: Array
    item_sites: Array
    weights: Array  # (items,): positive integers.

    @property
    def site_count(self) -> int:
        return len(self.site_starts) - 1


def build_set_system(
    pairs: Pairs, weights: Array, site_count: int, fixed_count: int
) -> tuple[SetSystem, float, float]:
    """Return the system in which the site `pairs.columns[i]` covers the item `pairs.rows[i]`.

    It omits the items that the first `fixed_count` sites cover, and those that no site covers. Also
    returns the weight that it can cover, and the weight that the fixed sites cover.
    """
    rows, columns = pairs.rows, pairs.columns
    is_fixed = np.zeros(len(weights), np.bool_)
    is_fixed[rows[columns < fixed_count]] = True
    is_kept = (np.bincount(rows, minlength=len(weights)) > 0) & ~is_fixed & (weights > 0)
    if not is_kept.all():
        entries = is_kept[rows]
        rows, columns = np.cumsum(is_kept, dtype=np.int32)[rows[entries]] - 1, columns[entries]
    kept_weights = weights[is_kept]
    total = float(kept_weights.sum())
    by_site, site_starts = sort_by_label(columns, site_count)
    site_items = rows.astype(np.uint32)[by_site]
    by_item, item_starts = sort_by_label(rows, len(kept_weights))
    system = SetSystem(
        site_starts,
        site_items,
        item_starts,
        columns.astype(np.uint32)[by_item],
        np.maximum(np.rint(kept_weights / total * _TOTAL_WEIGHT), 1).astype(np.int64),
    )
    return system, total, float(weights[is_fixed].sum())


def expand_partial_coverage(pairs: Pairs, weights: Array) -> tuple[Pairs, Array]:
    """Replace each item by one item per level of `pairs.values`, the fractions that sites cover.

    An item's best fraction is the sum of the steps between its levels, over the levels that an open
    site reaches. So the new items, which are covered entirely or not at all, have the same covered
    weight. If there would be too many entries, the fractions are rounded down to fewer levels.
    """
    if (pairs.values == 1).all():
        return pairs, weights
    rows, columns, fractions = pairs.take(run_interruptibly(np.lexsort, (pairs.values, pairs.rows)))
    is_first = np.append(True, rows[1:] != rows[:-1])
    max_entry_count = max(_MIN_EXPANDED_ENTRIES, _MAX_EXPANSION * len(rows))
    level_count = 64
    while True:
        steps = np.where(is_first, fractions, np.diff(fractions, prepend=0))
        levels = np.cumsum(steps > 0)
        # Each site covers the levels of its item up to its own.
        first_levels = np.maximum.accumulate(np.where(is_first, levels - (steps > 0), 0))
        counts = levels - first_levels
        if counts.sum() <= max_entry_count:
            break
        fractions = np.floor(fractions * level_count) / level_count
        level_count //= 2
    new_rows = np.repeat(levels - np.cumsum(counts), counts) + np.arange(counts.sum())
    expanded = Pairs(
        new_rows.astype(np.int32), np.repeat(columns, counts), np.broadcast_to(1.0, len(new_rows))
    )
    return expanded, sum_by_label(levels - 1, steps * weights[rows], levels[-1])
