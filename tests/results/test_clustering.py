"""What a fit reports, and how it assigns new data."""

import pickle

import numpy as np
import pytest
from reference import generate_points

import pithset as ps

POINTS = generate_points(5000)


@pytest.fixture(scope="module")
def coreset():
    return ps.coreset(POINTS, 3)


def generate_unbalanced_points():
    rng = np.random.default_rng(1)
    return np.vstack([rng.normal(0, 1, (70, 2)), rng.normal(20, 1, (10, 2))])


def test_loaded_fit_assigns_new_rows(tmp_path):
    ps.kmedian([0, 1, 2, 10, 11, 12], 2).save(tmp_path / "fit.pith")
    assert ps.load(tmp_path / "fit.pith").assign([3, 100]).distances.tolist() == [2, 89]


def test_fit_on_coreset_reports_coreset_cost(coreset, tmp_path):
    ps.kmedian(coreset, 3).save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    assert "on the coreset" in repr(fit)
    assert not fit.assign(POINTS).is_coreset_cost


def test_labels_of_coreset_refer_to_original_rows(coreset, tmp_path):
    ps.kmedian(coreset, 3).save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    table = fit.labels_table().to_pandas()
    assert (fit.predict(POINTS[table["row"]]) == table["label"]).all()


def test_labels_of_merged_coreset_refer_to_coreset_rows(coreset):
    merged = ps.merge(coreset, ps.coreset(POINTS + 1, 3))
    assert ps.kmedian(merged, 3).labels_table().column_names[0] == "coreset_row"


@pytest.mark.parametrize("outliers", [0.0, 0.1], ids="outliers={}".format)
def test_assign_respects_saved_capacities(outliers, tmp_path):
    points = generate_unbalanced_points()
    ps.kmedian(points, 2, capacity=40, outliers=outliers).save(tmp_path / "fit.pith")
    assigned = ps.load(tmp_path / "fit.pith").assign(points[::-1] + 0.1)
    assert np.bincount(assigned.labels[assigned.labels >= 0]).max() <= 40
    assert assigned.unserved_weight == 80 * outliers


def test_assign_respects_capacity_of_each_site():
    points = generate_unbalanced_points()
    fit = ps.kmedian(points, 2, candidates=[[20, 20], [0, 0]], capacity=[55, 25])
    assert dict(zip(fit.center_indices, fit.assign(points).loads, strict=True)) == {0: 55, 1: 25}


def test_assign_rejects_demand_above_capacities():
    fit = ps.kmedian(generate_unbalanced_points(), 2, capacity=40)
    with pytest.raises(ps.CapacityError) as error:
        fit.assign(POINTS[:81])
    assert error.value.is_infeasible


@pytest.mark.parametrize("solve", [ps.kmedian, ps.klines])
def test_pickled_fit_has_no_training_rows(solve):
    fit = solve(POINTS, 3)
    serialized = pickle.dumps(fit)
    assert sum(row.tobytes() in serialized for row in POINTS) <= 3
    assert (pickle.loads(serialized).predict(POINTS) == fit.labels).all()
