"""Adjust a sample's weights so that each cluster matches totals known from the full data.

A weight v with features z becomes v' = v exp(q z.lam), where q is proportional to
v (1 - inclusion probability), and the multipliers lam solve sum(v' z) + ridge * lam = totals.
This removes much of the sampling error and adds a small bias. The benefit is empirical.
"""

import numpy as np

from pithset.runtime.kernels import Array, kernel
from pithset.runtime.threads import map_chunks

_MAX_NEWTON_STEPS = 5
_NEWTON_TOLERANCE = 0.01  # The iteration stops when no log-weight changes by more.
_MAX_GRADIENT_STEPS = 12
_GRADIENT_TOLERANCE = 1e-6  # Relative, on the squared norm of the residual.
_MAX_WEIGHT_RATIO = 4.0  # Limits the change of a weight, and so the variance that it adds.
_MIN_SAMPLE_COUNT = 4  # A cluster with fewer sampled items is only rescaled.


def calibrate_cluster_weights(
    weights: Array, probabilities: Array, features: Array, totals: Array, starts: Array
) -> Array:
    """Return new weights for n sampled items, of which `starts[j]:starts[j + 1]` are in cluster j.

    `probabilities` are the inclusion probabilities. `features` has shape (n, f) and `totals`
    (clusters, f). Feature 0 is the constant 1, and feature 1 is the cost. Each cluster's weight is
    matched exactly, and its other totals as closely as the ridge penalty allows.
    """
    calibrated = weights.copy()

    def calibrate_chunk(clusters: slice) -> None:
        edges = starts[clusters.start : clusters.stop + 1]
        _calibrate_clusters(weights, probabilities, features, totals[clusters], edges, calibrated)

    map_chunks(calibrate_chunk, len(totals), max(1.0, 50 * features.size / len(totals)))
    return calibrated


@kernel
def _calibrate_clusters(
    weights: Array,
    probabilities: Array,
    features: Array,
    totals: Array,
    starts: Array,
    calibrated: Array,
) -> None:
    """Fill `calibrated` by damped Newton steps on each cluster's multipliers.

    The shapes are those of `calibrate_cluster_weights`. During the iteration, `new` holds the
    weights as fractions of the cluster's mass, so that no product overflows.
    """
    feature_count = features.shape[1]
    for cluster in range(len(totals)):
        rows = slice(starts[cluster], starts[cluster + 1])
        old, new = weights[rows], calibrated[rows]
        z = features[rows]
        inclusion = probabilities[rows]
        count = len(old)
        mass = totals[cluster, 0]
        if count == 0 or mass <= 0:
            continue
        q = np.empty(count)
        curvature = np.empty(count)
        log_changes = np.empty(count)
        ridge = np.empty(feature_count)
        multipliers = np.zeros(feature_count)
        residual = np.empty(feature_count)
        mean = scale = 0.0
        for row in range(count):
            mean += old[row] / mass * (1 - inclusion[row]) / count
        for row in range(count):
            new[row] = old[row] / mass
            q[row] = new[row] * (1 - inclusion[row]) / mean
            scale += new[row] * q[row]
        # The mass is almost unpenalized, and the cost is penalized less than the moments.
        for feature in range(feature_count):
            penalty = 1e-7 if feature == 0 else (0.02 if feature == 1 else 1) / count
            ridge[feature] = scale * penalty
        for _ in range(_MAX_NEWTON_STEPS if count >= _MIN_SAMPLE_COUNT else 0):
            for feature in range(feature_count):
                residual[feature] = (
                    totals[cluster, feature] / mass - ridge[feature] * multipliers[feature]
                )
            for row in range(count):
                curvature[row] = new[row] * q[row]
                for feature in range(feature_count):
                    residual[feature] -= new[row] * z[row, feature]
            step = _solve_newton_system(z, curvature, ridge, residual)
            max_change = 0.0
            for row in range(count):
                log_changes[row] = q[row] * _compute_dot(z[row], step)
                max_change = max(max_change, abs(log_changes[row]))
            damping = 1 / max(1.0, max_change)
            for feature in range(feature_count):
                multipliers[feature] += damping * step[feature]
            for row in range(count):
                new[row] *= np.exp(damping * log_changes[row])
            if max_change < _NEWTON_TOLERANCE:
                break
        total = 0.0
        for row in range(count):
            initial = old[row] / mass
            new[row] = min(max(new[row], initial / _MAX_WEIGHT_RATIO), initial * _MAX_WEIGHT_RATIO)
            total += new[row]
        for row in range(count):
            new[row] *= mass / total


@kernel
def _compute_dot(a: Array, b: Array) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@kernel
def _solve_newton_system(z: Array, curvature: Array, ridge: Array, residual: Array) -> Array:
    """Solve (z.T diag(curvature) z + diag(ridge)) x = residual by conjugate gradients.

    `z` has shape (n, f), `curvature` (n,), and `ridge` and `residual` (f,). Overwrites `residual`.
    """
    feature_count = len(residual)
    solution = np.zeros(feature_count)
    direction = np.zeros(feature_count)
    product = np.empty(feature_count)
    square = previous_square = _compute_dot(residual, residual)
    tolerance = max(_GRADIENT_TOLERANCE * square, 1e-28)  # A residual of 1e-14 is rounding error.
    for _ in range(_MAX_GRADIENT_STEPS):
        if square <= tolerance:
            break
        for feature in range(feature_count):
            direction[feature] = residual[feature] + square / previous_square * direction[feature]
            product[feature] = ridge[feature] * direction[feature]
        for row in range(len(z)):
            projection = curvature[row] * _compute_dot(z[row], direction)
            for feature in range(feature_count):
                product[feature] += projection * z[row, feature]
        step_size = square / _compute_dot(direction, product)
        for feature in range(feature_count):
            solution[feature] += step_size * direction[feature]
            residual[feature] -= step_size * product[feature]
        previous_square = square
        square = _compute_dot(residual, residual)
    return solution
