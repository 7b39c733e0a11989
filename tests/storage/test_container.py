"""The `.pith` container detects corruption, and is written atomically."""

import errno
import os
from pathlib import Path

import pytest

import pithset as ps

FIT_PATH = Path(__file__).parents[1] / "fixtures" / "v1" / "fit.pith"


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        pytest.param(lambda raw: raw[:-1], "truncated", id="truncated checksum"),
        pytest.param(lambda raw: raw[:11], "truncated", id="truncated prefix"),
        pytest.param(lambda raw: raw + b"x", "damaged", id="trailing byte"),
        pytest.param(
            lambda raw: raw[:-40] + bytes([raw[-40] ^ 1]) + raw[-39:], "checksum", id="flipped bit"
        ),
        pytest.param(lambda raw: raw[:8] + b"\2" + raw[9:], "newer format version 2", id="version"),
        pytest.param(lambda raw: raw[:15] + b"\x7f" + raw[16:], "too large", id="header size"),
        pytest.param(lambda raw: b"x,y\n1,2\n", "not a .pith file", id="CSV file"),
        pytest.param(lambda raw: b"", "not a .pith file", id="empty file"),
    ],
)
def test_load_reports_corruption(tmp_path, corrupt, message):
    (tmp_path / "corrupt.pith").write_bytes(corrupt(FIT_PATH.read_bytes()))
    with pytest.raises(ps.InputError, match=message):
        ps.load(tmp_path / "corrupt.pith")


def test_failed_save_preserves_previous_file(tmp_path, monkeypatch):
    path = tmp_path / "s.pith"
    ps.coreset1d([1], "convex").save(path)

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*s\.pith"):
        ps.coreset1d([2], "convex").save(path)
    assert (ps.load(path).points.tolist(), os.listdir(tmp_path)) == ([1], ["s.pith"])
