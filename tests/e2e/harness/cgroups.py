"""Version 2 cgroups of our own, below the one that the tests run in."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from .waiting import wait_until


def own_cgroup():
    """This process's cgroup folder; skips the test if there is none that we may write to."""
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    groups = Path("/proc/self/cgroup").read_text().splitlines()
    own = [Path(line[3:]) for line in groups if line.startswith("0::")]
    for fields in mounts:
        if fields[fields.index("-") + 1] == "cgroup2" and own:
            folder = Path(fields[4])
            if own[0].is_relative_to(fields[3]):
                folder /= own[0].relative_to(fields[3])
            if os.access(folder, os.W_OK):
                return folder
    pytest.skip("needs a writable cgroup v2 hierarchy: run as root")


class Cgroup:
    """Usable as a path, in a command line too."""

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def child(self, name):
        return Cgroup(self.path / name)

    def join(self, pid=0):
        """Moves a process here; by default, the caller."""
        (self.path / "cgroup.procs").write_text(str(pid))

    def pids(self):
        """The processes here and in the cgroups below."""
        files = self.path.glob("**/cgroup.procs")
        return [int(pid) for file in files for pid in file.read_text().split()]

    def cpu_seconds(self):
        counters = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(counters["usage_usec"]) / 1e6

    def remove(self):
        """Kills what is left inside. The cgroup may be gone already."""
        wait_until(self._try_to_remove, f"{self.path} to empty")

    def _try_to_remove(self):
        with suppress(OSError):
            for pid in filter(None, self.pids()):  # 0 stands for a pid in another namespace
                os.kill(pid, signal.SIGKILL)
            for folder, _, _ in os.walk(self.path, topdown=False):
                os.rmdir(folder)
        return not self.path.exists()
