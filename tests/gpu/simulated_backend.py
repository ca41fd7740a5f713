"""The simulated GPU, with its log as the reference. worker.py describes the methods."""

import ctypes
import os
from functools import partial

import simgpu

STEPS = 20
DEVICES = 2


class Backend:
    def __init__(self, folder, rank, size):
        self.folder, self.rank, self.size = folder, rank, size
        self.gpu = simgpu.Gpu(rank)
        self.subscriber = ctypes.c_void_p()
        self.step = self.logged = None
        if state := os.environ.get("SIMGPU_NVML"):
            with open(state, "a") as file:
                file.write(f"0 process {os.getpid()} 1048576\n0 memory 2097152 4194304\n")

    def facts(self):
        return {"card": "Simulated GPU", "devices": DEVICES, "driver": "simulated"}

    def prepare(self, name):
        self.step = getattr(self, f"_make_{name}")()
        self.run()

    def run(self):
        for _ in range(STEPS):
            self.step()
        self.synchronize()

    def spin(self, count):
        for _ in range(count):
            self.gpu.launch("add", 1000)

    def synchronize(self):
        self.gpu.synchronize()

    def start_profiler(self):
        """Like torch.profiler, it sees no device work if CUPTI refuses it."""
        refused = self.gpu.cupti.cuptiSubscribe(ctypes.byref(self.subscriber), None, None)
        self.logged = None if refused else len(self._work())

    def stop_profiler(self):
        if self.logged is None:
            return []
        self.gpu.cupti.cuptiUnsubscribe(self.subscriber)
        return self._work()[self.logged :]

    def close(self):
        self.synchronize()

    def _work(self):
        self.synchronize()
        return [
            {
                "kind": e["kind"],
                "name": e["name"],
                "shape": e["grid"] + e["block"] if e["kind"] == "kernel" else [e["bytes"]],
                "duration_ns": e["end_ns"] - e["start_ns"],
                "correlation": e["correlation"],
            }
            for e in simgpu.read_log(os.environ["SIMGPU_LOG"], pid=os.getpid())
            if e["kind"] in ("kernel", "copy", "memset")
        ]

    def _make_eager(self):
        def step():
            self.gpu.copy("HtoD", 1 << 16, pinned=True)
            self.gpu.launch("_Z4gemmIfEvPT_i", 200_000, grid=(32, 8, 1), block=(256, 1, 1))
            self.gpu.memset(4096, duration_ns=2000)
            self.gpu.launch("_Z4reluPf", 9000, api="cuLaunchKernel_ptsz")

        return step

    def _make_graphs(self):
        stream = self.gpu.stream()
        with self.gpu.capture_graph(stream) as graph:
            self.gpu.launch("_Z4gemmIfEvPT_i", 150_000, grid=(8, 8, 1), stream=stream)
            self.gpu.launch("_Z7softmaxPf", 12_000, stream=stream)
        return partial(self.gpu.launch_graph, graph, stream)

    def _make_triton(self):
        return partial(self.gpu.launch, "scale_and_shift", 15_000, api="cuLaunchKernelEx")

    def _make_nvcc(self):
        return partial(self.gpu.launch, "_Z5relaxi", 50_000, grid=(64, 1, 1))

    def _make_nccl(self):
        communicator = simgpu.Communicator(str(self.folder), self.rank, self.size)
        return partial(communicator.all_reduce, 1 << 20)
