"""Atomic file replacement."""

import pytest

from pithset.storage.atomic import open_atomic


@pytest.mark.parametrize("name", ["a" * 255, "倉" * 85, "abc" + "🌍" * 63], ids=["1", "3", "4"])
def test_name_of_255_bytes_is_written(tmp_path, name):
    with open_atomic(tmp_path / name) as file:
        file.write(b"data")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"data"}
