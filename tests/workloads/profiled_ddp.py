"""A DDP job on the CPU that torch.profiler records. Rank 1 is slow in one function."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn, profiler

STEPS = 5


def tokenize_slowly(peer_ready):
    """It waits for the peer first, so that it is late on a busy machine too."""
    peer_ready.acquire()
    time.sleep(0.2)


def train(rank, folder, peer_ready):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(nn.Linear(64, 64))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU],
        schedule=profiler.schedule(wait=0, warmup=2, active=STEPS, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(folder / "traces"), use_gzip=True),
        record_shapes=True,
        with_stack=True,
    ) as recording:
        for _ in range(2 + STEPS):
            if rank == 1:
                tokenize_slowly(peer_ready)
            else:
                peer_ready.release()
            model(torch.ones(8, 64)).sum().backward()
            optimizer.step()
            recording.step()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.start_processes(train, (Path(sys.argv[1]), mp.Semaphore(0)), nprocs=2, start_method="fork")
