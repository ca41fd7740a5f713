"""Gauges and Xid errors from the simulated NVML, in `lockstep devices` and in traces."""

import json
import os
from functools import partial
from pathlib import Path

import pytest

from harness import BUILD, PYTHON, ROOT, wait_until
from harness.paths import BIN

GIB = 1 << 30
LIBRARIES = {"LD_LIBRARY_PATH": BUILD / "tests/simgpu/nvml"}
INITIAL_PID_NAMESPACE = 0xEFFFFFFC
STEADY = f"""
    memory {30 * GIB} {80 * GIB}
    clock 1410
    max_clock 1980
    memory_clock 2619
    power 650000
    power_limit 700000
    temperature 71
    events
"""


class Node:
    """An agent and a collector, and the file that tells NVML what to say."""

    def __init__(self, lab):
        if Path("/proc/self/ns/pid").stat().st_ino != INITIAL_PID_NAMESPACE:
            pytest.skip("needs the host's PID namespace, to give the simulator the host's pids")
        self.lab = lab
        self.state = lab.dir / "nvml"
        self.lines = {}
        self.env = LIBRARIES | {"SIMGPU_NVML": self.state}
        self.cgroup = lab.cgroup()
        self.set(0, "")

    def start(self, *arguments):
        self.collector = self.lab.collector()
        self.agent = self.lab.agent(
            *arguments, cgroup=self.cgroup, env=self.env, window="100ms", nvml_interval="50ms"
        )
        return self

    def set(self, device, text):
        self.lines[device] = [f"{device} {line.strip()}\n" for line in text.splitlines()]
        draft = self.state.with_suffix(".new")
        draft.write_text("".join(line for lines in self.lines.values() for line in lines))
        draft.replace(self.state)

    def spawn(self, job, rank=0, *, in_scope=True):
        env = {"LOCKSTEP_JOB": job, "RANK": rank, "WORLD_SIZE": 4}
        console = ROOT / "tests/simgpu/console.py"
        process = self.lab.spawn(PYTHON, console, cgroup=self.cgroup if in_scope else True, env=env)
        process.send("gpu = Gpu()")
        process.wait_for_output("^done 1$")
        return process

    def rows(self, job, *arguments):
        done = self.lab.cli("devices", job, "--json", *arguments, expect=None)
        return json.loads(done.stdout) if done.returncode == 0 else []

    def wait_for(self, job, condition, what):
        return wait_until(lambda: [row for row in self.rows(job) if condition(row)], what)

    def missed(self, job):
        return self.lab.losses(job)["device_readings_missed"]


def span(row, gauge):
    summary = row["gauges"][gauge]
    return summary and (summary["min"], summary["max"])


@pytest.fixture(scope="module")
def node(module_lab):
    """Job `a` on GPUs 0 and 1, `b` sharing GPU 0, and an outsider on GPUs 0 and 2."""
    node = Node(module_lab)
    node.set(0, "events")
    node.set(2, "events")
    node.set(7, "forbidden")
    node.start("--capture")
    first, second, other = node.spawn("a", 0), node.spawn("a", 1), node.spawn("b")
    outsider = node.spawn("outsider", in_scope=False)
    shared = STEADY + f"process {outsider.pid} {7 * GIB}\nprocess {first.pid} {20 * GIB}\n"
    shared += f"mps {other.pid} {3 * GIB}\n"
    node.set(0, shared + "utilization 90 40\nthrottle 0x1")
    node.set(1, f"process {second.pid} -1\nutilization 0 0")
    node.set(2, STEADY + f"process {outsider.pid} {GIB}\nxid 13")
    for job, index in ("a", 0), ("a", 1), ("b", 0):
        node.wait_for(job, lambda row, index=index: row["index"] == index, "the first readings")
    node.wait_for("a", lambda row: span(row, "utilization_percent") == (90, 90), "the high load")
    for job in "ab":
        node.wait_for(job, lambda row: span(row, "throttled_thermal") == (0, 0), "no throttling")
    node.set(0, shared + "utilization 30 40\nthrottle 0x44\nxid 31\nxid 31\nxid 43")
    for job in "ab":
        node.wait_for(job, lambda row: "Xid 43" in (row["xids"] or {}), "the errors")
        node.wait_for(job, lambda row: span(row, "throttled_thermal") == (0, 1), "throttling")
    node.wait_for("a", lambda row: span(row, "utilization_percent") == (30, 90), "the lower load")
    node.agent.stop()
    node.collector.stop()
    node.pids = [first.pid, second.pid]
    return node


def test_gauges_belong_to_the_processes_on_the_device(node):
    first, second = node.rows("a")
    assert [(row["index"], row["rank"], row["pid"]) for row in (first, second)] == [
        (0, 0, node.pids[0]),
        (1, 1, node.pids[1]),
    ]
    assert (first["name"], first["uuid"][-4:]) == ("Simulated GPU", "0000")
    assert span(first, "utilization_percent") == (30, 90)
    assert 30 < first["gauges"]["utilization_percent"]["mean"] < 90
    constants = {
        "memory_utilization_percent": 40,
        "memory_used_bytes": 30 * GIB,
        "memory_total_bytes": 80 * GIB,
        "process_memory_bytes": 20 * GIB,
        "sm_clock_mhz": 1410,
        "sm_clock_max_mhz": 1980,
        "memory_clock_mhz": 2619,
        "power_milliwatts": 650000,
        "power_limit_milliwatts": 700000,
        "temperature_celsius": 71,
        "throttled_power_brake": 0,
    }
    assert {name: first["gauges"][name]["mean"] for name in constants} == constants
    assert span(first, "throttled_power_cap") == (0, 1)
    assert node.rows("a", "--rank", "1") == [second]


def test_unsupported_differs_from_zero(node):
    [row] = node.rows("a", "--rank", "1")
    known = {name for name, summary in row["gauges"].items() if summary}
    assert known == {"utilization_percent", "memory_utilization_percent", "xids_watched"}
    assert span(row, "utilization_percent") == (0, 0)
    assert row["xids"] is None


def test_jobs_that_share_a_device_share_its_errors_and_outsiders_do_not_appear(node):
    [row] = node.rows("b")
    assert span(row, "process_memory_bytes") == (3 * GIB, 3 * GIB)
    assert row["xids"] == node.rows("a")[0]["xids"] == {"Xid 31": 2, "Xid 43": 1}
    assert "outsider" not in [job["name"] for job in node.lab.jobs()]
    assert "Xid 13" not in node.agent.stderr


def test_the_table(node):
    header, first, second = node.lab.cli("devices", "a").stdout.splitlines()
    assert header.split()[:5] == ["NODE", "GPU", "RANK", "PID", "BUSY%"]
    assert first.split()[5:10] == ["30.0/80.0", "20.0", "1410/1980", "650/700", "71"]
    assert all(text in first for text in ("power_cap", "thermal", "Xid 31 (2)", "Xid 43 (1)"))
    assert second.split()[4:12] == ["0"] + 7 * ["n/a"]
    assert "unknown job" in node.lab.cli("devices", "absent", expect=1).stderr
    assert "did not run on node" in node.lab.cli("devices", "a", "--node", "x", expect=1).stderr


def test_traces_have_counters_and_instants(node):
    trace = node.lab.trace("a")
    busy = trace.select(ph="C", name="NVML GPU 0 utilization_percent")
    assert {event["args"]["value"] for event in busy} == {30, 90}
    assert {event["pid"] for event in busy} == {node.pids[0]}
    assert not trace.select(ph="C", name="NVML GPU 1 power_milliwatts")
    assert [event["args"]["xid"] for event in trace.select(ph="i", cat="nvml")] == [31, 31, 43]


def test_a_hung_driver_stalls_nothing_and_a_lost_device_is_counted(lab):
    node = Node(lab)
    node.set(0, "events")
    node.start()
    process = node.spawn("job")
    healthy = STEADY + f"process {process.pid} 1\n"
    node.set(0, healthy)
    node.wait_for("job", bool, "a reading")
    node.set(0, healthy + "lost")
    node.agent.wait_for_output("cannot read GPU 0: GPU is lost")
    node.set(0, healthy + "lost\nxid 79")
    node.wait_for("job", lambda row: row["xids"] == {"Xid 79": 1}, "the error")
    wait_until(partial(node.missed, "job"), "the loss")

    node.set(0, "hung")
    node.agent.wait_for_output("the driver has not answered")
    lab.spawn("sh", "-c", "while :; do :; done", cgroup=node.cgroup, env={"LOCKSTEP_JOB": "later"})
    wait_until(lambda: any(j["samples"] for j in lab.jobs() if j["name"] == "later"), "samples")
    node.agent.stop()


def test_devices_are_open_only_while_a_job_has_the_driver(lab):
    node = Node(lab).start()
    is_open = node.state.with_suffix(".open").exists
    assert not is_open()
    process = node.spawn("job")
    wait_until(is_open, "opening the devices")
    process.close_stdin()
    wait_until(lambda: not is_open(), "closing the devices")


def test_a_driver_that_does_not_start_is_reported_and_tried_again(lab):
    node = Node(lab)
    node.set(0, "mismatch")
    process = node.start().spawn("job")
    node.agent.wait_for_output("cannot start: Driver/library version mismatch")
    node.set(0, f"process {process.pid} 1")
    node.wait_for("job", bool, "a reading")
    assert node.missed("job")


def test_an_agent_in_a_pid_namespace_matches_the_hosts_pids(lab):
    lab.require_bpf()
    node = Node(lab)
    lab.collector()
    busy = "gpu = Gpu()\nprint('host pid', open('/proc/self/stat').read().split()[0], flush=True)"
    script = '"$0" -c "$1" & shift; exec unshare --mount-proc "$@" --pid $!'
    code = f"from simgpu import Gpu\n{busy}\nwhile True: pass"
    argv = ["unshare", "--pid", "--fork", "--kill-child", "sh", "-c", script, PYTHON, code]
    argv += [BIN / "lockstep-agent", "--job=job", "--window=100ms", "--nvml-interval=50ms"]
    env = node.env | {"PYTHONPATH": ROOT / "tests/simgpu"}
    agent = lab.spawn(*argv, "--data", lab.data, env=env)
    host_pid = int(agent.wait_for_output(r"^host pid (\d+)$")[1])
    node.set(0, f"process {host_pid} 5")
    [row] = node.wait_for("job", bool, "a reading")
    node.set(1, f"process {row['pid']} 6")
    node.set(2, f"process {host_pid} 7")
    node.wait_for("job", lambda row: row["index"] == 2, "a later reading")
    assert row["pid"] != host_pid
    assert [row["index"] for row in node.rows("job")] == [0, 2]


def test_doctor_says_whether_nvml_is_there(lab):
    def finding(env):
        lines = lab.cli("doctor", env=env, expect=None).stdout.splitlines()
        return next(line for line in lines if line.split()[1:2] == ["NVML"])

    assert finding(LIBRARIES).split() == [
        *("ok", "NVML"),
        str(LIBRARIES["LD_LIBRARY_PATH"] / "libnvidia-ml.so.1"),
    ]
    if not os.path.exists("/proc/driver/nvidia"):
        assert "not found, so there are no device gauges" in finding({})
