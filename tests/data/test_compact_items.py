"""Sparse arrays and small number types are converted part by part."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

import pithset as ps

RNG = np.random.default_rng(0)
ROW_COUNT = 200_000
LABELS = RNG.integers(4, size=ROW_COUNT)
PIXELS = RNG.integers(0, 200, (4, 64), np.uint8)[LABELS] + RNG.integers(
    0, 30, (ROW_COUNT, 64), np.uint8
)
SMALL = PIXELS[:20_000, :6]
CALLS = {
    "weights": lambda data: ps.kmeans(data, 4, weights=LABELS[: len(SMALL)]).cost,
    "outliers": lambda data: ps.kmedian(data, 4, outliers=0.1).cost,
    "cosine": lambda data: ps.kmedian(data, 4, metric="cosine").cost,
    "kcenter": lambda data: ps.kcenter(data, 4).cost,
    "capacity": lambda data: ps.kmedian(data, 4, capacity=5100).cost,
    "coreset": lambda data: ps.cost(ps.coreset(data, 4), SMALL[:4]),
    "bound": lambda data: ps.lower_bound(data, 2, candidates=SMALL[:5]),
    "stream": lambda data: ps.cost(ps.Stream(4).update(data).coreset(), SMALL[:4]),
}


@pytest.mark.parametrize("compute_cost", CALLS.values(), ids=CALLS)
def test_result_equals_that_of_float32(compute_cost):
    floats = SMALL.astype(np.float32)
    costs = map(compute_cost, [SMALL, SMALL.astype(np.float16), csr_array(floats)])
    assert set(costs) == {compute_cost(floats)}


@pytest.mark.parametrize("solve", [ps.kmeans, ps.kmedian, ps.kmedoids, ps.kcenter])
def test_fit_does_not_convert_all_rows(solve):
    solve(PIXELS, 16)  # Compiles the kernels.
    tracemalloc.start()
    try:
        solve(PIXELS, 16)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 3 * PIXELS.nbytes  # A float32 copy alone takes 4 times.


def test_medoid_indices_are_the_first_rows_at_the_centers():
    data = np.tile(PIXELS[:40_000, :8], (2, 1))
    fit = ps.kmedoids(data, 4)
    expected = [(data == center).all(axis=1).argmax() for center in fit.centers]
    assert fit.center_indices.tolist() == expected


def test_float16_nan_is_reported_with_its_row():
    data = SMALL.astype(np.float16)
    data[15_000, 2] = np.nan
    with pytest.raises(ps.InputError, match="row 15000, column 2"):
        ps.kmeans(data, 4)
