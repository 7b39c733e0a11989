"""The number of CPUs that the process can use, under its affinity mask and its cgroup quotas."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

# The files that hold a quota and its period, in cgroup v2 and in v1.
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def count_available_cpus() -> int:
    """Return the number of CPUs in the affinity mask, or the quota rounded up if that is lower."""
    return math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota()))


@cache
def read_cpu_quota(root: str = "/") -> float:
    """Return the lowest quota of the process's cgroup and its ancestors, in CPUs, or inf.

    `root` is the directory that contains `proc` and `sys`.
    """
    quota = math.inf
    for directory in _list_cgroup_directories(root):
        for names in _QUOTA_FILES:
            # An unlimited quota is "max" in v2, and -1 in v1.
            with suppress(OSError, ValueError):
                text = " ".join((directory / name).read_text("ascii") for name in names)
                runtime, period = map(int, text.split())
                if runtime > 0:
                    quota = min(quota, runtime / period)
    return quota


def _list_cgroup_directories(root: str) -> list[Path]:
    """Return the directories of the process's CPU cgroup and of its ancestors.

    A container may mount its own cgroup as the root, in which case only that directory exists.
    """
    try:
        memberships = os.fsdecode(Path(root, "proc/self/cgroup").read_bytes())
    except OSError:
        return []
    directories = []
    for line in memberships.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):  # v2 lists no controllers.
            mount = Path(root, "sys/fs/cgroup", "cpu" if controllers else "")
            cgroup = PurePosixPath(path.lstrip("/"))
            directories += [mount / ancestor for ancestor in (cgroup, *cgroup.parents)]
    return directories
