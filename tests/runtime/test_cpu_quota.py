"""The CPU quotas of cgroups, and the thread counts that follow from them."""

import math
import os

import pytest

from pithset.runtime import cpu_quota
from pithset.runtime.threads import resolve_thread_count

V1_FILES = {"cpu/cpu.cfs_quota_us": "250000\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b\n", {"a/cpu.max": "2000 1000\n", "a/b/cpu.max": "4000 1000\n"}, 2),
        ("0::/a\n", {"a/cpu.max": "3000 1000\n", "b/cpu.max": "1000 1000\n"}, 3),
        ("3:cpu,cpuacct:/docker/1\n2:cpuset:/\n0::/\n", V1_FILES, 2.5),
        ("3:cpu:/\n", V1_FILES | {"cpu/cpu.cfs_quota_us": "-1\n"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_lowest_quota_applies(tmp_path, memberships, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota.read_cpu_quota(str(tmp_path)) == expected


@pytest.mark.parametrize(("quota", "expected"), [(0.1, 1), (2.5, 3), (100, 64), (math.inf, 64)])
def test_quota_limits_only_the_default_thread_count(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(cpu_quota, "read_cpu_quota", lambda: quota)
    assert (resolve_thread_count(None), resolve_thread_count(8)) == (expected, 8)
