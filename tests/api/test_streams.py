"""Updates and merges of `Stream` and `Stream1D`."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import generate_points, generate_uncertain_items

import pithset as ps

pytestmark = pytest.mark.usefixtures("small_leaves")


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_deep_merge_tree_gives_accurate_coreset(order):
    points = generate_points(100_000)
    if order == "sorted":
        points = points[np.argsort(points[:, 0])]
    stream = ps.Stream(5, 500)
    # The buffer is reused, so the stream must copy the rows that it keeps.
    buffer = np.empty((1000, 2))
    for batch in np.split(points, 100):
        buffer[:] = batch
        stream.update(buffer)
    coreset = stream.coreset()
    assert (len(coreset), stream.count) == (500, 100_000)
    assert (coreset.data == points[coreset.indices]).all()
    assert coreset.weights.sum() == pytest.approx(100_000)
    assert ps.distortion(points, coreset, 5) < 0.03


def build_stream(after_update=lambda stream: stream):
    """Stream 20 batches. After each, continue with the stream that `after_update` returns."""
    stream = ps.Stream(3, 100)
    for batch in np.split(generate_points(3000), 20):
        stream = after_update(stream.update(batch))
    return stream


def assert_equal_coresets(first, second):
    assert first.coreset().to_table() == second.coreset().to_table()


def test_empty_update_and_merge_do_not_change_stream():
    stream = build_stream(lambda stream: stream.merge(ps.Stream(3, 100)).update(np.empty((0, 2))))
    assert_equal_coresets(stream, build_stream())


def test_pickling_does_not_change_stream():
    stream = build_stream(lambda stream: pickle.loads(pickle.dumps(stream)))
    assert_equal_coresets(stream, build_stream())


def test_saving_and_reading_do_not_change_stream(tmp_path):
    def compare_with_saved_copy(stream):
        stream.save(tmp_path / "stream.pith")
        assert_equal_coresets(stream, ps.load(tmp_path / "stream.pith"))
        return stream

    assert_equal_coresets(build_stream(compare_with_saved_copy), build_stream())


def test_rejected_updates_do_not_change_stream():
    def attempt_invalid_updates(stream):
        for batch in ([[1, np.nan]], [[1, 2, 3]], generate_uncertain_items(3)):
            with pytest.raises(ps.InputError):
                stream.update(batch)
        return stream

    assert_equal_coresets(build_stream(attempt_invalid_updates), build_stream())


def test_merge_into_empty_stream_preserves_coreset():
    stream = build_stream()
    assert_equal_coresets(stream, ps.Stream(3, 100).merge(stream))


def test_small_stream_keeps_every_row_of_positive_weight():
    stream = ps.Stream(2, 1000)
    for row in range(900):
        stream.update([[row, 0]], [row % 3])
    assert stream.coreset().weights.tolist() == [1, 2] * 300
    assert stream.coreset().bound == (0, 0)


@pytest.mark.parametrize("shard_type", ["stream", "coreset"])
def test_merged_uncertain_shards_preserve_cost(shard_type):
    shards = [generate_uncertain_items(3000, 40, seed=seed) for seed in range(4)]
    if shard_type == "stream":
        streams = [ps.Stream(5, 500).update(shard) for shard in shards]
        merged = ps.merge(*streams).coreset()
        assert streams[0].count == 3000
    else:
        merged = ps.merge(*(ps.coreset(shard, 5, size=500) for shard in shards))
    centers = generate_points(5)
    expected = sum(ps.cost(shard, centers) for shard in shards)
    assert len(merged) == 500
    assert np.diff(merged.data.starts).max() <= 16
    assert ps.cost(merged, centers) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        pytest.param(ps.Stream(4, 600), "k differs, 3 against 4", id="k"),
        pytest.param(ps.Stream(3, 7), "size differs", id="size"),
        pytest.param(ps.Stream(3, metric="manhattan"), "metric differs", id="metric"),
        pytest.param(ps.Stream(3, objective="kmeans"), "objective differs", id="objective"),
        pytest.param(ps.Stream(3).update([[1, 2, 3]]), "2 columns.*3 columns", id="dimension"),
        pytest.param(ps.Stream1D("convex"), "Stream1D", id="class"),
        pytest.param(None, "itself", id="same stream"),
    ],
)
def test_merge_rejects_incompatible_stream(other, message):
    stream = ps.Stream(3).update([[1, 2]])
    with pytest.raises(ps.InputError, match=message):
        stream.merge(stream if other is None else other)
    assert stream.count == 1


@given(st.integers(0, 10_000), st.sampled_from(["monotone", "convex", "concave", "increasing"]))
def test_stream1d_certificate_holds_for_any_merge_order(seed, family):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(20_000).round(3)
    weights = rng.integers(0, 3, 20_000)
    if seed % 2:
        values.sort()
    streams = [ps.Stream1D(family, 0.1) for _ in range(6)]
    for rows in np.split(np.arange(20_000), np.sort(rng.integers(20_000, size=30))):
        streams[rng.integers(6)].update(values[rows], weights[rows])
    while len(streams) > 1:
        last = streams.pop()
        streams[rng.integers(len(streams))].merge(last)
    coreset = streams[0].coreset()
    error = ps.worst_error(values, coreset.points, coreset.weights, family, weights=weights)
    assert error <= coreset.error <= 0.1
    assert len(coreset) < 300


def summarize_lognormal_parts():
    values = np.random.default_rng(0).lognormal(size=9000)
    return values, [ps.coreset1d(part, "convex", eps=0.01) for part in np.split(values, 3)]


@pytest.mark.parametrize("eps", [None, 0.03], ids="eps={}".format)
def test_merged_1d_coreset_is_certified(eps):
    values, parts = summarize_lognormal_parts()
    merged = ps.merge(*parts, eps=eps)
    error = ps.worst_error(values, merged.points, merged.weights, "convex")
    assert error <= merged.error <= (eps or 0.01)


def test_merge_with_larger_eps_reduces_1d_coreset():
    _, parts = summarize_lognormal_parts()
    assert len(ps.merge(*parts, eps=0.03)) < len(ps.merge(*parts)) / 3


def test_merge_rejects_different_families():
    values, parts = summarize_lognormal_parts()
    with pytest.raises(ps.InputError, match="family differs"):
        ps.merge(parts[0], ps.coreset1d(values, "concave"))


def test_stream_as_data_is_rejected_with_the_method_to_call():
    with pytest.raises(ps.InputError, match=r"data is a Stream: pass its \.coreset\(\)"):
        ps.kmedian(ps.Stream(2).update([[1, 2]]), 1)
