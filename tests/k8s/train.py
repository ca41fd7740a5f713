"""One rank of a job on the simulated GPU. The test steers it with files in a shared folder.

outage  each rank runs during_the_outage() once, and confirms with outage-RANK
stop    all ranks end after the same step

A rank adds a byte to steps-RANK for each step.
"""

import os
import sys
import time
from pathlib import Path

from simgpu import Communicator, Gpu

KERNEL_NS = 2_000_000
PHASE_CPU_S = 1.0


def prepare_batch(cpu_s=0.002):
    end = time.thread_time() + cpu_s
    while time.thread_time() < end:
        sum(range(2000))


def forward(gpu):
    gpu.launch("gemm", KERNEL_NS)


def train_step(gpu, world):
    prepare_batch()
    forward(gpu)
    world.all_reduce(1024, 0)
    gpu.synchronize()


def during_the_outage():
    prepare_batch(PHASE_CPU_S)


def main():
    folder = Path(sys.argv[1])
    rank, size = int(os.environ["JOB_COMPLETION_INDEX"]), int(os.environ["WORLD_SIZE"])
    gpu, world = Gpu(rank), Communicator(folder.name, rank, size)
    step = 0
    while not (folder / f"last-{step}").exists():
        step += 1
        # No rank can have finished this step, since we have yet to enter its collective.
        if rank == 0 and (folder / "stop").exists():
            (folder / f"last-{step}").touch()
        if (folder / "outage").exists() and not (folder / f"outage-{rank}").exists():
            during_the_outage()
            (folder / f"outage-{rank}").touch()
        train_step(gpu, world)
        with (folder / f"steps-{rank}").open("a") as tally:
            tally.write(".")
        time.sleep(0.02)
    print(f"finished {step} steps")


if __name__ == "__main__":
    main()
