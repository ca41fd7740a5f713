"""Jobs with planted faults, and what a collector finds in them."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path

from .paths import LIBRARY, PYTHON, WORKLOADS
from .waiting import wait_until

CULPRIT = 1
RANKS = 3
# Ahead of other work, so that a loaded machine does not drown a planted fault in its own.
FAVOURED = -15


def set_niceness(process, niceness):
    """Each process has a session, and so a scheduler group, of its own."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
    with suppress(OSError):
        Path(f"/proc/{process.pid}/autogroup").write_text(str(niceness))


def findings(collector, **parameters):
    return json.loads(collector.get("/api/v1/findings", **parameters))["findings"]


def fits(value, wanted):
    """A dictionary asks for some members only, and a function decides by itself."""
    if isinstance(wanted, dict):
        return value is not None and all(fits(value[key], wanted[key]) for key in wanted)
    return value is not None and (wanted(value) if callable(wanted) else value == wanted)


def wait_for_finding(collector, job, **wanted):
    """The job's first finding that fits. A loaded machine may cause others."""
    seen = []

    def look():
        seen[:] = [one for one in findings(collector) if one["job"] == job]
        return next((one for one in seen if fits(one, wanted)), None)

    try:
        return wait_until(look, f"a finding with {wanted} in job {job}")
    except AssertionError as failure:
        raise AssertionError(f"{failure}; it has {json.dumps(seen, indent=1)}") from None


class FaultyJob:
    """tests/workloads/faults.py, with its ranks dealt out over the cgroups."""

    def __init__(self, lab, name, cgroups, env=None):
        self.name = name
        shared = {
            "LOCKSTEP_JOB": name,
            "WORLD_SIZE": RANKS,
            "SIMGPU_JOB_KEY": uuid.uuid4().hex,
            "CUDA_INJECTION64_PATH": LIBRARY,
            "NCCL_PROFILER_PLUGIN": LIBRARY,
            "LOCKSTEP_GPU_MODE": "sampled",
        } | (env or {})
        command = [PYTHON, WORKLOADS / "faults.py", lab.dir / f"plan{len(lab.processes)}", RANKS]
        self.ranks = [
            lab.spawn(*command, cgroup=cgroups[rank % len(cgroups)], env=shared | {"RANK": rank})
            for rank in range(RANKS)
        ]
        self.culprit = self.ranks[CULPRIT]
        for rank in self.ranks:
            set_niceness(rank, FAVOURED)

    def wait_for_steps(self, count):
        """That many more, in tens."""
        leader = self.ranks[0]
        lines = leader.stdout.count("\n") + count // 10
        leader.wait_for(lambda: leader.stdout.count("\n") >= lines, f"{count} steps")

    def plant(self, fault):
        self.ranks[0].send(fault)

    def close(self):
        for rank in self.ranks:
            rank.kill()
