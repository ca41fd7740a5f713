"""PyTorch training on one thread, in turns: `training_loop.py transformer|small`.

It speaks as launch_loop.c does, and counts steps where that counts launches. The lines "profile"
and "rest" start and stop torch.profiler. The transformer launches a kernel on the simulated GPU
after each of its layers, so that the agent opens its GPU windows.
"""

import gc
import os
import sys
import time

import torch
from torch import nn
from train_transformer import LENGTH, WORDS, Transformer
from training import step

from simgpu import Gpu

SCHEDSTAT = os.open("/proc/thread-self/schedstat", os.O_RDONLY)


def transformer():
    model, gpu = Transformer(), Gpu()
    for layer in model.modules():
        layer.register_forward_hook(lambda layer, *_: gpu.launch(type(layer).__name__))
    return model, torch.randint(WORDS, (1, LENGTH)), torch.randint(WORDS, (LENGTH,))


def small():
    """Each operator takes a few microseconds."""
    layers = (layer for _ in range(8) for layer in (nn.Linear(32, 32), nn.ReLU()))
    return nn.Sequential(*layers), torch.randn(16, 32), torch.randint(32, (16,))


def queued_ns():
    return int(os.pread(SCHEDSTAT, 96, 0).split()[1])


def turn(job, seconds, last_cpu_ns):
    """The CPU time since the last turn counts too, since it holds what a wait costs."""
    steps, before_ns = 0, queued_ns()
    between_ns, start_ns = time.thread_time_ns() - last_cpu_ns, time.monotonic_ns()
    while not steps or time.monotonic_ns() - start_ns < seconds * 1e9:
        step(*job)
        steps += 1
    return steps, time.monotonic_ns() - start_ns + between_ns, queued_ns() - before_ns


def main():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # or the steps would slow down as the loss nears 0
    torch.manual_seed(0)
    model, inputs, targets = {"transformer": transformer, "small": small}[sys.argv[1]]()
    job = (model, torch.optim.AdamW(model.parameters(), lr=1e-4), inputs, targets)
    gc.freeze()
    last_cpu_ns = time.thread_time_ns()
    for line in sys.stdin:
        command = line.split()[0]
        if command == "profile":
            profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
            profiler.start()
        elif command == "rest":
            profiler.stop()
            del profiler
        answer = turn(job, float(command) if command[0].isdigit() else 0, last_cpu_ns)
        last_cpu_ns = time.thread_time_ns()
        print(*answer, flush=True)


if __name__ == "__main__":
    main()
