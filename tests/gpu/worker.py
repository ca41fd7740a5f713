"""The process under test. It calls a backend's methods, one JSON line in and one out for each.

A backend (torch_backend.py, simulated_backend.py) is made from (folder, rank, size), and has:

    facts()           the card and the versions
    prepare(name)     builds a workload and warms it up; raises Unavailable if it cannot run here
    run()             does that workload's fixed amount of work, and waits for the device
    spin(count)       launches that many tiny kernels
    synchronize()
    start_profiler(), stop_profiler()
                      the reference; the second returns the device work that it saw, as dicts of
                      kind, name, shape (grid and block, or bytes), duration_ns and correlation
    close()
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path

from verdicts import Unavailable

# Keeps the work clear of a trace's edges, whose clocks differ a little from ours.
MARGIN_S = 0.01
BATCH = 100


def quiet_moment():
    time.sleep(MARGIN_S)
    moment = {"unix": time.time_ns(), "monotonic": time.monotonic_ns()}
    time.sleep(MARGIN_S)
    return moment


class Worker:
    def __init__(self, backend):
        self.backend = backend

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def pid(self):
        return os.getpid()

    def run(self):
        """Returns the span of the work by both clocks."""
        start = quiet_moment()
        self.backend.run()
        end = quiet_moment()
        return {clock: [start[clock], end[clock]] for clock in start}

    def tick(self, count):
        time.sleep(MARGIN_S)
        self.backend.spin(count)
        self.backend.synchronize()
        time.sleep(MARGIN_S)

    def measure(self, seconds):
        """Returns the nanoseconds that a launch takes in a launch-bound loop."""
        launches, start = 0, time.perf_counter()
        while not launches or time.perf_counter() - start < seconds:
            self.backend.spin(BATCH)
            launches += BATCH
        self.backend.synchronize()
        return (time.perf_counter() - start) * 1e9 / launches


def main(backend, folder, rank, size):
    # Libraries print to standard output, so the answers keep it and they get the log.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    worker = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            if not worker:
                module = importlib.import_module(f"{backend}_backend")
                worker = Worker(module.Backend(Path(folder), int(rank), int(size)))
            answer = {"result": getattr(worker, method)(*arguments)}
        except Unavailable as reason:
            answer = {"unavailable": str(reason)}
        print(json.dumps(answer), file=answers)
    if worker:
        worker.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
