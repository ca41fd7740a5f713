"""What a check works with: workers, the library's ring, and our programs."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from verdicts import Failure, Unavailable, require

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# A bundle is a source tree and a build folder in one.
BUILD = Path(os.environ.get("LOCKSTEP_BUILD") or ROOT / "build").resolve()
LIBRARY = BUILD / "lib/liblockstep.so"
sys.path.append(str(ROOT / "tests/e2e/harness"))

import rings  # noqa: E402

FOREIGN_VARIABLE = re.compile(
    r"(LOCKSTEP_(?!BUILD|CUPTI)|CUDA_INJECTION|NVTX_INJECTION|KINETO_|SLURM_|TORCHELASTIC_).*"
    r"|NCCL_PROFILER_PLUGIN|(LOCAL_)?(RANK|WORLD_SIZE)"
)
POLL_S = 0.005


class Ring(rings.Ring):
    def discard(self):
        """Frees the records without decoding them, fast enough to keep up with a capture."""
        header = self.header
        first = at = header.tail % header.size
        with memoryview(self.memory) as view, view[header.data :].cast("I") as words:
            end = min(header.size, first + header.head - header.tail)
            while at < end and words[at // 4 + 1]:
                at += words[at // 4]
        self.memory[header.data + first : header.data + at] = bytes(at - first)
        header.tail += at - first

    def take_work(self):
        """The device work since the last call, as a backend's reference gives it."""
        self.drain()
        launched = {launch.correlation: launch.start_ns for launch in self.launches}
        work = [
            {
                "kind": a.kind,
                "name": a.name,
                "shape": a.shape if a.kind == "kernel" else [a.bytes],
                "duration_ns": a.end_ns - a.start_ns,
                "start_ns": a.start_ns,
                "launch_ns": launched.get(a.correlation),
            }
            for a in self.activities
            if a.kind in ("kernel", "copy", "memset")
        ]
        self.launches, self.activities = [], []
        return work


class Worker:
    """A worker.py. Nothing here has a timeout: the runner ends a check that takes too long."""

    def __init__(self, process):
        self.process = process
        self.ring = None
        self.send("pid")

    def send(self, *call):
        self.process.stdin.write(json.dumps(call) + "\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"the workload ended with status {self.process.wait()}; see the log")
        answer = json.loads(line)
        if "unavailable" in answer:
            raise Unavailable(answer["unavailable"])
        return answer["result"]

    def call(self, *call):
        self.send(*call)
        return self.receive()

    def wait_for(self, condition):
        while not (result := condition()):
            status = self.process.poll()
            require(status is None, f"the workload ended with status {status}; see the log")
            time.sleep(POLL_S)
        return result

    def ready(self):
        self.pid = self.receive()
        return self

    def find_ring(self):
        """The library makes its ring in cuInit, which a ready worker has been through."""
        self.ring = Ring.find(self.pid)
        require(self.ring, "the driver did not load liblockstep.so")
        return self.ring

    def lease(self, seconds=3600, purpose=rings.CAPTURE):
        """Returns the library's state once it has obeyed. 0 seconds end the session."""
        (self.ring or self.find_ring()).lease(seconds, purpose)
        self.wait_for(self.ring.has_obeyed)
        return self.ring.state

    def start_tracing(self, purpose=rings.CAPTURE):
        state = self.lease(purpose=purpose)
        require(state == "tracing", f"the library cannot trace ({state}): {self.ring.detail}")

    def stop_tracing(self):
        self.lease(0)
        return self.ring.take_work()

    def finish(self):
        self.process.stdin.close()
        self.process.stdout.read()
        status = self.process.wait()
        require(status == 0, f"the workload ended with status {status}; see the log")


def call_all(workers, *call):
    for worker in workers:
        worker.send(*call)
    return [worker.receive() for worker in workers]


class Rig:
    def __init__(self, backend, folder, devices):
        self.backend, self.folder, self.devices = backend, folder, devices
        self.simulated = backend == "simulated"
        self.data = folder / "data"
        self.figures = {}
        self.env = {k: v for k, v in os.environ.items() if not FOREIGN_VARIABLE.fullmatch(k)}
        self.env |= {
            "LOCKSTEP_BUILD": str(BUILD),
            "LOCKSTEP_DATA": str(self.data),
            "NCCL_SOCKET_IFNAME": "lo",
            "TRITON_CACHE_DIR": str(folder / "triton"),
        }
        if self.simulated:
            libraries = BUILD / "tests/simgpu"
            self.env |= {
                "LD_LIBRARY_PATH": f"{libraries}:{libraries}/nvml",
                "PYTHONPATH": str(ROOT / "tests/simgpu"),
                "SIMGPU_LOG": str(folder),
                "SIMGPU_NVML": str(folder / "nvml"),
            }

    def spawn(self, mode=None, *, group="main", rank=0, size=1, prefix=(), env=None):
        """Starts a worker, with the library if there is a mode. Call ready() on it next."""
        folder = self.folder / group
        folder.mkdir(exist_ok=True)
        env = self.env | (env or {})
        if mode:
            env |= {"CUDA_INJECTION64_PATH": str(LIBRARY), "LOCKSTEP_GPU_MODE": mode}
        argv = [*prefix, sys.executable, HERE / "worker.py", self.backend, folder, rank, size]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Worker(subprocess.Popen(list(map(str, argv)), env=env, text=True, **pipes))

    def cli(self, *arguments, check=True):
        argv = [BUILD / "bin/lockstep", *arguments]
        done = subprocess.run(argv, env=self.env, stdout=subprocess.PIPE, text=True)
        require(not (check and done.returncode), f"lockstep {arguments[0]} failed; see the log")
        return done.stdout

    def serve(self, program, *arguments):
        """Starts the agent or the collector, and waits until it is ready."""
        readable, writable = os.pipe()
        argv = [BUILD / "bin" / program, "--data", self.data, "--ready-fd", writable, *arguments]
        process = subprocess.Popen(list(map(str, argv)), env=self.env, pass_fds=[writable])
        os.close(writable)
        with open(readable, "rb") as ready:
            require(ready.read(1), f"{program} did not start; see the log")
        return process
