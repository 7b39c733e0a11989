"""Per-cluster totals, which can be added across batches."""

from dataclasses import dataclass

import numpy as np

from pithset.data.groups import divide_or_zero
from pithset.data.items import Items
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_chunks

# Each chunk allocates a table of k rows, so from this k on the chunks are made larger.
_MIN_LARGE_K = 1000


@dataclass(frozen=True, eq=False)
class ClusterStatistics:
    """Statistics of one value per item, such as its distance, for each cluster.

    Each array has a row per center, and a last row for the outliers.
    """

    sums: Array  # Shape (k + 1, 3): the item count, the weight, and the weighted sum of values.
    ranges: Array  # Shape (k + 1, 2): the minimum and maximum value, or (inf, -inf) without any.

    @property
    def counts(self) -> Array:
        """The number of items in each cluster."""
        return self.sums[:, 0].astype(np.int64)

    @property
    def loads(self) -> Array:
        """The total weight of each cluster."""
        return self.sums[:, 1].copy()

    @property
    def means(self) -> Array:
        """The weighted mean value of each cluster, or 0 if it has no weight."""
        return divide_or_zero(self.sums[:, 2], self.sums[:, 1])

    @classmethod
    def from_labels(cls, items: Items, labels: Array, values: Array, k: int) -> ClusterStatistics:
        """Aggregate `values` by `labels`, where the label -1 marks an outlier."""

        def aggregate_chunk(rows: slice) -> ClusterStatistics:
            part = cls(np.zeros((k + 1, 3)), np.tile([np.inf, -np.inf], (k + 1, 1)))
            _accumulate_statistics(
                items.weights[rows],
                get_readonly_view(labels[rows]),
                get_readonly_view(values[rows]),
                part.sums,
                part.ranges,
            )
            return part

        first, *rest = map_chunks(aggregate_chunk, len(labels), 1 if k < _MIN_LARGE_K else 0.05)
        return sum(rest, first)

    def __add__(self, other: ClusterStatistics) -> ClusterStatistics:
        minima = np.minimum(self.ranges[:, 0], other.ranges[:, 0])
        maxima = np.maximum(self.ranges[:, 1], other.ranges[:, 1])
        return ClusterStatistics(self.sums + other.sums, np.column_stack([minima, maxima]))


@kernel
def _accumulate_statistics(
    weights: Array, labels: Array, values: Array, sums: Array, ranges: Array
) -> None:
    """Add items to `sums` (k + 1, 3) and `ranges` (k + 1, 2) in place.

    `weights`, `labels` and `values` have shape (n,). Each item updates exactly one row, the last if
    its label is negative. An item of weight 0 is counted, but does not extend a range.
    """
    for row in range(len(labels)):
        # An unsigned index spares Numba's check for negative indices.
        center = np.uint64(labels[row] if labels[row] >= 0 else len(sums) - 1)
        sums[center, 0] += 1
        sums[center, 1] += weights[row]
        sums[center, 2] += weights[row] * values[row]
        if values[row] < ranges[center, 0] and weights[row] > 0:
            ranges[center, 0] = values[row]
        if values[row] > ranges[center, 1] and weights[row] > 0:
            ranges[center, 1] = values[row]
