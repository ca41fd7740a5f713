"""GPU modes, other clients of CUPTI, and deaths in the middle of a session."""

import json
import shutil
import signal

import pytest

from harness import BUILD, ROOT, wait_until
from harness.console import Console

SPIN = """
def spin():
    while True: gpu.launch("spin", 20_000); gpu.synchronize(); threading.Event().wait(0.002)
threading.Thread(target=spin, daemon=True).start()
"""
DRIVER = BUILD / "tests/simgpu/libcuda.so.1"
WINDOWS = {"gpu_interval": "100ms", "gpu_window": "50ms", "overhead_budget": "50%"}
ENTRY = "ctypes.string_at(gpu.cuda.cuLaunchCooperativeKernel, 32)"
OTHER_PROFILER = """
stolen, memory = [], ctypes.create_string_buffer(1 << 20)
Words = ctypes.POINTER(ctypes.c_size_t)
@ctypes.CFUNCTYPE(None, Words, Words, Words)
def lend(buffer, size, most): buffer[0], size[0], most[0] = ctypes.addressof(memory), 1 << 20, 0
@ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 5)
def take(context, stream, buffer, size, used): stolen.append(used)
def start_profiler():
    check(gpu.cupti.cuptiActivityRegisterCallbacks(lend, take))
    check(gpu.cupti.cuptiActivityEnable(10))
"""


class Node:
    """An agent, by default without GPU windows, a collector, and workloads that the test drives."""

    def __init__(self, lab, **options):
        self.lab, self.group, self.options = lab, lab.cgroup(), options
        self.collector = lab.collector(answer_timeout="120s")
        self.start_agent()

    def start_agent(self):
        options = {"gpu_window": "0s", "window": "200ms", "node": "n1"} | self.options
        self.agent = self.lab.agent(cgroup=self.group, log_level="debug", **options)

    def workload(self, job="job", **env):
        """Returns once the agent has the ring and watches CUPTI."""
        console = Console(self.lab, self.group, LOCKSTEP_JOB=job, **env).start()
        self.wait_until_watched(console)
        self.wait_until_found(console)
        return console

    def wait_until_watched(self, console):
        watching = f"watching libcupti.so.13 in process {console.process.pid}\n"
        self.agent.wait_for(lambda: watching in self.agent.stderr, "watching CUPTI")

    def wait_until_found(self, console):
        self.agent.wait_for(lambda: console.ring.header.wake, "finding the ring")

    def mode(self, *arguments, expect=0):
        """Each GPU process's mode afterwards, by pid."""
        done = self.lab.cli("mode", *arguments, "--json", "--timeout", "120s", expect=expect)
        return {p["pid"]: p["mode"] for node in json.loads(done.stdout) for p in node["processes"]}

    def start_capture(self):
        def is_recording():
            nodes = json.loads(self.collector.get("/api/v1/capture", id="c"))["nodes"]
            return [node["state"] for node in nodes] == ["recording"]

        self.lab.cli("capture", "--job", "job", "--id", "c", "--until-stopped")
        wait_until(is_recording, "the capture's start")

    def stop_capture(self, expect=0):
        done = self.lab.cli("stop", "c", "--wait", expect=expect)
        return done, self.lab.trace("job", capture="c")

    def losses(self):
        jobs = [job for job in self.lab.jobs() if job["name"] == "job"]
        return {loss["name"]: loss for job in jobs for loss in job["losses"]}

    def wait_for_loss(self, name):
        return wait_until(lambda: self.losses().get(name), name)

    def time_a_kernel(self, console, name):
        console.wait_for_state("tracing").run(f"gpu.launch('{name}'); gpu.synchronize()")
        wait_until(lambda: self.lab.profile("job", type="gpu", missing_ok=True).at(name), name)


def is_probed(console):
    """Whether the function that launch_under_probes() calls differs from its file."""
    return console.ask(ENTRY) not in DRIVER.read_bytes()


def launch_under_probes(console):
    wait_until(lambda: is_probed(console), "the probes")
    console.run("gpu.launch('probed', api='cuLaunchCooperativeKernel')")


def probed_launches(trace):
    return len(trace.select(cat="cuda_driver", name="cuLaunchCooperativeKernel"))


def test_which_setting_wins_and_that_it_outlives_the_agent(lab):
    node = Node(lab, gpu_mode="sampled")
    settings = [("a", None), ("a", "on-demand"), ("b", None), ("b", "off")]
    pids = [node.workload(job, LOCKSTEP_GPU_MODE=mode).process.pid for job, mode in settings]

    def modes(*arguments):
        answer = node.mode(*arguments)
        return [answer.get(pid) for pid in pids]

    assert modes("default") == ["sampled", "on-demand", "sampled", "off"]
    assert modes("on-demand", "--node", "n1") == ["on-demand"] * 3 + ["off"]
    assert modes("sampled", "--job", "a") == ["sampled", "sampled", None, None]
    assert modes("default", "--pid", pids[1]) == [None, "on-demand", None, None]
    assert modes("off", "--job", "a") == ["off", "off", None, None]
    assert not node.mode("off", "--job", "absent", expect=1)
    assert "sampled, on-demand, off or default" in lab.cli("mode", "of", expect=2).stderr

    node.agent.stop()
    node.start_agent()
    assert "still sets mode off" in node.agent.stderr
    assert "still sets mode sampled" not in node.agent.stderr, "a later request replaced it"
    node.mode("default")
    node.agent.stop()
    node.options["gpu_mode"] = "off"
    node.start_agent()
    assert modes("default") == ["off"] * 4


def test_switching_to_sampled_brings_device_times_and_histograms_and_back(lab):
    node = Node(lab, **WINDOWS)
    console = node.workload().run(SPIN)
    wait_until(lambda: lab.profile("job", type="launch", missing_ok=True), "a window")
    assert not console.cupti_calls()
    table = lab.cli("mode", "sampled", "--job", "job", "--timeout", "120s").stdout
    assert table.splitlines()[1].split() == [
        "sampled",
        str(console.process.pid),
        "none",
        "n1",
        "job",
    ]
    wait_until(lambda: lab.profile("job", type="gpu").at("spin"), "device time")
    [kernel] = json.loads(lab.cli("profile", "job", "--format", "kernels-json").stdout)["kernels"]
    assert kernel["ranks"][0]["p99_ns"] == pytest.approx(20_000, rel=1 / 32)

    node.mode("on-demand")
    console.process.wait_for(console.ring.has_obeyed, "letting go")
    held, launches = console.cupti_calls(), lab.profile("job", type="launch").total
    assert held[-1] == "unsubscribe"
    wait_until(lambda: lab.profile("job", type="launch").total > launches, "more windows")
    assert console.cupti_calls() == held


def test_off_takes_the_probes_away_even_in_a_capture(lab):
    node = Node(lab, gpu_mode="off")
    console = Console(lab, node.group, LOCKSTEP_JOB="job", CUDA_INJECTION64_PATH=None)
    console.run("gpu = Gpu()")
    node.start_capture()
    assert not is_probed(console)
    node.mode("on-demand")
    launch_under_probes(console)
    node.mode("off")
    wait_until(lambda: not is_probed(console), "the probes' removal")
    console.run("gpu.launch('unseen', api='cuLaunchKernelEx')")
    done, trace = node.stop_capture()
    assert probed_launches(trace) == 1 and not trace.select(name="cuLaunchKernelEx")
    assert "GPU mode off" in done.stderr


def test_another_client_keeps_cupti_for_good_even_after_the_agent_restarts(lab):
    node = Node(lab)
    console = node.workload().run("other = ctypes.c_void_p()")
    console.run("def mine(): check(gpu.cupti.cuptiSubscribe(ctypes.byref(other), None, None))")
    console.run("mine(); check(gpu.cupti.cuptiUnsubscribe(other))")
    assert node.wait_for_loss("cupti_given_up")["count"] == 1
    assert "cuptiSubscribe from mine (" in node.agent.stderr
    assert "cupti_collisions" not in node.losses()

    node.agent.stop()
    node.start_agent()
    node.start_capture()
    launch_under_probes(console.wait_for_state("other client"))
    _, trace = node.stop_capture()
    assert "another profiler" in trace.warnings and probed_launches(trace) == 1
    assert console.cupti_calls() == ["subscribe", "unsubscribe"], "only the other client's"


def test_a_collision_is_reported_and_the_other_profiler_works(lab):
    node = Node(lab)
    console = node.workload().run(OTHER_PROFILER)
    node.start_capture()
    node.time_a_kernel(console, "ours")
    console.run("start_profiler()")
    console.process.wait_for(lambda: console.ring.state != "tracing", "giving way")
    console.run("gpu.cupti.cuptiActivityFlushAll(1); stolen.clear()")
    console.run("gpu.launch('theirs'); gpu.synchronize(); gpu.cupti.cuptiActivityFlushAll(1)")
    assert sum(console.ask("stolen")) > 0
    assert console.cupti_calls() == ["subscribe", "unsubscribe"], "and never finalised"

    launch_under_probes(console)
    _, trace = node.stop_capture()
    assert probed_launches(trace) == 1
    assert "cuptiActivityRegisterCallbacks from start_profiler" in trace.warnings
    assert "while lockstep held CUPTI" in trace.warnings
    assert node.wait_for_loss("cupti_collisions")["count"] == 1


def test_our_own_use_of_torch_profiler_does_not_count(lab):
    """Older PyTorch replaces CUPTI's callbacks even for a profile of the CPU alone."""
    own = "lockstep/_torch_profile.py"
    assert (ROOT / "agent/inject/python" / own).exists()
    node = Node(lab)
    console = node.workload().run(OTHER_PROFILER)
    node.start_capture()
    node.time_a_kernel(console, "before")
    wakes = console.ring.header.wake
    call = "gpu.cupti.cuptiActivityRegisterCallbacks(lend, take)"
    console.run(f"exec(compile({call!r}, '/packages/{own}', 'exec'))")
    wait_until(lambda: console.ring.header.wake > wakes and console.ring.has_obeyed(), "reclaiming")
    node.time_a_kernel(console, "after")
    _, trace = node.stop_capture()
    assert "another profiler" not in trace.warnings


def test_pytorch_makes_no_call_that_counts_at_import_or_for_a_cpu_profile(lab):
    """A stand-in for the runtime shows it a GPU. A profile with CUDA proves that it is watched."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source, shim = lab.dir / "one_gpu.c", lab.dir / "one_gpu.so"
    source.write_text("int cudaGetDeviceCount(int *count) { *count = 1; return 0; }")
    lab.run("cc", "-shared", "-fPIC", source, "-o", shim)
    node = Node(lab)
    cpu, cuda = (Console(lab, node.group, LD_PRELOAD=shim) for _ in range(2))
    for console in (cpu, cuda):
        console.send("import torch; torch.cuda.synchronize = torch.cuda._lazy_init = lambda: None")
    if not cpu.ask("torch.version.cuda"):
        pytest.skip("needs PyTorch's CUDA build")
    for console, activity in ((cpu, "CPU"), (cuda, "CUDA")):
        node.wait_until_watched(console)
        console.run(f"kinds = [torch.profiler.ProfilerActivity.{activity}]")
        console.run("with torch.profiler.profile(activities=kinds): torch.ones(3) + 1")
        node.wait_until_found(console.start("cupti=False"))
    wait_until(lambda: f"uses CUPTI in process {cuda.process.pid} " in node.agent.stderr, "a log")
    node.agent.stop()
    assert f"uses CUPTI in process {cpu.process.pid} " not in node.agent.stderr


def test_the_library_goes_dormant_when_the_agent_is_killed_and_serves_the_next(lab):
    node = Node(lab, gpu_mode="sampled", **WINDOWS)
    console = node.workload().run(SPIN)

    def stopped_inside_a_window():
        node.agent.signal(signal.SIGSTOP)
        if console.ring.state == "tracing":
            return True
        node.agent.signal(signal.SIGCONT)
        return False

    wait_until(stopped_inside_a_window, "a window")
    node.agent.kill()
    console.wait_for_state("dormant")
    assert console.cupti_calls()[-1] == "unsubscribe"
    node.start_agent()
    console.run("gpu._functions['spin'] = gpu.function('renamed')")
    wait_until(lambda: lab.profile("job", type="gpu", missing_ok=True).at("renamed"), "kernels")


def test_a_killed_workload_keeps_its_kernels_and_the_loss_is_unknown_not_zero(lab):
    node = Node(lab)
    console = node.workload()
    node.start_capture()
    node.time_a_kernel(console, "last")
    console.process.kill()
    assert node.wait_for_loss("gpu_records_unflushed")["unknown"]
    node.agent.stop()
    node.collector.stop()
    assert lab.trace("job").select(name="last")


def test_launches_with_no_kernels_fail_the_capture(lab):
    node = Node(lab)
    console = node.workload()
    node.start_capture()
    console.wait_for_state("tracing").run("gpu.launch('endless', 10**15)")
    done, trace = node.stop_capture(expect=1)
    assert "launches but no device work" in done.stderr
    assert not trace.select(cat="kernel"), "records without times are not drawn"
    summary = trace.document["lockstep"]
    assert "launches_without_kernels" in [b["kind"] for b in summary["broken_invariants"]]
    assert node.wait_for_loss("gpu_records_untimed")["count"] == 1


def test_kernels_stamped_outside_a_capture_stay_with_their_launches(lab):
    node = Node(lab)
    console = node.workload(SIMGPU_FAULT="skewed")
    node.start_capture()
    console.wait_for_state("tracing")
    console.run("for _ in range(10): gpu.launch('skewed')\ngpu.synchronize()")
    _, trace = node.stop_capture()
    starts = [kernel["ts"] for kernel in trace.select(cat="kernel", name="skewed")]
    launches = [launch["ts"] for launch in trace.select(ph="X", cat="cuda_driver")]
    assert len(starts) == len(launches) == 10
    assert min(starts) < min(launches) and max(launches) < max(starts)


def test_a_mismatched_cupti_is_explained_in_the_trace_and_probes_take_over(lab):
    node = Node(lab)
    console = node.workload(SIMGPU_DRIVER_VERSION=12040)
    node.start_capture()
    launch_under_probes(console)
    _, trace = node.stop_capture()
    assert "update the driver" in trace.warnings and probed_launches(trace) == 1
    assert not console.cupti_calls()
