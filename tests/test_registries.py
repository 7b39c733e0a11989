"""A new metric or objective needs only its own module and one registry entry."""

import pandas as pd
import pytest
from reference import compute_cost_matrix, compute_distances, generate_blobs

import pithset as ps
from pithset.metrics.coordinate import CoordinateMetric
from pithset.metrics.registry import METRICS
from pithset.objectives.registry import OBJECTIVES

POINTS, PLANTED_CENTERS = generate_blobs(600, k=3)
SCIPY_NAMES = {"maximum": "chebyshev", "euclidean": "euclidean"}
parametrize_extension = pytest.mark.parametrize(
    ("metric", "objective"),
    [("maximum", "kmedian"), ("euclidean", "cubic")],
    ids=["metric", "objective"],
)


@pytest.fixture(autouse=True)
def register_custom_classes(monkeypatch):
    monkeypatch.setitem(METRICS, "maximum", "custom_classes:ChebyshevMetric")
    monkeypatch.setitem(OBJECTIVES, "cubic", "custom_classes:CubicObjective")


def compute_costs(centers, metric, objective):
    power = 3 if objective == "cubic" else 1
    return compute_cost_matrix(POINTS, centers, SCIPY_NAMES[metric], power=power)


def assert_recovers_clusters(centers, cost, metric, objective):
    assert cost == pytest.approx(compute_costs(centers, metric, objective).min(axis=1).sum())
    assert cost < 1.02 * compute_costs(PLANTED_CENTERS, metric, objective).min(axis=1).sum()


def test_kmedian_accepts_registered_metric():
    fit = ps.kmedian(POINTS, 3, metric="maximum")
    assert_recovers_clusters(fit.centers, fit.cost, "maximum", "kmedian")


@parametrize_extension
def test_cost_accepts_registered_name(metric, objective):
    expected = compute_costs(POINTS[:3], metric, objective).min(axis=1).sum()
    assert ps.cost(POINTS, POINTS[:3], metric=metric, objective=objective) == pytest.approx(
        expected
    )


@parametrize_extension
def test_loaded_coreset_keeps_registered_name(metric, objective, tmp_path):
    ps.coreset(POINTS, 3, size=200, metric=metric, objective=objective).save(tmp_path / "c.pith")
    cost = ps.cost(ps.load(tmp_path / "c.pith"), POINTS[:3], objective=objective)
    assert cost == pytest.approx(
        compute_costs(POINTS[:3], metric, objective).min(axis=1).sum(), rel=0.05
    )


def run_cluster_command(cli, metric, objective):
    pd.DataFrame(POINTS, columns=["x", "y"]).to_csv("points.csv", index=False)
    options = f"--metric {metric} --objective {objective}"
    return cli.run_json(f"cluster points.csv -k 3 {options} --save fit.pith")


@parametrize_extension
def test_cluster_command_accepts_registered_name(cli, metric, objective):
    report = run_cluster_command(cli, metric, objective)
    assert_recovers_clusters(report["centers"], report["cost"], metric, objective)


@parametrize_extension
def test_loaded_fit_assigns_with_registered_class(cli, metric, objective):
    report = run_cluster_command(cli, metric, objective)
    fit = ps.load("fit.pith")
    assert (fit.metric, fit.objective) == (metric, objective)
    distances = compute_distances(POINTS, fit.centers, SCIPY_NAMES[metric])
    assert fit.assign(POINTS).distances == pytest.approx(distances.min(axis=1))
    assert cli.run_json("assign fit.pith points.csv")["cost"] == pytest.approx(report["cost"])


@pytest.mark.parametrize(
    ("options", "is_restricted"),
    [("", False), ("--medoids", True), ("--metric maximum", True)],
)
def test_gap_report_states_whether_centers_are_restricted(cli, options, is_restricted):
    pd.DataFrame(POINTS, columns=["x", "y"]).to_csv("points.csv", index=False)
    assert cli.run_command(f"cluster points.csv -k 3 --gap {options}") == 0
    assert ("no solution on the allowed sites costs less" in cli.stdout) == is_restricted


def test_coordinate_metric_rejects_kind_without_kernel():
    with pytest.raises(TypeError, match=r"kernel_kind .* got 3"):
        type("UnknownMetric", (CoordinateMetric,), {"kernel_kind": 3})
