"""Shortest-path distances in a graph."""

import itertools

import numpy as np
import pytest
from scipy.sparse import coo_array, random_array
from scipy.sparse.csgraph import dijkstra

import pithset as ps


@pytest.fixture(
    scope="module",
    params=itertools.product([60, 3000], ["undirected", "directed"]),
    ids="{0[0]} vertices, {0[1]}".format,
)
def graph_fit(request):
    """Return the edges of a cycle with random chords, whether they are directed, and a fit."""
    vertex_count, direction = request.param
    is_directed = direction == "directed"
    vertices = np.arange(vertex_count)
    cycle = coo_array((np.full(vertex_count, 3.0), (vertices, np.roll(vertices, 1))))
    edges = (cycle + random_array(cycle.shape, density=2 / vertex_count, rng=0)).tocsr()
    return edges, is_directed, ps.kmedian(ps.Graph(edges, is_directed), 4)


def test_distances_are_shortest_paths(graph_fit):
    edges, is_directed, fit = graph_fit
    assert fit.distances == pytest.approx(dijkstra(edges.T, is_directed, fit.centers).min(axis=0))


def test_fit_has_lower_cost_than_random_centers(graph_fit):
    edges, is_directed, fit = graph_fit
    queries = np.random.default_rng(0).integers(edges.shape[0], size=(20, 4))
    assert fit.cost < min(ps.cost(ps.Graph(edges, is_directed), centers) for centers in queries)


def create_path_with_isolated_vertex():
    return ps.Graph(coo_array((np.ones(3998), (range(3998), range(1, 3999))), shape=(4000, 4000)))


def test_each_component_gets_a_center():
    assert 3999 in ps.kmedian(create_path_with_isolated_vertex(), 2).centers


def test_more_components_than_centers_raise_unreachable_error():
    with pytest.raises(ps.UnreachableError, match="3999"):
        ps.kmedian(create_path_with_isolated_vertex(), 1)


def test_fingerprint_is_independent_of_sparse_format():
    edges = random_array((30, 30), density=0.2, rng=0)
    assert ps.Graph(edges).fingerprint == ps.Graph(edges.tocsc()).fingerprint
