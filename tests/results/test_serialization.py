"""Saving and loading `.pith` files: earlier versions, custom metrics and invalid contents."""

import contextlib
import hashlib
import itertools
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import generate_points
from scipy.spatial.distance import cdist

import pithset as ps

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
VERSION_1_PATHS = sorted((FIXTURE_DIRECTORY / "v1").glob("*.pith"))
REPLACEMENT_VALUES = [
    *(None, True, -1, 0, 1, 3, 2**70, 0.5),
    *("", "|O", "<i8", "<f8", "text", "klines"),
    *([], [2**40], [1, 1], {}),
]


def describe_result(result):
    """Return the public contents of a result or a stream, in the form of `contents.json`."""
    result = result.coreset() if hasattr(result, "coreset") else result
    names = ("cost", "guarantee", "error", "columns", "k", "objective", "family", "interval")
    contents = {name: getattr(result, name, None) for name in names}
    contents["rows"] = result.labels_table().to_pydict() if hasattr(result, "labels") else None
    return json.loads(json.dumps(contents | {"table": result.to_table().to_pydict()}))


@pytest.fixture(
    params=itertools.product(
        ["v1", "2f36682"],
        ["fit", "lines", "sites", "coreset", "uncertain", "coreset1d", "stream", "stream1d"],
    ),
    ids="/".join,
)
def stored_path(request):
    writer, name = request.param
    return FIXTURE_DIRECTORY / writer / f"{name}.pith"


def test_version_1_file_loads_with_recorded_contents(stored_path):
    expected = json.loads(stored_path.with_name("contents.json").read_text())[stored_path.stem]
    assert describe_result(ps.load(stored_path)) == expected


def test_version_1_file_is_unchanged_by_round_trip(stored_path, tmp_path):
    result = ps.load(stored_path)
    result.save(tmp_path / "copy.pith")
    assert describe_result(ps.load(tmp_path / "copy.pith")) == describe_result(result)


@pytest.fixture(scope="module")
def saved_matrix_coreset(tmp_path_factory):
    costs = np.random.default_rng(0).random((300, 9))
    coreset = ps.coreset(ps.Matrix(costs), 2, size=50)
    path = tmp_path_factory.mktemp("matrix") / "coreset.pith"
    coreset.save(path)
    return costs, coreset, path


def test_matrix_coreset_loads_with_equal_matrix(saved_matrix_coreset):
    costs, coreset, path = saved_matrix_coreset
    assert ps.kmedian(ps.load(path, metric=ps.Matrix(costs)), 2).cost == ps.kmedian(coreset, 2).cost


def test_load_rejects_matrix_with_another_fingerprint(saved_matrix_coreset):
    costs, _, path = saved_matrix_coreset
    with pytest.raises(ps.InputError, match="another metric"):
        ps.load(path, metric=ps.Matrix(costs + 1))


def test_fit_rejects_coreset_loaded_without_its_matrix(saved_matrix_coreset):
    *_, path = saved_matrix_coreset
    with pytest.raises(ps.InputError, match="pass it again"):
        ps.kmedian(ps.load(path), 2)


def test_callable_metric_is_passed_to_load_instead_of_stored(tmp_path):
    points = generate_points(50)
    fit = ps.kmedian(points, 3, metric=cdist)
    fit.save(tmp_path / "f.pith")
    assert (ps.load(tmp_path / "f.pith", metric=cdist).predict(points) == fit.labels).all()
    assert b"cdist" not in (tmp_path / "f.pith").read_bytes()


def iterate_entries(node):
    """Yield the container and the key of every value in a JSON document."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_entries(node[key])


@given(st.data())
def test_mutated_file_with_valid_checksum_is_usable_or_rejected(tmp_path, data):
    contents = data.draw(st.sampled_from(VERSION_1_PATHS)).read_bytes()
    (header_size,) = struct.unpack("<I", contents[12:16])
    record = json.loads(contents[24 : 24 + header_size])
    body = bytearray(contents[24 + header_size : -32])
    if data.draw(st.booleans()):
        entries = list(iterate_entries(record))
        node, key = entries[data.draw(st.integers(0, len(entries) - 1))]
        node[key] = data.draw(st.sampled_from(REPLACEMENT_VALUES))
    else:
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.sampled_from([0, 127, 255]))
    header = json.dumps(record).encode()
    sizes = struct.pack("<IQ", len(header), 56 + len(header) + len(body))
    mutated = contents[:12] + sizes + header + body
    (tmp_path / "mutated.pith").write_bytes(mutated + hashlib.sha256(mutated).digest())
    with contextlib.suppress(ps.InputError), np.errstate(all="ignore"):
        assert describe_result(ps.load(tmp_path / "mutated.pith"))["table"]
