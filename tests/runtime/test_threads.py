"""Fits that run concurrently, in threads or in forked processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pithset as ps


def fit_grid(n_jobs):
    fit = ps.kmedian(np.indices((20, 20)).reshape(2, -1).T, 5, n_jobs=n_jobs)
    return fit.centers.tolist(), fit.labels.tolist()


@pytest.fixture(scope="module")
def serial_result():
    return fit_grid(1)


def test_fits_in_threads_match_serial_fit(serial_result):
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(fit_grid, [2] * 8)) == [serial_result] * 8


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_fits_in_forked_processes_match_serial_fit(serial_result):
    fit_grid(2)  # The parent has used a thread pool before it forks.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fit_grid, [1, 2]).get(timeout=60) == [serial_result] * 2
