"""Checks that run the agent, and so need the privilege to load BPF programs."""

import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from chrome import device_work, slices
from compare import compare, kernels
from rig import BUILD, call_all
from verdicts import Unavailable, require

JOB = "check"
RUN = [BUILD / "bin/lockstep", "run", "--job", JOB, "--capture", "--"]
WITHOUT_LIBRARY = ["env", "-u", "CUDA_INJECTION64_PATH", "-u", "NVTX_INJECTION64_PATH"]
INITIAL_PID_NAMESPACE = 0xEFFFFFFC
DEVICE_PATIENCE_S = 10
TICKS = 20


def read_trace(rig):
    path = rig.folder / "trace.json"
    rig.cli("trace", JOB, "-o", path)
    trace = json.loads(path.read_text())
    rig.figures["losses"] = {loss["name"]: loss["count"] for loss in trace["lockstep"]["losses"]}
    return trace


def is_launch(event):
    name = event["name"]
    return event.get("cat") == "cuda_driver" and name.startswith(("cuLaunch", "cuGraphLaunch"))


def probe_counts(rig):
    """Probes must see each call that CUPTI says launched kernels, in the same process."""
    worker = rig.spawn(prefix=RUN + WITHOUT_LIBRARY).ready()
    runs = {}
    # NCCL comes last: its watchdog thread can break the capture of a graph.
    for workload in "eager", "graphs", "triton", "nvcc", "nccl":
        try:
            worker.call("prepare", workload)
        except Unavailable as reason:
            rig.figures[workload] = f"skipped: {reason}"
            continue
        worker.call("start_profiler")
        span = worker.call("run")["unix"]
        runs[workload] = span, {k["correlation"] for k in kernels(worker.call("stop_profiler"))}
    worker.finish()
    trace = read_trace(rig)
    wrong = []
    for workload, (span, correlations) in runs.items():
        apis = Counter(event["name"] for event in slices(trace, span) if is_launch(event))
        rig.figures[workload] = {"cupti": len(correlations), "probes": apis.total(), "apis": apis}
        if not correlations or apis.total() != len(correlations):
            wrong.append(f"{workload}: {apis.total()} by probes, {len(correlations)} by CUPTI")
    require(not wrong, "; ".join(wrong))


def whole_capture(rig):
    """`lockstep run --capture` gives the reference's kernels, under the Python that ran them."""
    plain, traced = rig.spawn(), rig.spawn(prefix=RUN)
    call_all([plain.ready(), traced.ready()], "prepare", "eager")
    plain.call("start_profiler")
    plain.call("run")
    reference = plain.call("stop_profiler")
    plain.finish()
    traced.call("run")
    span = traced.call("run")["unix"]
    traced.finish()
    work = device_work(read_trace(rig), span)
    compare(work, reference, rig.figures)
    rig.figures["kernels_under_python"] = sum("_backend.py" in k["stack"] for k in kernels(work))
    require(rig.figures["kernels_under_python"], "no kernel has the Python stack of its launch")


@contextmanager
def services(rig, worker):
    """A collector, and an agent that has only this worker in scope."""
    collector = rig.serve("lockstep-collector", "--listen=127.0.0.1:0", "--answer-timeout=120s")
    options = ["--job", JOB, "--window", "200ms", "--nvml-interval", "100ms"]
    agent = rig.serve("lockstep-agent", "--pid", worker.pid, *options)
    yield
    for service in agent, collector:
        service.terminate()
        require(service.wait() == 0, f"{service.args[0]} failed; see the log")


def capture_in_profiler(rig):
    """The agent's capture takes nothing from a profiler that is running, subscribed or not."""
    worker = rig.spawn("on-demand").ready()
    with services(rig, worker):
        while not json.loads(rig.cli("jobs", "--json")):
            worker.call("measure", 0.1)
        worker.call("start_profiler")
        request = "capture", "--job", JOB, "--duration", "200ms", "--wait", "--json"
        capture, launched = ThreadPoolExecutor().submit(rig.cli, *request, check=False), 0
        while not launched or not capture.done():
            worker.call("tick", TICKS)
            launched += TICKS
        seen = len(kernels(worker.call("stop_profiler")))
    worker.finish()
    state = json.loads(capture.result() or "{}")
    rig.figures |= {"launched": launched, "profiler_kernels": seen}
    rig.figures |= {key: state.get(key) for key in ("state", "warnings")}
    require(state.get("state") in ("done", "partial"), "the capture did not run; see the log")
    require(seen == launched, f"the profiler saw {seen} of {launched} kernels")


def device_gauges(rig):
    """NVML's process list ties the device to the job."""
    if rig.simulated and os.stat("/proc/self/ns/pid").st_ino != INITIAL_PID_NAMESPACE:
        raise Unavailable("the simulated NVML needs the host's PID namespace")
    worker = rig.spawn().ready()
    with services(rig, worker):
        rows, deadline = [], time.monotonic() + DEVICE_PATIENCE_S * (6 if rig.simulated else 1)
        while not rows and time.monotonic() < deadline:
            worker.call("measure", 0.2)
            rows = json.loads(rig.cli("devices", JOB, "--json", check=False) or "[]")
    worker.finish()
    require(rows, "no device was tied to the job; nvidia-smi must list it by the host's pid")
    gauges = rows[0]["gauges"]
    rig.figures |= {name: summary and summary["max"] for name, summary in gauges.items()}
    require([row["pid"] for row in rows] == [worker.pid], "the job should have one device")
    require(any(gauges[name] for name in gauges if "memory" in name), "no memory figure was read")
