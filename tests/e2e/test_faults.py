"""Each kind of fault, from a job through a real agent to a collector's finding.

A fault goes on until it is found. A loaded machine may add findings of its own, so no test denies
those, and each waits for a finding with all the members that it expects.
"""

import os
from contextlib import closing
from functools import partial

import pytest

from harness import BIN, DIAGNOSING, PYTHON, WORKLOADS, DdpJob, wait_until
from harness.cgroups import cpu_quota
from harness.faults import (
    CULPRIT,
    FAVOURED,
    RANKS,
    FaultyJob,
    findings,
    set_niceness,
    wait_for_finding,
)

QUICK = {"env": DIAGNOSING, "diagnose_every": "250ms", "hang_after": "2s"}
PROBES_ONLY = {"CUDA_INJECTION64_PATH": None, "NCCL_PROFILER_PLUGIN": None}
STANDSTILLS = ["rank_missing", "different_collective", "all_inside", "dead_rank"]


class Node:
    def __init__(self, lab):
        self.lab = lab
        self.cgroup = lab.cgroup()
        agent = lab.agent(cgroup=self.cgroup, node="gpu-7", gpu_interval="200ms", overhead_budget=5)
        set_niceness(agent, FAVOURED)
        self.collector = lab.collector(**QUICK)

    def start(self, name, env=None):
        cgroups = [self.cgroup.child(f"{name}-{rank}") for rank in range(RANKS)]
        return FaultyJob(self.lab, name, cgroups, env)

    def finding(self, job, **wanted):
        return wait_for_finding(self.collector, job.name, **wanted)

    def blame(self, job, kind, cause, **wanted):
        return self.finding(job, kind=kind, cause=cause, ranks=[CULPRIT], nodes=["gpu-7"], **wanted)

    def straggler(self, job, cause, **wanted):
        cost = {"percent": lambda percent: 0 < percent <= 100}
        return self.blame(job, "straggler", cause, cost=cost, evidence=bool, **wanted)


def mentions(word):
    return lambda sentences: word in " ".join(sentences)


@pytest.fixture(scope="module")
def node(module_lab):
    return Node(module_lab)


@pytest.fixture
def job(node, request):
    with closing(node.start(request.node.name.removeprefix("test_"))) as started:
        started.wait_for_steps(10)
        yield started


def test_a_slow_gpu(node, job):
    job.plant("slow_gpu")
    node.straggler(job, "slow_gpu", where={"kernel": lambda name: name in ("gemm", "attention")})


def test_a_slow_python_function(node, job):
    job.plant("python_function")
    where = node.straggler(job, "python_function", where={"function": "count_tokens"})["where"]
    assert where["file"].endswith("faults.py")
    source = (WORKLOADS / "faults.py").read_text().splitlines()
    assert 0 <= where["line"] - 1 - source.index("def count_tokens():") <= 3


@pytest.mark.parametrize("fault", ["gc", "data_loader"])
def test_a_rank_held_up_by(node, job, fault):
    job.plant(fault)
    node.straggler(job, fault)


def test_cpu_contention(lab, node, job):
    cpu = max(os.sched_getaffinity(0))
    neighbour = lab.spawn(PYTHON, "-c", "while True: pass")
    for process in (neighbour, job.culprit):
        os.sched_setaffinity(process.pid, {cpu})
    set_niceness(neighbour, FAVOURED)
    set_niceness(job.culprit, min(os.getpriority(os.PRIO_PROCESS, neighbour.pid) + 15, 19))
    node.straggler(job, "cpu_contention")


def test_cgroup_throttling(node, job):
    with cpu_quota(job.culprit, 3000):
        node.straggler(job, "cpu_throttling")


def test_a_whole_job_that_slows(node):
    """A slower pace soon is the job's usual one, so this fault goes on by starting again."""

    def slow_a_job():
        with closing(node.start(f"slowing-{len(node.lab.processes)}")) as job:
            job.wait_for_steps(300)
            job.plant("job_slowdown")
            for _ in range(15):
                job.wait_for_steps(10)
                for found in findings(node.collector):
                    if (found["job"], found["kind"]) == (job.name, "job_slowdown"):
                        return found
        return None

    assert wait_until(slow_a_job, "a job to be found slower")["ranks"] == []


class TestStandstills:
    @pytest.fixture(scope="class")
    @classmethod
    def jobs(cls, node):
        jobs = {fault: node.start(fault) for fault in STANDSTILLS}
        jobs["stopped"] = node.start("stopped", PROBES_ONLY)
        for job in jobs.values():
            job.wait_for_steps(60)
        for fault, job in jobs.items():
            job.plant(fault)
        yield jobs
        for job in jobs.values():
            job.close()

    def test_a_rank_is_missing(self, node, jobs):
        wanted = {"where": {"function": "wait_for_lock"}, "evidence": mentions("AllReduce")}
        node.blame(jobs["rank_missing"], "hang", "rank_missing", **wanted)

    def test_a_rank_is_in_a_different_collective(self, node, jobs):
        job = jobs["different_collective"]
        node.blame(job, "hang", "different_collective", evidence=mentions("AllGather"))

    def test_every_rank_is_inside(self, node, jobs):
        node.finding(jobs["all_inside"], kind="hang", cause="all_inside", ranks=[])

    def test_a_rank_is_stopped_in_a_job_without_the_library(self, node, jobs):
        node.blame(jobs["stopped"], "hang", "rank_missing", evidence=mentions("stopped"))

    def test_a_rank_is_dead(self, node, jobs):
        node.blame(jobs["dead_rank"], "dead_rank", "killed", summary=lambda text: "SIGKILL" in text)


def test_a_real_ddp_job_on_two_nodes_with_no_change_to_its_code(lab, kafka):
    collector = lab.collector(broker=kafka, **QUICK)
    cgroups = [lab.cgroup(), lab.cgroup()]
    for name, cgroup in zip("ab", cgroups, strict=True):
        set_niceness(lab.agent(cgroup=cgroup, node=name, broker=kafka), FAVOURED)
    fault = lab.dir / "fault"
    fault.write_text("python_function")
    env = {"FAULT_FILE": fault, "LOCKSTEP_LIBRARY": None}
    job = DdpJob(lab, "ddp", cgroups, ranks_per_node=1, env=env, script="faulty_ddp.py")
    for rank in job.ranks:
        set_niceness(rank, FAVOURED)
    blames_culprit = partial(wait_for_finding, collector, "ddp", ranks=[CULPRIT], nodes=["b"])
    blames_culprit(kind="straggler", cause="python_function", where={"function": "check_tokens"})

    fault.write_text("data_loader")
    blames_culprit(kind="straggler", cause="data_loader")

    fault.write_text("rank_missing")
    blames_culprit(kind="hang", cause="rank_missing")


def test_run_tells_of_a_rank_that_died_just_before_the_end(lab):
    lab.require_bpf()
    command = [PYTHON, WORKLOADS / "faults.py", lab.dir / "plan", RANKS]
    run = lab.spawn(BIN / "lockstep", "run", "--data", lab.data, "--", *command, env=DIAGNOSING)
    run.wait_for_output("^step 30$")
    run.send("failure")
    told = [line for line in run.wait(1).stderr.splitlines() if "found: " in line]
    assert any("Rank 1 " in line and "status 3" in line for line in told), run.stderr
    assert "lockstep report faults.py-1" in run.stderr
