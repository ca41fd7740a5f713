"""Checks lockstep against a real GPU, or its own logic against the simulated one."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, namedtuple
from contextlib import suppress
from functools import partial
from pathlib import Path

import agent_checks
import library_checks as library
import slowdown
from rig import BUILD, Rig, rings
from verdicts import Failure, Unavailable

RESULT_VERSION = 1
TIME_LIMIT_S = 570
# However many checks hang, each later one still gets this long.
RESERVE_S = 20
SIMULATED = "[simulated GPU: says nothing about real hardware] "
HEADINGS = {"library": "Without BPF", "agent": "With BPF"}

Check = namedtuple("Check", "part limit_s run")
CHECKS = {
    "eager": Check("library", 60, partial(library.against_reference, workload="eager")),
    "graphs": Check("library", 50, partial(library.against_reference, workload="graphs")),
    "triton": Check("library", 70, partial(library.against_reference, workload="triton")),
    "nvcc": Check("library", 60, partial(library.against_reference, workload="nvcc")),
    "nccl": Check("library", 70, partial(library.against_reference, workload="nccl")),
    "repeated-sessions": Check("library", 50, library.repeated_sessions),
    "profiler-first": Check("library", 40, library.profiler_first),
    "library-first": Check("library", 40, library.library_first),
    "profiler-after-window": Check(
        "library", 40, partial(library.profiler_afterwards, purpose=rings.WINDOW)
    ),
    "profiler-after-capture": Check(
        "library", 40, partial(library.profiler_afterwards, purpose=rings.CAPTURE)
    ),
    "library-slowdown": Check("library", 130, slowdown.library_slowdown),
    "probe-counts": Check("agent", 110, agent_checks.probe_counts),
    "whole-capture": Check("agent", 70, agent_checks.whole_capture),
    "capture-in-profiler": Check("agent", 50, agent_checks.capture_in_profiler),
    "device-gauges": Check("agent", 50, agent_checks.device_gauges),
    "agent-slowdown": Check("agent", 110, slowdown.agent_slowdown),
}


def read_facts(rig):
    worker = rig.spawn().ready()
    rig.figures |= worker.call("facts")
    worker.finish()


def run_here(name, backend, folder, devices):
    """One check, in the process that the runner has made for it."""
    rig = Rig(backend, Path(folder), int(devices))
    outcome = {"status": "passed", "detail": ""}
    try:
        (read_facts if name == "facts" else CHECKS[name].run)(rig)
    except Unavailable as reason:
        outcome = {"status": "skipped", "detail": str(reason)}
    except Failure as reason:
        outcome = {"status": "failed", "detail": str(reason)}
    (rig.folder / "outcome.json").write_text(json.dumps(outcome | {"figures": rig.figures}))


def run_apart(argv, folder, log, limit_s):
    """Runs a command that writes folder/outcome.json, and ends all that it has started."""
    started = time.monotonic()
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(list(map(str, argv)), start_new_session=True, **streams)
    try:
        # It is not reaped yet, so its id still names its process group.
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not (ended := os.waitid(os.P_PID, process.pid, flags)):
            if time.monotonic() - started > limit_s:
                break
            time.sleep(0.01)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
    outcome = {"status": "failed", "figures": {}}
    if not ended:
        outcome["detail"] = f"it did not finish in {limit_s:.0f} s; see the log"
    elif process.returncode:
        outcome["detail"] = f"it crashed with status {process.returncode}; see the log"
    else:
        outcome = json.loads((folder / "outcome.json").read_text())
    return outcome | {"seconds": round(time.monotonic() - started, 1), "log": log.name}


def run_check(options, name, limit_s, devices=1):
    with tempfile.TemporaryDirectory(prefix="lockstep-", ignore_cleanup_errors=True) as folder:
        argv = [sys.executable, __file__, "--inside", name, options.backend, folder, devices]
        return run_apart(argv, Path(folder), options.output / f"{name}.log", limit_s)


def why_no_bpf():
    """None if the agent can run."""
    try:
        argv = [BUILD / "bin/lockstep-agent", "--check"]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=RESERVE_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    missing = [line for line in done.stdout.splitlines() if line.startswith("missing")]
    reason = "; ".join(" ".join(line.split()[1:]) for line in missing) or done.stderr.strip()
    return f"the agent cannot run here: {reason}" if done.returncode else None


def show(name, outcome, simulated):
    print(f"  {outcome['status']:8} {name:24} {outcome['seconds']:6.1f} s  {outcome['detail']}")
    for key, value in outcome["figures"].items():
        print(f"{'':11}{'simulated ' * simulated}{key}: {json.dumps(value)}")
    sys.stdout.flush()


def run_checks(options, machine, deadline):
    scale, part, obstacle = options.time_limit / TIME_LIMIT_S, None, None
    names = [name for name in CHECKS if name in (options.only or CHECKS)]
    for index, name in enumerate(names):
        check = CHECKS[name]
        if check.part != part:
            part = check.part
            obstacle = why_no_bpf() if part == "agent" else None
            print(f"\n{HEADINGS[part]}", flush=True)
        spare_s = deadline - time.monotonic() - RESERVE_S * scale * (len(names) - index - 1)
        if obstacle:
            outcome = {"status": "skipped", "detail": obstacle, "figures": {}, "seconds": 0}
        else:
            limit_s = min(check.limit_s * scale, spare_s)
            outcome = run_check(options, name, limit_s, machine["devices"])
        show(name, outcome, options.simulated)
        yield {"name": name, "part": part, "simulated": options.simulated} | outcome


def parse_options():
    parser = argparse.ArgumentParser(prog="test-gpu", description=__doc__)
    parser.add_argument("--simulated", action="store_true", help="use the simulated GPU")
    parser.add_argument(
        "--only", action="append", choices=CHECKS, metavar="CHECK", help=", ".join(CHECKS)
    )
    parser.add_argument(
        "--output", type=Path, default=Path("gpu-results"), help="folder for result.json and logs"
    )
    parser.add_argument(
        "--time-limit", type=float, default=TIME_LIMIT_S, help="seconds for all checks together"
    )
    options = parser.parse_args()
    options.backend = "simulated" if options.simulated else "torch"
    return options


def main():
    options = parse_options()
    deadline = time.monotonic() + options.time_limit
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / "result.json"
    path.unlink(missing_ok=True)
    facts = run_check(options, "facts", options.time_limit / 5)
    if facts["status"] != "passed":
        sys.exit(f"test-gpu: no GPU to test: {facts['detail']} (logs are in {options.output})")
    machine = facts["figures"] | {"kernel": platform.release(), "python": platform.python_version()}
    label = SIMULATED * options.simulated
    print(label + ", ".join(f"{key} {value}" for key, value in machine.items()))
    result = {"version": RESULT_VERSION, "simulated": options.simulated, "machine": machine}
    checks = result["checks"] = []
    for outcome in run_checks(options, machine, deadline):
        checks.append(outcome)
        path.write_text(json.dumps(result, indent=1) + "\n")  # a cut run leaves what it has
    print()
    for part, heading in HEADINGS.items():
        counts = Counter(check["status"] for check in checks if check["part"] == part)
        tally = ", ".join(f"{counts[s]} {s}" for s in ("passed", "failed", "skipped"))
        print(f"{label}{heading}: {tally}")
    print(f"The result is in {path}")
    statuses = {check["status"] for check in checks}
    sys.exit("failed" in statuses or "passed" not in statuses)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        run_here(*sys.argv[2:])
    else:
        main()
