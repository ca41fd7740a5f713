"""Captures through real Kafka."""

import json
import time
from datetime import datetime

from meters import show

from harness import PYTHON, wait_until


def capture_start(lab):
    """From typing the command to the last of two nodes beginning to record."""
    kafka = lab.broker()
    collector = lab.collector(broker=kafka)
    for node in ("a", "b"):
        cgroup = lab.cgroup()
        lab.spawn(PYTHON, "-c", "import time\nwhile True: time.sleep(0.001)", cgroup=cgroup)
        lab.agent(cgroup=cgroup, job="job", node=node, broker=kafka)
    wait_until(lambda: b'"b"' in (n := collector.get("/api/v1/nodes")) and b'"a"' in n, "nodes")

    delays = []
    for run in range(7):
        asked = time.time()
        request = ["--job", "job", "--id", f"run{run}", "--duration", "300ms", "--wait"]
        lab.cli("capture", "--collector", collector.url, *request, env={"LOCKSTEP_DATA": None})
        nodes = json.loads(collector.get("/api/v1/capture", id=f"run{run}"))["nodes"]
        starts = [datetime.fromisoformat(node["start"][:26] + "+00:00") for node in nodes]
        delays.append(max(starts).timestamp() - asked)
    show("From a request to recording on both nodes", delays, "s", 1)
