"""Opening costs, service levels and re-planning on the command line."""

import numpy as np
import pandas as pd
import pytest

import pithset as ps

SITES = "--candidates sites.csv --weight volume"


@pytest.fixture
def tables(cli):
    """Write customers.csv and sites.csv, and return them."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.uniform(45, 50, (80, 2)), columns=["lat", "lon"])
    customers = customers.assign(id=[f"c{i}" for i in range(80)], volume=rng.integers(1, 9, 80))
    sites = pd.DataFrame(rng.uniform(45, 50, (15, 2)), columns=["lat", "lon"])
    sites = sites.assign(name=[f"s{i}" for i in range(15)], rent=rng.integers(500, 2000, 15))
    customers.to_csv("customers.csv", index=False)
    sites.to_csv("sites.csv", index=False)
    return customers, sites


def test_cluster_reports_cost_breakdown_and_gap(cli, tables):
    customers, sites = tables
    command = f"cluster customers.csv {SITES} --opening-cost rent --unit-cost 0.5 --gap"
    report = cli.run_json(f"{command} --save fit.pith")
    expected = ps.kmedian(
        customers[["lat", "lon"]],
        weights=customers.volume / 2,
        candidates=sites[["lat", "lon"]],
        opening_cost=sites.rent,
    )
    assert report["cost"] == pytest.approx(expected.cost)
    assert report["opening_cost"] == sites.set_index("name").rent[report["names"]].sum()
    assert report["service_cost"] + report["opening_cost"] == report["cost"]
    assert sum(row["load"] for row in report["table"]) == customers.volume.sum()
    assert 0 <= report["gap"] < 0.01
    assigned = cli.run_json("assign fit.pith customers.csv --weight volume")
    assert assigned["cost"] == pytest.approx(report["cost"])
    assert cli.run_command("info fit.pith") == 0
    assert "Opening: " in cli.stdout


def test_cluster_meets_service_level(cli, tables):
    command = f"cluster customers.csv {SITES} --opening-cost 9000 --max-distance 130"
    report = cli.run_json(f"{command} --service-level 0.9 --labels labels.csv")
    is_near = pd.read_csv("labels.csv").distance <= 130
    assert report["service_level"] == pytest.approx(np.average(is_near, weights=tables[0].volume))
    assert 0.9 <= report["service_level"] < 1


def test_cluster_matches_previous_items_by_id(cli, tables):
    command = f"cluster customers.csv {SITES} -k 4"
    cli.run_json(f"{command} --save fit.pith")
    tables[0].sample(70, random_state=0).to_csv("customers.csv", index=False)
    options = "--previous fit.pith --reassignment-cost 500 --changes changes.csv --save fit.pith"
    changes = cli.run_json(f"{command} {options}")["changes"]
    assert changes == {"kept": [0, 1, 2, 3], "closed": [], "opened": [], "reassigned": []}
    report = cli.run_json(f"cluster customers.csv {SITES} -k 3 {options}")
    volumes = tables[0].set_index("id").volume[pd.read_csv("changes.csv").id]
    assert report["reassignment_cost"] == 500 * volumes.sum() > 0


def test_cluster_matches_previous_sites_by_name(cli):
    costs = pd.DataFrame([[1, 5, 9], [5, 1, 9], [9, 9, 1]], list("xyz"), list("ABC"))
    costs.to_csv("costs.csv", index_label="client")
    before = cli.run_json("cluster costs.csv --matrix --opening-cost 5 --save fit.pith")
    costs.iloc[::-1, ::-1].to_csv("costs.csv", index_label="client")
    options = "--previous fit.pith --reassignment-cost 1"
    after = cli.run_json(f"cluster costs.csv --matrix --opening-cost 5 {options}")
    assert (after["centers"], after["cost"]) == (before["centers"], 17)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "-k is required, unless --opening-cost"),
        ("-k 2:4 --opening-cost 1", "--opening-cost does not support a range for -k"),
        ("--opening-cost rent", "neither a number nor a column of --candidates"),
        ("-k 2 --changes out.csv", "--changes requires --previous"),
        ("-k 2 --objective kcenter --max-distance 9", "'kcenter' does not support max_distance"),
        ("--objective kcenter --opening-cost 9", "'kcenter' does not support opening_cost"),
    ],
)
def test_cluster_rejects_unsupported_planning_options(cli, tables, options, message):
    assert message in cli.capture_error(f"cluster customers.csv {options}")


def test_labels_keep_the_name_column_of_the_input(cli, tables):
    customers, sites = tables
    command = f"cluster customers.csv {SITES} -k 3 --labels labels.csv"
    cli.run_json(command)
    assert list(pd.read_csv("labels.csv")) == ["row", "id", "label", "name", "distance"]
    customers.rename(columns={"id": "name"}).to_csv("customers.csv", index=False)
    cli.run_json(command)
    labels = pd.read_csv("labels.csv")
    assert list(labels) == ["row", "name", "label", "center_name", "distance"]
    assert labels["name"].tolist() == customers["id"].tolist()
    assert labels["center_name"].isin(sites["name"]).all()
    cli.run_json(f"cluster customers.csv {SITES} -k 3 --baseline labels.csv --report plan.html")


def test_distance_error_names_the_customers(cli, tables):
    assert cli.run_command("cluster customers.csv --weight volume -k 3 --max-distance 50") == 2
    assert "clients 'c" in cli.stderr
    assert "are farther than max_distance=50" in cli.stderr


def test_previous_without_matching_item_omits_changes(cli, tables):
    command = f"cluster customers.csv {SITES} -k 3"
    cli.run_json(f"{command} --save fit.pith")
    tables[0].assign(id=tables[0]["id"].str.upper()).to_csv("customers.csv", index=False)
    assert cli.run_command(f"{command} --previous fit.pith") == 0
    assert "are omitted: no item matches" in cli.stderr
    assert cli.run_command(f"{command} --previous fit.pith --changes changes.csv") == 2
    assert "no item matches" in cli.stderr
