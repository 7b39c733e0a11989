"""A sampled coreset is accepted only for the problem that it was built for."""

import pytest
from reference import generate_points

import pithset as ps

POINTS = generate_points(5000)
CALLS_WITH_ANOTHER_PROBLEM = {
    "larger k": lambda data: ps.kmedian(data, 4),
    "kmeans": lambda data: ps.kmeans(data, 3),
    "kcenter": lambda data: ps.kcenter(data, 3),
    "cost": lambda data: ps.cost(data, POINTS[:3], objective="kmeans"),
    "cost_curve": lambda data: ps.cost_curve(data, range(1, 5)),
    "coreset": lambda data: ps.coreset(data, 4, size=100),
    "assign": lambda data: ps.kmedian(POINTS, 4).assign(data),
}


@pytest.fixture(scope="module")
def coreset():
    return ps.coreset(POINTS, 3)


@pytest.mark.parametrize("name", CALLS_WITH_ANOTHER_PROBLEM)
def test_coreset_is_rejected_for_another_problem(coreset, name):
    with pytest.raises(ps.InputError, match="built for objective='kmedian', k=3"):
        CALLS_WITH_ANOTHER_PROBLEM[name](coreset)


@pytest.mark.parametrize("name", CALLS_WITH_ANOTHER_PROBLEM)
def test_weighted_points_of_coreset_are_accepted_for_another_problem(coreset, name):
    CALLS_WITH_ANOTHER_PROBLEM[name](ps.Weighted(coreset.data, coreset.weights))


def test_coreset_built_with_outliers_is_rejected_without_them():
    coreset = ps.coreset(POINTS, 3, outliers=0.05)
    with pytest.raises(ps.InputError, match=r"outliers=0\.05"):
        ps.kmedian(coreset, 3)


def test_exact_coreset_is_accepted_for_any_problem():
    exact = ps.coreset(POINTS[:50], 1)
    assert ps.kmeans(exact, 4).cost == pytest.approx(ps.kmeans(POINTS[:50], 4).cost)
