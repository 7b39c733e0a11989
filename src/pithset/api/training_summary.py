"""Weighted points that represent an estimator's training data in a later `partial_fit`.

In memory they are a sample of the rows. A pickle must not disclose rows, so it stores aggregates.
"""

import heapq
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pithset.coresets.sample_sizes import ITEMS_PER_CENTER
from pithset.data import checks
from pithset.data.groups import divide_or_zero, split_by_label
from pithset.data.items import Items
from pithset.metrics.base import Metric
from pithset.metrics.coordinate import CoordinateMetric
from pithset.results.clustering import Clustering
from pithset.results.line_fit import LineFit
from pithset.runtime.kernels import Array

# Scoring a base count plus a fraction of the rows adds about 2% to the time of a fit.
_BASE_CANDIDATE_COUNT = 25_000
_CANDIDATE_FRACTION = 0.008
_MAX_SAMPLE_VALUES = 250_000  # Limits the time to copy rows of many columns.
_MIN_GROUP_SIZE = 3  # Rows that an aggregate combines.
# The farthest served points are aggregated separately, because they determine `radius`.
_BOUNDARY_WEIGHT = 0.25  # Relative to the weight of the outliers.


class TrainingSummary(NamedTuple):
    """Points (n, d), their weights (n,), and a mask (n,) of those that may be training rows."""

    points: Array
    weights: Array
    is_row: Array


def compute_summary_size(k: int) -> int:
    """Return the maximum number of points in memory, for `k` centers."""
    return 3000 + ITEMS_PER_CENTER * k


def _compute_aggregate_count(k: int) -> int:
    """Return the number of points in a pickle, for `k` centers."""
    return 600 + 10 * k


def sample_rows(fit: Clustering, rows: Array, weights: Any) -> TrainingSummary:
    """Sample the `rows` of `fit`, favoring distant rows and small clusters. Loads are preserved."""
    row_count, dimension = rows.shape
    k = len(fit.centers)
    weights = np.broadcast_to(1.0, row_count) if weights is None else np.asarray(weights).ravel()
    size = min(compute_summary_size(k), _MAX_SAMPLE_VALUES // dimension)
    size = max(size, _MIN_GROUP_SIZE * _compute_aggregate_count(k))
    if row_count <= size:
        return TrainingSummary(rows.copy(), weights.astype(float), np.ones(row_count, bool))
    candidate_count = max(size, _BASE_CANDIDATE_COUNT) + int(_CANDIDATE_FRACTION * row_count)
    indices = np.linspace(0, row_count - 1, min(row_count, candidate_count), dtype=np.int64)
    # Label -1 selects the last entry, so the outliers are one more cluster.
    loads = np.append(fit.loads, fit.unserved_weight)
    labels = fit.labels.take(indices)
    weights = weights[indices].astype(float) * (row_count / len(indices))
    scores = divide_or_zero(np.array(1 / len(loads)), loads).take(labels) + 1 / loads.sum()
    scores += np.minimum(fit.distances.take(indices), fit.radius) / (fit.cost or np.inf)
    selected, probabilities = _sample_systematically(scores * weights, size)

    # Each center, or both ends of each line, joins the sample, so that no cluster is missing.
    anchors = fit.segments if isinstance(fit, LineFit) else fit.centers[:, None]
    anchor_labels = np.arange(k).repeat(anchors.shape[1])
    anchor_weights = divide_or_zero(fit.loads, fit.counts)[anchor_labels]
    # Rows are copied once: the last ones are placeholders for the anchors.
    points = rows[np.append(indices[selected], anchor_labels)]
    points[len(selected) :] = anchors.reshape(-1, dimension)
    labels = np.append(labels[selected] % len(loads), anchor_labels)
    weights = np.append(weights[selected] / probabilities, anchor_weights)
    weights *= divide_or_zero(loads, np.bincount(labels, weights, len(loads)))[labels]
    return TrainingSummary(points, weights, np.ones(len(points), bool))


def _sample_systematically(scores: Array, size: int) -> tuple[Array, Array]:
    """Return at most `size` indices drawn in proportion to `scores`, and their probabilities."""
    cumulative_scores = scores.cumsum()
    step = cumulative_scores[-1] / size
    indices = cumulative_scores.searchsorted((np.arange(size) + 0.5) * step)
    indices = indices[(np.diff(indices, prepend=-1) > 0) & (step > 0)]
    return indices, np.minimum(scores[indices] / step, 1)


def aggregate_rows(
    summary: TrainingSummary, fit: Clustering, metric: Metric, outliers: float
) -> TrainingSummary:
    """Replace groups of nearby points by one point each, so that no training row remains.

    A group's point lies in its mean direction from its center in `fit`, and at its mean distance,
    which preserves the cost. A group of one earlier aggregate keeps its location, so repeated
    aggregation does not accumulate error.
    """
    points, weights, is_row = (array[summary.weights > 0] for array in summary)
    labels = replace(fit, radius=np.inf).predict(points, n_jobs=1)
    if not isinstance(metric, CoordinateMetric):  # A mean may not be a valid location.
        loads = np.bincount(labels, weights, len(fit.centers))
        return TrainingSummary(
            fit.centers.reshape(len(loads), -1), loads, np.zeros_like(loads, bool)
        )
    origins, offsets = _compute_offsets(points, labels, fit, metric)
    distances = metric.compute_norms(offsets)

    # No group spans two clusters, or the boundary between served points and outliers.
    order = np.argsort(-distances)
    tail_fractions = np.empty(len(points))
    tail_fractions[order] = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    bands = np.digitize(tail_fractions, [outliers, outliers * (1 + _BOUNDARY_WEIGHT)])
    row_counts = np.where(is_row, 1, _MIN_GROUP_SIZE)
    groups = _split_groups(
        split_by_label(3 * labels + bands, 3 * len(fit.centers)),
        points,
        weights,
        row_counts,
        _compute_aggregate_count(len(fit.centers)),
    )
    order = np.concatenate(groups)
    starts = np.cumsum([0, *map(len, groups[:-1])])
    group_weights = np.add.reduceat(weights[order], starts)

    def compute_means(values: Array) -> Array:
        sums = np.add.reduceat(weights[order, None] * values[order], starts)
        return np.asarray(sums / group_weights[:, None])

    # The direction of a group with too few rows would disclose them, so it is random.
    directions = compute_means(offsets)
    is_small = np.add.reduceat(row_counts[order], starts) < _MIN_GROUP_SIZE
    directions[is_small] = checks.create_rng(0).normal(size=directions[is_small].shape)
    directions = divide_or_zero(directions, metric.compute_norms(directions)[:, None])
    mean_offsets = directions * compute_means(distances[:, None])
    aggregates = metric.move_centers(compute_means(origins), mean_offsets)
    return TrainingSummary(aggregates, group_weights, np.zeros(len(groups), bool))


def _compute_offsets(
    points: Array, labels: Array, fit: Clustering, metric: CoordinateMetric
) -> tuple[Array, Array]:
    """Return the nearest location on each point's center, and the offset from it to the point."""
    if not isinstance(fit, LineFit):
        offsets = metric.compute_offsets(Items.from_points(points), labels, fit.centers)
        return fit.centers[labels], offsets
    positions = np.vecdot(points - fit.points[labels], fit.directions[labels])
    origins = fit.points[labels] + positions[:, None] * fit.directions[labels]
    return origins, points - origins


def _split_groups(
    groups: list[Array], points: Array, weights: Array, row_counts: Array, max_group_count: int
) -> list[Array]:
    """Bisect the group of largest weighted deviation until there are `max_group_count` groups.

    A group is an array of indices. Each half keeps `row_counts` of at least `_MIN_GROUP_SIZE`.
    """
    heap: list[tuple[float, int, Array, Array]] = []
    indivisible_groups = []

    def push_group(group: Array) -> None:
        deviations = points[group] - weights[group] @ points[group] / weights[group].sum()
        axis_deviations = weights[group] @ np.abs(deviations)
        keys = deviations[:, axis_deviations.argmax()]
        order = keys.argsort()
        group = group[order]
        counts = row_counts[group].cumsum()
        is_valid = np.minimum(counts, counts[-1] - counts) >= _MIN_GROUP_SIZE
        if not is_valid.any():
            indivisible_groups.append(group)
            return
        first, last = np.flatnonzero(is_valid)[[0, -1]] + 1
        split = min(max(keys[order].searchsorted(0), first), last)
        heapq.heappush(heap, (-axis_deviations.sum(), group[0], group[:split], group[split:]))

    for group in filter(len, groups):
        push_group(group)
    while heap and len(heap) + len(indivisible_groups) < max_group_count:
        for half in heapq.heappop(heap)[2:]:
            push_group(half)
    return indivisible_groups + [np.concatenate(entry[2:]) for entry in heap]
