"""Every kind of device activity, from CUPTI's records to the trace and the histograms."""

import json
from collections import Counter

import pytest

from harness import BUILD
from harness.console import Console
from simgpu import read_log

DRIVER = {"LD_LIBRARY_PATH": BUILD / "tests/simgpu"}
VERSIONS = [18, 22, 28, 130001, 130200]  # one rank for each: CUDA 11.8, 12.4, 12.9, 13.0 and 13.2
CATEGORIES = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}
ODD_NAME = 'odd "name"\n\x1b[31m'
WORK = rf"""
rank, stream = int(os.environ["RANK"]), gpu.stream(21)
def reserve(): return gpu.allocate(3 << 32)
address = reserve()
for n in range(200): gpu.launch("gemm", (50_000 if n % 50 else 900_000) * (rank + 1), stream=stream)
gpu.launch({ODD_NAME!r}, 7)
gpu.copy("HtoD", 8000, stream, pinned=True, duration_ns=1000)
gpu.copy("DtoH", 3000, duration_ns=1000)
gpu.copy("DtoD", 5 << 32, stream, duration_ns=1 << 22)
gpu.copy("PtoP", 90_000, stream, duration_ns=1000)
gpu.memset(4000, stream, duration_ns=1000)
gpu.synchronize(stream)
gpu.free(address)
gpu.cuda.cuLaunchKernelEx(None, None, None, None)
for choose in (gpu.use_device, gpu.new_context):
    choose(3); gpu.launch("elsewhere", 2000); gpu.synchronize()
"""


@pytest.fixture(scope="module")
def lab_with_run(module_lab):
    lab, group = module_lab, module_lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job", env=DRIVER)
    env = {"LOCKSTEP_CAPTURE": 1, "SIMGPU_FIRST_CORRELATION": 2**32 - 100}
    ranks = [
        Console(lab, group, RANK=rank, SIMGPU_CUPTI_VERSION=version, **env)
        for rank, version in enumerate(VERSIONS)
    ]
    for console in ranks:
        console.run("gpu = Gpu()").run(WORK)
        console.finish()
    agent.stop()
    lab.ingest()
    lab.ranks = {console.process.pid: rank for rank, console in enumerate(ranks)}
    return lab


@pytest.fixture(scope="module")
def trace(lab_with_run):
    return lab_with_run.trace("job")


def of_each_rank(trace, category):
    return [trace.slices(category, rank) for rank in range(len(VERSIONS))]


def test_work_is_exact_on_several_devices_and_contexts_in_every_layout(lab_with_run, trace):
    same = ("device", "context", "stream")
    truth = [e for e in read_log(lab_with_run.dir / "truth") if e["kind"] in CATEGORIES.values()]
    work = [e for e in trace.select(ph="X") if e["cat"] in CATEGORIES]
    assert Counter(
        (e["args"]["rank"], e["name"], *map(e["args"].get, same), round(e["dur"] * 1000))
        for e in work
    ) == Counter(
        (lab_with_run.ranks[e["pid"]], e["name"], *map(e.get, same), e["end_ns"] - e["start_ns"])
        for e in truth
    )
    assert len({(e["args"]["device"], e["args"]["context"]) for e in work}) == 3
    assert len({e["pid"] for e in work}) == 2 * len(VERSIONS)


def test_launches_stay_joined_when_correlation_ids_wrap(trace):
    kernels = trace.select(ph="X", name="gemm")
    ids = [kernel["args"]["cupti correlation"] for kernel in kernels]
    assert min(ids) < 2**32 < max(ids)
    assert {k["args"]["correlation"] for k in kernels} <= {e["id"] for e in trace.select(ph="s")}
    assert all(kernel.get("sf") for kernel in kernels)
    assert not trace.document["lockstep"]["broken_invariants"]


def test_copies_and_memsets_have_direction_and_bandwidth(trace):
    for copies, [fill] in zip(
        of_each_rank(trace, "gpu_memcpy"), of_each_rank(trace, "gpu_memset"), strict=True
    ):
        assert {
            e["name"]: (e["args"]["bytes"], e["args"]["memory bandwidth (GB/s)"])
            for e in (*copies, fill)
        } == {
            "Memcpy HtoD (Pinned -> Device)": (8000, 8),
            "Memcpy DtoH (Device -> Pageable)": (3000, 3),
            "Memcpy DtoD (Device -> Device)": (5 << 32, 5120),
            "Memcpy PtoP (Device -> Device)": (90_000, 90),
            "Memset (Device)": (4000, 4),
        }


def test_synchronisations_are_on_their_device(trace):
    for syncs in of_each_rank(trace, "cuda_sync"):
        assert [(e["name"], e["args"]["device"], e["args"]["stream"]) for e in syncs] == [
            ("Stream Sync", 0, 21),
            ("Context Sync", 3, -1),
            ("Context Sync", 3, -1),
        ]
        assert syncs[0]["tid"] == 1_000_021


def test_allocations_have_their_size_address_and_python_line(trace):
    for made, freed in of_each_rank(trace, "gpu_memory"):
        assert (made["name"], freed["name"]) == ("Allocate (Device)", "Free (Device)")
        assert made["args"]["bytes"] == freed["args"]["bytes"] == 3 << 32
        assert made["args"]["address"] == freed["args"]["address"] == "0x7000000000"
        assert made["sf"] != freed["sf"]
    assert any("reserve" in e["args"]["stack"] for e in trace.select(name="Allocate (Device)"))


def test_device_properties_and_versions_are_in_kinetos_shape(lab_with_run, trace):
    assert [device["id"] for device in trace.document["deviceProperties"]] == list(range(8))
    assert trace.document["deviceProperties"][3] == {
        "id": 3,
        "name": "Simulated GPU 3",
        "totalGlobalMem": 80 << 30,
        "computeMajor": 9,
        "computeMinor": 0,
        "maxThreadsPerBlock": 1024,
        "maxThreadsPerMultiprocessor": 2048,
        "regsPerBlock": 65536,
        "warpSize": 32,
        "sharedMemPerBlock": 49152,
        "numSms": 129,
        "regsPerMultiprocessor": 65536,
        "sharedMemPerBlockOptin": 232448,
        "sharedMemPerMultiprocessor": 233472,
    }
    one = lab_with_run.trace("job", rank=3).document
    assert (one["cupti_version"], one["cuda_driver_version"]) == (VERSIONS[3], 13000)
    assert "cuda_runtime_version" not in one, "the workload has no runtime"


def kernel_times(lab, *arguments):
    done = lab.cli("profile", "job", "--format", "kernels-json", *arguments)
    return {kernel["name"]: kernel["ranks"] for kernel in json.loads(done.stdout)["kernels"]}


def test_kernel_histograms_by_rank(lab_with_run):
    kernels = kernel_times(lab_with_run)
    assert list(kernels) == ["gemm", "elsewhere", ODD_NAME]
    for rank, times in enumerate(kernels["gemm"]):
        usual, slow = 50_000 * (rank + 1), 900_000 * (rank + 1)
        assert (times["rank"], times["count"], times["longest_ns"]) == (rank, 200, slow)
        assert times["p50_ns"] == pytest.approx(usual, rel=1 / 32)
        assert times["p99_ns"] == pytest.approx(slow, rel=1 / 32)
        for bucket, duration, count in zip(times["buckets"], (usual, slow), (196, 4), strict=True):
            assert bucket["from_ns"] <= duration < bucket["to_ns"] and bucket["count"] == count
    assert kernel_times(lab_with_run, "--capture", "run") == kernels
    assert kernel_times(lab_with_run, "--rank", 2)["gemm"] == [kernels["gemm"][2]]


def test_kernel_histograms_as_text(lab_with_run):
    text = lab_with_run.cli("profile", "job", "--type", "gpu", "--format", "kernels").stdout
    lines = text.splitlines()
    titles, first = (line.split() for line in lines[lines.index("gemm") + 1 :][:2])
    assert titles == ["RANK", "SEEN", "MEAN", "P50", "P99", "LONGEST"]
    assert first[:4] + first[-2:] == ["0", "200", "67.000", "us", "900.000", "us"]
    assert "Coverage: traced for" in text and "\x1b" not in text
