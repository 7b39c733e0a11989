"""The earth mover's distance between uncertain items."""

import sys

import numpy as np
import pytest
from reference import METRICS, compute_distances, generate_uncertain_items
from scipy.optimize import linear_sum_assignment, linprog

import pithset as ps


def normalize_masses(items, mass):
    ids = np.repeat(items.ids, np.diff(items.starts))
    return ps.Uncertain.from_rows(
        ids, items.locations, items.probabilities / items.masses[ids] * mass
    )


@pytest.mark.parametrize("metric", METRICS)
def test_emd_matches_linear_program(metric):
    items = normalize_masses(generate_uncertain_items(5, 5), 0.5)
    for indices, actual in np.ndenumerate(ps.emd(items, items, metric=metric)):
        source, target = (slice(*items.starts[index : index + 2]) for index in indices)
        costs = compute_distances(items.locations[source], items.locations[target], metric)
        n, m = costs.shape
        marginals = np.vstack([np.kron(np.eye(n), np.ones(m)), np.tile(np.eye(m), n)])
        masses = np.append(items.probabilities[source], items.probabilities[target])
        expected = linprog(costs.ravel(), A_eq=marginals, b_eq=masses).fun
        assert actual == pytest.approx(expected, abs=1e-7)


def test_emd_rejects_unequal_masses():
    items = generate_uncertain_items(5, 5)
    with pytest.raises(ps.InputError, match="equal total probabilities"):
        ps.emd(normalize_masses(items, 0.5), items)


@pytest.mark.parametrize("large_cost", [1e15, np.inf], ids="{:g}".format)
def test_emd_is_accurate_despite_large_unused_costs(large_cost):
    rng = np.random.default_rng(0)
    costs = np.where(rng.random((20, 20)) < 0.2, large_cost, rng.random((20, 20)))
    item = ps.Uncertain.from_draws([range(20)])
    expected = costs[linear_sum_assignment(np.minimum(costs, 99))].mean()
    assert ps.emd(item, item, metric=ps.Matrix(costs))[0, 0] == pytest.approx(expected)


def test_emd_names_its_extra_when_pot_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    items = generate_uncertain_items(1)
    with pytest.raises(ImportError, match=r"\[emd\]"):
        ps.emd(items, items)
