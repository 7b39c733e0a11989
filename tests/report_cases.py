"""A fit of every kind, and readers of the reports, for the tests with and without a browser."""

import html
import json
import re
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
from scipy.sparse import diags_array
from scipy.spatial.distance import cdist

import pithset as ps

MARKUP_NAMES = [
    "<img src=x onerror=alert(1)>",
    "=1+1",
    "</script><b>a</b> &amp; %{x}",
    '<a href="#a">{{ 7 * 7 }}</a>',
]

_rng = np.random.default_rng(0)
POINTS = _rng.random((120, 2)) * 10
WEIGHTS = _rng.integers(1, 9, 120).astype(float)
CLIENTS = pd.DataFrame(POINTS, columns=["x", "y"]).assign(id=[f"c{i}" for i in range(120)])
SITES = pd.DataFrame(POINTS[:8] + 0.1, columns=["x", "y"]).assign(name=list("ABCDEFGH"))
DISTANCES = cdist(POINTS, SITES[["x", "y"]])
PATH_GRAPH = diags_array(np.ones(19), offsets=1, shape=(20, 20))
ROADS = ps.Graph(PATH_GRAPH, coordinates=CLIENTS[["x", "y"]][:20])
UNCERTAIN = ps.Uncertain.from_rows(np.arange(120) // 3, POINTS, np.full(120, 0.25))


def fit_named_sites(k=3, **options):
    return ps.kmedian(CLIENTS, k, weights=WEIGHTS, candidates=SITES, **options)


def fit_markup_names():
    """Every client, site and axis has a name that looks like markup or a formula."""
    axes = ["<i>x</i>", "=y"]
    clients = pd.DataFrame(POINTS[:4], MARKUP_NAMES, axes)
    return ps.kmedian(clients, 4, candidates=clients + 0.1)


def fit_markup_matrix():
    return ps.kmedian(ps.Matrix(pd.DataFrame(1 - np.eye(4), MARKUP_NAMES, MARKUP_NAMES)), 4)


def fit_dask_array():
    import dask.array as da

    return ps.kmedian(da.from_array(POINTS, (60, 2)), 3)


FIT_BUILDERS = {
    "one point": lambda: ps.kmedian([[1.0, 2.0]], 1),
    "univariate": lambda: ps.kmedian(POINTS[:, 0], 3),
    "20 dimensions": lambda: ps.kmeans(np.random.default_rng(1).random((50, 20)), 3),
    "cosine": lambda: ps.kmedoids(POINTS, 3, metric="cosine"),
    "antimeridian": lambda: ps.kmedian(
        np.add(POINTS, [-25, 355]) % 360 - [360, 180], 3, metric="haversine"
    ),
    "matrix": lambda: ps.kmedian(ps.Matrix(DISTANCES), 3, capacity=50),
    "graph": lambda: ps.kmedian(ps.Graph(PATH_GRAPH), 2),
    "graph with coordinates": lambda: ps.kmedian(ROADS, 2),
    "roads": lambda: ps.kmedian(CLIENTS[15:20], 2, metric=ROADS),
    "uncertain": lambda: ps.kmedian(UNCERTAIN, 3),
    "lines": lambda: ps.klines(POINTS, 2, outliers=0.1),
    "kcenter": lambda: ps.kcenter(POINTS, 3),
    "uncertain kcenter": lambda: ps.kcenter(UNCERTAIN, 3),
    "covering": lambda: ps.solve_covering(POINTS, 2.5, 3, weights=WEIGHTS),
    "uncertain covering": lambda: ps.solve_covering(UNCERTAIN, 2.5, 3),
    "outliers": lambda: ps.kmedian(POINTS, 3, outliers=0.1),
    "capacities": lambda: fit_named_sites(capacity=45, demand=1, min_load=5),
    "opening costs": lambda: fit_named_sites(None, opening_cost=np.arange(8) + 60, unit_cost=0.5),
    "service level": lambda: fit_named_sites(max_distance=4, service_level=0.5),
    "coreset": lambda: ps.kmedian(ps.coreset(POINTS, 3, size=40), 3),
    "dask": fit_dask_array,
    "markup": fit_markup_names,
    "markup matrix": fit_markup_matrix,
}


@cache
def get_fit(name):
    return FIT_BUILDERS[name]()


def read_sheets(path):
    """Return the rows of each sheet, by its name."""
    workbook = openpyxl.load_workbook(path)
    return {sheet.title: list(sheet.values) for sheet in workbook}


def read_summary(path):
    """Return the rest of each row of the summary sheet, by its first cell."""
    return {row[0]: row[1:] for row in read_sheets(path)["Summary"]}


def read_figures(path):
    text = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="figures">(.*?)</script>', text, re.DOTALL)[1])


def read_page_text(path):
    """Return the visible text of a page, with single spaces."""
    body = path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
