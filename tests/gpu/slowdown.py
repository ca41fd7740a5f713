"""Slowdown of a launch-bound loop. These checks report figures, and hold them to no target.

Each state has a process of its own, and they take turns in a new order each round. `control` is a
second process without lockstep, so its figure is the noise.
"""

import json
import random
import select
import time
from statistics import median

from rig import POLL_S, rings
from verdicts import require

# The agent's default interval, and the first window that its governor plans.
INTERVAL_S, WINDOW_SHARE = 2.0, 0.05
ROUNDS = 5
SIMULATED_INTERVAL_S, SIMULATED_ROUNDS = 0.05, 3
NO_LOG = {"SIMGPU_LOG": ""}


def turn_length(rig):
    return SIMULATED_INTERVAL_S if rig.simulated else INTERVAL_S


def start(rig, modes):
    workers = {state: rig.spawn(mode, env=NO_LOG) for state, mode in modes.items()}
    for worker in workers.values():
        worker.ready().call("measure", turn_length(rig) / 4)
    return workers


def interleave(rig, turns):
    """Each turn is a function that returns the nanoseconds of a launch."""
    times = {state: [] for state in turns}
    shuffler = random.Random(0)
    for _ in range(SIMULATED_ROUNDS if rig.simulated else ROUNDS):
        for state in shuffler.sample(list(turns), len(turns)):
            times[state].append(turns[state]())
    plain = times.pop("plain")
    rig.figures |= {"rounds": len(plain), "plain_launches_per_s": round(1e9 / median(plain))}
    for state, values in times.items():
        pairs = list(zip(values, plain, strict=True))
        percents = [round(100 * (ours / base - 1), 2) for ours, base in pairs]
        rig.figures[state] = {
            "slowdown_percent": median(percents),
            "least": min(percents),
            "most": max(percents),
            "added_ns_per_launch": round(median(ours - base for ours, base in pairs)),
        }


def receive_while_reading(worker):
    while not select.select([worker.process.stdout], [], [], 4 * POLL_S)[0]:
        worker.ring.discard()
    return worker.receive()


def end_session(worker):
    worker.lease(0)
    worker.ring.discard()


def library_slowdown(rig):
    modes = {"plain": None, "control": None, "dormant": "on-demand", "sampled": "sampled"}
    workers = start(rig, modes | {"captured": "on-demand"})
    sampled, captured, seconds = workers["sampled"], workers["captured"], turn_length(rig)

    def with_window():
        sampled.send("measure", seconds)
        time.sleep(seconds / 10)
        sampled.start_tracing(rings.WINDOW)
        time.sleep(seconds * WINDOW_SHARE)
        end_session(sampled)
        return sampled.receive()

    def capturing():
        captured.start_tracing()
        captured.send("measure", seconds)
        result = receive_while_reading(captured)
        end_session(captured)
        return result

    def plain_turn(worker):
        return lambda: worker.call("measure", seconds)

    # The first session loads CUPTI, and "after a capture" needs one before it.
    with_window()
    capturing()
    turns = {state: plain_turn(workers[state]) for state in ("plain", "control", "dormant")}
    turns |= {"sampled": with_window, "capturing": capturing}
    interleave(rig, turns | {"after_capture": plain_turn(captured)})
    rig.figures["losses"] = {"sampled": sampled.ring.losses, "capturing": captured.ring.losses}
    for worker in workers.values():
        worker.finish()


def request_capture(rig, worker):
    request = {"version": 1, "id": "slowdown", "pids": [worker.pid], "until_stopped": True}
    draft = rig.folder / "request.json"
    draft.write_text(json.dumps(request | {"max_size": "4G"}))
    draft.rename(rig.data / "control/request.json")
    ring = worker.find_ring()
    worker.wait_for(lambda: ring.state != "dormant")
    require(ring.state == "tracing", f"the library cannot trace ({ring.state}): {ring.detail}")


def agent_slowdown(rig):
    """The agent at its defaults: CPU samples, waits, and the windows that its governor chooses."""
    profiled = {"probes": None, "sampled": "sampled", "capturing": "on-demand"}
    workers = start(rig, {"plain": None, "control": None} | profiled)
    scope = [word for state in profiled for word in ("--pid", workers[state].pid)]
    agent = rig.serve("lockstep-agent", "--job", "slowdown", *scope)
    request_capture(rig, workers["capturing"])
    seconds = turn_length(rig)
    interleave(rig, {s: lambda w=w: w.call("measure", seconds) for s, w in workers.items()})
    agent.terminate()
    require(agent.wait() == 0, "lockstep-agent failed; see the log")
    for worker in workers.values():
        worker.finish()
