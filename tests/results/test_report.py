"""The contents of reports, against direct computations. tests/browser opens the pages."""

import pickle

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from report_cases import (
    CLIENTS,
    DISTANCES,
    FIT_BUILDERS,
    MARKUP_NAMES,
    POINTS,
    SITES,
    UNCERTAIN,
    WEIGHTS,
    fit_named_sites,
    get_fit,
    read_figures,
    read_page_text,
    read_sheets,
    read_summary,
)
from scipy.spatial.distance import cdist

import pithset as ps

CURRENT_LABELS = np.arange(120) % 3  # Indices in SITES, which are not the nearest.
CURRENT_DISTANCES = DISTANCES[np.arange(120), CURRENT_LABELS]
CURRENT_NAMES = SITES["name"].to_numpy()[CURRENT_LABELS]
ASSIGNMENTS = pd.DataFrame({"customer": CLIENTS["id"], "depot": CURRENT_NAMES})


@pytest.fixture
def workbook_path(tmp_path):
    return tmp_path / "plan.xlsx"


@pytest.fixture
def page_path(tmp_path):
    return tmp_path / "plan.html"


@pytest.fixture(scope="module")
def plan():
    return fit_named_sites()


def compute_baseline_cost(fit, baseline, path, **options):
    fit.write_report(path, baseline, **options)
    return read_summary(path)["Total"][0]


@pytest.mark.parametrize("name", FIT_BUILDERS)
@pytest.mark.parametrize("is_loaded", [False, True])
def test_report_describes_fit(name, is_loaded, tmp_path, workbook_path, page_path):
    fit = get_fit(name)
    if is_loaded:
        fit.save(tmp_path / "fit.pith")
        fit = ps.load(tmp_path / "fit.pith")
    fit.write_report(workbook_path)
    sheets = read_sheets(workbook_path)
    assert list(sheets) == ["Summary", "Centers", "Assignments", "Changes"]
    assert read_summary(workbook_path)["Total"][0] == pytest.approx(fit.cost)
    centers = pd.DataFrame(sheets["Centers"][1:], columns=sheets["Centers"][0])
    assert centers["Load"].tolist() == pytest.approx(fit.loads)
    labels = np.asarray(fit.labels).tolist()
    header, *rows = sheets["Assignments"]
    assert [row[header.index("Label")] for row in rows] == labels

    fit.write_report(page_path)
    figures = read_figures(page_path)
    has_map = fit.centers.ndim == 2 or (name == "graph with coordinates" and not is_loaded)
    assert ("map" if has_map else "loads") in figures
    assert ("shares" in figures) == bool(labels)


@pytest.mark.parametrize("name", [name for name in FIT_BUILDERS if name != "lines"])
def test_own_centers_as_baseline_change_no_site(name, workbook_path):
    fit = get_fit(name)
    cost = compute_baseline_cost(fit, fit.centers, workbook_path)
    summary = read_summary(workbook_path)
    assert (summary["Sites kept"][0], summary["Sites closed"][0]) == (len(fit.centers), 0)
    if fit.capacities is None:
        assert cost == pytest.approx(fit.cost)
    else:
        assert cost <= fit.cost * (1 + 1e-9)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_shares_weight_clients_and_exclude_outliers(is_loaded, tmp_path, workbook_path):
    fit = fit_named_sites(outliers=0.1)
    if is_loaded:
        fit.save(tmp_path / "fit.pith")
        fit = ps.load(tmp_path / "fit.pith")
    fit.write_report(workbook_path)
    summary = read_summary(workbook_path)
    shares = {key: row[0] for key, row in summary.items() if isinstance(key, int | float)}
    assert len(shares) >= 4
    for distance, share in shares.items():
        is_within = (fit.labels >= 0) & (fit.distances <= distance + 1e-9)
        assert share == pytest.approx(WEIGHTS[is_within].sum() / WEIGHTS.sum())
    assert (summary["outliers"][0], summary["candidates"][0]) == ("0.1", "8 rows")


def test_medoids_have_names_of_their_items_only(workbook_path):
    fit = ps.kmedoids(CLIENTS, 3)
    fit.write_report(workbook_path)
    names = [row[0] for row in read_sheets(workbook_path)["Centers"][1:]]
    assert names == CLIENTS["id"][fit.center_indices].tolist()
    fit.assign(CLIENTS[:9].assign(x=-1.0)).write_report(workbook_path)
    names = [row[0] for row in read_sheets(workbook_path)["Centers"][1:]]
    assert names == ["Center 0", "Center 1", "Center 2"]


def test_report_lists_utilization_and_cost_parts(workbook_path):
    fit = fit_named_sites(capacity=250, opening_cost=7)
    fit.write_report(workbook_path)
    header, *rows = read_sheets(workbook_path)["Centers"]
    expected_loads = np.bincount(fit.labels, WEIGHTS)
    assert [row[header.index("Utilization")] for row in rows] == pytest.approx(expected_loads / 250)
    assert read_summary(workbook_path)["Opening"][0] == 21


@pytest.mark.parametrize(
    "baseline",
    [
        SITES[:3],
        SITES[["y", "x"]][:3],
        SITES[["x", "y"]][:3].to_numpy(),
        ["A", "B", "C"],
        SITES[["name"]][:3],
        SITES[:3].assign(center=[0, 1, 2], load=5.0),
    ],
    ids=["table", "reordered columns", "array", "names", "table of names", "to_table"],
)
def test_baseline_of_sites_serves_clients_from_nearest(plan, baseline, workbook_path):
    expected = WEIGHTS @ DISTANCES[:, :3].min(axis=1)
    assert compute_baseline_cost(plan, baseline, workbook_path) == pytest.approx(expected)
    assert read_summary(workbook_path)["Saving"][0] == pytest.approx(1 - plan.cost / expected)
    statuses = {row[0]: row[1] for row in read_sheets(workbook_path)["Changes"][1:]}
    names = set(plan.center_names)
    assert statuses == dict.fromkeys("ABC", "closed") | {
        name: "kept" if name in "ABC" else "opened" for name in names
    }


@pytest.mark.parametrize(
    "baseline",
    [
        ASSIGNMENTS[::-1],
        pl.from_pandas(ASSIGNMENTS[::-1]),
        ASSIGNMENTS.set_index("customer")["depot"][::-1],
        CURRENT_NAMES,
        CLIENTS.assign(current_depot=CURRENT_NAMES)[::-1],
        ASSIGNMENTS.join(SITES.set_index("name"), on="depot")[::-1],
    ],
    ids=["table", "polars", "series", "names", "client coordinates", "site coordinates"],
)
def test_baseline_of_assignments_keeps_each_site(plan, baseline, workbook_path):
    cost = compute_baseline_cost(plan, baseline, workbook_path)
    assert cost == pytest.approx(WEIGHTS @ CURRENT_DISTANCES)
    new_names = plan.center_names[plan.labels]
    moves = zip(CLIENTS["id"], CURRENT_NAMES, new_names, strict=True)
    rows = read_sheets(workbook_path)["Reassignments"][1:]
    assert [row[:3] for row in rows] == [move for move in moves if move[1] != move[2]]


@pytest.mark.parametrize(
    "baseline",
    [ASSIGNMENTS[:100], ASSIGNMENTS.assign(depot=ASSIGNMENTS["depot"][:100])],
    ids=["absent rows", "empty cells"],
)
def test_baseline_assigns_omitted_clients_to_nearest_site(plan, baseline, workbook_path):
    distances = np.append(CURRENT_DISTANCES[:100], DISTANCES[100:, :3].min(axis=1))
    cost = compute_baseline_cost(plan, baseline, workbook_path)
    assert cost == pytest.approx(WEIGHTS @ distances)


@pytest.mark.parametrize(
    ("solve", "expected"),
    [
        (lambda **options: ps.kmeans(CLIENTS, 3, **options), np.square(CURRENT_DISTANCES).sum()),
        (lambda **options: ps.kcenter(CLIENTS, 3, **options), CURRENT_DISTANCES.max()),
        (
            lambda **options: ps.solve_covering(CLIENTS, 4, 3, **options),
            (CURRENT_DISTANCES > 4).sum(),
        ),
        (
            lambda **options: ps.kmedian(
                CLIENTS, opening_cost=np.arange(8) + 9, unit_cost=2, **options
            ),
            2 * CURRENT_DISTANCES.sum() + 30,
        ),
    ],
    ids=["kmeans", "kcenter", "covering", "opening costs"],
)
def test_baseline_has_objective_and_prices_of_fit(solve, expected, workbook_path):
    cost = compute_baseline_cost(solve(candidates=SITES), ASSIGNMENTS, workbook_path)
    assert cost == pytest.approx(expected)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: ps.solve_covering(CLIENTS, 2.5, 3, candidates=SITES),
        lambda: fit_named_sites(outliers=0.2),
    ],
    ids=["covering", "outliers"],
)
@pytest.mark.parametrize("listed_count", [0, 60, 120])
def test_reassignments_include_clients_unserved_in_baseline(solve, listed_count, workbook_path):
    fit = solve()
    fit.write_report(workbook_path, ASSIGNMENTS[:listed_count] if listed_count else SITES[:3])
    labels = np.append(CURRENT_LABELS[:listed_count], DISTANCES[listed_count:, :3].argmin(axis=1))
    names, new_names = SITES["name"].to_numpy()[labels], fit.center_names[fit.labels]
    indices = np.flatnonzero((fit.labels >= 0) & (names != new_names))
    rows = read_sheets(workbook_path)["Reassignments"][1:]
    assert [row[:3] for row in rows] == [(f"c{i}", names[i], new_names[i]) for i in indices]
    assert [row[3] for row in rows] == pytest.approx(DISTANCES[indices, labels[indices]])
    assert read_summary(workbook_path)["Clients reassigned"][0] == len(indices)


def test_baseline_of_uncertain_items_has_expected_cost(workbook_path):
    table = pd.DataFrame({"id": np.arange(40), "site": CURRENT_NAMES[:40]})
    fit = ps.kmedian(UNCERTAIN, 3, candidates=SITES)
    expected = 0.25 * DISTANCES[np.arange(120), np.repeat(CURRENT_LABELS[:40], 3)].sum()
    assert compute_baseline_cost(fit, table, workbook_path) == pytest.approx(expected)


def test_baseline_fit_gives_changes_of_compare_to(plan, workbook_path):
    current = fit_named_sites(fixed=["A", "B", "C"], capacity=200)
    assert compute_baseline_cost(plan, current, workbook_path) == pytest.approx(current.cost)
    expected = len(plan.compare_to(current).reassigned)
    assert read_summary(workbook_path)["Clients reassigned"][0] == expected


def test_baseline_fit_of_other_data_is_evaluated_again(plan, workbook_path):
    current = ps.kmedian(CLIENTS[:90], 3, fixed=SITES[:3])
    expected = WEIGHTS @ DISTANCES[:, :3].min(axis=1)
    assert compute_baseline_cost(plan, current, workbook_path) == pytest.approx(expected)
    # Without the data, no saving can be stated.
    pickle.loads(pickle.dumps(plan)).write_report(workbook_path, current)
    assert {"Saving", "Extra cost", "Sites kept"} & set(read_summary(workbook_path)) == {
        "Sites kept"
    }


def test_float32_fit_keeps_sites_of_float64_baseline(workbook_path):
    sites = SITES[["x", "y"]].to_numpy()[:3]
    ps.kmedian(POINTS.astype(np.float32), 3, fixed=sites).write_report(workbook_path, sites)
    assert read_summary(workbook_path)["Sites kept"][0] == 3


def test_baseline_accepts_repeated_index(workbook_path):
    fit = ps.kmedian(pd.DataFrame(POINTS, np.arange(120) % 60, ["x", "y"]), 3)
    cost = compute_baseline_cost(fit, SITES[:3], workbook_path)
    assert cost == pytest.approx(DISTANCES[:, :3].min(axis=1).sum())


def test_loaded_fit_requires_its_data_for_baseline_of_sites(plan, tmp_path, workbook_path):
    plan.save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    with pytest.raises(ps.InputError, match="requires data"):
        fit.write_report(workbook_path, SITES[:3])
    with pytest.raises(ps.InputError, match="data must be the 120 items of the fit"):
        fit.write_report(workbook_path, SITES[:3], data=CLIENTS[::-1])
    cost = compute_baseline_cost(fit, SITES[:3], workbook_path, data=CLIENTS)
    assert cost == pytest.approx(WEIGHTS @ DISTANCES[:, :3].min(axis=1))


@pytest.mark.parametrize("name", ["D", "c3"], ids=["site name", "name shared with client"])
def test_loaded_fit_requires_coordinates_of_unopened_candidate(name, tmp_path, workbook_path):
    sites = SITES.replace({"name": {"D": name}})
    ps.kmedian(CLIENTS, 2, candidates=sites, fixed=["A", "B"]).save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    with pytest.raises(ps.InputError, match=f"lists '{name}', but a loaded fit .* the coordinates"):
        fit.write_report(workbook_path, ["A", name], data=CLIENTS)
    cost = compute_baseline_cost(fit, sites.iloc[[0, 3]], workbook_path, data=CLIENTS)
    assert cost == pytest.approx(DISTANCES[:, [0, 3]].min(axis=1).sum())


def test_loaded_matrix_fit_accepts_matrix_as_data(tmp_path, workbook_path):
    get_fit("matrix").save(tmp_path / "fit.pith")
    fit = ps.load(tmp_path / "fit.pith")
    cost = compute_baseline_cost(fit, CURRENT_LABELS, workbook_path, data=ps.Matrix(DISTANCES))
    assert cost == pytest.approx(CURRENT_DISTANCES.sum())


def test_report_detects_modified_data(workbook_path):
    points, weights = POINTS.copy(), WEIGHTS.copy()
    fit = ps.kmedian(points, 3, weights=weights)
    weights[:] = 1
    cost = compute_baseline_cost(fit, POINTS[:2], workbook_path)
    assert cost == pytest.approx(WEIGHTS @ cdist(POINTS, POINTS[:2]).min(axis=1))
    points += 1
    with pytest.raises(ps.InputError, match="its data were modified"):
        fit.write_report(workbook_path, POINTS[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "plan.pdf"}, "must end in .html or .xlsx; got 'plan.pdf'"),
        ({"lower_bound": 1e9}, "lower_bound must be between 0 and"),
        ({"title": 3}, "title must be a string"),
        ({"baseline": "current.pith"}, "pithset.load"),
        ({"baseline": []}, "at least one site"),
        ({"baseline": ["A", "Z"]}, "lists 'Z', and no site has such a name"),
        ({"baseline": ["A", "A"]}, "has 2 rows for 120 items"),
        ({"baseline": ASSIGNMENTS.assign(customer="c1")}, "to several sites"),
        ({"baseline": ASSIGNMENTS.assign(customer="z")}, "has none of the data's unique ids"),
        ({"baseline": pd.DataFrame({"u": [1.0], "v": [2.0]})}, "lacks the columns 'x', 'y'"),
    ],
)
def test_report_rejects_invalid_argument(plan, arguments, message, page_path):
    with pytest.raises(ps.InputError, match=message):
        plan.write_report(**{"path": page_path} | arguments)
    assert not page_path.exists()


def test_baseline_site_requires_opening_cost(page_path):
    with pytest.raises(ps.InputError, match="'A', which have no opening_cost"):
        get_fit("opening costs").write_report(page_path, SITES[:1].assign(x=-1.0))


def test_page_opens_with_saving_and_states_gap(plan, page_path):
    plan.write_report(page_path, ASSIGNMENTS, lower_bound=plan.cost / 1.012341, title="Plan B")
    saving = 1 - plan.cost / (WEIGHTS @ CURRENT_DISTANCES)
    assert read_page_text(page_path).startswith(f"Plan B Saving {saving:.1%} from")
    assert "Proved gap 1.24%" in read_page_text(page_path)


@pytest.mark.parametrize(
    ("cost", "expected_term", "other_term"),
    [("time", "travel time", "distance"), ("length", "distance", "travel time")],
)
def test_report_uses_term_of_unit(cost, expected_term, other_term, tmp_path, page_path):
    points = [[60.0, 25.0], [60.01, 25.0], [60.02, 25.0]]
    nodes = [f'<node id="{i}" lat="{lat}" lon="{lon}"/>' for i, (lat, lon) in enumerate(points, 1)]
    way = '<way id="1"><nd ref="1"/><nd ref="2"/><nd ref="3"/><tag k="highway" v="primary"/></way>'
    (osm_path := tmp_path / "roads.osm").write_text(
        f'<osm version="0.6">{"".join(nodes)}{way}</osm>'
    )
    fit = ps.kmedian(points, 1, metric=ps.Graph.from_osm(osm_path, cost))
    fit.write_report(page_path, points[:1])
    fit.write_report(workbook_path := tmp_path / "plan.xlsx", points[:1])
    page_text = read_page_text(page_path) + str(read_figures(page_path))
    for text in (page_text, str(read_sheets(workbook_path))):
        assert f"Mean {expected_term}" in text
        assert other_term not in text.lower()


@pytest.mark.parametrize(
    ("solve", "expected"),
    [
        (lambda: get_fit("opening costs"), {"seed": "0"}),
        (lambda: get_fit("covering"), {"k": "3", "seed": "0"}),
        (lambda: fit_named_sites(seed=None), {"k": "3", "seed": "random"}),
    ],
    ids=["k", "min_coverage", "seed"],
)
def test_options_omit_none(solve, expected, workbook_path):
    solve().write_report(workbook_path)
    values = {name: row[0] for name, row in read_summary(workbook_path).items()}
    assert "None" not in values.values()
    assert {name: values[name] for name in ("k", "seed") if name in values} == expected


@pytest.mark.parametrize("name", ["markup", "markup matrix"])
def test_names_stay_text(name, workbook_path, page_path):
    fit = get_fit(name)
    fit.write_report(workbook_path, MARKUP_NAMES[:1], title="=2+2")
    workbook = openpyxl.load_workbook(workbook_path)
    cells = [cell for sheet in workbook for row in sheet for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n"}
    for sheet in ("Centers", "Assignments", "Changes"):
        assert {cell.value for cell in workbook[sheet]["A"][1:]} >= set(MARKUP_NAMES) or (
            {cell.value for cell in workbook[sheet]["B"][1:]} >= set(MARKUP_NAMES)
        )
    fit.write_report(page_path, MARKUP_NAMES[:1])
    assert all(name in read_page_text(page_path) for name in MARKUP_NAMES)
    assert MARKUP_NAMES[0] not in page_path.read_text(encoding="utf-8")


def test_workbook_keeps_long_ids(workbook_path):
    ids = 10**17 + np.arange(120)
    ps.kmedian(CLIENTS[["x", "y"]].set_index(ids), 2).write_report(workbook_path)
    assert [row[1] for row in read_sheets(workbook_path)["Assignments"][1:]] == list(map(str, ids))


def test_workbook_continues_past_row_limit(plan, workbook_path, monkeypatch):
    monkeypatch.setattr("pithset.results.report.workbook.MAX_SHEET_ROWS", 41)
    plan.write_report(workbook_path)
    sheets = read_sheets(workbook_path)
    parts = {name: rows for name, rows in sheets.items() if name.startswith("Assignments")}
    assert list(parts) == ["Assignments", "Assignments 2", "Assignments 3"]
    assert [row[1] for rows in parts.values() for row in rows[1:]] == CLIENTS["id"].tolist()


@pytest.mark.parametrize("name", ["Assignments", "Reassignments"])
def test_continued_sheets_have_each_row_once(plan, name, workbook_path, monkeypatch):
    plan.write_report(workbook_path, ASSIGNMENTS)
    header, *expected_rows = read_sheets(workbook_path)[name]
    # The header takes one row, so the second sheet has only the last row.
    monkeypatch.setattr("pithset.results.report.workbook.MAX_SHEET_ROWS", len(expected_rows))
    plan.write_report(workbook_path, ASSIGNMENTS)
    sheets = read_sheets(workbook_path)
    assert [rows for title, rows in sheets.items() if title.startswith(name)] == [
        [header, *expected_rows[:-1]],
        [header, expected_rows[-1]],
    ]


def test_page_of_million_clients_is_under_10_megabytes(page_path):
    points = np.random.default_rng(0).uniform([-60, -180], [70, 180], (1_000_000, 2))
    ps.kmedian(points, 2, fixed=points[:2], metric="haversine").write_report(page_path, points[1:3])
    assert page_path.stat().st_size < 10_000_000
    assert "A sample of 10,000 of the 1,000,000 clients" in read_page_text(page_path)


def test_page_of_many_long_names_is_under_10_megabytes(page_path):
    points = np.random.default_rng(0).uniform([-60, -180], [70, 180], (12_000, 2))
    names = [f"{'倉庫<&' * 50}{row}" for row in range(len(points))]
    clients = pd.DataFrame(points, names, ["lat", "lon"])
    ps.kmedian(clients, 1500, fixed=clients[:1500]).write_report(page_path, clients[-1500:])
    assert page_path.stat().st_size < 10_000_000


@pytest.mark.parametrize("name", ["plan.html", "plan.xlsx"])
def test_failed_write_keeps_previous_report(plan, name, tmp_path, monkeypatch):
    def raise_error(*_):
        raise KeyboardInterrupt

    (path := tmp_path / name).write_text("previous")
    monkeypatch.setattr("pithset.results.report.tables.build_center_columns", raise_error)
    with pytest.raises(KeyboardInterrupt):
        plan.write_report(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "previous")
