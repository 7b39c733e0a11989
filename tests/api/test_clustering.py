"""Properties that every solver shares: invariances, warnings and errors."""

import pickle
from functools import partial

import numpy as np
import pytest
from reference import assert_solution, generate_points

import pithset as ps

SOLVERS = {
    "kmedian": ps.kmedian,
    "manhattan": partial(ps.kmedian, metric="manhattan"),
    "kmedoids": ps.kmedoids,
    "kmeans": ps.kmeans,
    "kcenter": ps.kcenter,
    "klines": ps.klines,
    "outliers": partial(ps.kmedian, outliers=0.1),
    "capacity": partial(ps.kmedian, capacity=45),
}
parametrize_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


@parametrize_solver
@pytest.mark.parametrize("scale", [1e-100, 1e100], ids="scale={}".format)
def test_cost_scales_with_coordinates(solve, scale):
    points = generate_points(120, k=3)
    power = 2 if solve is ps.kmeans else 1
    expected = solve(points, 3).cost
    assert solve(points * scale, 3).cost / scale**power == pytest.approx(expected, rel=5e-3)


@parametrize_solver
def test_cost_is_invariant_under_translation(solve):
    points = generate_points(120, k=3)
    assert solve(points + 1e9, 3).cost == pytest.approx(solve(points, 3).cost, rel=5e-3)


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmedoids, ps.kmeans, ps.klines, ps.kcenter])
def test_integer_weights_are_equivalent_to_repeated_rows(solve):
    points = generate_points(40, k=3)
    counts = np.random.default_rng(0).integers(0, 4, 40)
    repeated_points = points.repeat(counts, axis=0)
    fit = solve(points, 3, weights=counts)
    assert fit.cost == pytest.approx(solve(repeated_points, 3).cost)
    assert fit.cost == pytest.approx(ps.cost(repeated_points, fit.centers, objective=fit.objective))


@pytest.fixture(scope="module", params=SOLVERS)
def serial_fit(request):
    """Return a solver, the points that it was given, and its fit on one thread."""
    solve = SOLVERS[request.param]
    if request.param == "capacity":
        solve = partial(solve, capacity=13_000)
    points = generate_points(60_000, 3)
    return solve, points, solve(points, 5, n_jobs=1)


@pytest.mark.parametrize(
    "convert_layout",
    [np.asfortranarray, lambda points: np.repeat(points, 2, axis=1)[:, ::2]],
    ids=["Fortran order", "strided"],
)
def test_fit_is_independent_of_memory_layout_and_thread_count(serial_fit, convert_layout):
    solve, points, expected = serial_fit
    actual = solve(convert_layout(points), 5, n_jobs=3)
    assert (actual.centers == expected.centers).all()
    assert (actual.labels == expected.labels).all()


def test_fit_does_not_modify_input(serial_fit):
    _, points, _ = serial_fit
    assert (points == generate_points(60_000, 3)).all()


@parametrize_solver
def test_higher_effort_never_increases_cost(solve):
    points = np.random.default_rng(0).random((200, 2))
    assert solve(points, 6, effort=3).cost <= solve(points, 6).cost


@pytest.mark.parametrize("solve", [ps.kmedian, ps.kmedoids, ps.kmeans, ps.kcenter])
def test_too_few_distinct_points_warn_at_call_site(solve):
    with pytest.warns(ps.FewCentersWarning, match="only 2 distinct") as warnings:
        assert_solution(solve([0, 0, 0, 5, 5], 3), [0, 5], 0)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        pytest.param(lambda: ps.kmedian([0, 1, 2], 1, capacity=2), True, id="total demand"),
        pytest.param(lambda: ps.kmedian(ps.Matrix([[1], [np.inf]]), 1), True, id="no route"),
        pytest.param(
            lambda: ps.kmedian(ps.Matrix([[1, np.inf], [np.inf, 1]]), 1), True, id="too few centers"
        ),
        pytest.param(
            lambda: ps.kmedian(ps.Matrix([[1, 2]]), 1).assign(ps.Matrix([[np.inf, 1]])),
            False,
            id="no proof",
        ),
    ],
)
def test_error_is_infeasible_only_with_a_proof(call, expected):
    with pytest.raises((ps.CapacityError, ps.UnreachableError)) as error:
        call()
    assert pickle.loads(pickle.dumps(error.value)).is_infeasible is expected
