"""The options of `coreset`."""

import pytest
from reference import generate_points

import pithset as ps


def test_coreset_of_small_input_is_exact():
    coreset = ps.coreset([1, 2, 3], 2, weights=[1, 0, 2])
    assert coreset.indices.tolist() == [0, 2]
    assert coreset.weights.tolist() == [1, 2]
    assert coreset.bound == (0, 0)


def test_tiny_eps_keeps_every_item():
    assert len(ps.coreset(generate_points(50), 2, eps=1e-300)) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"size": 5, "eps": 0.1}, "mutually exclusive", id="size and eps"),
        pytest.param({"delta": 0.1}, "does not accept delta", id="stratified with delta"),
        pytest.param(
            {"method": "uniform", "eps": 0.1}, "does not accept eps", id="uniform with eps"
        ),
        pytest.param({"method": "snap"}, "klines", id="snap with kmedian"),
        pytest.param({"method": "chen", "size": 2}, "at least", id="size below ring count"),
        pytest.param(
            {"objective": "kmeans", "metric": "manhattan"}, "euclidean", id="kmeans with manhattan"
        ),
    ],
)
def test_coreset_rejects_incompatible_options(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.coreset(generate_points(500), 3, **options)
