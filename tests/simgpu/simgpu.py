"""A ctypes binding of the simulated GPU, and a reader for its ground-truth log."""

import contextlib
import ctypes
import json
import os
from collections.abc import Iterator
from ctypes import byref, c_bool, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

BUILD = Path(os.environ.get("LOCKSTEP_BUILD") or Path(__file__).resolve().parents[2] / "build")
LIBRARIES = BUILD.resolve() / "tests" / "simgpu"
LAUNCH_APIS = [
    name + twin
    for name in ("cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel")
    for twin in ("", "_ptsz")
]
NCCL_FLOAT32 = 7

Shape = tuple[int, int, int]


class GpuError(RuntimeError):
    pass


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("shape", c_uint * 6),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


def check(result: int) -> None:
    if result:
        raise GpuError(f"the call failed with error {result}")


class Gpu:
    """Initialises the driver, which loads CUDA_INJECTION64_PATH. Stream 0 is the default one."""

    def __init__(self, device: int = 0, *, cupti: bool = True) -> None:
        self.cuda = ctypes.CDLL(str(LIBRARIES / "libcuda.so.1"))
        if cupti:  # PyTorch, too, has its CUPTI loaded before it initialises the driver.
            self.cupti = ctypes.CDLL(str(LIBRARIES / "libcupti.so.13"))
        self._functions: dict[str, c_void_p] = {}
        check(self.cuda.cuInit(0))
        self.use_device(device)

    def use_device(self, device: int) -> None:
        """Applies to the calling thread; other threads start on device 0."""
        context = c_void_p()
        check(self.cuda.cuDevicePrimaryCtxRetain(byref(context), device))
        check(self.cuda.cuCtxSetCurrent(context))

    def new_context(self, device: int) -> None:
        """Makes a further context on the device, and makes it current."""
        check(self.cuda.cuCtxCreate_v4(byref(c_void_p()), None, 0, device))

    def allocate(self, size: int) -> int:
        address = c_uint64()
        check(self.cuda.cuMemAlloc_v2(byref(address), c_size_t(size)))
        return address.value

    def free(self, address: int) -> None:
        check(self.cuda.cuMemFree_v2(c_uint64(address)))

    def stream(self, stream_id: int | None = None) -> int:
        handle = c_void_p()
        check(self.cuda.cuStreamCreate(byref(handle), 0))
        if stream_id is not None:
            self.cuda.simgpu_set_stream_id(handle, stream_id)
        return handle.value or 0

    def function(self, name: str) -> c_void_p:
        if name not in self._functions:
            handle = c_void_p()
            text = name.encode(errors="surrogateescape")
            check(self.cuda.cuModuleGetFunction(byref(handle), None, text))
            self._functions[name] = handle
        return self._functions[name]

    def launch(
        self,
        name: str,
        duration_ns: int = 5000,
        grid: Shape = (1, 1, 1),
        block: Shape = (128, 1, 1),
        stream: int = 0,
        api: str = "cuLaunchKernel",
        *,
        shared: int = 0,
        registers: int = 32,
    ) -> None:
        function, call = self.function(name), getattr(self.cuda, api)
        self._describe(duration_ns, registers=registers)
        if api.startswith("cuLaunchKernelEx"):
            config = LaunchConfig((*grid, *block), shared, stream)
            check(call(byref(config), function, None, None))
        else:
            check(call(function, *grid, *block, shared, c_void_p(stream), None, None))

    def copy(
        self,
        direction: str,
        size: int,
        stream: int = 0,
        *,
        duration_ns: int | None = None,
        pinned: bool = False,
    ) -> None:
        """`direction` is HtoD, DtoH, DtoD or PtoP."""
        self._describe(1000 + size // 10 if duration_ns is None else duration_ns, pinned=pinned)
        if direction == "PtoP":
            ends = (None, None, None, None)
            check(self.cuda.cuMemcpyPeerAsync(*ends, c_size_t(size), c_void_p(stream)))
            return
        call = getattr(self.cuda, f"cuMemcpy{direction}Async_v2")
        check(call(None, None, c_size_t(size), c_void_p(stream)))

    def memset(self, size: int, stream: int = 0, *, duration_ns: int | None = None) -> None:
        if duration_ns is not None:
            self._describe(duration_ns)
        check(self.cuda.cuMemsetD8Async(None, 0, c_size_t(size), c_void_p(stream)))

    @contextlib.contextmanager
    def capture_graph(self, stream: int) -> Iterator[c_void_p]:
        """Work given to `stream` inside the block goes into the graph, and does not run."""
        graph, executable = c_void_p(), c_void_p()
        check(self.cuda.cuStreamBeginCapture_v2(c_void_p(stream), 0))
        yield executable
        check(self.cuda.cuStreamEndCapture(c_void_p(stream), byref(graph)))
        check(self.cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0)))

    def launch_graph(self, graph: c_void_p, stream: int = 0, api: str = "cuGraphLaunch") -> None:
        check(getattr(self.cuda, api)(graph, c_void_p(stream)))

    def order(self, first: int, then: int) -> None:
        """Makes later work on the stream `then` wait for what `first` has now."""
        event = c_void_p()
        check(self.cuda.cuEventCreate(byref(event), 0))
        check(self.cuda.cuEventRecord(event, c_void_p(first)))
        check(self.cuda.cuStreamWaitEvent(c_void_p(then), event, 0))

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            check(self.cuda.cuCtxSynchronize())
        else:
            check(self.cuda.cuStreamSynchronize(c_void_p(stream)))

    def _describe(self, duration_ns: int, *, registers: int = 0, pinned: bool = False) -> None:
        self.cuda.simgpu_describe_next(c_uint64(duration_ns), registers, c_bool(pinned))


class Communicator:
    """Blocks until `size` ranks have come with the same `key`, which must be unique to the job."""

    def __init__(self, key: str, rank: int, size: int) -> None:
        self.nccl = ctypes.CDLL(str(LIBRARIES / "libnccl.so.2"))
        self.handle = c_void_p()
        unique = UniqueId.from_buffer_copy(key.encode()[-128:].ljust(128, b"\0"))
        check(self.nccl.ncclCommInitRank(byref(self.handle), size, unique, rank))

    def split(self, color: int, key: int) -> "Communicator":
        child = object.__new__(Communicator)
        child.nccl, child.handle = self.nccl, c_void_p()
        check(self.nccl.ncclCommSplit(self.handle, color, key, byref(child.handle), None))
        return child

    def all_reduce(self, count: int, stream: int = 0) -> None:
        buffers = (None, None, c_size_t(count), NCCL_FLOAT32)
        check(self.nccl.ncclAllReduce(*buffers, 0, self.handle, c_void_p(stream)))

    def all_gather(self, count: int, stream: int = 0) -> None:
        buffers = (None, None, c_size_t(count), NCCL_FLOAT32)
        check(self.nccl.ncclAllGather(*buffers, self.handle, c_void_p(stream)))

    def send(self, count: int, peer: int, stream: int = 0) -> None:
        buffer = (None, c_size_t(count), NCCL_FLOAT32)
        check(self.nccl.ncclSend(*buffer, peer, self.handle, c_void_p(stream)))

    def receive(self, count: int, peer: int, stream: int = 0) -> None:
        buffer = (None, c_size_t(count), NCCL_FLOAT32)
        check(self.nccl.ncclRecv(*buffer, peer, self.handle, c_void_p(stream)))

    @contextlib.contextmanager
    def group(self) -> Iterator[None]:
        """The calls in the block share one kernel, which is launched at its end."""
        check(self.nccl.ncclGroupStart())
        yield
        check(self.nccl.ncclGroupEnd())


def read_log(folder: str | Path, kind: str | None = None, pid: int | None = None) -> list[dict]:
    """The lines under SIMGPU_LOG, each with its `pid`.

    Kinds: call, kernel, copy, memset, collective, cupti. A last line that a kill cut is left out.
    """
    entries = []
    for path in sorted(Path(folder).glob(f"{pid or '*'}.jsonl")):
        lines = path.read_text(encoding="utf-8", errors="surrogateescape").split("\n")[:-1]
        entries += [{**json.loads(line), "pid": int(path.stem)} for line in lines]
    return [entry for entry in entries if kind in {None, entry["kind"]}]
