"""PyTorch on a real GPU, with torch.profiler as the reference. worker.py describes the methods."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

from chrome import device_work
from verdicts import Unavailable

try:
    import torch
    import torch.distributed as dist
    from torch.profiler import ProfilerActivity, profile
except ImportError as error:
    raise Unavailable(f"this Python has no PyTorch ({error}); set PYTHON to one that has") from None

STEPS = 20
WARM_UP_RUNS = 3


def driver_version():
    """None where nvidia-smi is missing or fails."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return output.stdout.partition("\n")[0].strip()


class Backend:
    def __init__(self, folder, rank, size, device=None):
        """`device` lets a test run this code on the CPU."""
        self.folder, self.rank, self.size = folder, rank, size
        if not device and not (torch.version.cuda and torch.cuda.is_available()):
            raise Unavailable(f"PyTorch {torch.__version__} finds no NVIDIA GPU; see nvidia-smi")
        self.device = torch.device(device or f"cuda:{rank}")
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        torch.manual_seed(0)
        self.counter = torch.zeros(1024, device=self.device)
        self.step = self.profiler = None
        self.spin(1)
        self.synchronize()

    def facts(self):
        return {
            "card": torch.cuda.get_device_name(self.device),
            "devices": torch.cuda.device_count(),
            "driver": driver_version(),
            "cuda": torch.version.cuda,
            "torch": str(torch.__version__),
        }

    def prepare(self, name):
        self.step = getattr(self, f"_make_{name}")()
        for _ in range(WARM_UP_RUNS):
            self.run()

    def run(self):
        for _ in range(STEPS):
            self.step()
        self.synchronize()

    def spin(self, count):
        for _ in range(count):
            self.counter.add_(1)

    def synchronize(self):
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    def start_profiler(self):
        activities = [ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * self.on_gpu
        self.profiler = profile(activities=activities)
        self.profiler.start()

    def stop_profiler(self):
        self.profiler.stop()
        path = self.folder / f"reference-{os.getpid()}.json"
        self.profiler.export_chrome_trace(str(path))
        self.profiler = None
        return device_work(json.loads(path.read_text(errors="replace"), strict=False))

    def close(self):
        if dist.is_available() and dist.is_initialized():
            dist.destroy_process_group()

    def _make_eager(self):
        """A training step: cuDNN, cuBLAS, PyTorch's own kernels, a copy and autograd's thread."""
        nn = torch.nn
        model = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 16 * 16, 512),
            nn.LayerNorm(512),
            nn.GELU(),
            nn.Linear(512, 10),
        ).to(self.device)
        images = torch.randn(64, 3, 16, 16)
        images = images.pin_memory() if self.on_gpu else images
        labels = torch.randint(10, (64,), device=self.device)

        def step():
            model.zero_grad(set_to_none=True)
            scores = model(images.to(self.device, non_blocking=True))
            nn.functional.cross_entropy(scores, labels).backward()
            with torch.no_grad():
                for weights in model.parameters():
                    weights.sub_(weights.grad, alpha=1e-4)

        return step

    def _make_graphs(self):
        matrix = torch.randn(1024, 1024, device=self.device)
        result = torch.zeros_like(matrix)

        def work():
            result.add_(torch.softmax(torch.relu(matrix @ matrix), dim=1))

        # cuBLAS must have made its handle and workspace before the capture, off the main stream.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_RUNS):
                work()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        self.graph_memory = matrix, result  # a graph holds addresses, not tensors
        return graph.replay

    def _make_triton(self):
        values = torch.randn(1 << 22, device=self.device)
        result = torch.empty_like(values)
        try:
            from triton_kernel import launch

            launch(values, result)
        except Exception as error:  # it compiles, and that needs a C compiler and Python.h
            raise Unavailable(f"Triton cannot build a kernel here: {error!r}") from None
        return lambda: launch(values, result)

    def _make_nvcc(self):
        """A kernel launched with <<<>>> through a statically linked runtime."""
        home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        nvcc = shutil.which("nvcc") or shutil.which(f"{home}/bin/nvcc")
        if not nvcc:
            raise Unavailable("nvcc is neither on PATH nor under CUDA_HOME")
        library = self.folder / f"kernel-{os.getpid()}.so"
        major, minor = torch.cuda.get_device_capability(self.device)
        command = [nvcc, "-shared", "-Xcompiler", "-fPIC", f"-arch=sm_{major}{minor}"]
        command += [str(Path(__file__).with_name("kernel.cu")), "-o", str(library)]
        built = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if built.returncode:
            raise Unavailable(f"nvcc failed: {built.stderr.strip()[-300:]}")
        launch = ctypes.CDLL(str(library)).launch_kernel
        if error := launch():
            raise Unavailable(f"nvcc's runtime does not work with this driver: CUDA error {error}")
        return launch

    def _make_nccl(self):
        if not dist.is_available() or (self.on_gpu and not dist.is_nccl_available()):
            raise Unavailable("this PyTorch has no NCCL")
        dist.init_process_group(
            "nccl" if self.on_gpu else "gloo",
            init_method=f"file://{self.folder}/rendezvous",
            rank=self.rank,
            world_size=self.size,
        )
        values = torch.zeros(1 << 20, device=self.device)
        received = torch.empty_like(values)
        # With one rank a sum is no work at all, but an average still launches a kernel.
        operation = dist.ReduceOp.AVG if self.on_gpu else dist.ReduceOp.SUM

        def step():
            dist.all_reduce(values, op=operation)
            dist.broadcast(values, src=0)
            dist.all_to_all_single(received, values)

        return step
