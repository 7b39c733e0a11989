"""Costs and errors in rational arithmetic, and inputs at which float64 loses precision."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
FILL_VALUES = (1e20, 9.969e36, -1e100)
SPHERE_ORIGINS = ((0, 0), (48.85, 2.35), (-33.9, 180), (90, 10), (-89.999999, 359))
# Each family's extreme rays, evaluated at x, with the knot t on the interval [a, b].
RAYS = {
    "linear": lambda x, t, a, b: (x - a, b - x),
    "increasing": lambda x, t, a, b: (x >= t,),
    "decreasing": lambda x, t, a, b: (x <= t,),
    "monotone": lambda x, t, a, b: (x <= t, x >= t),
    "convex": lambda x, t, a, b: (1, max(x - t, 0), max(t - x, 0)),
    "increasing-convex": lambda x, t, a, b: (1, max(x - t, 0)),
    "concave": lambda x, t, a, b: (x - a, b - x, (min(x, t) - a) * (b - max(x, t))),
    "unimodal": lambda x, t, a, b: (x == t,),
}


def compute_sine(degrees):
    angle = degrees * PI / 180
    term = total = angle
    for index in range(3, 110, 2):
        term *= -angle * angle / (index * (index - 1))
        total += term
    return total


def compute_exact_distance(first, second, metric):
    """Exact for manhattan, with 60 digits for euclidean and with 15 digits for haversine."""
    if metric == "manhattan":
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return sum(abs(Fraction(a) - Fraction(b)) for a, b in pairs)
    with localcontext(prec=60):
        first, second = ([Decimal(value) for value in row.tolist()] for row in (first, second))
        differences = [a - b for a, b in zip(first, second, strict=True)]
        if metric == "euclidean":
            return Fraction(sum(difference**2 for difference in differences).sqrt())
        cosines = compute_sine(90 - abs(first[0])) * compute_sine(90 - abs(second[0]))
        north, east = (compute_sine(value.remainder_near(360) / 2) for value in differences)
        square = north**2 + cosines * east**2
        return Fraction(2 * 6371.0088 * math.atan2(square.sqrt(), abs(1 - square).sqrt()))


def compute_exact_distances(points, sites, metric):
    return np.array(
        [[compute_exact_distance(point, site, metric) for site in sites] for point in points]
    )


def convert_to_fractions(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array).astype(object))


def compute_exact_cost(distances, weights, outliers=0.0):
    """The exact weighted sum, without the most distant fraction `outliers` of the weight."""
    weights = convert_to_fractions(weights)
    remaining_weight = (1 - Fraction(outliers)) * weights.sum()
    cost = 0
    for distance, weight in sorted(zip(distances, weights, strict=True)):
        cost += distance * min(weight, remaining_weight)
        remaining_weight -= min(weight, remaining_weight)
    return cost


def compute_exact_error(values, weights, coreset, family):
    """Return the maximum relative error of a univariate coreset over the family's rays."""
    values = values[weights > 0]
    weights = weights[weights > 0]
    endpoints = [Fraction(endpoint) for endpoint in coreset.interval]

    def sum_rays(points, point_weights, knot):
        terms = [
            [Fraction(weight) * ray for ray in RAYS[family](Fraction(point), knot, *endpoints)]
            for point, weight in zip(points, point_weights, strict=True)
        ]
        return map(sum, zip(*terms, strict=True))

    max_error = Fraction(0)
    for knot in map(Fraction, np.union1d(values, coreset.points)):
        expected_sums = sum_rays(values, weights, knot)
        actual_sums = sum_rays(coreset.points, coreset.weights, knot)
        for expected, actual in zip(expected_sums, actual_sums, strict=True):
            if expected == 0:
                assert actual == 0
            else:
                max_error = max(max_error, abs(actual / expected - 1))
    return max_error


def generate_extreme_points(rng, count, metric, dimension=2):
    """Points with an extreme scale, a large offset, a fill value or float32 coordinates."""
    points = rng.normal(size=(count, dimension))
    if metric == "haversine":
        points = rng.choice(SPHERE_ORIGINS) + points[:, :2] * 10.0 ** rng.integers(-14, 2)
        if rng.random() < 0.3:  # A nearly antipodal point.
            points[-1] = -points[-1, 0], points[-1, 1] - 180
        return np.clip(points, (-90, -360), (90, 360))
    points += rng.choice([0, 1e5, 1e15])
    if rng.random() < 0.3:
        return (points * rng.choice([1e-12, 1, 1e8])).astype(np.float32)
    points *= rng.choice([1e-110, 1, 1, 1e90])
    if rng.random() < 0.5:
        points[-1, rng.integers(dimension) :] = rng.choice(FILL_VALUES)
    return points


def generate_extreme_weights(rng, count):
    exponents = rng.choice([-200, 0, 0, 90]) + rng.choice([0, 1, 20]) * rng.uniform(-1, 1, count)
    return 10.0**exponents
