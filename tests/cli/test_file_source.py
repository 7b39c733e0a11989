"""Files that are too large for memory are streamed."""

import numpy as np
import pandas as pd
import pytest
from reference import (
    compute_cost_matrix,
    convert_to_shuffled_frame,
    generate_points,
    generate_uncertain_items,
)

import pithset as ps

parametrize_problem = pytest.mark.parametrize(
    ("objective", "outliers"),
    [("kmedian", 0), ("kmedian", 0.05), ("kmeans", 0)],
    ids=["kmedian", "outliers", "kmeans"],
)


@pytest.fixture(autouse=True)
def force_streaming(monkeypatch):
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", 10)
    monkeypatch.setattr("pithset.storage.tables._MAX_CHUNK_CELLS", 20_000)


@pytest.fixture
def points(tmp_path):
    """Return points, after writing them to three Parquet files."""
    points = generate_points(60_000)
    for index, rows in enumerate(np.split(points, 3)):
        pd.DataFrame(rows, columns=["x", "y"]).to_parquet(tmp_path / f"p{index}.parquet")
    return points


@parametrize_problem
def test_streamed_fit_matches_in_memory_fit(cli, points, objective, outliers):
    options = f"--objective {objective} --outliers {outliers}"
    report = cli.run_json(f"cluster p*.parquet -k 5 --labels labels.parquet {options}")
    labels = pd.read_parquet("labels.parquet")
    is_outlier = labels["label"] < 0
    assert (labels["row"] == np.arange(60_000)).all()
    assert (0.049 if outliers else 0) <= is_outlier.mean() <= outliers
    costs = compute_cost_matrix(points, report["centers"], power=2 if objective == "kmeans" else 1)
    assert report["cost"] == pytest.approx(costs.min(axis=1)[~is_outlier].sum())
    assert report["cost"] < 1.005 * getattr(ps, objective)(points, 5, outliers=outliers).cost


@pytest.mark.usefixtures("points")
def test_streamed_curve_suggests_planted_k(cli):
    assert cli.run_json("cluster p*.parquet -k 1:8")["suggested"] == 5


@pytest.mark.parametrize("option", ["", "--unassigned"], ids=["assigned", "unassigned"])
def test_uncertain_rows_are_grouped_across_files(cli, option):
    items = generate_uncertain_items(9000)
    table = convert_to_shuffled_frame(items)
    table[::2].to_csv("a.csv", index=False)
    table[1::2].to_parquet("b.parquet")
    report = cli.run_json(f"cluster a.csv b.parquet -k 5 --id id --prob p {option}")
    data = items.flatten() if option else items
    assert report["items"] == len(data)
    assert report["cost"] == pytest.approx(ps.cost(data, report["centers"]))
