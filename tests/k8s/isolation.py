"""Namespaces and cgroups in which a kubelet can run without changing the machine."""

import ctypes
import fcntl
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import janitor
from harness import Cgroup
from harness.paths import CACHE

STATE = CACHE / "cluster"
NODE = "gpu-node"
NODE_ADDRESS = "10.200.0.1"
API_ADDRESS = "10.96.0.1"  # the Service's: there is no kube-proxy to translate it
MEMORY_BYTES = 8 << 30
# There is no PID namespace, since a hostPID pod must see the pids that BPF sees.
NAMESPACES = {"mnt": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "net": 0x40000000}
# kubelet writes these, and no namespace covers them.
SYSCTLS = [
    Path("/proc/sys", name)
    for name in (
        "vm/overcommit_memory",
        "vm/panic_on_oom",
        "kernel/panic",
        "kernel/panic_on_oops",
        "kernel/keys/root_maxkeys",
        "kernel/keys/root_maxbytes",
    )
]

libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def run(*command):
    subprocess.run(command, check=True)


def unified_cgroup():
    roots = [root for root, kind in janitor.hierarchies().items() if kind == "cgroup2"]
    assert roots, "the agent needs a cgroup v2 hierarchy under /sys/fs/cgroup"
    return roots[0] / janitor.CGROUP


def make_cgroups():
    """Returns the one for the daemons. Pods go to its sibling, kubepods."""
    for root in janitor.hierarchies():
        folder = root / janitor.CGROUP
        folder.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):
            if (root / name).exists():
                (folder / name).write_text((root / name).read_text())
        for name in ("memory.limit_in_bytes", "memory.max"):
            if (folder / name).exists():
                (folder / name).write_text(str(MEMORY_BYTES))
    (unified_cgroup() / "kubepods").mkdir()
    return Cgroup(unified_cgroup() / "daemons")


@contextmanager
def tidied():
    """One cluster at a time, with nothing left of it before or after."""
    with open("/run/lock/lockstep-k8s.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        janitor.sweep(STATE)
        with subprocess.Popen(
            [sys.executable, janitor.__file__, STATE],
            stdin=subprocess.PIPE,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        ):
            STATE.mkdir()
            yield
        assert not janitor.cgroups() and not STATE.exists()


@contextmanager
def unshared():
    """Moves this thread, and so all that it starts, into new namespaces for a while."""
    with ExitStack() as undo:
        undo.callback(os.chdir, os.getcwd())
        for name, flag in NAMESPACES.items():
            outer = undo.enter_context(open(f"/proc/thread-self/ns/{name}"))
            check(libc.unshare(flag))
            undo.callback(return_to, outer, flag)
        run("mount", "--make-rprivate", "/")
        yield


def return_to(namespace, flag):
    clone_fs = 0x200  # threads that started meanwhile share our root, which setns() refuses
    check(libc.unshare(clone_fs))
    check(libc.setns(namespace.fileno(), flag))


def furnish():
    socket.sethostname(NODE)
    run("ip", "link", "set", "lo", "up")
    for address in (NODE_ADDRESS, API_ADDRESS):
        run("ip", "address", "add", f"{address}/32", "dev", "lo")
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    for name in ("lib", "log"):
        (STATE / name).mkdir()
        run("mount", "--bind", STATE / name, f"/var/{name}")
    for sysctl in SYSCTLS:
        stand_in = Path("/run", sysctl.name)
        stand_in.write_text(sysctl.read_text())
        run("mount", "--bind", stand_in, sysctl)
    run("mount", "--make-rshared", "/")


@contextmanager
def isolated():
    """Gives the cgroup for the daemons. Inside, there is no route to any other machine."""
    before = [sysctl.read_text() for sysctl in SYSCTLS]
    with tidied():
        daemons = make_cgroups()
        with unshared():
            furnish()
            yield daemons
    assert [sysctl.read_text() for sysctl in SYSCTLS] == before
