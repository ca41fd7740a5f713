"""The agent samples processes, and follows them through fork, exec, dlopen and exit."""

import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, assert_share, wait_until

PROGRAMS = BUILD / "tests/processes"
SPINNER = PROGRAMS / "spinner"
HZ = 499
CONTAINER = ["unshare", "--mount", "--pid", "--cgroup", "--fork", "--mount-proc"]


def assert_named(profile, *frames):
    """A step of 200 ms has about 100 samples."""
    assert profile.whole().under(*frames).total >= 20, profile


@pytest.fixture(scope="module")
def run(module_lab):
    """One agent sees every scene, each as a job of its own. The window outlasts the run."""
    lab, cgroup = module_lab, module_lab.cgroup()
    plugins = ["plugin", PROGRAMS / "first.so", "plugin", PROGRAMS / "second.so"]

    def start(job, *argv, **variables):
        return lab.spawn(*argv, cgroup=cgroup, env={"LOCKSTEP_JOB": job, **variables})

    early = start("leaderless-before", SPINNER, "end-main-thread", "wait", "work")
    early.wait_for_output("waiting")
    agent = lab.agent("--capture", cgroup=cgroup, hz=HZ, window="1h")
    early.send()
    early.wait()
    split = start("split", SPINNER, "split").wait()
    start("leaderless", SPINNER, "end-main-thread", "work", *plugins[:2]).wait()
    start("renamed", SPINNER, "name", "new name", "work").wait()

    script = lab.dir / "wrapper.sh"
    code = "import time\ndef train():\n while time.process_time() < 0.4: pass\ntrain()"
    script.write_text(f"#!/bin/sh\nexport RANK=3\nexec {sys.executable} -c '{code}'\n")
    script.chmod(0o755)
    start("wrapper", script).wait()

    hidden = lab.dir / "hidden"
    hidden.mkdir()
    inside = f"mount -t tmpfs none {hidden} && cp {SPINNER} {hidden} && {hidden}/spinner work wait"
    container = start("container", *CONTAINER, "sh", "-c", inside)
    container.wait_for_output("waiting")

    moved = lab.spawn(SPINNER, "wait", "work", "wait", env={"LOCKSTEP_JOB": "moved"})
    moved.wait_for_output("waiting")
    cgroup.join(moved.pid)
    moved.send()
    moved.wait_for_output("waiting.*\nwaiting")

    with agent.paused():
        start("brief", SPINNER, "work", RANK=5).wait()
        start("plugins", SPINNER, *plugins).wait()
        start("forked", SPINNER, "fork", "work").wait()

    agent.stop()
    lab.ingest()
    lab.measured_ms = [float(ms) for ms in split.stdout.split()[1::2]]
    return lab


def test_a_split_of_three_to_one_is_reported_as_the_program_measured_it(run):
    heavy_ms, light_ms = run.measured_ms
    profile = run.profile("split").whole().under("_start", "main", "split")
    heavy, light = profile.under("heavy").total, profile.under("light").total
    assert 2.5 < heavy_ms / light_ms < 3.5
    assert heavy + light >= 300
    assert_share(heavy, heavy + light, heavy_ms / (heavy_ms + light_ms))


def test_the_capture_has_a_timeline(run):
    assert any(event.get("name") == "heavy" for event in run.trace("split").select(ph="X"))


def test_workers_are_profiled_after_the_main_thread_has_ended(run):
    assert_named(run.profile("leaderless"), "outlive_main_thread", "work")
    assert_named(run.profile("leaderless"), "outlive_main_thread", "first_work")


def test_a_process_whose_main_thread_ended_before_the_agent_started(run):
    assert_named(run.profile("leaderless-before"), "outlive_main_thread", "work")


def test_a_wrapper_that_execs_python_has_the_new_name_rank_and_mappings(run):
    profile = run.profile("wrapper", rank=3)
    assert_named(profile.thread(Path(sys.executable).name[:15]), "train")
    assert not profile.thread("wrapper.sh").under("train")


def test_a_renamed_process_has_its_new_name(run):
    assert_named(run.profile("renamed").thread("new name"), "main", "work")


def test_a_process_that_lives_200_ms_has_its_job_rank_and_names(run):
    assert_named(run.profile("brief", rank=5), "_start", "main", "work")


def test_a_library_loaded_in_the_place_of_another_has_its_own_names(run):
    assert_named(run.profile("plugins"), "main", "use_plugin", "first_work")
    assert_named(run.profile("plugins"), "main", "use_plugin", "second_work")


def test_a_large_library_with_its_code_first_has_names_after_its_process_is_gone(lab):
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, job="j", hz=HZ)
    with agent.paused():
        lab.run(SPINNER, "plugin", PROGRAMS / "large.so", cgroup=cgroup)
    agent.stop()
    lab.ingest()
    assert_named(lab.profile("j"), "main", "use_plugin", "large_work")


def test_a_forked_child_has_its_parents_job_and_mappings(run):
    assert_named(run.profile("forked"), "main", "work")


def test_a_program_in_its_own_mount_pid_and_cgroup_namespaces(run):
    assert not (run.dir / "hidden/spinner").exists()
    assert_named(run.profile("container"), "_start", "main", "work")


def test_a_process_that_is_moved_into_the_cgroup(run):
    assert_named(run.profile("moved"), "main", "work")


def test_names_outlast_the_file_the_collector_and_the_agent(lab):
    program = shutil.copy(SPINNER, lab.dir / "short-lived-file")
    job = lab.spawn(program, "wait", "work", "wait", "other-work", "say", "done", "wait")
    job.wait_for_output("waiting")
    Path(program).unlink()

    agent = lab.agent(pid=job.pid, job="j", hz=HZ, window="200ms")
    collector = lab.collector()
    job.send()
    job.wait_for_output("waiting.*\nwaiting")
    wait_until(lambda: lab.profile("j", missing_ok=True).under("work"), "a window to arrive")
    collector.kill()
    agent.stop()

    agent = lab.agent(pid=job.pid, job="j", hz=HZ)
    job.send()
    job.wait_for_output("done")
    agent.stop()
    lab.ingest()
    assert_named(lab.profile("j"), "main", "work")
    assert_named(lab.profile("j"), "main", "other_work")


LATE_RANKS = """
import multiprocessing, os
def train():
    while True: pass
def worker(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="3")
    train()
if __name__ == "__main__":
    for rank, method in enumerate(["spawn", "fork"]):
        multiprocessing.get_context(method).Process(target=worker, args=[rank]).start()
    worker(2)
"""


def test_a_rank_that_a_process_sets_while_it_runs(lab):
    def trains(rank):
        return lab.profile("j", rank=rank, missing_ok=True).under("train")

    cgroup = lab.cgroup()
    lab.agent(cgroup=cgroup, job="j", window="200ms")
    lab.collector()
    (lab.dir / "ranks.py").write_text(LATE_RANKS)
    lab.spawn(sys.executable, "ranks.py", cgroup=cgroup)
    wait_until(lambda: all(map(trains, range(3))), "samples of every rank")
    assert lab.jobs()[0]["world_size"] == 3


LAUNCHER = """
import os, subprocess, sys, time
def launch():
    while time.process_time() < 1: pass
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
child = subprocess.Popen(sys.argv[1:], env=os.environ | {"RANK": "1"}, **pipes)
child.stdout.readline()
os.environ["RANK"] = "1"
launch()
child.communicate()
"""


def test_a_parent_does_not_take_the_rank_that_its_child_has(lab):
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, job="j")
    lab.run(sys.executable, "-c", LAUNCHER, SPINNER, "work", "wait", cgroup=cgroup)
    agent.stop()
    lab.ingest()
    assert lab.profile("j").under("launch")
    assert lab.profile("j", rank=1).under("work")
    assert not lab.profile("j", rank=1).under("launch")


def test_a_full_ring_is_counted_and_a_lost_exec_is_made_good(lab):
    cgroup = lab.cgroup()
    script = f"read go; RANK=7 exec {SPINNER} wait work wait"
    survivor = lab.spawn("sh", "-c", script, cgroup=cgroup)
    agent = lab.agent(cgroup=cgroup, job="j", hz=HZ, window="200ms")
    with agent.paused():
        # Each exec takes over 16 KB of a ring of at most 16 MB.
        lab.run("sh", "-c", "for i in $(seq 1000); do /bin/true; done", cgroup=cgroup)
        survivor.send()
        survivor.wait_for_output("waiting")
    agent.wait_for_output("records about processes were lost")
    survivor.send()
    survivor.wait_for_output("waiting.*\nwaiting")
    agent.stop()
    lab.ingest()
    assert_named(lab.profile("j", rank=7), "main", "work")
    assert {"samples_dropped", "process_records_dropped"} <= lab.losses("j").keys()
