"""The seeded problems keep their recorded costs."""

import json

import pytest
from regression.problems import COSTS_PATH, PROBLEMS, solve_problem


@pytest.mark.parametrize("name", PROBLEMS)
def test_cost_matches_recorded_value(name):
    # Another processor rounds differently, and so can reach a neighboring local optimum.
    expected = json.loads(COSTS_PATH.read_text())[name]
    assert solve_problem(name)[0] == pytest.approx(expected, rel=0.01)
