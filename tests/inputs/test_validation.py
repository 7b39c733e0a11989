"""Invalid arguments raise an `InputError` that names them."""

import numpy as np
import pytest
from scipy.sparse import coo_array

import pithset as ps


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param([[0, 1], [np.nan, 2]], "nan in row 1, column 0", id="NaN"),
        pytest.param([[0, 1], [1, np.inf]], "inf in row 1, column 1", id="infinity"),
        pytest.param([], "no rows", id="empty"),
        pytest.param(np.zeros((2, 2, 2)), "shape", id="three axes"),
        pytest.param([[1, 2], [3]], "rectangular", id="ragged"),
        pytest.param(["a", "b"], "real numbers", id="strings"),
    ],
)
def test_kmedian_rejects_invalid_data(data, message):
    with pytest.raises(ps.InputError, match=message):
        ps.kmedian(data, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"weights": [1, -1]}, "weights has -1.0 in row 1", id="negative weight"),
        pytest.param({"weights": [0, 0]}, "all zero", id="zero weights"),
        pytest.param({"weights": [1]}, "one value per item", id="too few weights"),
        pytest.param({"k": 0}, "k must be", id="zero k"),
        pytest.param({"k": 1.5}, "k must be", id="fractional k"),
        pytest.param({"k": 10**6}, "limit is 100,000", id="k above limit"),
        pytest.param({"metric": "crow"}, "metric must be one of", id="unknown metric"),
        pytest.param({"outliers": 1}, "outliers must be", id="only outliers"),
        pytest.param({"effort": 0}, "effort must be", id="zero effort"),
        pytest.param({"fixed": [1, 2]}, "fixed centers", id="too many fixed centers"),
        pytest.param({"k": 2, "candidates": [1]}, "only 1 candidate", id="too few candidates"),
        pytest.param({"capacity": [5, 5]}, "requires candidates", id="capacities without sites"),
        pytest.param({"n_jobs": 0}, "n_jobs", id="zero n_jobs"),
    ],
)
def test_kmedian_rejects_invalid_option(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.kmedian([1, 2], **{"k": 1} | options)


# Each key is a part of the expected message.
CALLS_ABOVE_LIMIT = {
    "k is 100,001": lambda: ps.kmedian([1.0], 100_001),
    "1,000,001 columns": lambda: ps.kmedian(np.zeros((2, 1_000_001)), 1),
    "locations in an item": lambda: ps.Uncertain.from_draws(np.broadcast_to(0.0, (9, 10**8 + 1))),
    "clients or sites": lambda: ps.Matrix(np.broadcast_to(0.0, (9, 2**31))),
    "vertices": lambda: ps.Graph(coo_array((2**31, 2**31))),
}


@pytest.mark.parametrize("message", CALLS_ABOVE_LIMIT)
def test_input_above_size_limit_is_rejected(message):
    with pytest.raises(ps.InputError, match=f"{message}.* the limit is"):
        CALLS_ABOVE_LIMIT[message]()
