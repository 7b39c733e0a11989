"""Compiled kernels are loaded only from intact cache files of the current sources."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import pithset as ps

MODULE_SOURCE = """
from pithset.runtime.kernels import kernel

@kernel
def add_offset(value):
    return value + {offset}
"""
CALLER_SOURCE = """
from pithset.data.callee import add_offset
from pithset.runtime.kernels import kernel

@kernel
def call_add_offset(value):
    return add_offset(value)
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that defines the kernel again, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def define_kernel(offset=1):
        path = tmp_path / "offsets.py"
        path.write_text(MODULE_SOURCE.format(offset=offset))
        return runpy.run_path(str(path), run_name=__name__)["add_offset"]

    return define_kernel


@pytest.fixture
def package_copy(tmp_path):
    """Copy the package to `tmp_path`, where it shadows the installed one for `run_script`."""
    source = Path(ps.__file__).parent
    return shutil.copytree(source, tmp_path / "pithset", ignore=lambda *_: ["__pycache__"])


def run_script(script, directory):
    return subprocess.check_output([sys.executable, "-c", script], cwd=directory)


def flip_middle_byte(contents):
    index = len(contents) // 2
    return contents[:index] + bytes([contents[index] ^ 1]) + contents[index + 1 :]


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda _: b"garbage" * 99, lambda contents: contents[:-9], flip_middle_byte],
    ids=["empty", "garbage", "truncated", "flipped byte"],
)
def test_corrupt_cache_is_recompiled_and_repaired(load_kernel, tmp_path, corrupt):
    load_kernel()(1)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(corrupt(path.read_bytes()))
    for expected_hit_count in (0, 1):
        add_offset = load_kernel()
        assert add_offset(1) == 2
        assert add_offset.stats.cache_hits.total() == expected_hit_count


def test_file_of_another_overload_is_not_loaded(load_kernel, tmp_path):
    add_offset = load_kernel()
    add_offset(1)
    add_offset(1.5)
    first, second = tmp_path.rglob("*.nbc")
    first_contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(first_contents)
    assert load_kernel()(1.5) == 2.5


def test_file_of_an_older_source_is_not_loaded(load_kernel, tmp_path):
    load_kernel(1000)(1)
    (old_path,) = tmp_path.rglob("*.nbc")
    old_contents = old_path.read_bytes()
    load_kernel(2000)(1)
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(old_contents)
    assert load_kernel(2000)(1) == 2001


def test_constant_in_a_module_without_kernels_invalidates_the_cache(package_copy):
    source = "from pithset.data.constants import OFFSET" + MODULE_SOURCE.format(offset="OFFSET")
    (package_copy / "data" / "offsets.py").write_text(source)
    script = "from pithset.data.offsets import add_offset; print(add_offset(0))"
    for offset in (1, 20):
        (package_copy / "data" / "constants.py").write_text(f"OFFSET = {offset}")
        assert int(run_script(script, package_copy.parent)) == offset


def test_callee_in_another_module_invalidates_the_cache(package_copy):
    (package_copy / "data" / "caller.py").write_text(CALLER_SOURCE)
    script = "from pithset.data.caller import call_add_offset; print(call_add_offset(0))"
    for offset in (1, 20):
        (package_copy / "data" / "callee.py").write_text(MODULE_SOURCE.format(offset=offset))
        assert int(run_script(script, package_copy.parent)) == offset


def test_kernel_runs_if_cache_cannot_be_written(tmp_path):
    resource = pytest.importorskip("resource")
    child = subprocess.run(
        [sys.executable, "-c", "import pithset; print(pithset.cost([1.0, 5.0], [2.0]))"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert child.stdout == "4.0\n", child.stderr
