"""The interface to HiGHS."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from pithset.search.highs import Constraint, solve_integer_program


@pytest.mark.parametrize("convert_matrix", [np.array, csr_array])
def test_program_returns_optimal_binary_values(convert_matrix):
    constraint = Constraint(convert_matrix([[3.0, 2.0, 2.0]]), upper=4)
    result = solve_integer_program(np.array([-5.0, -3.0, -3.0]), [constraint], timeout_seconds=60)
    assert result.values.tolist() == [0, 1, 1]
    assert (result.is_optimal, result.is_infeasible, result.lower_bound) == (True, False, -6)


def test_program_proves_infeasibility():
    constraints = [Constraint(np.eye(3) + np.roll(np.eye(3), 1, 0), 1, 1)]
    result = solve_integer_program(np.ones(3), constraints, timeout_seconds=60)
    assert (result.values, result.is_infeasible) == (None, True)


def test_rejected_model_is_no_proof_of_infeasibility():
    constraint = Constraint(np.array([[1e30, 1.0]]), upper=4)
    assert not solve_integer_program(np.ones(2), [constraint], timeout_seconds=60).is_infeasible
