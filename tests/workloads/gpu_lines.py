"""Launches on the simulated GPU from known lines, for a number of steps."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "simgpu"))
from simgpu import Gpu

MANGLED = "_Z4gemmIfEvPT_i"


def forward(gpu):
    gpu.launch(MANGLED, 30_000)


def backward(gpu):
    gpu.launch(MANGLED, 90_000, api="cuLaunchKernelEx")


def load_batch(gpu):
    gpu.copy("HtoD", 4096, duration_ns=7_000, pinned=True)
    gpu.memset(64, duration_ns=2_000)


def replay_graph(gpu, graph, stream):
    gpu.launch_graph(graph, stream)


def main():
    gpu = Gpu(cupti="--no-cupti" not in sys.argv)
    stream = gpu.stream()
    with gpu.capture_graph(stream) as graph:
        for node in range(3):
            gpu.launch(f'node "{node}"', 4_000, stream=stream)
    for _ in range(int(sys.argv[1])):
        load_batch(gpu)
        forward(gpu)
        backward(gpu)
        replay_graph(gpu, graph, stream)
        time.sleep(0.001)
    gpu.synchronize()


main()
