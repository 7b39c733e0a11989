"""The command line as a process: imports, pipes, resource limits and signals."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TIMEOUT = 60
STDIN_COMMAND = [sys.executable, "-m", "pithset", "coreset1d", "-", "--family", "linear", "--json"]
# The command is replaced by one that blocks while it writes an output and sorts its input.
BLOCKING_SCRIPT = """
import signal, sys
from pithset.cli import commands, main
from pithset.storage.atomic import open_atomic
from pithset.storage.external_sort import sort_chunks_by_id

def read_chunks():
    print("ready", flush=True)
    sys.stdin.read()
    yield from ()

def write_output(*_):
    with open_atomic("labels.csv"):
        list(sort_chunks_by_id(read_chunks(), 1))

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.{hangup_handler})
commands._COMMANDS["info"] = write_output
sys.argv[1:] = ["info", "labels.csv"]
sys.exit(main.run_script())
"""
requires_posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def test_importing_cli_does_not_import_numpy():
    code = "import sys, pithset.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_command_reads_standard_input():
    process = subprocess.run(
        STDIN_COMMAND, input=b"loss\n1\n2\n6\n", capture_output=True, check=True
    )
    assert json.loads(process.stdout)["weight"] == 3


def test_closed_standard_output_exits_with_status_141():
    pipe = subprocess.PIPE
    with subprocess.Popen(STDIN_COMMAND, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        process.stdin.write(b"1\n2\n")
        process.stdin.close()
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 141


@pytest.mark.parametrize(
    ("option", "file_name"),
    [("--labels", "out.csv"), ("--labels", "out.parquet"), ("--save", "out.pith")],
    ids=["CSV", "Parquet", "pith"],
)
def test_failed_write_preserves_previous_output(cli, option, file_name):
    resource = pytest.importorskip("resource")
    np.save("points.npy", np.random.default_rng(0).random((20_000, 2)))
    command = f"cluster points.npy -k 3 {option} {file_name}"
    # This run also fills the kernel cache, which the child process could not write.
    assert cli.run_command(command) == 0
    previous_contents = Path(file_name).read_bytes()
    child = subprocess.run(
        [sys.executable, "-m", "pithset", *command.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (child.returncode, child.stderr) == (2, f"pithset: error: {file_name}: File too large\n")
    assert Path(file_name).read_bytes() == previous_contents
    assert sorted(os.listdir()) == [file_name, "points.npy"]


def send_signals(directory, signal_names, hangup_handler="SIG_DFL"):
    """Return the exit status of a blocked command that receives the signals."""
    (directory / "labels.csv").write_text("previous")
    with subprocess.Popen(
        [sys.executable, "-c", BLOCKING_SCRIPT.format(hangup_handler=hangup_handler)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=directory,
        env=os.environ | {"TMPDIR": str(directory)},
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        assert len(os.listdir(directory)) == 4
        for name in signal_names:
            process.send_signal(getattr(signal, name))
        return process.wait(TIMEOUT)


@requires_posix
@pytest.mark.parametrize(("name", "status"), [("SIGHUP", 129), ("SIGINT", 130), ("SIGTERM", 143)])
def test_signal_removes_temporary_files(tmp_path, name, status):
    assert send_signals(tmp_path, [name]) == status
    assert os.listdir(tmp_path) == ["labels.csv"]
    assert (tmp_path / "labels.csv").read_text() == "previous"


@requires_posix
def test_ignored_sighup_stays_ignored(tmp_path):
    assert send_signals(tmp_path, ["SIGHUP", "SIGTERM"], "SIG_IGN") == 143


def test_compile_leaves_nothing_to_compile_for_a_common_fit(cli):
    assert cli.run_json("compile")["seconds"] > 0
    np.save("points.npy", np.random.default_rng(1).random((50_000, 3)))
    command = [sys.executable, "-m", "pithset", "cluster", "points.npy", "-k", "7"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
