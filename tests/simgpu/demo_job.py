#!/usr/bin/env python3
"""A small data-parallel training job on the simulated GPU, in which one rank loads data slowly."""

import argparse
import os
import sys
import time

from ranks import run_ranks
from simgpu import Communicator, Gpu

LAYERS = 8
BATCH_BYTES = 4 << 20
GRADIENTS = 8 << 20
US = 1000
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64"
ATTENTION = "_ZN5flash16flash_fwd_kernelENS_16Flash_fwd_paramsE"
ATTENTION_BACKWARD = "_ZN5flash16flash_bwd_kernelENS_16Flash_bwd_paramsE"
LAYER_NORM = "_ZN2at6native28vectorized_layer_norm_kernelIfEEviPKT_PS2_"
ADAM = "_ZN2at6native17fused_adam_kernelIfEEvPT_l"


def decode_sample(seed: int) -> int:
    for _ in range(1000):
        seed = (seed * 1103515245 + 12345) % 2**31
    return seed


def augment_sample(seed: int) -> int:
    return sum(sorted((seed * i) % 251 for i in range(4000)))


def load_batch(gpu: Gpu, *, slow: bool) -> None:
    for index in range(16):
        sample = decode_sample(index)
        if slow:
            augment_sample(sample)
    gpu.copy("HtoD", BATCH_BYTES, pinned=True)


def forward(gpu: Gpu) -> None:
    for _ in range(LAYERS):
        gpu.launch(LAYER_NORM, 40 * US, grid=(4096, 1, 1))
        gpu.launch(ATTENTION, 250 * US, grid=(16, 8, 16))
        gpu.launch(GEMM, 400 * US, grid=(32, 32, 1), block=(384, 1, 1), api="cuLaunchKernelEx")


def backward(gpu: Gpu) -> None:
    gpu.memset(GRADIENTS * 4)
    for _ in range(LAYERS):
        gpu.launch(GEMM, 800 * US, grid=(32, 32, 2), block=(384, 1, 1), api="cuLaunchKernelEx")
        gpu.launch(ATTENTION_BACKWARD, 600 * US, grid=(16, 8, 16), block=(256, 1, 1))


def average_gradients(gpu: Gpu, world: Communicator, stream: int) -> None:
    gpu.order(0, stream)
    world.all_reduce(GRADIENTS, stream)
    gpu.order(stream, 0)


def optimizer_step(gpu: Gpu) -> None:
    gpu.launch(ADAM, 700 * US, grid=(320, 1, 1), block=(512, 1, 1))


def read_loss(gpu: Gpu) -> None:
    gpu.copy("DtoH", 4)
    gpu.synchronize(0)


def train(options: argparse.Namespace) -> None:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    gpu = Gpu(rank % 8)
    world = Communicator(os.environ["SIMGPU_JOB_KEY"], rank, size)
    stream = gpu.stream()
    began = time.monotonic()
    for _ in range(options.steps):
        load_batch(gpu, slow=rank == options.slow_rank)
        forward(gpu)
        backward(gpu)
        average_gradients(gpu, world, stream)
        optimizer_step(gpu)
        read_loss(gpu)
    if rank == 0:
        print(f"{options.steps} steps on {size} simulated GPUs in {time.monotonic() - began:.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--slow-rank", type=int, default=2, help="-1 for none")
    options = parser.parse_args()
    if "SIMGPU_JOB_KEY" not in os.environ:
        return run_ranks([sys.argv] * options.ranks)
    train(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
