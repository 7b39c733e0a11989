"""Univariate certificates at extreme scales, against rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from exact_arithmetic import RAYS, compute_exact_error
from hypothesis import given, settings
from hypothesis import strategies as st

import pithset as ps
from pithset.univariate.scaling import DynamicRangeError
from pithset.univariate.sensitivity import compute_cell_sensitivities

MIN_SUBNORMAL = 5e-324
METHODS = st.sampled_from(["minimal", "har-peled"])
EPSILONS = st.sampled_from([0.9, 0.3, 0.02])
fewer_examples = settings(max_examples=settings().max_examples // 2)


@st.composite
def generate_extreme_data(draw, max_count=14):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = int(rng.integers(3, max_count + 1))
    uniform = rng.random(count)
    first = np.eye(1, count)[0]
    values = [
        uniform,
        uniform * 1e-119 + 1e-119,
        (uniform - 0.5) * 1e119,
        2.0**60 + 256 * rng.integers(0, 40, count),
        first + MIN_SUBNORMAL * rng.integers(0, 99, count),
        uniform - 1e20 * first,
        first + rng.choice([-1, 1], count) * 10 ** rng.uniform(-320, 119, count),
    ]
    weights = [
        np.ones(count),
        MIN_SUBNORMAL * rng.integers(1, 40, count),
        10 ** rng.uniform(-312, -305, count),
        10 ** rng.uniform(-250, -248, count),
        10 ** rng.uniform(117, 118, count),
        10 ** rng.uniform(-323, 118, count),
        np.where(rng.random(count) < 0.5, 1, 7 * MIN_SUBNORMAL),
    ]
    return values[rng.integers(len(values))], weights[rng.integers(len(weights))]


def compute_exact_sum(values, weights, function):
    pairs = zip(values, weights, strict=True)
    return sum(Fraction(weight) * function(Fraction(value)) for value, weight in pairs)


def compute_exact_mean(values, weights, function):
    return compute_exact_sum(values, weights, function) / sum(map(Fraction, weights))


@pytest.mark.parametrize("family", RAYS)
@fewer_examples
@given(generate_extreme_data(), EPSILONS, METHODS)
def test_error_bounds_exact_error(family, data, eps, method):
    values, weights = data
    coreset = ps.coreset1d(values, family, eps=eps, weights=weights, method=method)
    assert compute_exact_error(values, weights, coreset, family) <= coreset.error <= eps


@pytest.mark.parametrize("family", ["increasing", "convex", "concave"])
@fewer_examples
@given(generate_extreme_data(), st.sampled_from([None, 4]))
def test_stream_error_bounds_exact_error(family, data, size):
    values, weights = data
    stream = ps.Stream1D(family, 0.3).update(values, weights)
    try:
        coreset = stream.coreset(size)
    except ps.InputError:
        assert size is not None
        return
    assert compute_exact_error(values, weights, coreset, family) <= coreset.error


@pytest.mark.parametrize("family", ["linear", "monotone", "convex", "concave"])
@fewer_examples
@given(generate_extreme_data())
def test_worst_error_matches_exact_error(family, data):
    values, weights = data
    coreset = ps.coreset1d(values, family, eps=0.5, weights=weights)
    try:
        error = ps.worst_error(values, coreset.points, coreset.weights, family, weights=weights)
    except DynamicRangeError:
        return
    assert error == pytest.approx(
        float(compute_exact_error(values, weights, coreset, family)), abs=1e-13
    )


@fewer_examples
@given(generate_extreme_data(40), EPSILONS, METHODS, st.integers(1, 2))
def test_centers_error_bounds_exact_error(data, eps, method, k):
    values, weights = data
    coreset = ps.coreset1d(values, "centers", k=k, eps=eps, weights=weights, method=method)
    assert coreset.error <= eps
    for row in np.random.default_rng(0).choice(values, (6, k + 1)):
        reference, *centers = map(Fraction, row)

        def compute_cost(x, centers=centers, reference=reference):
            return min(abs(x - center) / (abs(reference - center) or 1) for center in centers)

        expected = compute_exact_sum(values, weights, compute_cost)
        actual = compute_exact_sum(coreset.points, coreset.weights, compute_cost)
        assert abs(actual - expected) <= Fraction(coreset.error) * expected


@fewer_examples
@given(generate_extreme_data(6), st.integers(1, 2))
def test_sensitivities_bound_exact_enumeration(data, k):
    knots, indices = np.unique(data[0], return_index=True)
    weights = data[1][indices]
    exact_knots = list(map(Fraction, knots))
    sensitivities = compute_cell_sensitivities(knots, weights, np.full((len(knots) - 1, 2), 0.5), k)
    for cell in np.flatnonzero(np.isfinite(sensitivities)):
        mean = (exact_knots[cell] + exact_knots[cell + 1]) / 2
        for centers in itertools.combinations_with_replacement(exact_knots, k):

            def compute_cost(x, centers=centers, mean=mean):
                return min(1, *(abs((x - center) / (mean - center)) for center in centers))

            cost = compute_exact_sum(knots, weights, compute_cost)
            assert cost * Fraction(sensitivities[cell]) >= 1


@pytest.mark.parametrize("family", ["increasing", "monotone", "convex"])
@fewer_examples
@given(generate_extreme_data(), EPSILONS, st.sampled_from([0, 0.3, 0.99, 1 - 2.0**-53]))
def test_risk_measures_contain_exact_values(family, data, eps, level):
    values, weights = data
    coreset = ps.coreset1d(values, family, eps=eps, weights=weights)
    premiums = {
        threshold: compute_exact_mean(values, weights, lambda x, t=threshold: max(x - t, 0))
        for threshold in map(Fraction, values)
    }
    shortfall = min(t + premium / (1 - Fraction(level)) for t, premium in premiums.items())
    threshold = Fraction(values[1])
    pairs = [
        (coreset.expected_shortfall(level), shortfall),
        (coreset.stop_loss(values[1]), premiums[threshold]),
    ]
    if family != "convex":
        probability = compute_exact_mean(values, weights, lambda x: x > threshold)
        pairs.append((coreset.tail_probability(values[1]), probability))
    for estimate, expected in pairs:
        assert estimate.low <= expected <= estimate.high
        assert estimate.low <= estimate.value <= estimate.high


@pytest.mark.parametrize("family", ["linear", "increasing", "convex", "concave"])
@fewer_examples
@given(generate_extreme_data(), METHODS, st.sampled_from([0, 1, 1e100]))
def test_bounds_with_floor_contain_exact_sum(family, data, method, margin):
    values, weights = data
    coreset = ps.coreset1d(values, family, eps=0.3, weights=weights, method=method)
    low, high = coreset.bounds(lambda x: x, floor=values.min() - margin)
    assert low <= compute_exact_sum(values, weights, lambda x: x) <= high


def test_expected_shortfall_value_does_not_depend_on_interval():
    coreset = ps.coreset1d([1.0, 2.0, 6.0], "convex", interval=(-1e30, 10))
    assert coreset.expected_shortfall(0).value == pytest.approx(3)


@pytest.mark.parametrize("family", ["convex", "concave", "centers"])
def test_underflowing_products_do_not_change_coreset(family):
    values = np.random.default_rng(0).lognormal(size=2000)
    options = {"eps": 0.1, "k": 2 if family == "centers" else None}
    expected = ps.coreset1d(values, family, **options)
    actual = ps.coreset1d(values * 2.0**-300, family, weights=np.full(2000, 2.0**-900), **options)
    assert actual.indices.tolist() == expected.indices.tolist()
    assert actual.error == pytest.approx(expected.error)


def test_coreset_with_subnormal_weights_loads(tmp_path):
    coreset = ps.coreset1d([1.0, 2.0, 3.0], "convex", weights=np.full(3, MIN_SUBNORMAL))
    coreset.save(tmp_path / "coreset.pith")
    assert ps.load(tmp_path / "coreset.pith").weights.tolist() == coreset.weights.tolist()
