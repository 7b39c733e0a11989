"""The dynamic program for univariate k-median."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_optimum

import pithset as ps
from pithset.univariate.medians import find_optimal_medians


@given(st.integers(0, 10_000), st.integers(1, 5), st.data())
def test_univariate_medians_are_optimal(seed, k, data):
    value_count = data.draw(st.integers(k + 1, 12))
    rng = np.random.default_rng(seed)
    values = np.unique(rng.standard_cauchy(value_count))
    weights = rng.lognormal(0, 2, value_count)
    costs = weights[:, None] * abs(values[:, None] - values)
    expected = pytest.approx(compute_optimum(costs, k), abs=1e-9)
    assert costs[:, find_optimal_medians(values, weights, k)].min(axis=1).sum() == expected
    assert ps.kmedian(values, k, weights=weights).cost == expected
