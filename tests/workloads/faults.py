"""One rank of a light training job on the simulated GPU, which can be given faults as it runs.

Rank 0 reads a fault's name from each line of its standard input, and all ranks take it up at the
same step. The culprit is rank 1. Run with no RANK, it starts the ranks itself.
"""

import gc
import os
import select
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "simgpu"))
from ranks import run_ranks
from simgpu import Communicator, Gpu

CULPRIT = 1
MS = 10**6
GRADIENTS = 1 << 20
# The simulated network takes hours over this.
ENDLESS = 1 << 47


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(3000))


class DataLoader:
    delay_s = 0

    def __next__(self):
        if self.delay_s:
            time.sleep(self.delay_s)


def count_tokens():
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        sum(range(3000))


def wait_for_lock():
    print("waiting", flush=True)
    signal.pause()


class Plan:
    """Rank 0 posts a fault before a step's collective, so all have read it by the next step."""

    def __init__(self, path, rank):
        self.path, self.rank, self.fault = path, rank, "none"

    def at(self, step):
        if self.path.exists():
            fault, first_step = self.path.read_text().split()
            if step >= int(first_step):
                self.fault = fault
        if self.rank == 0 and select.select([sys.stdin], [], [], 0)[0]:
            draft = self.path.with_suffix(".new")
            draft.write_text(f"{sys.stdin.readline().strip() or 'stop'} {step + 1}")
            draft.rename(self.path)
        return self.fault


class Trainer:
    def __init__(self, rank, size):
        self.rank = rank
        self.gpu = Gpu(rank % 8)
        self.world = Communicator(os.environ["SIMGPU_JOB_KEY"], rank, size)
        self.loader = DataLoader()
        self.litter = []

    def prepare(self, fault):
        self.loader.delay_s = 0.04 if fault == "data_loader" else 0
        next(self.loader)
        compute(0.002)
        if fault == "python_function":
            count_tokens()
        elif fault == "gc":
            self.litter = self.litter or [[i] for i in range(600_000)]
            gc.collect()
        elif fault == "rank_missing":
            wait_for_lock()
        elif fault == "dead_rank":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "stopped":
            os.kill(os.getpid(), signal.SIGSTOP)
        elif fault == "failure":
            os._exit(3)

    def step(self, fault):
        own = fault if self.rank == CULPRIT else "none"
        self.prepare(own)
        slowness = 3 if own == "slow_gpu" or fault == "job_slowdown" else 1
        for _ in range(4):
            self.gpu.launch("attention", slowness * 2 * MS, grid=(16, 8, 16))
            self.gpu.launch("gemm", slowness * 4 * MS, grid=(32, 32, 1))
        if own == "different_collective":
            self.world.all_gather(GRADIENTS)
        else:
            self.world.all_reduce(ENDLESS if fault == "all_inside" else GRADIENTS)
        self.gpu.synchronize()


def main():
    plan_path, size = Path(sys.argv[1]), int(sys.argv[2])
    if "RANK" not in os.environ:
        return run_ranks([sys.argv] * size)
    rank = int(os.environ["RANK"])
    plan, trainer, step = Plan(plan_path, rank), Trainer(rank, size), 0
    while (fault := plan.at(step)) != "stop":
        trainer.step(fault)
        step += 1
        if rank == 0 and step % 10 == 0:
            print(f"step {step}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
