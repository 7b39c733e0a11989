"""The points and weights of univariate coresets."""

import numpy as np
import pytest

import pithset as ps
from pithset.univariate import splitting


def test_integer_weights_act_as_counts():
    weighted = ps.coreset1d([1, 2, 50], "convex", weights=[2, 1, 1])
    assert weighted.to_table() == ps.coreset1d([1, 1, 2, 50], "convex").to_table()


def test_single_value_is_exact():
    coreset = ps.coreset1d([42], "convex")
    assert (coreset.points.tolist(), coreset.error) == ([42], 0)


@pytest.mark.parametrize(
    "family", ["monotone", "convex", "concave", "increasing-convex", "centers"]
)
def test_size_option_attains_error_of_eps_option(family):
    values = np.random.default_rng(0).lognormal(size=20_000)
    k = 2 if family == "centers" else None
    by_eps = ps.coreset1d(values, family, eps=0.05, k=k)
    by_size = ps.coreset1d(values, family, size=len(by_eps), k=k)
    assert len(by_size) <= len(by_eps)
    assert by_size.error <= by_eps.error * (1.5 if k else 1.002)


def test_low_weight_tail_is_not_lost_to_rounding():
    weights = np.repeat([1e6, 1e-6], [1000, 2000])
    coreset = ps.coreset1d(np.arange(3000.0), "monotone", weights=weights)
    assert len(coreset) < 1000
    for threshold in range(1000, 3000, 7):
        tail_weight = coreset.weights[coreset.points >= threshold].sum()
        assert tail_weight == pytest.approx((3000 - threshold) * 1e-6, rel=0.01)


def test_interval_must_contain_all_values():
    with pytest.raises(ps.InputError, match="interval"):
        ps.coreset1d(np.random.default_rng(0).lognormal(size=50_000), "concave", interval=(1, 2))


@pytest.mark.parametrize("options", [{"eps": 0.01}, {"size": 90_000}])
def test_oversized_center_summary_is_rejected_before_any_large_round(monkeypatch, options):
    knot_counts = [0]
    certify_knots = splitting._certify_knots

    def record_knot_count(values, knots, k):
        knot_counts.append(len(knots))
        return certify_knots(values, knots, k)

    monkeypatch.setattr(splitting, "_certify_knots", record_knot_count)
    values = np.random.default_rng(0).normal(size=200_000)
    with pytest.raises(ps.InputError, match="too many to certify"):
        ps.coreset1d(values, "centers", k=30, **options)
    assert max(knot_counts) < 1000
