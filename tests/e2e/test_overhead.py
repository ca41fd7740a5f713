"""The overhead budget, coverage in every view, and time in calls that synchronise or copy."""

import gzip
import json
import re

import pytest

from harness import BUILD, LIBRARY, PYTHON, WORKLOADS, wait_until

SYNCS = WORKLOADS / "gpu_syncs.py"
BUSY_WINDOW = re.compile(r": [1-9]\d* events in ")


def spent(workload, turn):
    workload.wait_for_output(rf"turn {turn} .*\n")
    return json.loads(re.search(rf"turn {turn} (.*)", workload.stdout)[1])


@pytest.fixture(scope="module")
def sampled(module_lab):
    """Each call outlasts every window, and most begin outside one."""
    lab, group = module_lab, module_lab.cgroup()
    options = {"gpu_interval": "20ms", "overhead_budget": "50%", "log_level": "debug"}
    agent = lab.agent(cgroup=group, job="job", **options)
    workload = lab.spawn(PYTHON, SYNCS, cgroup=group)
    workload.wait_for_output("ready")
    turn = 0
    while len(BUSY_WINDOW.findall(agent.stderr)) < 200:
        workload.send("10 8")
        lab.truth = spent(workload, turn)
        turn += 1
        assert turn < 2000, "too few windows"
    agent.stop()
    lab.ingest()
    return lab


def test_time_in_blocking_calls_scales_to_the_truth(sampled):
    profile = sampled.profile("job", type="sync")
    # Unscaled it would be a third of this at most.
    assert profile.total == pytest.approx(sum(sampled.truth.values()), rel=0.45)
    assert profile.under("wait_for_loss").at("cuStreamSynchronize").total
    assert profile.under("fetch_batch").at("cuMemcpyDtoH_v2").total
    assert profile.whole().total == profile.total


def test_stacks_under_a_return_probe_are_whole(sampled):
    # cuStreamSynchronize ends in a tail call, so it has no frame while it sleeps.
    blocked = sampled.profile("job", type="offcpu").under("clock_nanosleep")
    assert blocked.under("wait_for_loss") and blocked.under("fetch_batch", "cuMemcpyDtoH_v2")
    assert blocked.whole().under("_start", "main", "ffi_call") == blocked


@pytest.mark.parametrize("kind", ["launch", "sync"])
def test_every_view_shows_its_coverage(sampled, kind):
    def view(*arguments):
        return sampled.cli(*arguments, "--type", kind)

    coverage = re.search(r"traced for [\d.]+% of the time; values", view("profile", "job").stdout)
    assert coverage
    assert coverage[0] in view("profile", "job", "--format", "svg").stdout
    assert coverage[0] in view("profile", "job", "--format", "collapsed").stderr
    assert view("diff", "job", "job").stdout.count(coverage[0]) == 2
    view("profile", "job", "--format", "pprof", "-o", sampled.dir / "out")
    assert coverage[0].encode() in gzip.decompress((sampled.dir / "out").read_bytes())


def test_overhead_is_reported_by_source(sampled):
    overhead = sampled.job("job")["overhead"]
    sources = overhead["sources"]
    assert sources["probes"]["all_threads_ns"] > 0
    assert sources["switching"]["all_threads_ns"] > 0
    assert sources["library"]["all_threads_ns"] == sources["capture"]["all_threads_ns"] == 0
    assert overhead["percent"] == pytest.approx(sum(each["percent"] for each in sources.values()))
    assert f"{overhead['percent']:.2f}%" in sampled.cli("jobs").stdout
    assert re.search(r"Overhead: [\d.]+% .*probes", sampled.cli("profile", "job").stdout)


@pytest.mark.parametrize("injected", [False, True])
def test_a_window_that_costs_too_much_is_cut(lab, injected):
    """With a budget below the cost of one launch, the first in a window ends it."""
    group = lab.cgroup()
    env = {"CUDA_INJECTION64_PATH": LIBRARY, "LOCKSTEP_GPU_MODE": "sampled"}
    options = {"gpu_interval": "10ms", "overhead_budget": "0.0001%", "log_level": "debug"}
    agent = lab.agent(cgroup=group, job="job", **options)
    lab.collector()
    lab.spawn(PYTHON, WORKLOADS / "gpu_lines.py", 10**9, cgroup=group, env=env if injected else {})

    def has_source():
        jobs = [job for job in lab.jobs() if job["name"] == "job" and job["overhead"]]
        source = "library" if injected else "probes"
        return jobs and jobs[0]["overhead"]["sources"][source]["all_threads_ns"]

    wait_until(has_source, "a traced launch")
    before = agent.stderr.count("(cut)")
    agent.wait_for(lambda: agent.stderr.count("(cut)") > before, "a window that is cut")
    agent.stop()


def test_a_capture_has_every_blocking_call_and_leaves_one_under_way_unharmed(lab):
    group = lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job", log_level="debug")
    workload = lab.spawn(PYTHON, SYNCS, cgroup=group)
    probed = f"for blocking calls of process {workload.pid}"
    agent.wait_for(lambda: agent.stderr.count(probed) >= 2, "the entry and return probes")
    workload.send("5 2")
    truth = spent(workload, 0)
    workload.send("20 50")
    agent.stop()
    spent(workload, 1)
    lab.ingest()

    trace = lab.trace("job")
    calls = sorted(trace.select(ph="X", cat="blocking_call"), key=lambda call: call["ts"])[:10]
    assert [call["name"] for call in calls] == ["cuStreamSynchronize", "cuMemcpyDtoH_v2"] * 5
    assert {call["args"].get("bytes") for call in calls} == {None, 12_345}
    assert 0 < sum(call["dur"] for call in calls) <= sum(truth.values())
    assert all("wait_for_loss" in str(call["args"]["stack"]) for call in calls[::2])


@pytest.mark.parametrize("budget", ["0", "101%", "half"])
def test_a_bad_budget_is_refused(lab, budget):
    result = lab.run(BUILD / "bin/lockstep-agent", "--overhead-budget", budget, expect=2)
    assert "such as 0.5%" in result.stderr


def test_only_the_default_rate_is_thinned_and_the_rest_stand_for_it(lab):
    def thinned(job):
        return lab.losses(job)["samples_thinned"]

    group = lab.cgroup()
    lab.spawn(PYTHON, "-c", "while True: pass", cgroup=group)
    options = {"cgroup": group, "overhead_budget": "0.0001%"}
    chosen = lab.agent(job="chosen", hz=97, data=lab.dir / "chosen", **options)
    agent = lab.agent(job="default", hz=None, **options)
    collector = lab.collector()
    wait_until(lambda: thinned("default"), "samples to be thinned")
    chosen.wait_for_output("more than --overhead-budget")
    agent.stop()
    chosen.stop()
    collector.stop()
    lab.ingest()
    assert lab.profile("default").total == lab.job("default")["samples"] + thinned("default")
    assert "to keep the overhead budget" in lab.cli("profile", "default").stdout
    lab.ingest(data=lab.dir / "chosen")
    [other] = json.loads(lab.cli("jobs", "--json", "--data", lab.dir / "chosen").stdout)
    assert other["samples"]
    assert "samples_thinned" not in {loss["name"] for loss in other["losses"]}
