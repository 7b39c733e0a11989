"""Temporary files and directories, registered so that a signal handler can remove them."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_temporary_paths: set[Path] = set()


@contextmanager
def register_temporary_path(path: Path) -> Iterator[Path]:
    """Remove `path` when the block ends. Create it inside the block, so it is never untracked."""
    _temporary_paths.add(path)
    try:
        yield path
    finally:
        _remove_path(path)
        _temporary_paths.discard(path)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory in TMPDIR, and remove it when the block ends."""
    path = Path(tempfile.gettempdir(), f"pithset-{secrets.token_hex(8)}")
    with register_temporary_path(path):
        path.mkdir(0o700)
        yield path


def remove_temporary_paths() -> None:
    """Remove every registered path, before an exit that does not unwind the stack."""
    for path in _temporary_paths.copy():
        _remove_path(path)


def _remove_path(path: Path) -> None:
    with suppress(OSError):
        if os.path.isdir(path):
            # After the rename, other threads can no longer create files in it.
            with suppress(OSError):
                path = path.rename(path.with_suffix(".removed"))
                _temporary_paths.add(path)
            shutil.rmtree(path, ignore_errors=True)
            _temporary_paths.discard(path)
        else:
            path.unlink()
