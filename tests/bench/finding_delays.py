"""How soon faults are named, with every setting at its default, through real Kafka."""

import random
import time

from meters import show

from harness import CAPTURING, wait_until
from harness.faults import CULPRIT, FaultyJob, findings

# What is planted, and the finding that must come of it.
FAULTS = {
    "slow_gpu": ("straggler", [CULPRIT]),
    "python_function": ("straggler", [CULPRIT]),
    "data_loader": ("straggler", [CULPRIT]),
    "rank_missing": ("hang", [CULPRIT]),
    "different_collective": ("hang", [CULPRIT]),
    "all_inside": ("hang", []),
}
WINDOW_S = 10
HEALTHY_S = 40


def finding_delay(lab):
    """One job for each fault, on two nodes. The faults of a kind begin across one window."""
    kafka = lab.broker()
    collector = lab.collector(broker=kafka, env=CAPTURING)
    cgroups = [lab.cgroup(), lab.cgroup()]
    for node, cgroup in zip("ab", cgroups, strict=True):
        lab.agent(cgroup=cgroup, node=node, broker=kafka, hz=None, window=None)
    jobs = {fault: FaultyJob(lab, fault, cgroups) for fault in FAULTS}
    time.sleep(HEALTHY_S + random.uniform(0, WINDOW_S))
    planted_ns = {}
    for fault, job in jobs.items():
        planted_ns[fault] = time.time_ns()
        job.plant(fault)
        time.sleep(WINDOW_S / 3)

    def delays_s():
        found = {
            one["job"]: (one["first_seen_ns"] - planted_ns[one["job"]]) / 1e9
            for one in findings(collector)
            if (one["kind"], one["ranks"]) == FAULTS[one["job"]]
        }
        return len(found) == len(FAULTS) and found

    delays = wait_until(delays_s, "every finding")
    for kind in ("straggler", "hang"):
        own = [delays[fault] for fault in FAULTS if FAULTS[fault][0] == kind]
        show(f"From a fault to its {kind} finding", own, "s", 60 if kind == "straggler" else 30)
