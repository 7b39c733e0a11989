"""Hypothesis profiles, and the fixtures that several directories share."""

import json

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from pithset.cli.main import main

matplotlib.use("agg")
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=15_000
)
settings.load_profile("quick")


class CliRunner:
    """Runs commands in this process, and keeps the output of the last one."""

    def __init__(self, capsys):
        self.capsys = capsys
        self.stdout = ""
        self.stderr = ""

    def run_command(self, command):
        """Return the exit status."""
        status = main(command.split())
        self.stdout, self.stderr = self.capsys.readouterr()
        return status

    def run_json(self, command):
        """Return the JSON report of a command that must succeed."""
        assert self.run_command(command + " --json") == 0, self.stderr
        return json.loads(self.stdout)

    def capture_error(self, command):
        """Return the error message of a command that must exit with status 2."""
        assert self.run_command(command) == 2, self.stdout
        return self.stderr


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Return a `CliRunner`, and make `tmp_path` the working directory."""
    monkeypatch.chdir(tmp_path)
    return CliRunner(capsys)


@pytest.fixture
def small_leaves(monkeypatch):
    """Shrink the leaves of streams, so that small inputs build deep merge trees."""
    monkeypatch.setattr("pithset.coresets.item_reducer._LEAF_BYTES", 1)
    for module in ("coresets.value_reducer", "api.stream1d"):
        monkeypatch.setattr(f"pithset.{module}.LEAF_SIZE", 300)
