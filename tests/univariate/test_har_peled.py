"""The partitions against their definitions, and the constructions against the lower bounds.

Definitions, lemmas and theorems are numbered as in docs/har-peled.md.
"""

import numpy as np
import pytest

import pithset as ps

rng = np.random.default_rng(0)
INPUTS = {
    "uniform": rng.random(20_000),
    "clusters": rng.integers(5, size=20_000) + 1e-6 * rng.random(20_000),
    "ties": rng.zipf(1.3, 20_000).clip(0, 10**6) * 1.0,
    "geometric": np.exp(-600 * np.arange(20_000) / 20_000),
    "powers": ps.instances.safe(480),
    "few": np.arange(29.0),
}
parametrize_values = pytest.mark.parametrize("values", INPUTS.values(), ids=INPUTS)
parametrize_eps = pytest.mark.parametrize("eps", [0.5, 0.1], ids="eps={}".format)
parametrize_method = pytest.mark.parametrize("method", ["minimal", "har-peled"])


def compute_hulls(values, cells):
    """Return the cells' minima, maxima and sizes, after checking Definition 4.1."""
    assert sorted(np.concatenate(cells)) == list(range(len(values)))
    lows, highs = np.array([(values[cell].min(), values[cell].max()) for cell in cells]).T
    assert (highs[:-1] < lows[1:]).all()
    return lows, highs, np.array([len(cell) for cell in cells])


def assert_cells_are_safe(values, cells, eps, compute_zone):
    """Each cell needs size / eps values in distant cells within `compute_zone(low, high)`."""
    lows, highs, sizes = compute_hulls(values, cells)
    for low, high, size in zip(lows, highs, sizes, strict=True):
        zone_low, zone_high = compute_zone(low, high)
        width = high - low
        is_distant = (highs < low - width) | (lows > high + width)
        is_in_zone = (lows >= zone_low) & (highs <= zone_high)
        assert low == high or sizes[is_distant & is_in_zone].sum() >= size / eps


@parametrize_values
@parametrize_eps
def test_exponential_partition_satisfies_definition(values, eps):
    lows, highs, sizes = compute_hulls(values, ps.partitions.exponential(values, eps))
    tail_sizes = np.minimum(np.cumsum(sizes), np.cumsum(sizes[::-1])[::-1]) - sizes
    assert ((lows == highs) | (sizes <= eps / 4 * tail_sizes)).all()
    assert len(sizes) <= 20 / eps * np.log(len(values))


@parametrize_values
@parametrize_eps
def test_safe_partition_satisfies_definition(values, eps):
    cells = ps.partitions.safe(values, eps)
    assert_cells_are_safe(values, cells, eps, lambda low, high: (-np.inf, np.inf))
    assert len(cells) <= 10 / eps * np.log(len(values))


@parametrize_values
@parametrize_eps
@pytest.mark.parametrize("margin", [0, 3], ids="margin={}".format)
def test_secure_partition_satisfies_definition(values, eps, margin):
    start = values.min() - margin
    end = values.max()
    cells = ps.partitions.secure(values, eps, (start, end))
    assert_cells_are_safe(
        values, cells, eps, lambda low, high: ((low + start) / 2, (high + end) / 2)
    )
    assert len(cells) <= 70 / eps * np.log(len(values))


@pytest.fixture(scope="module")
def normal_values():
    return np.random.default_rng(1).standard_normal(200_000)


def test_har_peled_linear_coreset_has_one_point(normal_values):
    assert len(ps.coreset1d(normal_values, "linear", method="har-peled")) == 1


@pytest.mark.parametrize("family", ["monotone", "concave"])
def test_har_peled_construction_reduces_large_input(normal_values, family):
    assert len(ps.coreset1d(normal_values, family, eps=0.1, method="har-peled")) < 2000


def test_har_peled_centers_coreset_preserves_median_cost(normal_values):
    coreset = ps.coreset1d(normal_values, "centers", k=1, eps=0.9, method="har-peled")
    assert len(coreset) < 200_000
    for center in (-5, 0, 0.3):
        actual = coreset.integrate(lambda x, center=center: np.abs(x - center))
        assert actual == pytest.approx(np.abs(normal_values - center).sum(), rel=1e-3)


@parametrize_method
def test_unimodal_instance_requires_every_value(method):
    """Lemma 3.4."""
    values = ps.instances.unimodal(50)
    assert len(ps.coreset1d(values, "unimodal", eps=0.9, method=method)) == 50
    assert ps.worst_error(values, values[1:], np.ones(49), "unimodal") == 1


@parametrize_eps
@parametrize_method
def test_concave_instance_requires_logarithmic_size(eps, method):
    """Lemma 3.9."""
    values = ps.instances.concave(480)
    coreset = ps.coreset1d(values, "concave", eps=eps, interval=(0, 1), method=method)
    assert len(coreset) >= np.log(480 * eps / 10) / (4 * np.log1p(eps))


@parametrize_eps
def test_safe_instance_requires_logarithmic_cell_count(eps):
    """Lemma 4.3."""
    assert len(ps.partitions.safe(ps.instances.safe(480), eps)) >= np.log(480 * eps) / np.log1p(eps)


@pytest.mark.parametrize("k", range(1, 6), ids="k={}".format)
@parametrize_method
def test_weighted_centers_instance_requires_exponential_size(k, method):
    """Theorem 5.4."""
    values = ps.instances.weighted_centers(k)
    coreset = ps.coreset1d(values, "centers", k=k, eps=0.5, method=method)
    assert len(set(values)) == len(coreset) == 2**k
