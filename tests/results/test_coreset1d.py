"""The integrals and risk measures of a univariate coreset."""

import numpy as np
import pytest

import pithset as ps

LOGNORMAL_VALUES = np.random.default_rng(0).lognormal(size=50_000)


@pytest.fixture(scope="module")
def concave_coreset():
    return ps.coreset1d(LOGNORMAL_VALUES, "concave", eps=0.001)


def test_estimates_account_for_weights():
    coreset = ps.coreset1d([1, 2, 50], "convex", weights=[2, 1, 1])
    assert coreset.integrate(lambda x: x) / 4 == pytest.approx(13.5)
    assert coreset.stop_loss(10).value == pytest.approx(10)


@pytest.mark.parametrize("family", ["monotone", "increasing", "convex", "increasing-convex"])
def test_risk_measure_intervals_are_valid_and_narrow(family):
    values = np.sort(np.random.default_rng(0).pareto(1.8, 300_000) - 1)
    coreset = ps.coreset1d(values, family, eps=0.02)
    for level in (0, 0.5, 0.99, 0.9999):
        tail = values[round(level * 300_000) :]
        threshold = tail[0]
        pairs = [
            (coreset.stop_loss(threshold), np.maximum(values - threshold, 0).mean()),
            (coreset.expected_shortfall(level), tail.mean()),
        ]
        if "convex" not in family:
            pairs.append((coreset.tail_probability(threshold), (values > threshold).mean()))
        for estimate, expected in pairs:
            max_width = 0.05 * (abs(expected) + 1)
            assert estimate.low <= expected <= estimate.high <= estimate.low + max_width


def test_bounds_with_floor_contain_sum_of_signed_function(concave_coreset):
    low, high = concave_coreset.bounds(np.log, floor=-6)
    assert low <= np.log(LOGNORMAL_VALUES).sum() <= high < low + 700


def test_bounds_of_signed_function_require_floor(concave_coreset):
    with pytest.raises(ps.InputError, match="floor"):
        concave_coreset.bounds(np.log)


def test_integrate_rejects_function_outside_family(concave_coreset):
    with pytest.raises(ps.InputError, match="not concave"):
        concave_coreset.integrate(np.square)


def test_stop_loss_error_names_suitable_family(concave_coreset):
    with pytest.raises(ps.InputError, match="'increasing-convex'"):
        concave_coreset.stop_loss(1)
