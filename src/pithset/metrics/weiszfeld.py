"""One step toward each cluster's geometric median, which never increases the cost.

Weiszfeld's algorithm minimizes a surrogate in which each distance is replaced by a quadratic upper
bound. It stalls near a data point, where that bound is steep. Here the nearest point, the *anchor*,
keeps its exact distance in the surrogate, so the step ends exactly on the anchor when that is
optimal.
"""

from typing import NamedTuple

import numpy as np

from pithset.data.items import Items
from pithset.metrics.center_updates import split_accumulation
from pithset.metrics.row_kernels import compute_squared_distance
from pithset.runtime.kernels import Array, get_readonly_view, kernel
from pithset.runtime.threads import map_tasks

_MAX_RELAXATION = 1.8  # Any over-relaxation factor below 2 still lowers the cost.


class _Surrogate(NamedTuple):
    """The surrogate cost of each center c, from the points x with weights w.

    Attributes
    ----------
    offset_sums : ndarray of shape (k, d)
        The sum of w (x - c) / |x - c|, without the anchor.
    curvatures : ndarray of shape (k,)
        The sum of w / |x - c|, without the anchor.
    anchors : ndarray of shape (k,)
        The row of the anchor, or -1 for an empty cluster.
    anchor_weights : ndarray of shape (k,)
        The total weight of the anchor and its duplicates.
    """

    offset_sums: Array
    curvatures: Array
    anchors: Array
    anchor_weights: Array


def take_weiszfeld_step(points: Items, labels: Array, centers: Array) -> tuple[Array, Array]:
    """Return the new centers, and the row of the point on which each lies, or -1.

    Points with a negative label are skipped.
    """
    locations = points.locations
    weights = points.get_dense_weights()
    initial_centers = np.array(centers, np.result_type(centers, locations), order="C")

    def build_surrogate(*arrays: Array) -> _Surrogate:
        k = len(centers)
        surrogate = _Surrogate(np.zeros(centers.shape), np.zeros(k), np.full(k, -1), np.zeros(k))
        part_locations, part_weights, part_labels = map(get_readonly_view, arrays)
        _accumulate_surrogate(part_locations, part_weights, part_labels, initial_centers, surrogate)
        return surrogate

    chunks = split_accumulation(len(points), centers, 7 + points.dimension / 2)
    parts = map_tasks(
        lambda chunk: build_surrogate(locations[chunk], weights[chunk], labels[chunk]), chunks
    )
    surrogate = parts[0]
    if len(parts) > 1:
        # The nearest of the chunks' anchors remains one, and the others join the quadratic terms.
        offset_sums, curvatures, anchors, anchor_weights = map(np.array, zip(*parts, strict=True))
        rows = (anchors + [[chunk.start] for chunk in chunks])[anchors >= 0]
        merged = build_surrogate(locations[rows], anchor_weights[anchors >= 0], labels[rows])
        surrogate = _Surrogate(
            merged.offset_sums + offset_sums.sum(axis=0),
            merged.curvatures + curvatures.sum(axis=0),
            np.append(rows, -1)[merged.anchors],
            merged.anchor_weights,
        )
    moved = centers.astype(np.float64, order="C")
    _minimize_surrogate(locations, surrogate, moved)
    return moved, surrogate.anchors


@kernel
def _accumulate_surrogate(
    points: Array, weights: Array, labels: Array, centers: Array, surrogate: _Surrogate
) -> None:
    """Fill `surrogate` in one pass, in which each anchor is the nearest point seen so far."""
    offset_sums, curvatures, anchors, anchor_weights = surrogate
    anchor_distances = np.full(len(centers), np.inf)
    for row in range(len(points)):
        if labels[row] < 0 or weights[row] == 0:
            continue
        center = np.uint64(labels[row])
        weight = weights[row]
        source = row
        distance = np.float64(np.sqrt(compute_squared_distance(points, row, centers, center)))
        if distance <= anchor_distances[center]:
            if distance < anchor_distances[center]:
                # This point becomes the anchor, and the previous anchor is accumulated instead.
                source = anchors[center]
                anchors[center] = row
                weight, anchor_weights[center] = anchor_weights[center], weight
                distance, anchor_distances[center] = anchor_distances[center], distance
                if source < 0:
                    continue
            elif (
                distance == 0 or compute_squared_distance(points, row, points, anchors[center]) == 0
            ):
                anchor_weights[center] += weight
                continue
        coefficient = weight / distance
        curvatures[center] += coefficient
        for axis in range(centers.shape[1]):
            offset_sums[center, axis] += coefficient * (
                points[np.uint64(source), axis] - centers[center, axis]
            )


@kernel
def _minimize_surrogate(points: Array, surrogate: _Surrogate, centers: Array) -> None:
    """Move `centers` to the minima of `surrogate`, in place.

    The minimum is the anchor, unless the gradient of the quadratic terms there exceeds the anchor's
    weight. In that case, the center's entry of `anchors` is set to -1.
    """
    offset_sums, curvatures, anchors, anchor_weights = surrogate
    dimension = centers.shape[1]
    # The quadratic bounds overestimate the curvature by a factor of about d / (d - 1).
    relaxation = min(_MAX_RELAXATION, dimension / max(dimension - 1, 0.5))
    for center in range(len(centers)):
        row = anchors[center]
        if row < 0:
            continue
        curvature = curvatures[center] / relaxation
        squared_ratio = 0.0
        for axis in range(dimension):
            offset_sums[center, axis] += curvature * (centers[center, axis] - points[row, axis])
            squared_ratio += (offset_sums[center, axis] / anchor_weights[center]) ** 2
        step_size = (1 - 1 / np.sqrt(squared_ratio)) / curvature if squared_ratio > 1 else 0.0
        for axis in range(dimension):
            centers[center, axis] = points[row, axis] + step_size * offset_sums[center, axis]
        if squared_ratio > 1:
            anchors[center] = -1
