"""liblockstep.so on its own: the tests play the agent, and compare with the simulator's log."""

import math
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, LIBRARY, PYTHON, recorded_trace
from harness.console import SIMGPU, Console
from harness.rings import CAPTURE, WINDOW, Ring, ring_files
from simgpu import LIBRARIES, read_log

WORK = ("kernel", "copy", "memset")
REAL_CUPTI = BUILD / "gen/cuda-tests/libcupti.so.13"
EVERY_KIND_OF_WORK = r"""
stream = gpu.stream()
for n, api in enumerate(LAUNCH_APIS, 1):
    shape = (n, 2, 3), (4, n, 6)
    gpu.launch(f"k{n}", n * 1001, *shape, stream * (n % 2), api, shared=n, registers=n)
gpu.launch('quote" new\nline \xe9', 0)
gpu.copy("HtoD", 5 << 32, stream, pinned=True, duration_ns=10)
gpu.copy("DtoH", 7)
gpu.copy("DtoD", 9, stream)
gpu.memset(11, stream)
gpu.synchronize()
gpu.use_device(3)
stream = gpu.stream()
with gpu.capture_graph(stream) as graph:
    gpu.launch("node", 100, stream=stream)
    gpu.memset(4, stream)
gpu.launch_graph(graph, stream)
gpu.launch_graph(graph, stream, "cuGraphLaunch_ptsz")
gpu.synchronize()
"""


def launches(count, name="k"):
    return f"for _ in range({count}): gpu.launch('{name}', 10)\ngpu.synchronize()"


def assert_matches_truth(ring, truth):
    """Every piece of work is in the ring once, and nothing else is."""
    same = (
        "kind",
        "correlation",
        "name",
        "device",
        "context",
        "stream",
        "graph",
        "bytes",
        "shared",
    )
    seen = sorted(
        (*(getattr(a, key) for key in same), a.shape, a.end_ns - a.start_ns)
        for a in ring.activities
    )
    assert seen == sorted(
        (*(e[key] for key in same), (*e["grid"], *e["block"]), e["end_ns"] - e["start_ns"])
        for e in truth
    )
    assert {a.correlation for a in ring.activities} <= {call.correlation for call in ring.launches}
    assert not ring.losses


def test_needs_only_an_old_libc_and_exports_only_its_entry_points(lab):
    def read(*command):
        return lab.spawn(*command, LIBRARY).wait().stdout

    needed = set(re.findall(r"NEEDED.*\[(\w+)", read("readelf", "-d")))
    assert needed <= {"libc", "libdl", "libpthread", "ld"}
    assert "STATIC_TLS" not in read("readelf", "-d"), "the job's own libraries need that space"
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", read("nm", "-D")))) <= 28
    exported = read("nm", "-D", "--defined-only").split()[2::3]
    assert {"InitializeInjection", "lockstep_launch_probe"} <= set(exported)
    assert all(re.match("InitializeInjection|lockstep_|ncclProfiler_v", n) for n in exported)


@pytest.mark.parametrize("version", [18, 28, 130001, 130200])
def test_every_kind_of_work_arrives_in_each_record_layout(lab, version):
    console = Console(lab, SIMGPU_CUPTI_VERSION=version, SIMGPU_FIRST_CORRELATION=2**32 - 4).start()
    assert console.lease(stack_every=1) == "tracing"
    ring = console.run(EVERY_KIND_OF_WORK).finish()

    assert_matches_truth(ring, console.truth(*WORK))
    assert {a.name: a.registers for a in ring.activities}["k5"] == 5
    calls = console.truth("call")
    assert [(c.api, c.correlation, c.tid, c.stream, c.shape, c.shared) for c in ring.launches] == [
        (e["api"], e["correlation"], e["tid"], e["handle"], (*e["grid"], *e["block"]), e["shared"])
        for e in calls
    ]
    opened, closed = ring.sessions
    assert (opened.start_ns, opened.end_ns) == (closed.start_ns, 0)
    for call, logged in zip(ring.launches, calls, strict=True):
        assert (
            closed.start_ns <= call.start_ns <= logged["start_ns"] <= call.end_ns <= closed.end_ns
        )
        assert (call.stack_weight, call.result) == (1, 0)
    first_ns = min(entry["start_ns"] for entry in console.truth(*WORK))
    assert abs(min(a.start_ns for a in ring.activities) - first_ns) < 1_000_000
    assert (ring.state, ring.header.status[3]) == ("exited", version)


def test_cupti_is_held_only_under_a_lease_and_finalised_after_captures(lab):
    console = Console(lab, LOCKSTEP_GPU_MODE="sampled").start().run(launches(5, "before"))
    assert not console.cupti_calls()
    for purpose, name in ((WINDOW, "window"), (CAPTURE, "capture"), (WINDOW, "again")):
        assert console.lease(purpose=purpose) == "tracing"
        console.run(launches(3, name))
        assert console.lease(0) == "dormant"
        console.run(launches(5, "between"))
    ring = console.finish()
    assert_matches_truth(ring, [e for e in console.truth(*WORK) if not e["name"].startswith("be")])
    held = ["subscribe", "unsubscribe"]
    assert console.cupti_calls() == [*held, *held, "finalize", *held]


@pytest.mark.parametrize("env", [{"SIMGPU_CUPTI_VERSION": 22}, {"LOCKSTEP_CUPTI_FINALIZE": 0}])
def test_no_finalising_where_it_is_unsafe_or_unwanted(lab, env):
    console = Console(lab, **env).start()
    for _ in range(2):
        assert console.lease() == "tracing"
        console.run(EVERY_KIND_OF_WORK).lease(0)
    assert_matches_truth(console.finish(), console.truth(*WORK))
    assert "finalize" not in console.cupti_calls()


def test_on_demand_is_the_default_and_ignores_windows(lab):
    console = Console(lab).start()
    assert (console.ring.mode, console.lease(purpose=WINDOW)) == ("on-demand", "dormant")
    assert console.lease(purpose=CAPTURE) == "tracing"


@pytest.mark.parametrize("mode", ["off", "misspelt"])
def test_off_has_no_thread_and_never_waits(lab, mode):
    console = Console(lab, LOCKSTEP_GPU_MODE=mode, LOCKSTEP_CAPTURE=1).start()
    console.ring.lease()
    console.run(launches(5))
    assert len(os.listdir(f"/proc/{console.process.pid}/task")) == 1
    assert (console.ring.mode, console.finish().sessions) == ("off", [])
    assert ("LOCKSTEP_GPU_MODE" in console.process.stderr) == (mode != "off")


def test_goes_dormant_when_the_lease_is_not_renewed(lab):
    console = Console(lab).start()
    assert console.lease() == "tracing"
    console.run(launches(3))
    console.ring.header.lease_ns = 1  # it runs out, and nobody wakes the library
    console.process.wait_for(lambda: console.ring.state == "dormant", "going dormant")
    assert console.cupti_calls()[:2] == ["subscribe", "unsubscribe"]
    assert len(console.run(launches(3)).finish().activities) == 3


def test_capture_from_the_start_of_a_process_that_exits_at_once(lab):
    console = Console(lab, LOCKSTEP_CAPTURE=1)
    console.send("gpu = Gpu(); gpu.launch('first', 1000); gpu.launch('last', 2000); exit()")
    console.find_ring().lease()
    assert_matches_truth(console.finish(), console.truth(*WORK))
    assert len(console.ring.activities) == 2


def test_stacks_are_chosen_at_random_and_failed_calls_are_marked(lab):
    count, every = 4000, 4
    console = Console(lab).start()
    console.lease(stack_every=every)
    console.run(launches(count)).run("gpu.cuda.cuLaunchKernelEx(None, None, None, None)")
    *good, failed = console.finish().launches
    assert failed.result and {call.stack_weight for call in good} == {0, every}
    for phase in range(every):  # no place in a loop is favoured
        chosen = sum(call.stack_weight > 0 for call in good[phase::every])
        assert abs(chosen - count / every**2) < 6 * math.sqrt(count / every**2)


def test_a_full_ring_is_counted_and_the_ring_wraps(lab):
    count = 50_000
    console = Console(lab, SIMGPU_LOG=None).start()
    console.lease()
    console.process.wait_for(lambda: len(console.ring.drain().others) == 8, "describing 8 devices")
    console.run(launches(count)).lease(0)
    ring = console.ring.drain()
    lost = ring.losses
    assert lost["records"] == lost.get("launches", 0) + lost.get("activities", 0)
    kept = len(ring.launches) + len(ring.activities) + len(ring.others)
    missing = lost["records"] + lost.get("in_cupti", 0)
    assert kept + missing == 2 * count + 1 + 2 * 8, "with a sync, and the devices twice"
    assert ring.sessions[-1].end_ns
    console.lease()
    console.run(launches(1000, "later")).finish()
    assert sum(a.name == "later" for a in ring.activities) == 1000
    assert ring.losses == lost and ring.header.tail > ring.header.size


def test_long_names_are_cut_and_a_full_table_is_counted(lab):
    console = Console(lab, SIMGPU_LOG=None).start()
    console.lease()
    console.run("for n in range(200): gpu.launch(f'{n:03}' + 'x' * 20000, 10)\ngpu.synchronize()")
    lengths = [len(a.name) for a in console.finish().activities]
    assert (len(lengths), set(lengths)) == (200, {0, 16383})
    assert console.ring.losses == {"names": lengths.count(0)}


@pytest.mark.parametrize(("version", "drops"), [(130001, True), (22, False)])
def test_an_exhausted_buffer_pool(lab, version, drops):
    """Each stream waits for a peer that comes late, so CUPTI can give no buffer back."""
    console = Console(lab, SIMGPU_CUPTI_VERSION=version, SIMGPU_LOG=None).start()
    peer = Console(lab, CUDA_INJECTION64_PATH=None, SIMGPU_LOG=None)
    peer.send(f"world = Communicator('{lab.topic_prefix}', 1, 2)")
    console.run(f"world = Communicator('{lab.topic_prefix}', 0, 2)").lease()
    console.run(
        "world.all_reduce(1)\nfor _ in range(25):\n s = gpu.stream(); gpu.order(0, s)\n"
        " for _ in range(1000): gpu.launch('k', 10, stream=s)"
    )
    peer.run("world.all_reduce(1)")
    ring = console.run("gpu.synchronize()").finish()
    assert set(ring.losses) == ({"in_cupti"} if drops else set())
    kept = len(ring.activities) + ring.others.count("sync")
    assert kept + ring.losses.get("in_cupti", 0) == 25002


def test_lost_times_and_an_unknown_drop_count_are_counted(lab):
    console = Console(lab, SIMGPU_FAULT="untimed,no-drop-count").start()
    console.lease()
    ring = console.run(launches(100)).finish()
    assert (len(ring.activities), ring.losses) == (90, {"untimed": 10, "unknown": 1})


def test_a_kernel_that_never_ends_does_not_hold_the_exit(lab):
    console = Console(lab).start()
    console.lease()
    ring = console.run(launches(2)).run("gpu.launch('hung', 10**15)").finish()
    assert (len(ring.activities), ring.losses) == (2, {"untimed": 1})


def test_a_cupti_that_hangs_holds_neither_launches_nor_the_exit(lab):
    console = Console(lab, SIMGPU_FAULT="flush-hangs").start()
    console.lease()
    console.run(launches(10))
    console.ring.lease(0)
    assert len(console.run(launches(10)).finish().launches) == 10


def test_another_subscriber_is_reported_and_left_alone(lab):
    subscribe = "check(gpu.cupti.cuptiSubscribe(ctypes.byref(other), None, None))"
    console = Console(lab).start().run(f"other = ctypes.c_void_p(); {subscribe}")
    assert console.lease() == "other subscriber"
    assert "another profiler" in console.ring.detail
    console.run(launches(3)).run("check(gpu.cupti.cuptiUnsubscribe(other))")
    assert (console.lease(), console.ring.detail) == ("tracing", "")
    console.lease(0)
    console.run(subscribe)


@pytest.mark.parametrize(
    ("env", "state", "detail"),
    [
        ({"LOCKSTEP_CUPTI": "/nonexistent/libcupti.so"}, "no cupti", "/nonexistent/libcupti.so"),
        ({"LOCKSTEP_CUPTI": "libm.so.6"}, "mismatch", "lacks cupti"),
        ({"SIMGPU_CUPTI_VERSION": 14}, "mismatch", "unknown layout"),
        ({"SIMGPU_CUPTI_VERSION": 140000}, "mismatch", "unknown layout"),
        ({"SIMGPU_DRIVER_VERSION": 12040}, "mismatch", "update the driver"),
        ({"SIMGPU_FAULT": "no-device"}, "failed", "CUPTI_ERROR_UNKNOWN"),
        ({"SIMGPU_FAULT": "no-privilege"}, "failed", "NVreg_RestrictProfilingToAdminUsers"),
    ],
)
def test_an_unusable_cupti_is_explained_and_the_job_goes_on(lab, env, state, detail):
    console = Console(lab, **env).start()
    assert console.lease() == state
    ring = console.run(launches(3)).finish()
    assert detail in ring.detail and not ring.sessions
    assert console.cupti_calls() in ([], ["subscribe", "unsubscribe"])


def test_cupti_is_found_where_wheels_keep_it_for_the_loaded_runtime(lab):
    runtime = lab.dir / "nvidia/cuda_runtime/lib/libcudart.so.12"
    cupti = lab.dir / "nvidia/cuda_cupti/lib/libcupti.so.12"
    for path in (runtime, cupti):
        path.parent.mkdir(parents=True)
    lab.spawn("cc", "-shared", "-xc", "/dev/null", "-o", runtime).wait()
    shutil.copy(LIBRARIES / "libcupti.so.13", cupti)
    console = Console(lab, SIMGPU_CUPTI_VERSION=28, LD_LIBRARY_PATH=LIBRARIES)
    console.run(f"ctypes.CDLL('{runtime}')").start("cupti=False")
    assert console.lease() == "tracing"
    console.run(f"assert '{cupti}' in open('/proc/self/maps').read()")


@pytest.mark.parametrize("traced_first", [False, True])
def test_a_forked_child_has_a_ring_of_its_own(lab, traced_first):
    console = Console(lab).start()
    if traced_first:
        console.lease()
        console.run(launches(2))
    console.run(
        "release, released = os.pipe()\n"
        "if not (child := os.fork()):\n"
        "    assert 'memfd:lockstep' not in open('/proc/self/maps').read()\n"
        "    gpu = Gpu(); os.write(1, b'child %d\\n' % os.getpid()); os.read(release, 1)\n"
        "    gpu.launch('child'); gpu.synchronize(); ctypes.CDLL(None).exit(0)"
    )
    child = int(console.process.wait_for_output(r"child (\d+)")[1])
    assert len(ring_files(child)) == 1
    ring = Ring.find(child)
    ring.lease()
    console.process.wait_for(ring.has_obeyed, "the child obeying")
    assert (ring.header.pid, ring.state) == (child, "failed" if traced_first else "tracing")
    console.run("os.write(released, b'x'); assert os.waitpid(child, 0)[1] == 0")
    assert [a.name for a in ring.drain().activities] == ([] if traced_first else ["child"])
    assert console.lease() == "tracing"
    assert_matches_truth(console.run(launches(3)).finish(), console.truth(*WORK))


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(7)", 7),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.execlp('sh', 'sh', '-c', 'ls -l /proc/$$/fd | grep -q lockstep-gpu || exit 9')", 9),
        ("os.closerange(3, 1000); exit(5)", 5),
    ],
)
def test_abrupt_endings_keep_their_status_and_the_launches(lab, ending, status):
    console = Console(lab, SIMGPU_LOG=None).start()
    console.lease()
    console.run(launches(10)).send(ending)
    console.process.wait(status)
    assert len(console.ring.drain().launches) == 10


def test_signals_stay_with_the_workload(lab):
    console = Console(lab).start()
    console.lease()
    console.run("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])")
    console.process.signal(signal.SIGTERM)
    console.run("signal.sigwait([signal.SIGTERM])").finish()


def test_a_file_size_limit_turns_the_library_off(lab):
    console = Console(lab).run("signal.signal(signal.SIGXFSZ, signal.SIG_DFL)")
    console.run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))")
    console.run("gpu = Gpu()").run(launches(3)).finish()
    assert "lockstep: GPU timing is off" in console.process.stderr


def test_threads_launch_through_many_sessions_under_thread_sanitizer(lab):
    env = {
        "CUDA_INJECTION64_PATH": LIBRARIES / "tsan/liblockstep.so",
        "NCCL_PROFILER_PLUGIN": LIBRARIES / "tsan/liblockstep.so",
        "NVTX_INJECTION64_PATH": LIBRARIES / "tsan/liblockstep.so",
        "LOCKSTEP_CUPTI": LIBRARIES / "libcupti.so.13",
        "LOCKSTEP_GPU_MODE": "sampled",
        "TSAN_OPTIONS": "ignore_noninstrumented_modules=1 halt_on_error=1",
    }
    # ThreadSanitizer cannot place its shadow memory under some kernels' address randomisation.
    process = lab.spawn("setarch", "-R", LIBRARIES / "tsan/launch_threads", env=env)
    ring = process.wait_for(lambda: Ring.find(process.pid), "making a ring")
    for session in range(10):
        ring.lease(purpose=session % 2, stack_every=2)
        goal = len(ring.launches) + 200
        process.wait_for(lambda goal=goal: len(ring.drain().launches) > goal, "launching")
        ring.lease(0)
        process.wait_for(lambda: ring.drain().has_obeyed(), "stopping")
    maps = Path(f"/proc/{process.pid}/maps")
    process.wait_for(lambda: "memfd:lockstep-nccl" in maps.read_text(), "loading the plugin")
    process.close_stdin()
    process.wait()
    timed = [a.correlation for a in ring.drain().activities]
    assert len(timed) == len(set(timed)) and not ring.losses
    assert {call.correlation for call in ring.launches} <= set(timed)
    spans = [span for span in ring.sessions if span.end_ns]
    assert len(spans) == 10
    assert all(any(s.start_ns <= c.start_ns <= s.end_ns for s in spans) for c in ring.launches)


def test_a_replayed_recording_arrives_whole(lab):
    trace = recorded_trace("TraceLens/inference_vllm_decode_full/*.gz")
    env = {"CUDA_INJECTION64_PATH": LIBRARY, "LOCKSTEP_CAPTURE": 1, "SIMGPU_LOG": lab.dir}
    process = lab.spawn(PYTHON, SIMGPU / "replay.py", trace, env=env)
    ring = process.wait_for(lambda: Ring.find(process.pid), "making a ring")
    ring.lease()
    process.wait()
    assert_matches_truth(ring.drain(), [e for e in read_log(lab.dir) if e["kind"] in WORK])
    assert sum(a.kind == "kernel" for a in ring.activities) == 425


@pytest.mark.parametrize("from_the_start", [False, True])
def test_nvidias_driver_loads_the_library_without_harm(lab, real_libcuda, from_the_start):
    initialise = f"print('result', ctypes.CDLL('{real_libcuda}').cuInit(0))"
    plain = Console(lab, CUDA_INJECTION64_PATH=None).run(initialise)
    result = plain.process.wait_for_output(r"result \d+")[0]

    console = Console(lab, LOCKSTEP_CUPTI=REAL_CUPTI, LOCKSTEP_CAPTURE=int(from_the_start))
    console.send(initialise)
    if not from_the_start:
        console.run("pass")
    ring = console.find_ring()
    assert console.lease() == ("tracing" if result == "result 0" else "failed")
    assert ring.header.status[3] == 130001
    console.finish()
    assert result in console.process.stdout
