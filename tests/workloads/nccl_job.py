"""One rank of a job on the simulated NCCL. Each line of standard input is a Python statement.

It prints "done" when it has started, and after each statement.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "simgpu"))
from simgpu import LIBRARIES, Communicator, Gpu

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
gpu = None
communicators = {}


def load():
    global gpu
    ctypes.CDLL(str(LIBRARIES / "libnccl.so.2"))
    gpu = Gpu()


def connect():
    world = Communicator(os.environ["SIMGPU_JOB_KEY"], RANK, SIZE)
    communicators.update(world=world, half=world.split(RANK % 2, -RANK))


def train(steps, pause=0.0):
    world, half = communicators["world"], communicators["half"]
    for _ in range(steps):
        gpu.launch("forward")
        half.all_gather(1000)
        world.all_reduce(250_000)
        with world.group():
            world.send(500, (RANK + 1) % SIZE)
            world.receive(500, (RANK - 1) % SIZE)
        with world.group():
            world.all_reduce(10)
            world.all_reduce(20)
        gpu.synchronize()
        time.sleep(pause)


def flood(count, per_second):
    start = time.monotonic()
    for index in range(count):
        communicators["world"].all_reduce(8)
        if index % 50 == 49:
            gpu.synchronize()
            time.sleep(max(0, start + index / per_second - time.monotonic()))
    gpu.synchronize()


def compute(steps, pause):
    for _ in range(steps):
        for layer in range(12):
            gpu.launch("layer", grid=(1 + layer, 1, 1))
        gpu.synchronize()
        time.sleep(pause)


print("done", flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
