"""Repeated merges of coresets, and coresets that must not be merged."""

from dataclasses import replace
from functools import partial, reduce
from itertools import batched

import numpy as np
import pandas as pd
import pytest
from reference import compute_cost_matrix, generate_points, generate_uncertain_items

import pithset as ps

POINTS = generate_points(2000, k=3)
VALUES = np.random.default_rng(0).lognormal(size=(365, 400))


def merge_pairwise(coresets):
    while len(coresets) > 1:
        pairs = batched(coresets, 2, strict=False)
        coresets = [reduce(ps.merge, pair) for pair in pairs]
    return coresets[0]


def get_file_size(coreset, directory):
    coreset.save(directory / "size.pith")
    return (directory / "size.pith").stat().st_size


def compute_costs(points, weights, queries):
    return np.array([weights @ compute_cost_matrix(points, query).min(axis=1) for query in queries])


def test_running_total_is_within_twice_the_stream_error(tmp_path):
    points = generate_points(365 * 100, k=3)
    rng = np.random.default_rng(0)
    queries = points[rng.integers(len(points), size=(60, 3))]
    expected = compute_costs(points, np.ones(len(points)), queries)

    def compute_error(coreset):
        return np.linalg.norm(compute_costs(coreset.data, coreset.weights, queries) / expected - 1)

    days = [ps.coreset(day, 3, size=100) for day in np.split(points, 365)]
    total = reduce(partial(ps.merge, size=100), days)
    streams = [ps.Stream(3, 100, seed=seed).update(points) for seed in range(5)]
    assert compute_error(total) < 2 * np.mean(
        [compute_error(stream.coreset()) for stream in streams]
    )
    assert len(total) == 100
    assert get_file_size(total, tmp_path) < 12 * np.log2(365) * get_file_size(days[0], tmp_path)


@pytest.mark.parametrize(
    "create_days",
    [
        lambda: [ps.coreset(day, 3, size=20) for day in np.split(POINTS, 20)],
        lambda: [
            ps.coreset(generate_uncertain_items(50, seed=seed), 3, size=20) for seed in range(8)
        ],
        lambda: [ps.coreset1d(day, "convex") for day in VALUES[:20]],
    ],
    ids=["points", "uncertain", "values"],
)
def test_command_line_total_equals_total_in_memory(cli, create_days):
    first, *remaining = create_days()
    first.save("total.pith")
    for day in remaining:
        day.save("day.pith")
        cli.run_json("merge total.pith day.pith -o total.pith")
    assert ps.load("total.pith").to_table() == reduce(ps.merge, remaining, first).to_table()


@pytest.mark.parametrize(
    "merge_all", [partial(reduce, ps.merge), merge_pairwise], ids=["sequential", "pairwise"]
)
@pytest.mark.parametrize("family", ["convex", "monotone"])
def test_1d_total_is_small_and_certified(family, merge_all, tmp_path):
    days = [ps.coreset1d(day, family, eps=0.05) for day in VALUES]
    total = merge_all(days)
    true_error = ps.worst_error(VALUES.ravel(), total.points, total.weights, family)
    assert true_error <= total.error <= 2 * 0.05
    # Twice the days must take far less than twice the space.
    assert get_file_size(total, tmp_path) < 1.5 * get_file_size(merge_all(days[:173]), tmp_path)


def test_1d_total_of_fixed_size_does_not_compound_its_error():
    days = [ps.coreset1d(day, "convex", eps=0.002) for day in VALUES[:100]]
    total = reduce(partial(ps.merge, size=40), days)
    assert len(total) <= 40
    assert total.error < 2 * ps.coreset1d(VALUES[:100].ravel(), "convex", size=40).error


def test_1d_total_of_exact_days_is_reduced():
    days = [ps.Stream1D("convex", 0.05).update(day[:2]).coreset() for day in VALUES[:200]]
    assert len(reduce(ps.merge, days)) < 100


def test_merge_of_saved_1d_streams_preserves_tails(tmp_path):
    merged = ps.Stream1D("convex")
    for values in (np.arange(1, 1001), np.arange(1001, 2001), []):
        ps.Stream1D("convex").update(values).save(tmp_path / "part.pith")
        merged.merge(ps.load(tmp_path / "part.pith"))
    coreset = merged.coreset()
    assert coreset.points[[0, -1]].tolist() == [1, 2000]
    assert coreset.weights.sum() == pytest.approx(2000)
    assert coreset.integrate(lambda x: x) / 2000 == pytest.approx(1000.5)
    assert coreset.stop_loss(1990).low <= 0.0275 <= coreset.stop_loss(1990).high


def test_merge_uses_edited_weights():
    first, second, third = (ps.coreset(day, 3, size=50) for day in np.split(POINTS[:900], 3))
    total = ps.merge(first, second)
    decayed = replace(total, weights=total.weights / 2)
    assert ps.merge(decayed, third).weights.sum() == pytest.approx(600)


def test_merge_aligns_columns_of_running_totals():
    table = pd.DataFrame(POINTS + np.array([0, 1000]), columns=["x", "y"])
    totals = [
        ps.merge(*(ps.coreset(table[columns][rows::2], 3, size=50) for rows in range(2)))
        for columns in (["x", "y"], ["y", "x"])
    ]
    merged = ps.merge(*totals)
    assert merged.columns == ("x", "y")
    assert (merged.data[:, 1] > 500).all()


@pytest.mark.parametrize(
    "summarize",
    [ps.coreset1d, lambda values, family: ps.Stream1D(family).update(values)],
    ids=["coreset", "stream"],
)
def test_merge_rejects_different_1d_columns(summarize):
    parts = [summarize(pd.Series(VALUES[0], name=name), "convex") for name in (None, "a", "b")]
    with pytest.raises(ps.InputError, match="column differs"):
        ps.merge(*parts)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 2}, ", k=2"), ({"objective": "kmeans"}, "kmeans"), ({"outliers": 0.1}, "outliers")],
    ids=["k", "objective", "outliers"],
)
def test_stream_accepts_coreset_of_another_problem_only_if_exact(options, message):
    stream = ps.Stream(3)
    options = {"k": 3, "size": 50} | options
    with pytest.raises(ps.InputError, match=message):
        stream.update(ps.coreset(POINTS, **options))
    assert stream.update(ps.coreset(POINTS[:50], **options)).count == 50


def test_merge_rejects_different_outliers_after_loading(tmp_path):
    ps.coreset(POINTS, 3, outliers=0.1).save(tmp_path / "robust.pith")
    with pytest.raises(ps.InputError, match="outliers differs"):
        ps.merge(ps.load(tmp_path / "robust.pith"), ps.coreset(POINTS, 3))
