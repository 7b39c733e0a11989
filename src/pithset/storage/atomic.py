"""Atomic file replacement, so that a failed write leaves the previous file intact."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pithset.runtime.interrupts import run_interruptibly
from pithset.runtime.temporary import register_temporary_path

PathLike = str | os.PathLike[str]
_MAX_PREFIX_BYTES = 100


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block ends without an exception."""
    # A pipe or a device cannot be replaced, so it is written directly.
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    # The name is truncated to stay within the limit of the file system, which counts bytes.
    prefix = os.fsencode(target.name)[:_MAX_PREFIX_BYTES].decode(
        sys.getfilesystemencoding(), "ignore"
    )
    temporary_path = target.with_name(f".{prefix}.{secrets.token_hex(4)}.tmp")
    try:
        with register_temporary_path(temporary_path):
            with open(temporary_path, "xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary_path)
                yield file
                file.flush()
                run_interruptibly(os.fsync, file.fileno())
            temporary_path.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary_path)):
            raise
        # Report the path that the user knows, not the temporary one.
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
