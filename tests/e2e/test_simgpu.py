"""The simulated GPU is what the other tests trust, so it is checked against NVIDIA's and itself."""

import struct
from collections import Counter

import pytest

from harness import BUILD, PYTHON, recorded_trace
from harness.console import SIMGPU, Console
from simgpu import read_log

END_OF_BUFFER = 12
COLLECT_ONE_BUFFER = """
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_uint, c_void_p
gpu, memory = Gpu(), (ctypes.c_uint64 * 1024)()
@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), c_void_p)
def request(buffer, size, _): buffer[0], size[0] = ctypes.addressof(memory), 8192
@CFUNCTYPE(None, c_void_p, c_uint, c_void_p, c_size_t, c_size_t)
def complete(_, __, buffer, size, valid): print("buffer", ctypes.string_at(buffer, valid).hex())
check(gpu.cupti.cuptiActivityRegisterCallbacks(request, complete))
for kind in (1, 2, 10): check(gpu.cupti.cuptiActivityEnable(kind))
gpu.launch("a", 11); gpu.copy("HtoD", 100); gpu.memset(8); gpu.launch("b", 22); gpu.synchronize()
check(gpu.cupti.cuptiActivityFlushAll(0))
"""
ITERATE = """
cupti, data = ctypes.CDLL('{cupti}'), bytes.fromhex('{data}')
buffer, record = ctypes.create_string_buffer(data), ctypes.c_void_p()
size = ctypes.c_size_t(len(data))
step = lambda: cupti.cuptiActivityGetNextRecord(buffer, size, ctypes.byref(record))
while not (result := step()): print("record", record.value - ctypes.addressof(buffer))
print("result", result)
"""


def test_nvidias_iterator_parses_the_simulators_records(lab):
    simulated = Console(lab, CUDA_INJECTION64_PATH=None).run(COLLECT_ONE_BUFFER)
    text = simulated.process.wait_for_output(r"buffer (\w+)")[1]
    real = Console(lab).run(
        ITERATE.format(cupti=BUILD / "gen/cuda-tests/libcupti.so.13", data=text)
    )

    lines = [line.split() for line in real.process.stdout.splitlines()]
    assert ["result", str(END_OF_BUFFER)] in lines
    offsets = [int(value) for word, value in lines if word == "record"]
    records = [struct.unpack_from("I12xQQ", bytes.fromhex(text), offset) for offset in offsets]
    kinds = {"copy": 1, "memset": 2, "kernel": 10}
    assert [(kind, end - start) for kind, start, end in records] == [
        (kinds[e["kind"]], e["end_ns"] - e["start_ns"]) for e in simulated.truth(*kinds)
    ]
    assert len(records) == 4


def test_launch_functions_start_like_nvidias(lab, real_libcuda):
    def prologue(console):
        console.run("print('code', ctypes.string_at(cuda.cuLaunchKernel, 16).hex())")
        code = bytes.fromhex(console.process.wait_for_output(r"code (\w+)")[1])
        return code[:2], code[6:11], code[12:]  # less the two distances

    real = Console(lab).run(f"cuda = ctypes.CDLL('{real_libcuda}')")
    assert prologue(Console(lab).run("cuda = Gpu().cuda")) == prologue(real)


def test_a_collective_waits_for_its_slowest_rank_and_only_in_its_group(lab):
    ranks = [Console(lab, CUDA_INJECTION64_PATH=None) for _ in range(3)]
    for rank, console in enumerate(ranks):
        console.send(f"gpu = Gpu(); world = Communicator('{lab.topic_prefix}', {rank}, 3)")
        console.send(f"group = world.split({rank // 2}, {-rank})")
    early, late, alone = ranks
    early.run("group.all_reduce(1000); gpu.launch('after')")
    alone.run("group.all_gather(1000); gpu.synchronize()")
    assert not early.truth("kernel")
    late.run("gpu.launch('compute', 1000000); group.all_reduce(1000); gpu.synchronize()")
    early.run("gpu.synchronize()")

    waited, after = early.truth("kernel")
    compute, prompt = late.truth("kernel")
    assert waited["start_ns"] < compute["end_ns"] <= prompt["start_ns"] < waited["end_ns"]
    assert waited["end_ns"] == prompt["end_ns"] <= after["start_ns"]
    calls = [console.truth("collective")[0] for console in ranks]
    assert [(call["rank"], call["size"]) for call in calls] == [(1, 2), (0, 2), (0, 1)]


def test_the_demo_job_runs_its_ranks_in_step(lab):
    lab.spawn(PYTHON, SIMGPU / "demo_job.py", "--steps=3", env={"SIMGPU_LOG": lab.dir}).wait()
    ends = Counter(e["end_ns"] for e in read_log(lab.dir, "kernel") if "nccl" in e["name"])
    assert list(ends.values()) == [4, 4, 4]


@pytest.mark.parametrize(
    ("folder", "kernels", "graphs"),
    [
        ("param/dlrm_8rank", 245, 0),
        ("HolisticTraceAnalysis/amd_trace", 14, 0),
        ("HolisticTraceAnalysis/cpu_only", 0, 0),
        ("HolisticTraceAnalysis/trace_diff_test", 9876, 12),
        ("kineto/resnet50_num_workers_0", 8772, 0),
    ],
)
def test_replay_launches_what_was_recorded(lab, folder, kernels, graphs):
    command = (PYTHON, SIMGPU / "replay.py", "--slowdown=0", recorded_trace(f"{folder}/*.gz"))
    lab.spawn(*command, env={"SIMGPU_LOG": lab.dir}).wait()
    log = read_log(lab.dir)
    assert sum(entry["kind"] == "kernel" for entry in log) == kernels
    assert sum(entry.get("api") == "cuGraphLaunch" for entry in log) == graphs
