"""Dask arrays and data frames, with the threaded scheduler and on a local cluster."""

import logging
import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from reference import (
    compute_distances,
    convert_to_shuffled_frame,
    generate_points,
    generate_uncertain_items,
)

import pithset as ps

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
POINTS = generate_points(60_000)
DASK_POINTS = da.from_array(POINTS, chunks=((20_000, 0, 15_000, 25_000), 1))
WEIGHTS = np.arange(60_000) % 3


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module", params=["array", "frame"])
def weighted_fit(request):
    """Return a Dask collection of the points, their weights, and a fit."""
    if request.param == "array":
        data, weights = DASK_POINTS, WEIGHTS
    else:
        table = pd.DataFrame(POINTS, columns=["x", "y"]).assign(w=WEIGHTS)
        frame = dd.from_pandas(table, npartitions=4)
        data, weights = frame[["x", "y"]], frame["w"]
    return data, weights, ps.kmedian(data, 5, weights=weights)


def test_kmedian_cost_matches_reference(weighted_fit):
    data, weights, fit = weighted_fit
    assert fit.cost == pytest.approx(WEIGHTS @ compute_distances(POINTS, fit.centers).min(axis=1))
    assert fit.cost == pytest.approx(ps.cost(data, fit.centers, weights=weights))


def test_kmedian_labels_match_reference(weighted_fit):
    *_, fit = weighted_fit
    assert (fit.labels.compute() == compute_distances(POINTS, fit.centers).argmin(axis=1)).all()


def test_kmedian_cost_is_close_to_in_memory_cost(weighted_fit):
    *_, fit = weighted_fit
    assert fit.cost < 1.002 * ps.kmedian(POINTS, 5, weights=WEIGHTS).cost


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmedoids])
def test_prefilter_keeps_small_distant_cluster(solve):
    points = generate_points(400_000, k=3)
    points[1234:1238] += 1e7
    fit = solve(da.from_array(points, chunks=(200_000, 2)), 4)
    assert fit.counts.min() == 4
    assert fit.cost < 1.002 * solve(points, 4).cost
    if solve is ps.kmedoids:
        assert (points[fit.center_indices] == fit.centers).all()


def test_coreset_indices_are_global_row_numbers():
    coreset = ps.coreset(DASK_POINTS, 5)
    assert (coreset.data == POINTS[coreset.indices]).all()


@pytest.fixture(scope="module")
def medoid_fit():
    return ps.kmedoids(DASK_POINTS, 5)


def test_medoid_indices_are_global_row_numbers(medoid_fit):
    assert (medoid_fit.centers == POINTS[medoid_fit.center_indices]).all()


def test_predict_matches_in_memory_labels(medoid_fit):
    assert (medoid_fit.predict(DASK_POINTS).compute() == medoid_fit.predict(POINTS)).all()


def test_klines_labels_requested_fraction_of_outliers():
    assert 0.099 < (ps.klines(DASK_POINTS, 2, outliers=0.1).labels.compute() < 0).mean() <= 0.1


def test_coreset1d_is_certified():
    coreset = ps.coreset1d(DASK_POINTS[:, 0], "convex")
    error = ps.worst_error(POINTS[:, 0], coreset.points, coreset.weights, "convex")
    assert error <= coreset.error <= 0.01


@pytest.mark.parametrize(
    ("data", "metric", "message"),
    [(DASK_POINTS, "cosine", "compute"), (da.ones((9, 4)), None, "up to 3 dimensions")],
    ids=["metric", "dimension"],
)
def test_lower_bound_rejects_dask_input_without_cells(data, metric, message):
    with pytest.raises(ps.InputError, match=message):
        ps.lower_bound(data, 2, metric=metric)


def test_kcenter_cost_matches_reference():
    points = generate_points(5000)
    expected = compute_distances(points, points[:3]).min(axis=1).max()
    dask_points = da.from_array(points, chunks=(900, 2))
    assert ps.cost(dask_points, points[:3], objective="kcenter") == pytest.approx(expected)


def test_kcenter_rejects_uncertain_items():
    table = pd.DataFrame({"id": np.arange(40) // 2, "x": POINTS[:40, 0]})
    fit = ps.kcenter(ps.Uncertain.from_rows(table["id"], table[["x"]]), 2)
    frame = dd.from_pandas(table, npartitions=4)
    with pytest.raises(ps.InputError, match="in memory"):
        fit.assign(ps.Uncertain.from_rows(frame["id"], frame[["x"]]))


def test_labels_and_weights_align_with_shuffled_rows():
    table = pd.DataFrame(generate_points(5000), columns=["x", "y"]).assign(key=np.arange(5000) % 97)
    frame = dd.from_pandas(table, npartitions=7).shuffle("key", ignore_index=True)
    fit = ps.kmedian(frame[["x", "y"]], 5, weights=frame["key"])
    rows = frame.assign(label=fit.labels).compute()
    distances = compute_distances(rows[["x", "y"]].to_numpy(), fit.centers)
    assert (rows["label"] == distances.argmin(axis=1)).all()
    assert fit.cost == pytest.approx(rows["key"] @ distances.min(axis=1))


@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
def test_partition_fusion_loses_no_rows(tmp_path, is_weighted):
    table = pd.DataFrame(np.random.default_rng(0).random((600, 8)), columns=list("xywabcde"))
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    fit = ps.kmedian(frame[["x", "y"]], 2, weights=frame["w"] if is_weighted else None)
    expected = ps.cost(table[["x", "y"]], fit.centers, weights=table["w"] if is_weighted else None)
    assert fit.cost == pytest.approx(expected)
    assert len(fit.labels.compute()) == 600


@pytest.fixture(scope="module")
def uncertain_fit():
    """Return uncertain items, the same items with their rows shuffled in Dask, and a fit."""
    items = generate_uncertain_items(9000)
    frame = dd.from_pandas(convert_to_shuffled_frame(items), npartitions=3)
    dask_items = ps.Uncertain.from_rows(frame["id"], frame[["x", "y"]], frame["p"])
    return items, dask_items, ps.kmedian(dask_items, 5)


def test_uncertain_rows_are_grouped_across_partitions(uncertain_fit):
    items, _, fit = uncertain_fit
    assert fit.cost == pytest.approx(ps.cost(items, fit.centers))


def test_uncertain_labels_align_with_ids(uncertain_fit):
    items, _, fit = uncertain_fit
    ids, labels = dask.compute(fit.ids, fit.labels)
    assert (labels == fit.predict(items)[ids]).all()


def test_distributed_scheduler_gives_same_centers(uncertain_fit, client):
    _, dask_items, fit = uncertain_fit
    with dask.config.set(scheduler=client):
        assert (ps.kmedian(dask_items, 5).centers == fit.centers).all()


def test_cluster_command_runs_on_distributed_scheduler(client, cli):
    for index, rows in enumerate(np.split(POINTS, 2)):
        pd.DataFrame(rows, columns=["x", "y"]).to_parquet(f"{index}.parquet")
    report = cli.run_json(f"cluster *.parquet -k 5 --scheduler {client.scheduler.address}")
    assert report["cost"] == pytest.approx(ps.cost(POINTS, report["centers"]))


def test_worker_failure_does_not_change_coreset(client, tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once(block):
        if len(block) == 15_000 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    with dask.config.set(scheduler="synchronous"):
        expected = ps.coreset(DASK_POINTS, 5).to_table()
    with dask.config.set(scheduler=client):
        data = DASK_POINTS.rechunk({1: -1}).map_blocks(kill_worker_once, meta=POINTS[:0])
        assert ps.coreset(data, 5).to_table() == expected
    assert marker_path.exists()


@pytest.mark.parametrize("ids", [["01", "1"], [0.25, 0.5], [2**64 - 2, 2**64 - 1]])
def test_ids_keep_their_values_when_partitions_are_empty(ids):
    frame = dd.from_pandas(pd.DataFrame({"id": ids * 8, "x": np.arange(16.0)}), npartitions=8)
    fit = ps.kmedian(ps.Uncertain.from_rows(frame["id"], frame[["x"]]), 1)
    assert sorted(fit.labels_table()["id"].to_pylist()) == ids


def test_labels_table_numbers_the_rows_of_a_filtered_array():
    values = da.arange(10, chunks=3)
    table = ps.kmedian(values[values > 5], 2, fixed=[6, 9]).labels_table()
    assert table.to_pydict() == {
        "row": [0, 1, 2, 3],
        "label": [0, 0, 1, 1],
        "distance": [0, 1, 1, 0],
    }


def test_scheduler_reports_the_notes_of_workers(cli, client):
    Path("t.csv").write_text("name,x,y\na,0,0\nb,,\nc,5,12\nSource: a survey\n")
    command = "cluster t.csv -k 1 --skip-missing"
    report = cli.run_json(f"{command} --scheduler {client.scheduler.address}")
    assert report["notes"] == cli.run_json(command)["notes"]
    assert len(report["notes"]) == 2


def test_scheduler_rejects_a_pipe(cli, client):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"x,y\n0,0\n")
    os.close(write_descriptor)
    command = f"cluster /dev/fd/{read_descriptor} -k 1 --scheduler {client.scheduler.address}"
    assert "is a pipe" in cli.capture_error(command)
    os.close(read_descriptor)
