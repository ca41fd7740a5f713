"""Whether the agent or the collector grows over time. LOCKSTEP_SOAK_MINUTES sets the length."""

import os
import re
import statistics
import time
from pathlib import Path

from meters import resident_mb, show

from harness import CAPTURING, PYTHON
from harness.metrics import Endpoint

GROWTH_TARGET_MB = 0.5
SHELL = Path("/bin/dash")
BUILD_ID_NOTE = rb"\x14\0\0\0\x03\0\0\0GNU\0"
# Each line of input starts a job. Each of its rounds has a new cgroup and a new build id.
CHURN = r"""
round=0
while read -r job; do
    for _ in $(seq 25); do
        round=$((round + 1))
        mkdir "$1/$round"
        cp "$3" "shell$round"
        printf %020d $round | dd of="shell$round" bs=1 seek="$4" conv=notrunc status=none
        LOCKSTEP_JOB="job$job" RANK=$((round % 4)) WORLD_SIZE=4 "./shell$round" -c '
            echo $$ >"$0/cgroup.procs"
            for i in 1 2 3 4 5; do /bin/true; done
            i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done
            exec "$1" -S -c "sum(i * i for i in range(200000))"' "$1/$round" "$2"
        rm "shell$round"
        rmdir "$1/$round"
        sleep 0.8
    done
    echo "job$job ended"
done
"""


def reading(pid):
    """Without pages of files, which the kernel takes back at any time, so hiding growth."""
    memory_mb = resident_mb(pid) - resident_mb(pid, files_only=True)
    return memory_mb, len(os.listdir(f"/proc/{pid}/fd"))


def growth(values):
    """The last quarter against the third. Bounded caches fill during the first half."""
    quarter = max(len(values) // 4, 1)
    return statistics.median(values[-quarter:]) - statistics.median(values[-2 * quarter : -quarter])


def churn_for(minutes, churn, programs):
    """Reads between jobs, since the agent has descriptors for each process until it forgets it."""
    metrics = Endpoint(programs["agent"])
    readings = []
    end = time.monotonic() + minutes * 60
    while time.monotonic() < end or len(readings) < 2:
        churn.send(str(len(readings)))
        churn.wait_for_output(f"job{len(readings)} ended")
        metrics.wait_for("lockstep_agent_processes", lambda count: count == 1)
        time.sleep(1)  # for that request's socket to close
        for program in programs.values():
            assert program.returncode is None, program.describe()
        readings.append([reading(program.pid) for program in programs.values()])
    return dict(zip(programs, zip(*readings, strict=True), strict=True))


def soak(lab):
    minutes = float(os.environ.get("LOCKSTEP_SOAK_MINUTES", "30"))
    build_id_at = re.search(BUILD_ID_NOTE, SHELL.read_bytes()).end()
    kafka = lab.broker()
    cgroup = lab.cgroup()
    programs = {
        "collector": lab.collector(broker=kafka, env=CAPTURING),
        "agent": lab.agent(cgroup=cgroup, broker=kafka, metrics_listen="127.0.0.1:0"),
    }
    arguments = ["churn", cgroup, PYTHON, SHELL, build_id_at]
    churn = lab.spawn("sh", "-ec", CHURN, *arguments, cgroup=cgroup)
    readings = churn_for(minutes, churn, programs)
    programs["agent"].stop()
    lab.catch_up(kafka)
    jobs = [job for job in lab.jobs() if job["ranks"]]
    assert len(jobs) == len(readings["agent"]) and not any(job["gaps"] for job in jobs)
    print(f"soak: {minutes:g} minutes, {len(jobs)} jobs")
    for name, series in readings.items():
        memory, files = zip(*series, strict=True)
        show(f"Soak: the {name}'s own memory at the end", memory[-1:], "MB")
        show(f"Soak: the {name}'s growth in memory", [growth(memory)], "MB", GROWTH_TARGET_MB)
        show(f"Soak: the {name}'s descriptors at the end", files[-1:], "")
        show(f"Soak: the {name}'s growth in descriptors", [growth(files)], "", 0)
