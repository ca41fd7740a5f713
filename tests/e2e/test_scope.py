"""The agent reads and reports what is in its scope, and nothing else."""

import os
import re
import shutil

import pytest

from harness import BIN, BUILD, wait_until

SPINNER = BUILD / "tests/processes/spinner"
AGENT = [BIN / "lockstep-agent", "--hz", "499", "--job", "j"]


def finish(lab, agent):
    agent.stop()
    lab.ingest()
    return lab.profile("j")


@pytest.mark.parametrize("flag", ["--cgroup", "--pid"])
def test_nothing_outside_the_scope_is_read_or_reported(lab, flag):
    lab.require_bpf()
    parent = lab.cgroup()
    scope, sibling = parent.child("in"), parent.child("out")
    stranger = shutil.copy(SPINNER, lab.dir / "stranger")
    insider = lab.spawn(SPINNER, "wait", "work", cgroup=scope.child("below"))
    outsider = lab.spawn(stranger, "wait", "other-work", cgroup=sibling)
    calls = lab.dir / "calls"
    tracer = ["strace", "-Dfy", "-e", "trace=%file,process_vm_readv,pidfd_open", "-o", calls]
    target = scope if flag == "--cgroup" else insider.pid
    agent = lab.spawn(*tracer, *AGENT, "--data", lab.data, flag, target)
    agent.wait_for_output("sampling at")

    latecomer = lab.spawn(stranger, "fork", "other-work", cgroup=parent)
    for process in (insider, outsider):
        process.send()
    for process in (insider, outsider, latecomer):
        process.wait()
    profile = finish(lab, agent)

    assert profile.under("main", "work")
    assert not profile.thread("stranger")
    assert not profile.under("other_work")
    text = calls.read_text()
    read = set(map(int, re.findall(r"(?:/proc/|process_vm_readv\(|pidfd_open\()(\d+)", text)))
    assert read - {agent.pid} == {insider.pid}
    assert "stranger" not in text


def test_pid_follows_descendants_old_new_and_orphaned(lab):
    old = lab.spawn(SPINNER, "fork", "fork", "name", "old", "wait", "work")
    abandoned = lab.spawn(SPINNER, "orphan", "name", "orphan", "fork", "work", "say", "done")
    new = lab.spawn(SPINNER, "wait", "fork", "fork", "name", "new", "work")
    roots = [old, abandoned, new]
    for root in roots:
        root.wait_for_output("waiting")
    agent = lab.agent(pid=[root.pid for root in roots], job="j", hz=499)
    for root in roots:
        root.send()
        root.wait()
    wait_until(lambda: "done" in abandoned.stdout, "the orphan to finish")
    profile = finish(lab, agent).under("main", "work")
    assert {stack.thread for stack in profile} == {"old", "orphan", "new"}


def test_a_cgroup_that_vanishes_and_comes_back(lab):
    parent = lab.cgroup()
    service, other = parent.child("service"), parent.child("other")
    agent = lab.agent(cgroup=[service, other], job="j", hz=499)
    lab.run(SPINNER, "name", "before", "work", cgroup=service)
    service.remove()
    agent.wait_for_output("is gone")
    lab.run(SPINNER, "name", "meanwhile", "work", cgroup=other)
    service = parent.child("service")
    agent.wait_for_output("is back")
    lab.run(SPINNER, "name", "after", "work", cgroup=service)
    profile = finish(lab, agent).under("main", "work")
    assert {stack.thread for stack in profile} == {"before", "meanwhile", "after"}


def test_a_process_with_no_job_variable_goes_with_its_cgroup(lab):
    cgroup = lab.cgroup()
    service = lab.spawn(SPINNER, "wait", "work", cgroup=cgroup.child("loader.service"))
    agent = lab.agent(cgroup=cgroup, hz=499)
    service.send()
    service.wait()
    agent.stop()
    lab.ingest()
    assert lab.profile("loader.service").under("main", "work")


@pytest.mark.parametrize("flag", ["--cgroup", "--pid"])
def test_an_agent_in_a_nested_pid_namespace_sees_the_right_processes(lab, flag):
    """The outsider shares the cgroup, but has no id in the agent's namespace."""
    lab.require_bpf()
    cgroup = lab.cgroup()
    target = os.fspath(cgroup) if flag == "--cgroup" else "1"
    script = f"""
        {" ".join(map(str, AGENT))} --data {lab.data} {flag} {target} &
        read go
        RANK=2 unshare --pid --fork {SPINNER} work
        kill $! && wait $!
    """
    unshare = ["unshare", "--pid", "--cgroup", "--fork", "--mount-proc"]
    node = lab.spawn(*unshare, "sh", "-c", script, cgroup=cgroup)
    node.wait_for_output("sampling at")
    lab.run(SPINNER, "name", "outsider", "other-work", cgroup=cgroup)
    node.send()
    node.wait()
    lab.ingest()
    assert lab.profile("j", rank=2).whole().under("_start", "main", "work")
    assert not lab.profile("j").thread("outsider")
