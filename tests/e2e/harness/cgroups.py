"""Version 2 cgroups of our own, below the one that the tests run in."""

import os
import signal
import uuid
from contextlib import ExitStack, contextmanager, suppress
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


@contextmanager
def cpu_quota(process, quota_us, period_us=100_000):
    """Limits a process's CPU time, and kills it afterwards."""
    groups = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    version_1 = [path for _, controllers, path in groups if "cpu" in controllers.split(",")]
    with ExitStack() as cleanups:
        if version_1:
            parent = Path("/sys/fs/cgroup/cpu" + version_1[0])
            if not os.access(parent, os.W_OK):
                pytest.skip("needs a writable cgroup with the cpu controller")
            cgroup = Cgroup(parent / f"lockstep-test-{uuid.uuid4().hex[:12]}")
            cleanups.callback(cgroup.remove)
            (cgroup.path / "cpu.cfs_period_us").write_text(str(period_us))
            (cgroup.path / "cpu.cfs_quota_us").write_text(str(quota_us))
            cgroup.join(process.pid)
        else:
            if not (process.cgroup.path / "cpu.max").exists():
                pytest.skip("needs the cpu controller in this cgroup's cgroup.subtree_control")
            (process.cgroup.path / "cpu.max").write_text(f"{quota_us} {period_us}")
        cleanups.callback(process.kill)
        yield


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
