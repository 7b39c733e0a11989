"""The .pith container: a JSON header followed by binary arrays. See docs/file-format.md."""

import hashlib
import json
import math
import os
import re
import struct
from typing import Any

import numpy as np

from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.storage.atomic import PathLike, open_atomic

VERSION = 1
MAX_HEADER_BYTES = 1 << 20
MAX_FILE_BYTES = 16 << 30

_MAGIC = b"\x89PITH\r\n\x1a"
# The fields are the magic number, the version, the header size and the file size in bytes.
_PREFIX = struct.Struct("<8sIIQ")
_DIGEST_BYTES = 32
_DTYPE_PATTERN = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|<[mM]8\[\w{1,2}\]|text")


def write_record(path: PathLike, record: dict[str, Any]) -> None:
    """Write `record`, whose values are JSON values or NumPy arrays, to `path` atomically."""
    buffers: list[Array] = []

    def append_array(array: Array) -> dict[str, Any]:
        """Queue the bytes of `array`, and return the descriptor that the header stores."""
        dtype = array.dtype.newbyteorder("<").str
        if array.dtype.kind in "OU" and all(isinstance(value, str) for value in array.flat):
            dtype = "text"
            array = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
        elif not _DTYPE_PATTERN.fullmatch(dtype):
            raise InputError(
                f"ids must be text, numbers or times to be saved; got {array.flat[0]!r}"
            )
        offset = sum(map(len, buffers))
        stored = np.ascontiguousarray(array, np.uint8 if dtype == "text" else dtype)
        buffers.append(stored.reshape(-1).view(np.uint8))
        return {"dtype": dtype, "shape": array.shape, "offset": offset}

    header = json.dumps(record, default=append_array, allow_nan=False).encode()
    length = _PREFIX.size + len(header) + sum(map(len, buffers)) + _DIGEST_BYTES
    _check_sizes(path, len(header), length)
    parts: list[Any] = [_PREFIX.pack(_MAGIC, VERSION, len(header), length), header, *buffers]
    digest = hashlib.sha256()
    with open_atomic(path) as file:
        for part in parts:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read_record(path: PathLike) -> Any:
    """Return the record that `write_record` stored in `path`.

    A truncated or damaged file raises InputError. A file with a valid checksum but an inconsistent
    header raises ValueError.
    """
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        size = os.fstat(file.fileno()).st_size
        if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise InputError(f"{path} is not a .pith file")
        if len(prefix) < _PREFIX.size:
            raise InputError(f"{path} is truncated: it has only {size} bytes")
        _, version, header_bytes, length = _PREFIX.unpack(prefix)
        if version > VERSION:
            raise InputError(
                f"{path} has the newer format version {version}, and this pithset reads up to "
                f"{VERSION}; upgrade pithset"
            )
        _check_sizes(path, header_bytes, max(length, size))
        if size != length:
            state = "truncated" if size < length else "damaged"
            raise InputError(f"{path} is {state}: it has {size:,} bytes, not {length:,}")
        contents = memoryview(file.read())
    digest = hashlib.sha256(prefix)
    digest.update(contents[:-_DIGEST_BYTES])
    if digest.digest() != contents[-_DIGEST_BYTES:]:
        raise InputError(f"{path} is damaged: its checksum does not match")
    body = contents[header_bytes:-_DIGEST_BYTES]
    remaining_bytes = length

    def parse_array(entry: dict[str, Any]) -> Any:
        """Return the array that `entry` describes, or `entry` if it is not a descriptor."""
        nonlocal remaining_bytes
        if "dtype" not in entry:
            return entry
        is_text = entry["dtype"] == "text"
        if not _DTYPE_PATTERN.fullmatch(entry["dtype"]) or not all(
            type(n) is int and n >= 0 for n in entry["shape"]
        ):
            raise ValueError(f"invalid array descriptor {entry}")
        array = np.frombuffer(
            body, "u1" if is_text else entry["dtype"], math.prod(entry["shape"]), entry["offset"]
        )
        # Overlapping arrays would let a small file allocate unbounded memory.
        if (remaining_bytes := remaining_bytes - array.nbytes) < 0:
            raise ValueError("its arrays overlap")
        if not is_text:
            return array.reshape(entry["shape"]).copy()
        strings = json.loads(array.tobytes())
        if not (isinstance(strings, list) and all(isinstance(value, str) for value in strings)):
            raise ValueError("a text array is not a list of strings")
        return np.array(strings, object)

    return json.loads(bytes(contents[:header_bytes]), object_hook=parse_array)


def _check_sizes(path: PathLike, header_bytes: int, length: int) -> None:
    if header_bytes > MAX_HEADER_BYTES or length > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is too large: the limits are {MAX_FILE_BYTES >> 30} GiB in total and "
            f"{MAX_HEADER_BYTES >> 20} MiB of header; got {length:,} and {header_bytes:,} bytes"
        )
