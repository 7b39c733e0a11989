"""A function outside the coreset's family raises `InputError`."""

import numpy as np
import pytest

import pithset as ps


@pytest.mark.parametrize("method", ["bounds", "integrate"])
@pytest.mark.parametrize(
    ("family", "function", "message"),
    [
        pytest.param("increasing", lambda x: x - 0.002, "floor", id="negative at left end"),
        pytest.param("decreasing", lambda x: 0.998 - x, "floor", id="negative at right end"),
        pytest.param(
            "increasing", lambda x: np.where(x < 0.002, 1e6, x), "not increasing", id="jump"
        ),
        pytest.param("increasing", lambda x: np.sqrt(x - 0.002), "finite", id="NaN at left end"),
        pytest.param("linear", lambda x: np.abs(x - 0.5), "not concave", id="kink"),
        pytest.param("linear", lambda x: 1 - 8 * x * (1 - x), "floor", id="negative in interior"),
        pytest.param(
            "convex", lambda x: 1.0 + (np.abs(x - 0.5003) < 2e-4), "not convex", id="spike"
        ),
    ],
)
def test_function_is_checked_on_whole_interval(method, family, function, message):
    coreset = ps.coreset1d(np.linspace(0, 1, 10_001), family, eps=0.1)
    with pytest.raises(ps.InputError, match=message):
        getattr(coreset, method)(function)


@pytest.mark.parametrize(
    ("family", "function", "offset", "interval"),
    [
        pytest.param("concave", lambda x: np.sqrt(x * (1 - x)), 0, None, id="semicircle"),
        pytest.param("concave", lambda x: -x * np.log(x), 0, (0, 1), id="NaN at endpoint"),
        pytest.param("convex", lambda x: 1 / x, 0, (0, 1), id="pole at endpoint"),
        pytest.param("convex", lambda x: x**1.5, 0, (-1, 1), id="NaN outside data range"),
        pytest.param("convex", lambda x: x * x - x + 0.25, 0, None, id="double root"),
        pytest.param("convex", lambda x: np.exp(x.astype(np.float32)), 0, None, id="float32"),
        pytest.param("increasing", lambda x: np.exp(600 * x), 0, None, id="large range"),
        pytest.param("increasing", lambda x: x > 0.5, 0, None, id="boolean"),
        pytest.param("linear", lambda x: 0.1 * x - 9.9e7, 1e9, None, id="line with offset"),
        pytest.param(
            "convex", lambda x: np.maximum(0.1 * x - 1e8, 0), 1e9, None, id="hinge with offset"
        ),
    ],
)
def test_bounds_accepts_function_in_family(family, function, offset, interval):
    values = offset + np.random.default_rng(0).random(5000)
    low, high = ps.coreset1d(values, family, interval=interval).bounds(function)
    assert low <= function(values).sum(dtype=float) <= high


def test_large_values_outside_data_range_do_not_hide_wrong_shape():
    coreset = ps.coreset1d(np.linspace(0, 1, 1001), "convex", eps=0.1, interval=(0, 600))
    low, high = coreset.points[3:5]
    with pytest.raises(ps.InputError, match="not convex"):
        coreset.bounds(lambda x: np.exp(x) + ((low < x) & (x < high)))
