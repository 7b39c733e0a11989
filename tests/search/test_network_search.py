"""The search on summaries of a network, and the reuse of shortest paths."""

import numpy as np
import pytest
from road_networks import compute_vertex_distances, generate_streets
from scipy.sparse import block_diag, coo_array

import pithset as ps
from pithset.data.items import Items
from pithset.metrics import distance_cache
from pithset.metrics.network import Network
from pithset.search.uncapacitated import network_search
from pithset.search.uncapacitated.network_summary import find_junctions


@pytest.fixture(scope="module", params=[False, True], ids=["undirected", "directed"])
def streets(request):
    """Return a graph of 2,680 vertices, of which 400 are junctions, and its distances to those."""
    adjacency = generate_streets(20, 4, request.param)[0]
    return ps.Graph(adjacency, request.param), compute_vertex_distances(adjacency, range(400))


@pytest.fixture
def small_summaries(monkeypatch):
    parameters = network_search.NETWORK._replace(entry_count=20_000, max_entry_count=20_000)
    monkeypatch.setattr(network_search, "NETWORK", parameters)


@pytest.fixture
def small_cache(monkeypatch):
    monkeypatch.setattr(distance_cache, "_BASE_ENTRY_COUNT", 0)


@pytest.fixture
def searched_sites(monkeypatch):
    """Return a list that receives the source of each search of the whole network."""
    sources = []
    search_from_sites = Network.search_from_sites

    def record_sources(network, sites, clients):
        sources.extend(sites.tolist())
        return search_from_sites(network, sites, clients)

    monkeypatch.setattr(Network, "search_from_sites", record_sources)
    return sources


@pytest.mark.usefixtures("small_summaries", "small_cache")
@pytest.mark.parametrize(
    "options",
    [
        {"k": 1},
        {"k": 6, "fixed": [0], "weights": np.arange(2680) % 7},
        {"k": 6, "outliers": 0.05},
        {"k": None, "opening_cost": np.linspace(60, 200, 400)},
        {"k": 12, "max_distance": 2.0},
    ],
    ids=lambda options: " ".join(options),
)
def test_cost_is_near_that_with_all_distances(streets, options):
    graph, distances = streets
    fit = ps.kmedian(graph, candidates=np.arange(400), **options)
    assert fit.distances == pytest.approx(distances[:, fit.centers].min(axis=1))
    assert fit.cost <= 1.015 * ps.kmedian(ps.Matrix(distances), **options).cost


@pytest.mark.usefixtures("small_summaries")
def test_result_is_near_lower_bound_for_any_thread_count(streets):
    graph, distances = streets
    fit = ps.kmedian(graph, 8, n_jobs=1)
    assert fit.cost <= 1.01 * ps.lower_bound(ps.Matrix(distances), 8)
    assert fit.centers.tolist() == ps.kmedian(graph, 8, n_jobs=3).centers.tolist()


@pytest.mark.usefixtures("small_summaries")
def test_reassignment_cost_keeps_previous_centers(streets):
    graph, _ = streets
    previous = ps.kmedian(graph, 3, fixed=[0, 500, 2000])
    fit = ps.kmedian(graph, 4, previous=previous, reassignment_cost=100)
    assert {*previous.centers} <= {*fit.centers}
    assert fit.cost == pytest.approx(previous.cost)


@pytest.mark.usefixtures("small_summaries")
def test_each_small_component_gets_a_center():
    adjacency = block_diag([generate_streets(20, 4)[0], coo_array((3, 3))])
    assert {2680, 2681, 2682} <= {*ps.kmedian(ps.Graph(adjacency), 5).centers}


@pytest.mark.parametrize(
    "options", [{"k": 4}, {"k": 4, "capacity": 680}, {"k": None, "opening_cost": 100}], ids=str
)
def test_fit_searches_once_from_each_candidate(streets, searched_sites, options):
    graph, distances = streets
    fit = ps.kmedian(graph, candidates=np.arange(0, 400, 13), **options)
    assert sorted(searched_sites) == list(range(0, 400, 13))
    assert fit.distances == pytest.approx(distances[np.arange(2680), fit.centers[fit.labels]])


@pytest.mark.usefixtures("small_summaries")
def test_capacitated_fit_searches_from_few_vertices(streets, searched_sites, monkeypatch):
    monkeypatch.setattr(distance_cache, "_BASE_ENTRY_COUNT", 2_000_000)  # Too few for all pairs.
    graph, distances = streets
    fit = ps.kmedian(graph, 4, capacity=680)
    assert len(searched_sites) < 600
    assert fit.loads.max() <= 680
    assert fit.center_indices.tolist() == fit.centers.tolist()
    assert fit.cost <= 1.02 * ps.kmedian(ps.Matrix(distances), 4, capacity=680).cost


def test_covering_searches_once_from_each_candidate(streets, searched_sites):
    ps.solve_covering(streets[0], 1.0, 4, candidates=np.arange(0, 400, 13))
    assert sorted(searched_sites) == list(range(0, 400, 13))


@pytest.mark.usefixtures("small_cache")
def test_full_cache_returns_exact_distances(streets):
    graph, distances = streets
    clients = graph.get_clients()
    metric = graph.prepare(Items.from_points(clients), None, needs_table=False)
    for sites in (np.arange(20), np.arange(40, 10, -1)):
        actual = metric.compute_distance_matrix(clients[::3], sites[:, None])
        assert actual == pytest.approx(distances[::3, sites])


@pytest.mark.parametrize("k", [2, 30])
def test_near_pairs_are_those_within_third_nearest_center(streets, k):
    graph, distances = streets
    sites = np.random.default_rng(0).permutation(400)[:60]
    clients = np.arange(0, 5000, 7) % 2680
    pairs = graph.find_near_pairs(Items.from_points(clients[:, None]), sites[:, None], k, 3)
    table = distances[clients][:, sites]
    limits = np.sort(table[:, :k])[:, 2:3] if k >= 3 else np.inf
    actual = np.full(table.shape, -1.0)
    actual[pairs.rows, pairs.columns] = pairs.values
    np.testing.assert_allclose(actual, np.where(table <= limits, table, -1))


def test_junctions_exclude_dead_ends():
    # Vertices 0 and 2 join three paths. Vertices 1 and 4 branch only into dead ends.
    tails, heads = [0, 1, 2, 3, 0, 1, 4, 4], [1, 2, 3, 0, 2, 4, 5, 6]
    for is_directed in (False, True):
        graph = ps.Graph(coo_array((np.ones(8), (tails, heads)), (7, 7)), is_directed)
        assert find_junctions(graph.network).tolist() == [0, 2]
