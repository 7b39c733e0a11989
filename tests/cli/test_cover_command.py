"""The command `cover`."""

from pathlib import Path

import pandas as pd
import pytest

import pithset as ps

TOWNS = """\
town,lat,lon,people
Paris,48.86,2.35,2100
Versailles,48.80,2.13,85
Lyon,45.76,4.84,520
Vienne,45.52,4.87,30
Brest,48.39,-4.49,140
"""


@pytest.fixture(autouse=True)
def write_towns(cli):
    Path("towns.csv").write_text(TOWNS)


def test_cover_minimizes_center_count(cli):
    reports = [
        cli.run_json(f"cover towns.csv --radius 30 --weight people {options}")
        for options in ("", "--min-coverage 0.9")
    ]
    assert [(report["k"], report["cost"]) for report in reports] == [(3, 0), (2, 140)]
    assert reports[1]["coverage"] == pytest.approx(2735 / 2875)


def test_cover_writes_results_that_assign_reads(cli):
    outputs = "--labels labels.csv --centers centers.geojson --plot map.png --save cover.pith"
    command = f"cover towns.csv --radius 30 -k 1 --weight people {outputs}"
    assert cli.run_command(command) == 0, cli.stderr
    assert "Coverage: 76.00% of the weight is within 30 km, for k = 1." in cli.stdout
    assert pd.read_csv("labels.csv")["label"].tolist() == [0, 0, -1, -1, -1]
    assert Path("map.png").stat().st_size > 0
    assert ps.load("cover.pith").cost == 690
    assert cli.run_json("assign cover.pith towns.csv")["cost"] == 3


def test_cover_reads_costs_and_fixed_sites(cli):
    Path("times.csv").write_text("client,site,minutes\na,N,5\nb,N,20\nb,S,8\nc,E,9\nc,S,10\n")
    Path("fixed.csv").write_text("site\nE\n")
    assert cli.run_json("cover times.csv --costs --radius 10")["centers"] == ["N", "S"]
    report = cli.run_json("cover times.csv --costs --radius 10 --fixed fixed.csv")
    assert report["centers"] == ["E", "N", "S"]
    assert "client 'b'" not in cli.capture_error("cover times.csv --costs --radius 8")
    assert "client 'c'" in cli.stderr


def test_cover_counts_uncertain_items_by_probability(cli):
    Path("fixes.csv").write_text("van,x\na,0\na,1\na,1.5\na,9\n")
    command = "cover fixes.csv --id van --radius 1 -k 2"
    assert cli.run_json(command)["cost"] == pytest.approx(0.25)
    assert cli.run_json(f"{command} --unassigned")["cost"] == 0
