"""A short job under `lockstep run`, diagnosed after it has ended."""

import json

from harness import BIN, PYTHON, WORKLOADS
from harness.faults import FAVOURED, set_niceness

# The ranks get no library, so they mark no steps: lockstep has only what it sees from outside.
LAUNCHER = """
unset LOCKSTEP_LIBRARY CUDA_INJECTION64_PATH
export WORLD_SIZE=2 OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
RANK=0 "$@" & RANK=1 "$@" && wait $!
"""


def test_the_report_names_the_slow_rank_and_function_of_a_real_ddp_job(lab):
    lab.require_bpf()
    script = WORKLOADS / "ddp.py"
    train = [PYTHON, script, "--rendezvous", (lab.dir / "rendezvous").as_uri(), "--quiet"]
    train += ["--steps", 40, "--slow-rank", 1, "--delay", 0.2]
    run = [
        BIN / "lockstep",
        "run",
        "--data",
        lab.data,
        "--job",
        "ddp",
        "--",
    ]
    running = lab.spawn(*run, "sh", "-c", LAUNCHER, "launcher", *train)
    set_niceness(running, FAVOURED)
    running.wait()

    report = json.loads(lab.cli("report", "ddp", "--json").stdout)
    assert report["verdict"]["state"] == "findings", report["verdict"]
    assert report["steps"]["count"] < 40, "the steps were marked, not inferred"
    [found] = [finding for finding in report["findings"] if finding["ranks"]]
    assert (found["kind"], found["cause"], found["ranks"]) == ("straggler", "python_function", [1])
    assert (found["where"]["function"], found["where"]["file"]) == ("count_words", str(script))
    assert "words +=" in script.read_text().splitlines()[found["where"]["line"] - 1]
    assert 0 < found["cost"]["percent"] < 100
    assert "count_words (ddp.py:" in lab.cli("report", "ddp").stdout
