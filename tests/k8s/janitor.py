"""Removes a cluster's processes, cgroups and files.

As a program, it does so when its standard input closes, and so also after the tests were killed.
The cluster's mounts and network interfaces go with its last process.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

CGROUP = "lockstep-k8s"
PATIENCE_S = 300


def hierarchies():
    """The mount point of each cgroup hierarchy, with its type."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return {
        Path(place): kind
        for _, place, kind, *_ in mounts
        if kind in ("cgroup", "cgroup2") and place.startswith("/sys/fs/cgroup")
    }


def cgroups():
    """Those of the cluster that exist, the deepest first."""
    walks = (os.walk(root / CGROUP, topdown=False) for root in hierarchies())
    return [Path(folder) for walk in walks for folder, _, _ in walk]


def empty(cgroup):
    for pid in map(int, (cgroup / "cgroup.procs").read_text().split()):
        if pid:  # 0 stands for a pid in another namespace
            os.kill(pid, signal.SIGKILL)
    if (cgroup / "freezer.state").exists():  # a frozen process does not die
        (cgroup / "freezer.state").write_text("THAWED")
    cgroup.rmdir()


def sweep(state):
    deadline = time.monotonic() + PATIENCE_S
    while left := cgroups():
        if time.monotonic() > deadline:
            raise TimeoutError(f"cannot remove {left[0]}")
        for cgroup in left:
            with suppress(OSError):  # what is still busy is met again
                empty(cgroup)
        time.sleep(0.05)
    if state.exists():
        shutil.rmtree(state)


if __name__ == "__main__":
    sys.stdin.read()
    sweep(Path(sys.argv[1]))
