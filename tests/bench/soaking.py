"""Whether the agent or the collector grows over time. LOCKSTEP_SOAK_MINUTES sets the length."""

import os
import statistics
import time
from contextlib import ExitStack

from meters import resident_mb, show

from harness import CAPTURING, PYTHON, Broker

READINGS = 60
GROWTH_TARGET_MB = 2
# Each round is a job of its own, in a new cgroup, with a program that no round had before.
CHURN = r"""
for round in $(seq 1000000); do
    mkdir "$1/$round"
    cp /bin/dash "shell$round"
    LOCKSTEP_JOB="job$((round / 30))" RANK=$((round % 4)) WORLD_SIZE=4 "./shell$round" -c '
        echo $$ >"$0/cgroup.procs"
        for i in 1 2 3 4 5; do /bin/true; done
        exec "$1" -S -c "sum(i * i for i in range(200000))"' "$1/$round" "$2"
    rm "shell$round"
    rmdir "$1/$round"
    sleep 1
done
"""


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def growth(values):
    """The last quarter against the third. Bounded caches fill during the first half."""
    quarter = len(values) // 4
    return statistics.median(values[-quarter:]) - statistics.median(values[-2 * quarter : -quarter])


def soak(lab):
    minutes = float(os.environ.get("LOCKSTEP_SOAK_MINUTES", "30"))
    (lab.dir / "kafka").mkdir()
    with ExitStack() as cleanups:
        kafka = Broker(lab.dir / "kafka")
        cleanups.callback(kafka.kill)
        cgroup = lab.cgroup()
        programs = {
            "collector": lab.collector(broker=kafka, env=CAPTURING),
            "agent": lab.agent(cgroup=cgroup, broker=kafka),
        }
        churn = lab.spawn("sh", "-ec", CHURN, "churn", cgroup, PYTHON, cgroup=cgroup)
        readings = {name: [] for name in programs}
        for _ in range(READINGS):
            time.sleep(minutes * 60 / READINGS)
            assert churn.returncode is None, churn.describe()
            for name, program in programs.items():
                assert program.returncode is None, program.describe()
                readings[name].append((resident_mb(program.pid), descriptors(program.pid)))
        jobs = [job for job in lab.jobs() if job["ranks"]]
    assert jobs and not any(job["gaps"] for job in jobs)
    print(f"soak: {minutes:g} minutes, {len(jobs)} jobs")
    for name, series in readings.items():
        memory, files = zip(*series, strict=True)
        show(f"{name}: memory at the end", memory[-1:], "MB")
        show(f"{name}: its growth in the last quarter", [growth(memory)], "MB", GROWTH_TARGET_MB)
        show(f"{name}: descriptors at the end", files[-1:], "")
        show(f"{name}: their growth in the last quarter", [growth(files)], "", 0)
