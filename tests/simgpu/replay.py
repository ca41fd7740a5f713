#!/usr/bin/env python3
"""Replays PyTorch profiler traces on the simulated GPU, one process for each file.

Kernels, copies and memsets keep their names, shapes, streams and durations, and are launched with
their recorded gaps from one thread. NCCL kernels take their recorded time, waiting included.
"""

import argparse
import gzip
import json
import re
import sys
import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from ranks import run_ranks
from simgpu import Gpu

KINDS = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}
CALL_CATEGORIES = {"cuda_runtime", "cuda_driver", "runtime"}
SHORTEST_SLEEP_NS = 200_000


@dataclass
class Work:
    kind: str
    name: str
    duration_ns: int
    args: dict


@dataclass
class Launch:
    time_ns: int
    api: str
    works: list[Work] = field(default_factory=list)


def to_ns(microseconds: Decimal | int) -> int:
    return int(microseconds * 1000)


def read_launches(path: Path) -> list[Launch]:
    """In launch order. Work whose call was not recorded is launched at its own start."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        events = json.load(file, parse_float=Decimal)["traceEvents"]
    spans = sorted((e for e in events if e.get("ph") == "X"), key=lambda e: e["ts"])
    calls = {
        event.get("args", {}).get("correlation"): event
        for event in spans
        if event.get("cat", "").lower() in CALL_CATEGORIES
    }
    launches: dict[object, Launch] = {}
    for event in spans:
        if kind := KINDS.get(event.get("cat", "").lower()):
            args = event.get("args", {})
            call = calls.get(args.get("correlation", ""), event)
            api = "" if call is event else call["name"]
            key = id(call) if "Graph" in api else id(event)
            launch = launches.setdefault(key, Launch(to_ns(call["ts"]), api))
            launch.works.append(Work(kind, event["name"], to_ns(event["dur"]), args))
    return sorted(launches.values(), key=lambda launch: launch.time_ns)


class Player:
    def __init__(self, launches: list[Launch]) -> None:
        self.gpu = Gpu()
        self.launches = launches
        self.devices = set()
        self.streams = {}
        self.graphs = {}
        for launch in launches:
            stream = self.stream(launch.works[0])
            if "Graph" in launch.api:
                with self.gpu.capture_graph(stream) as self.graphs[id(launch)]:
                    for work in launch.works:
                        self.submit(work, stream, "")

    def stream(self, work: Work) -> int:
        device, number = (
            int(work.args.get("device", 0)) % 8,
            int(work.args.get("stream", 7)),
        )
        if (device, number) not in self.streams:
            self.gpu.use_device(device)
            self.devices.add(device)
            self.streams[device, number] = self.gpu.stream(number)
        return self.streams[device, number]

    def submit(self, work: Work, stream: int, api: str) -> None:
        size = int(work.args.get("bytes", 0))
        if work.kind == "memset":
            self.gpu.memset(size, stream, duration_ns=work.duration_ns)
        elif work.kind == "copy":
            match = re.search("HtoD|DtoH", work.name)
            direction, pinned = match[0] if match else "DtoD", "Pinned" in work.name
            self.gpu.copy(direction, size, stream, duration_ns=work.duration_ns, pinned=pinned)
        else:
            self.gpu.launch(
                work.name,
                work.duration_ns,
                tuple(work.args.get("grid", (1, 1, 1))),
                tuple(work.args.get("block", (1, 1, 1))),
                stream,
                "cuLaunchKernelEx" if "LaunchKernelEx" in api else "cuLaunchKernel",
                shared=int(work.args.get("shared memory", 0)),
                registers=int(work.args.get("registers per thread", 0)),
            )

    def play(self, slowdown: float) -> None:
        began_ns = time.monotonic_ns()
        for launch in self.launches:
            due_ns = began_ns + (launch.time_ns - self.launches[0].time_ns) * slowdown
            if (ahead_ns := due_ns - time.monotonic_ns()) > SHORTEST_SLEEP_NS:
                time.sleep(ahead_ns / 1e9)
            stream = self.stream(launch.works[0])
            if id(launch) in self.graphs:
                self.gpu.launch_graph(self.graphs[id(launch)], stream)
            else:
                self.submit(launch.works[0], stream, launch.api)
        for device in self.devices:
            self.gpu.use_device(device)
            self.gpu.synchronize()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="rank N replays the Nth file")
    parser.add_argument("--slowdown", type=float, default=1, help="stretches the gaps; 0: no gaps")
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()
    if len(options.files) > 1:
        flags = [f"--slowdown={options.slowdown}", f"--repeat={options.repeat}"]
        return run_ranks([[__file__, *flags, str(file)] for file in options.files])
    try:
        launches = read_launches(options.files[0])
    except (OSError, EOFError, ValueError, KeyError) as error:
        print(
            f"replay: {options.files[0]} is not a readable trace: {error}",
            file=sys.stderr,
        )
        return 1
    player = Player(launches)
    for _ in range(options.repeat):
        player.play(options.slowdown)
    return 0


if __name__ == "__main__":
    sys.exit(main())
