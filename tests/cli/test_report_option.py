"""The options --report and --baseline."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_cases import (
    CLIENTS,
    DISTANCES,
    SITES,
    WEIGHTS,
    read_page_text,
    read_sheets,
    read_summary,
)

CLUSTER = "cluster clients.csv -k 3 --weight tons --candidates sites.csv"
NEAREST_COST = WEIGHTS @ DISTANCES[:, :3].min(axis=1)
CURRENT_LABELS = np.arange(120) % 3
ASSIGNED_COST = WEIGHTS @ DISTANCES[np.arange(120), CURRENT_LABELS]


@pytest.fixture(autouse=True)
def write_inputs(cli):
    clients = CLIENTS.assign(tons=WEIGHTS, depot=SITES["name"].to_numpy()[CURRENT_LABELS])
    clients.to_csv("clients.csv", index=False)
    clients[["id", "depot"]][::-1].to_csv("assignments.csv", index=False)
    SITES.to_csv("sites.csv", index=False)
    SITES[:3].to_parquet("current.parquet")
    Path("names.csv").write_text("A\nB\nC\n")
    matrix = pd.DataFrame(DISTANCES, CLIENTS["id"], SITES["name"]).assign(tons=WEIGHTS)
    matrix.to_csv("matrix.csv")


@pytest.mark.parametrize("command", [CLUSTER, "cluster matrix.csv --matrix -k 3 --weight tons"])
@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ("fit.pith", NEAREST_COST),
        ("labels.csv", NEAREST_COST),
        ("current.parquet", NEAREST_COST),
        ("names.csv", NEAREST_COST),
        ("assignments.csv", ASSIGNED_COST),
        ("clients.csv", ASSIGNED_COST),
    ],
)
def test_baseline_accepts_fit_sites_and_assignments(cli, command, baseline, expected):
    cli.run_json(f"{command} --fixed current.parquet --save fit.pith --labels labels.csv")
    output = cli.run_json(f"{command} --baseline {baseline} --report plan.xlsx")
    summary = read_summary("plan.xlsx")
    assert summary["Total"][:2] == pytest.approx((expected, output["cost"]))
    assert summary["command"][0].startswith(f"pithset {command}")


def test_report_states_gap(cli):
    output = cli.run_json(f"{CLUSTER} --gap --report plan.xlsx")
    assert read_summary("plan.xlsx")["Proved gap"][0] == pytest.approx(output["gap"])


@pytest.mark.parametrize(
    ("command", "title"),
    [
        (
            "cover clients.csv --radius 3 -k 2 --baseline current.parquet",
            "2 centers for 120 clients",
        ),
        ("lines clients.csv -k 2", "2 lines for 120 points"),
        ("assign fit.pith clients.csv --baseline current.parquet", "3 centers for 120 clients"),
    ],
)
def test_command_writes_report(cli, command, title):
    cli.run_json(f"{CLUSTER} --save fit.pith")
    cli.run_json(f"{command} --report plan.html")
    assert read_page_text(Path("plan.html")).startswith(title)


def test_streamed_fit_has_report_without_labels(cli, monkeypatch):
    monkeypatch.setattr("pithset.cli.file_source.MAX_IN_MEMORY_CELLS", 1)
    cli.run_json(f"{CLUSTER} --baseline current.parquet --report plan.xlsx")
    assert read_summary("plan.xlsx")["Total"][0] == pytest.approx(NEAREST_COST)
    assert "streamed" in read_sheets("plan.xlsx")["Assignments"][0][0]
    cli.run_json(f"{CLUSTER} --baseline current.parquet --report plan.html")
    assert "within each distance (estimated)" in read_page_text(Path("plan.html"))
    message = cli.capture_error(f"{CLUSTER} --baseline assignments.csv --report plan.html")
    assert "requires the data in memory" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 3 --report plan.pdf", "must end in one of .html, .xlsx"),
        ("-k 3 --baseline sites.csv", "requires --report"),
        ("-k 2:4 --report plan.html", "require one k"),
        ("-k 3 --baseline plan.xlsx --report plan.xlsx", "would overwrite an input"),
        ("-k 3 --baseline assignments.csv --report plan.html", "no site has such a name"),
    ],
)
def test_invalid_report_option_exits_with_status_2(cli, options, message):
    assert message in cli.capture_error(f"cluster clients.csv {options}")


def test_commands_do_not_import_report_libraries():
    libraries = {"jinja2", "plotly", "xlsxwriter", "pithset.results.report.writer"}
    code = f"import sys, pithset.cli.commands; sys.exit(bool({libraries} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
