"""The commands `coreset`, `coreset1d` and `merge`."""

import numpy as np
import pandas as pd
import pytest
from reference import generate_points

import pithset as ps

POINTS = generate_points(3000)


@pytest.fixture
def coreset_reports(cli):
    """Summarize the halves of the points in 0.pith and 1.pith, and return the two reports."""
    reports = []
    for index, rows in enumerate(np.split(POINTS, 2)):
        np.savetxt(f"{index}.csv", rows, header="x y")
        reports.append(cli.run_json(f"coreset {index}.csv -k 5 --size 300 -o {index}.pith"))
    return reports


def test_coreset_has_requested_size(coreset_reports):
    assert [report["size"] for report in coreset_reports] == [300, 300]


@pytest.mark.usefixtures("coreset_reports")
def test_merged_coreset_represents_all_points(cli):
    assert cli.run_json("merge 0.pith 1.pith -o all.pith")["weight"] == pytest.approx(3000)
    report = cli.run_json("cluster all.pith -k 5")
    assert report["summary"]
    assert ps.cost(POINTS, report["centers"]) < 1.01 * ps.kmedian(POINTS, 5).cost


def test_gap_on_cells_scales_with_unit_cost(cli):
    ps.coreset(POINTS, 2, method="cells", size=200).save("cells.pith")
    expected = cli.run_json("cluster cells.pith -k 2 --gap")
    report = cli.run_json("cluster cells.pith -k 2 --gap --unit-cost 2")
    assert report["cost"] == pytest.approx(2 * expected["cost"])
    assert report["gap"] == pytest.approx(expected["gap"])


@pytest.mark.parametrize(
    ("objective", "command", "expected_message"),
    [
        ("kmedian", "cluster -k 2 --medoids", "medoids must be rows of the data"),
        ("kmedian", "cluster -k 2 --gap --capacity 2000", "does not support --capacity"),
        ("kmedian", "cluster -k 2:3 --gap", "got -k 2:3"),
        ("kmedian", "cluster -k 2:3 --labels labels.csv", "got -k 2:3"),
        ("kmedian", "cluster -k 2:3 --opening-cost 5", "got -k 2:3"),
        ("kmedian", "lines -k 2", "pithset cluster --objective kmedian"),
        ("kmeans", "cluster -k 2", "pithset cluster --objective kmeans"),
    ],
)
def test_cells_file_reports_unsupported_option(cli, objective, command, expected_message):
    ps.coreset(POINTS, 3, method="cells", objective=objective, size=100).save("cells.pith")
    assert expected_message in cli.capture_error(f"{command} cells.pith")


@pytest.mark.usefixtures("coreset_reports")
def test_merge_rejects_duplicate_file(cli):
    assert "named twice" in cli.capture_error("merge 0.pith ./0.pith -o twice.pith")


@pytest.mark.parametrize("max_cells", [10, 10**9], ids=["streamed", "in memory"])
def test_coreset1d_output_is_certified(cli, monkeypatch, max_cells):
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", max_cells)
    x = np.random.default_rng(0).lognormal(size=5000)
    pd.DataFrame({"x": x, "y": -x}).to_csv("v.csv")
    report = cli.run_json(
        "coreset1d v.csv --column x --family convex --eps 0.02 -o s.csv --plot t.svg"
    )
    table = pd.read_csv("s.csv", dtype=str).astype(float)
    assert ps.worst_error(x, table["value"], table["weight"], "convex") <= report["error"] <= 0.02
