"""A cache of compiled kernels in which every file is verified before it is loaded.

Numba's own format is an index and numbered data files, written one after the other and without
checksums. A crash or a race leaves an index that points at the code of another overload or of an
older source. Here there is no index: an overload has one file, named after its key. The file
starts with a digest of the sources, the key and its contents; any mismatch is a cache miss, and
the recompiled code replaces the file.
"""

import hashlib
import pickle
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from pithset.runtime.temporary import register_temporary_path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_DIGEST_SIZE = hashlib.sha256().digest_size
# The layer contract in pyproject.toml forbids lower layers to import these, so an edit here need
# not invalidate the kernels below. A kernel defined in a top layer depends on all sources.
_TOP_LAYERS = ("api", "cli", "sklearn")


def _hash_sources(excluded_layers: tuple[str, ...]) -> bytes:
    """Hash the compiler versions and the package's sources, except `excluded_layers`.

    A kernel contains the code of its callees, but Numba checks only the kernel's own file.
    """
    versions = (numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr((versions, numba.config.BOUNDSCHECK)).encode())
    for directory, subdirectories, names in _PACKAGE_DIRECTORY.walk():
        excluded = excluded_layers if directory == _PACKAGE_DIRECTORY else ()
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__", *excluded})
        for name in sorted(names):
            if name.endswith(".py") and name[:-3].isidentifier() and name[:-3] not in excluded:
                digest.update(f"\0{name}\0".encode() + (directory / name).read_bytes())
    return digest.digest()


# The first result describes the sources that this process imported.
_get_imported_sources_hash = cache(_hash_sources)


class _VerifiedFiles:
    """The storage of one kernel's overloads. It replaces Numba's `IndexDataCacheFile`."""

    def __init__(self, prefix: Path, module_name: str, module_stamp: object) -> None:
        is_top_layer = module_name.removeprefix("pithset.").partition(".")[0] in _TOP_LAYERS
        self._prefix = prefix
        self._excluded_layers = () if is_top_layer else _TOP_LAYERS
        self._sources_hash = _get_imported_sources_hash(self._excluded_layers)
        self._module_stamp = module_stamp

    def _get_path(self, key: Any) -> Path:
        return Path(f"{self._prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _compute_digest(self, key: Any, payload: bytes) -> bytes:
        header = repr((self._sources_hash, self._module_stamp, key)).encode()
        return hashlib.sha256(header + payload).digest()

    def load(self, key: Any) -> Any:
        try:
            contents = self._get_path(key).read_bytes()
        except OSError:
            return None
        payload = contents[_DIGEST_SIZE:]
        is_valid = contents[:_DIGEST_SIZE] == self._compute_digest(key, payload)
        return pickle.loads(payload) if is_valid else None

    def save(self, key: Any, data: Any) -> None:
        if _hash_sources(self._excluded_layers) != self._sources_hash:
            return  # The sources changed after import, so `data` may mix two versions.
        path = self._get_path(key)
        payload = dumps(data)
        temporary_path = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        with register_temporary_path(temporary_path):
            temporary_path.write_bytes(self._compute_digest(key, payload) + payload)
            temporary_path.replace(path)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's `FunctionCache` of `function`, stored in verified files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        prefix = Path(self._cache_path, self._impl.filename_base)
        module_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedFiles(prefix, function.__module__, module_stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of Numba's implementations, which only a compiler needs.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk must not stop work that needs no disk.
            super().save_overload(sig, data)
