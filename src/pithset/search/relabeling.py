"""Order the centers of a solution so that they keep the labels of an earlier one."""

from dataclasses import replace

import numpy as np

from pithset.data.groups import find_rows, sort_by_label
from pithset.objectives.solution import Solution
from pithset.runtime.kernels import Array


def keep_previous_labels(
    solution: Solution, previous_centers: Array, previous_labels: Array
) -> Solution:
    """Reorder the centers. `previous_labels` has each item's row of `previous_centers`, or -1.

    A center at a previous location takes that label. Each other center takes the free label with
    which it shares most items, or else the lowest free one.
    """
    k = len(solution.centers)
    is_matched = (previous_labels >= 0) & (previous_labels < k) & (solution.labels >= 0)
    pair_codes, counts = np.unique(
        solution.labels[is_matched].astype(np.int64) * k + previous_labels[is_matched],
        return_counts=True,
    )
    slots, labels = np.divmod(pair_codes[np.argsort(-counts, kind="stable")], k)
    # Several centers can share a location, so locations are compared by their first rows.
    locations = find_rows(solution.centers, previous_centers)
    previous_locations = find_rows(previous_centers[:k], previous_centers)
    has_stayed = locations[slots] == previous_locations[labels]
    order, starts = sort_by_label(locations, len(previous_centers))
    pairs = [
        *zip(slots[has_stayed], labels[has_stayed], strict=True),
        *(
            (slot, label)
            for label, location in enumerate(previous_locations)
            for slot in order[starts[location] : starts[location + 1]]
        ),
        *zip(slots, labels, strict=True),
    ]
    new_labels, old_slots = np.full(k, -1, np.int32), np.full(k, -1)
    for slot, label in pairs:
        if new_labels[slot] < 0 and old_slots[label] < 0:
            new_labels[slot], old_slots[label] = label, slot
    new_labels[new_labels < 0] = np.flatnonzero(old_slots < 0)
    old_slots = np.argsort(new_labels)
    return replace(
        solution,
        centers=solution.centers[old_slots],
        labels=np.append(new_labels, np.int32(-1))[solution.labels],
        site_indices=None if solution.site_indices is None else solution.site_indices[old_slots],
    )
