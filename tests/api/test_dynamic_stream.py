"""`DynamicStream`, against the multiset of the rows that remain."""

import copy
import hashlib
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import pithset as ps
from pithset.coresets import dynamic_sketch, lookup_tables
from pithset.storage import container

EXTENT = [[-100, -100], [100, 100]]


def generate_rows(row_count, seed=0, dimension=2):
    """Return clustered points within `EXTENT`, ids, and heavy-tailed weights."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-50, 50, (4, dimension))
    points = centers[rng.integers(4, size=row_count)] + rng.standard_t(3, (row_count, dimension))
    return points.clip(-100, 100), np.arange(row_count), rng.lognormal(0, 1, row_count)


def select_rows(rows, indices):
    return [column[indices] for column in rows]


def create_stream(*rows, k=4, **options):
    return ps.DynamicStream(k, extent=EXTENT, **options).insert_points(*rows)


def assert_same_coreset(first, second):
    assert first.count == second.count
    assert first.coreset().to_table().equals(second.coreset().to_table())


@pytest.fixture(scope="module")
def rows():
    return generate_rows(20_000)


@st.composite
def draw_lattice_rows(draw):
    """Return rows at an extreme scale and offset, which the lattice represents, and the extent."""
    dimension = draw(st.integers(1, 3))
    scale = 2.0 ** draw(st.sampled_from([-300, -20, 0, 40, 300]))
    offset = draw(st.sampled_from([0, 5e6, -(2.0**50)]))
    weight_scale = 2.0 ** draw(st.sampled_from([-900, 0, 300]))
    coordinates = st.sampled_from([0, 1, 2, 2**29]) | st.integers(0, 2**29)
    row = st.tuples(*[coordinates] * dimension, st.integers(0, 3), st.integers(0, 20))
    table = np.array(draw(st.lists(row, min_size=1, max_size=30)))
    extent = (offset + np.outer([0, 2**29], np.ones(dimension))) * scale
    return ((offset + table[:, :-2]) * scale, table[:, -2], table[:, -1] * weight_scale), extent


@settings(max_examples=settings().max_examples // 2)
@given(draw_lattice_rows(), st.integers(0, 2**70))
def test_small_stream_equals_multiset_of_remaining_rows(case, seed):
    rows, extent = case
    is_deleted = np.random.default_rng(seed).random(len(rows[0])) < 0.4
    stream = ps.DynamicStream(1, extent=extent, seed=seed).insert_points(*rows)
    stream.delete_points(*select_rows(rows, is_deleted))
    expected = {}
    for point, _, weight in zip(*select_rows(rows, ~is_deleted & (rows[2] > 0)), strict=True):
        expected[tuple(point)] = expected.get(tuple(point), 0) + weight
    assert (stream.count, stream.is_empty) == ((~is_deleted).sum(), not expected)
    if expected:
        summary = stream.coreset()
        assert dict(zip(map(tuple, summary.data), summary.weights, strict=True)) == expected


@settings(max_examples=settings().max_examples // 8)
@given(st.integers(0, 2**32), st.sampled_from([(1e-100, 0), (1, 5e6), (1e100, 1e6)]))
def test_coreset_preserves_cost_at_adversarial_centers(seed, transform):
    scale, offset = transform
    points, ids, weights = generate_rows(10_000, seed)
    points[:3] = [[100, 100], [-100, 100], [100, -100]]
    weights[:3] = 100  # A few distant rows have much of the cost.
    extent = (np.array(EXTENT) + offset) * scale
    stream = ps.DynamicStream(4, extent=extent, seed=seed)
    summary = stream.insert_points((points + offset) * scale, ids, weights).coreset()
    kept = summary.data / scale - offset
    rng = np.random.default_rng(seed)
    solved = ps.kmedian(kept, 4, weights=summary.weights, n_jobs=1).centers
    heaviest = kept[np.argsort(summary.weights)[-4:]]
    for centers in (solved, solved[1:], heaviest, points[:4], rng.choice(kept, 4)):
        expected = weights @ cdist(points, centers).min(axis=1)
        assert summary.weights @ cdist(kept, centers).min(axis=1) == pytest.approx(expected, 0.04)


def test_coreset_is_independent_of_order_deletions_and_merges(rows):
    order = np.random.default_rng(0).permutation(20_000)
    stream = create_stream(*rows).insert_points([[0, 0]], ["heavy"], [1e9])
    stream.delete_points(*select_rows(rows, order[6000:])).delete_points([[0, 0]], ["heavy"], [1e9])
    shards = [create_stream(*select_rows(rows, part)) for part in np.split(order[:6000], 3)]
    assert_same_coreset(stream, ps.merge(*shards))
    assert shards[0].count == 2000


@pytest.mark.parametrize(
    ("dimension", "options"), [(1, {}), (2, {"objective": "kmeans"}), (3, {"metric": "manhattan"})]
)
def test_coreset_has_total_weight_and_low_distortion(dimension, options):
    points, ids, weights = generate_rows(10_000, 1, dimension)
    stream = ps.DynamicStream(4, 2000, extent=np.outer([-100, 100], [1] * dimension), **options)
    summary = stream.insert_points(points, ids, weights).coreset()
    assert len(summary) <= 2000
    assert summary.weights.sum() == pytest.approx(weights.sum(), 1e-8)
    assert ps.distortion(points, summary, 4, weights=weights) < 0.03


def test_coreset_respects_small_size(rows):
    assert len(create_stream(*rows, size=50).coreset()) <= 50


def test_haversine_stream_resolves_pole_and_antimeridian():
    rng = np.random.default_rng(0)
    polar = np.column_stack([90 - rng.random(4000) / 100, rng.uniform(-180, 180, 4000)])
    points = np.vstack([polar, rng.normal([10, 180], 0.01, (4000, 2))])
    summary = ps.DynamicStream(4, metric="haversine").insert_points(points, range(8000)).coreset()
    assert ps.distortion(points, summary, 4) < 0.03


def test_haversine_stream_keeps_few_points_within_two_centimeters():
    points = np.random.default_rng(0).uniform([-90, -360], [90, 360], (200, 2))
    summary = ps.DynamicStream(1, metric="haversine").insert_points(points, range(200)).coreset()
    assert max(ps.cost([point], summary.data, metric="haversine") for point in points) < 2e-5


def test_memory_is_independent_of_row_count(rows):
    small, large = (create_stream(rows[0][:count], rows[1][:count]) for count in (1, 20_000))
    assert len(pickle.dumps(small)) == len(pickle.dumps(large))


@pytest.mark.parametrize(
    "ids", [[7.0, 8.0], ["7", "8"], np.array([7, 8], np.uint8), pd.Series([7, 8]), range(7, 9)]
)
def test_id_is_independent_of_type_and_batch(ids):
    stream = create_stream([[0, 0], [1, 1], [2, 2]], [7, 8, "x"])
    stream.delete_points(np.float32([[-0.0, 0], [1, 1]]), ids).delete_points([[2, 2]], ["x"])
    assert stream.is_empty


def test_tables_are_matched_by_column_name():
    table = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    stream = create_stream(table, [0, 1]).delete_points(table[["b", "a"]][:1], [0])
    assert stream.coreset().to_table().to_pylist() == [{"a": 2, "b": 4, "weight": 1}]


@pytest.mark.parametrize(
    "row",
    [
        ([[1, 1.000000001]], [1], [2]),
        ([[1, 1]], [9], [2]),
        ([[1, 1]], [1], [3]),
        ([[1, 1]], [1], [1e9]),
    ],
)
def test_false_deletion_raises_and_leaves_stream_unchanged(row):
    stream = create_stream([[0, 0], [1, 1], [5, 5]], [0, 1, 2], [1, 2, 3])
    state = pickle.dumps(stream)
    with pytest.raises(ps.InputError, match="never inserted"):
        stream.delete_points(*row)
    assert pickle.dumps(stream) == state


def test_deletion_from_empty_stream_raises():
    with pytest.raises(ps.InputError, match="never inserted"):
        ps.DynamicStream(1, extent=EXTENT).delete_points([[0, 0]], [0], [0])


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(dynamic_sketch, "_CHUNK_ROWS", 8000)


def test_false_deletion_in_last_chunk_leaves_stream_unchanged(rows, small_chunks):
    stream = create_stream(*rows)
    state = pickle.dumps(stream)
    with pytest.raises(ps.InputError, match="never inserted"):
        stream.delete_points(rows[0], np.append(rows[1][:-1], -1), rows[2])
    assert pickle.dumps(stream) == state


def test_coreset_detects_false_deletion_that_update_missed():
    points = np.random.default_rng(0).uniform(0, 100, (900, 2)).repeat(4, axis=0)
    stream = create_stream(points, range(3600))
    expected = copy.copy(stream)
    for x in np.linspace(1, 99, 1000):  # Most of these meet an empty bucket, and raise.
        with suppress(ps.InputError):
            stream.delete_points([[x, 50]], [0])
            break
    assert stream.count == 3599
    with pytest.raises(ps.InputError, match="inconsistent"):
        stream.coreset()
    assert_same_coreset(stream.insert_points([[x, 50]], [0]), expected)


def test_interrupted_insertion_leaves_stream_unchanged(rows, small_chunks, monkeypatch):
    stream = create_stream(*rows)
    state = pickle.dumps(stream)
    add_records = lookup_tables.add_records

    def interrupt_after_chunk(*arguments):
        add_records(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(lookup_tables, "add_records", interrupt_after_chunk)
    with pytest.raises(KeyboardInterrupt):
        stream.insert_points(*rows)
    assert pickle.dumps(stream) == state


def test_threads_share_stream(rows):
    stream = ps.DynamicStream(4, extent=EXTENT)
    parts = np.split(np.arange(20_000), 10)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda part: stream.insert_points(*select_rows(rows, part)), parts))
    assert_same_coreset(stream, create_stream(*rows))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 0], [0, 100.5]], [1, 2]), r"\[0.0, 100.5\] in row 1, outside extent"),
        (([[0, np.nan]], [1]), "nan"),
        (([[0, 0, 0]], [1]), "3 columns"),
        (([[0, 0]], [1, 2]), "ids must have one value per row"),
        (([[0, 0]], None), "ids must have one value per row"),
        (([[0, 0]], [None]), "ids has a missing value"),
        (([[0, 0]], [1], [-1]), "weights"),
        ((ps.Uncertain.from_draws(np.zeros((1, 2, 2))), [1]), "certain"),
        ((pd.DataFrame({"lat": [1.0], "lon": [2.0]}), [1]), "pass metric"),
    ],
)
def test_invalid_batch_raises_and_leaves_stream_unchanged(arguments, message):
    stream = create_stream([[1, 1]], [0])
    state = pickle.dumps(stream)
    for update in (stream.insert_points, stream.delete_points):
        with pytest.raises(ps.InputError, match=message):
            update(*arguments)
    assert pickle.dumps(stream) == state


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extent": None}, "is required"),
        ({"extent": [[1, 0], [0, 1]]}, "lower and an upper corner"),
        ({"extent": np.zeros((2, 4))}, "up to 3 dimensions"),
        ({"metric": "haversine"}, "takes no extent"),
        ({"metric": "cosine"}, "true metric"),
        ({"objective": "klines"}, "objective"),
        ({"objective": "kmeans", "metric": "manhattan"}, "euclidean"),
        ({"size": 10**6}, "bytes"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.DynamicStream(2, **{"extent": EXTENT} | options)


def test_row_count_is_limited(monkeypatch):
    monkeypatch.setattr(dynamic_sketch, "MAX_ROW_COUNT", 1)
    stream = create_stream([[0, 0]], [0])
    with pytest.raises(ps.InputError, match="the limit is 1"):
        stream.insert_points([[0, 0]], [1])
    with pytest.raises(ps.InputError, match="the limit is 1"):
        stream.merge(copy.copy(stream))


@pytest.mark.parametrize("options", [{"seed": 1}, {"size": 99}, {"extent": [[0, 0], [1, 1]]}])
def test_merge_rejects_other_parameters(options):
    other = ps.DynamicStream(4, **{"extent": EXTENT} | options)
    with pytest.raises(ps.InputError, match=f"{next(iter(options))} differs"):
        create_stream([[0, 0]], [0]).merge(other)


def test_merge_rejects_other_class():
    streams = [create_stream([[0, 0]], [0]), ps.Stream(4)]
    for first, second in (streams, streams[::-1]):
        with pytest.raises(ps.InputError, match="cannot merge a"):
            ps.merge(first, second)


def test_loaded_stream_accepts_deletions(rows, cli):
    create_stream(*select_rows(rows, slice(3000))).save("first.pith")
    create_stream(*select_rows(rows, slice(3000, 5000))).save("second.pith")
    ps.DynamicStream(4, extent=EXTENT).save("empty.pith")
    assert cli.run_json("merge first.pith empty.pith second.pith -o all.pith")["count"] == 5000
    assert cli.run_command("cluster all.pith -k 4") == 0, cli.stderr
    stream = ps.load("all.pith").delete_points(*select_rows(rows, slice(1000)))
    assert_same_coreset(stream, create_stream(*select_rows(rows, slice(1000, 5000))))
    assert repr(stream) == "DynamicStream(kmedian, k=4, size=800, 4,000 rows held)"


@pytest.mark.parametrize(
    "fields",
    [{"strata": [0, 1]}, {"strata": [0, 999]}, {"bucket_count": 4}, {"seed": None}, {"extent": 1}],
)
def test_load_rejects_invalid_record(fields, tmp_path):
    record = create_stream([[0, 0], [1, 1]], [0, 1], [1, 100])._build_record()
    container.write_record(tmp_path / "stream.pith", record | fields)
    with pytest.raises(ps.InputError):
        ps.load(tmp_path / "stream.pith")


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32))
def test_coreset_of_corrupt_buckets_is_finite_or_raises(seed):
    rng = np.random.default_rng(seed)
    record = create_stream([[0, 0], [1, 1]], [0, 1])._build_record()
    buckets = record["buckets"]
    is_corrupt = rng.random(len(buckets)) < rng.choice([0.1, 1.1])
    buckets[is_corrupt, rng.integers(buckets.shape[1])] = rng.choice(np.uint64([0, 3, 2**64 - 1]))
    with suppress(ps.InputError):
        summary = ps.DynamicStream._parse_record(record, None).coreset()
        assert np.isfinite(summary.data).all()
        assert (summary.weights > 0).all()


def test_stored_buckets_match_those_of_earlier_files():
    # A file can delete its rows only while the hashes and the lattice stay the same.
    stream = ps.DynamicStream(1, metric="haversine")
    record = stream.insert_points(
        [[48.9, 2.4], [-33.9, 151.2]], ["Paris", 7], [2, 5.1]
    )._build_record()
    digest = hashlib.sha256(record["indices"].tobytes() + record["buckets"].tobytes())
    assert digest.hexdigest()[:16] == "157cc825f8c701e9"
