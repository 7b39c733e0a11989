"""Travel costs from an edge list, a matrix or a long table."""

from itertools import combinations, permutations
from pathlib import Path

import pandas as pd
import pytest

import pithset as ps
from pithset.storage.chunks import NumberColumn
from pithset.storage.format_detection import TableOpener
from pithset.storage.grid_reader import ReadOptions
from pithset.storage.number_parsing import parse_durations

COST_TABLES = {
    "edges": "a,b,km\n01,02,1\n02,03,1\n03,04,5\n",
    "matrix": ",01,02,04\n01,0,1,\n02,1,0,6\n03,2,1,5\n04,7,6,0\n",
    "costs": "time,to,from\n0,02,02\n1,02,01\n1,02,03\n0,04,04\n5,04,03\n",
}
INCOMPLETE_COSTS = "from,to,time\na,S,3\nb,S,4\nb,T,1\n"


@pytest.mark.parametrize("cost_format", COST_TABLES)
def test_cost_formats_give_same_solution(cli, cost_format):
    Path("t.csv").write_text(COST_TABLES[cost_format])
    Path("fixed.csv").write_text("04\n")
    report = cli.run_json(
        f"cluster t.csv --{cost_format} -k 2 --fixed fixed.csv --gap --labels l.csv"
    )
    assert (report["centers"], report["cost"]) == (["04", "02"], 2)
    assert pd.read_csv("l.csv", dtype=str).set_index("id")["name"]["03"] == "02"


def test_clients_file_selects_and_weights_clients(cli):
    Path("t.csv").write_text(COST_TABLES["edges"])
    Path("c.csv").write_text("demand,client\n3,01\n1,04\n")
    assert cli.run_json("cluster t.csv --edges -k 1 --clients c.csv --weight demand")["cost"] == 7


def test_missing_pair_has_no_route(cli):
    Path("t.csv").write_text(INCOMPLETE_COSTS)
    report = cli.run_json("cluster t.csv --costs -k 1")
    assert (report["centers"], report["cost"]) == (["S"], 7)


def test_error_names_client_without_costs(cli):
    Path("t.csv").write_text(INCOMPLETE_COSTS)
    Path("c.csv").write_text("client\na\nb\nzed\n")
    assert "'zed'" in cli.capture_error("cluster t.csv --costs -k 1 --clients c.csv")


# The site P has the total cost 7, and Q has 12.
COSTS = [("a", "P", 1), ("a", "Q", 9), ("b", "P", 2), ("b", "Q", 2), ("c", "P", 4), ("c", "Q", 1)]
ROW_FORMATS = {
    "site,client,cost": "{1},{0},{2}",
    "shop,customer,km": "{1},{0},{2}",
    "FromWarehouse,ToShop,Minutes": "{1},{0},{2}",
    "pair_id,customer_id,customer_name,depot,time": "5,{0},Smith,{1},{2}",
    "client,site,duration": "{0},{1},0:00:0{2}",
    ",client,site,time": "3,{0},{1},0 days 00:00:0{2}",
    ",kunde,lager,fahrzeit": "3,{0},{1},{2}",
}
MATRICES = {
    "text labels": ("id,street,P,Q\na,Elm,1,9\nb,Oak,2,2\nc,Ash,4,1\n", "", "P"),
    "no client names": ("P,Q\n1.0,9\n2.5,2\n3.5,1\n", "", "P"),
    "numbered clients": ("zone,P,Q\n30,1,9\n10,2,2\n20,4,1\n", "", "P"),
    "numbered sites": ("name,20,10\na,1,9\nb,2,2\nc,4,1\n", "", "20"),
    "no names": ("1.5,9\n2,2\n3.5,1\n", "", "0"),
    "no header": ("1,9\n2,2\n4,1\n", "--no-header", "0"),
    "selected sites": (",P,Q,lat,lon\na,1,9,0,0\nb,2,2,0,0\nc,4,1,0,0\n", "--columns P,Q", "P"),
    "weights": (",demand,P,Q\na,3,1,9\nb,2,2,2\n", "--weight demand", "P"),
    "missing number": (",P,Q\na,1,-1\nb,6,2\n", "--missing-value -1", "P"),
    "missing text": (",P,Q\na,1,X\nb,6,2\n", "--missing-value X", "P"),
    "site named like an id": ('client,"Boise, ID",Q\na,1,9\nb,6,2\n', "", "Boise, ID"),
    "missing text first": ("client,Q,P\na,X,1\nb,X,2\nc,1,4\n", "--missing-value X", "P"),
    "sites named like zones": ("Store A,Store B\n1.5,9\n5.5,2\n", "", "Store A"),
    "triangle without diagonal": (",O,Q\nP,3,4\nO,,6\n", "", "P"),
    "triangle of zeros": (",O,P,Q\nO,0,3,9\nP,0,0,4\nQ,0,0,0\n", "", "P"),
    "upper triangle": (",O,P,Q\nO,-,3,9\nP,,-,4\nQ,,,-\n", "", "P"),
}
AMBIGUOUS_COSTS = {
    "two costs": ("--costs", "client,site,km,minutes\na,P,1,2\n", "--columns client,site,minutes"),
    "conflict": ("--costs", "client,site,km\n7,P,1\n7.0,P,2\n", "two different costs"),
    "weights differ": ("--costs --weight w", "a,b,km,w\na,P,1,1\na,Q,1,2\n", "same weight"),
    "negative cost": ("--costs", "client,site,km\na,P,-1\n", "--missing-value"),
    "attribute": ("--matrix", ",P,Q,demand\na,1,2,30\n", "--columns P,Q"),
    "names or costs": ("--matrix", "O,P\n5,1\n9,2\n4,4\n", "--columns P or --columns O,P"),
    "header or costs": ("--matrix", "10,20\n1.5,9\n2,2\n4,1\n", "--header or --no-header"),
}


@pytest.mark.parametrize("header", ROW_FORMATS)
def test_columns_are_found_by_role(cli, header):
    Path("t.csv").write_text(
        "\n".join([header, *(ROW_FORMATS[header].format(*row) for row in COSTS)])
    )
    report = cli.run_json("cluster t.csv --costs -k 1")
    assert (report["centers"], report["cost"]) == (["P"], 7)


@pytest.mark.parametrize(("content", "options", "center"), MATRICES.values(), ids=MATRICES)
def test_matrix_forms_give_same_solution(cli, content, options, center):
    Path("t.csv").write_text(content)
    report = cli.run_json(f"cluster t.csv --matrix -k 1 {options}")
    assert (report["centers"], report["cost"]) == ([center], 7)


@pytest.mark.parametrize(
    ("options", "content", "message"), AMBIGUOUS_COSTS.values(), ids=AMBIGUOUS_COSTS
)
def test_ambiguous_costs_are_rejected(cli, options, content, message):
    Path("t.csv").write_text(content)
    assert message in cli.capture_error(f"cluster t.csv -k 1 {options}")


@pytest.mark.parametrize(
    "list_pairs", [combinations, permutations], ids=["triangle", "no diagonal"]
)
def test_omitted_pairs_are_completed(cli, list_pairs):
    positions = [0, 2, 3, 11, 20]
    rows = [(f"t{a}", f"t{b}", abs(a - b)) for a, b in list_pairs(positions, 2)]
    pd.DataFrame(rows, columns=["from", "to", "km"]).to_csv("t.csv", index=False)
    report = cli.run_json("cluster t.csv --costs -k 2")
    expected = min(
        sum(min(abs(x - a), abs(x - b)) for x in positions) for a, b in combinations(positions, 2)
    )
    assert (report["items"], report["cost"]) == (5, expected)
    assert "that cost is 0" in report["notes"][-1]


def test_independent_numbering_adds_no_diagonal(cli):
    Path("t.csv").write_text("client,site,km\n1,2,5\n2,1,5\n3,1,5\n4,2,5\n5,2,5\n")
    assert cli.run_json("cluster t.csv --costs -k 2")["cost"] == 25


@pytest.mark.parametrize("options", ["", "--columns source,target,cost"])
def test_reverse_cost_directs_the_edges(cli, options):
    Path("t.csv").write_text("id,source,target,cost,reverse_cost\n1,a,b,1,30\n2,b,c,2,-1\n")
    report = cli.run_json(f"cluster t.csv --edges -k 1 {options}")
    assert (report["centers"], report["cost"]) == (["c"], 5)


def test_durations_of_any_unit_are_seconds(cli):
    frame = pd.DataFrame({"P": [60, 120], "Q": [1, 600]}, list("ab")).astype("timedelta64[s]")
    frame.astype({"P": "timedelta64[ns]"}).to_parquet("t.parquet")
    assert cli.run_json("cluster t.parquet --matrix -k 1")["cost"] == 180


@pytest.mark.parametrize("gap", [0, 300_000], ids=["one block", "several blocks"])
@pytest.mark.parametrize("costs", [("45", "1:30:00"), ("1:30:00", "45")])
def test_plain_number_beside_durations_is_rejected(tmp_path, costs, gap):
    path = tmp_path / "t.csv"
    path.write_text(
        f"site,time\nP,{costs[0]}\n" + "a site with a long name,0\n" * gap + f"Q,{costs[1]}\n"
    )
    table = TableOpener(tmp_path, ReadOptions()).open(str(path))
    line = 2 if costs[0] == "45" else gap + 3
    with pytest.raises(ps.InputError, match=f"line {line:,}, column 'time': 45 has no unit"):
        list(table.read_chunks([NumberColumn("time", parse_notation=parse_durations)]))


def test_zero_beside_durations_needs_no_unit(cli):
    Path("t.csv").write_text(",P,Q\na,0,0:02:00\nb,0:01:00,0\n")
    assert cli.run_json("cluster t.csv --matrix -k 1")["cost"] == 60


def test_few_pairs_give_a_sparse_matrix(cli, monkeypatch):
    monkeypatch.setattr("pithset.inputs.routes._MAX_SMALL_CELL_COUNT", 0)
    rows = [(f"c{i}", f"s{i // 2}", i % 2) for i in range(60)]
    pd.DataFrame(rows, columns=["client", "site", "km"]).to_csv("t.csv", index=False)
    assert cli.run_json("cluster t.csv --costs -k 30")["cost"] == 30


@pytest.mark.parametrize(
    ("header", "expected"), [("fid,zone,w", 9), ("zone,fid,w", 21)], ids=["second", "first"]
)
def test_clients_join_on_the_column_of_the_same_name(cli, header, expected):
    Path("t.csv").write_text("zone,site,km\n1,P,1\n2,P,4\n")
    Path("c.csv").write_text(f"{header}\n1,2,1\n2,1,5\n")
    assert cli.run_json("cluster t.csv --costs -k 1 --clients c.csv --weight w")["cost"] == expected


def test_clients_with_two_matching_columns_are_rejected(cli):
    Path("t.csv").write_text("zone,site,km\n1,P,1\n2,P,4\n")
    Path("c.csv").write_text("a,b\n1,2\n2,1\n")
    assert "both 'a' and 'b'" in cli.capture_error("cluster t.csv --costs -k 1 --clients c.csv")


@pytest.mark.parametrize("name", ["1", "=best"])
def test_centers_file_is_accepted_as_fixed_sites(cli, name):
    Path("t.csv").write_text(f"client,site,km\na,0,9\na,{name},1\n")
    cli.run_json("cluster t.csv --costs -k 1 --centers c.csv")
    assert cli.run_json("cluster t.csv --costs -k 1 --fixed c.csv")["centers"] == [name]
