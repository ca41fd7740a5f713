"""Python frames on every interpreter, against the stacks that the interpreter itself reports."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import PYTHON, WORKLOADS, Profile, wait_until
from harness.profiles import function_of
from interpreters import SUPPORTED, UNSUPPORTED, case, conda

PYTHON_FRAME = re.compile(r"(.*) \((?:.*/)?(.*):(\d+)\)$")
REPORTED = ["methods", "alternating", "recursion", "generators", "coroutines", "unicode"]
# Each shape runs until all of its stacks here have been sampled.
AWAITED = [
    *((shape, [shape, "burn"]) for shape in REPORTED),
    ("too_deep", ["recurse"] * 1000),
    ("released", ["compress", re.compile("deflate|libz")]),
    ("contended", ["[GIL wait]"]),
    ("forked", ["worker", "burn"]),
    ("explicit_gc", ["explicit_gc", "[Python GC]"]),
    ("automatic_gc", ["automatic_gc", "[Python GC]"]),
    ("churn", ["even", re.compile("^made_")]),
    ("churn", ["odd", re.compile("^made_")]),
    ("garbage", ["victim", "burn"]),
]
STRIPPED = [case(f"stripped-{version}", conda(version)) for version in ("3.9", "3.14")]


class Run(NamedTuple):
    profile: Profile
    truths: dict
    job: str


def python_frames(stack):
    matches = filter(None, map(PYTHON_FRAME.match, stack.frames))
    return [[match[1], match[2], int(match[3])] for match in matches]


@pytest.fixture(scope="module")
def cgroup(module_lab):
    cgroup = module_lab.cgroup()
    module_lab.agent(cgroup=cgroup, hz=499, window="200ms")
    module_lab.collector()
    return cgroup


@pytest.fixture(scope="module", params=SUPPORTED + STRIPPED)
def run(request, module_lab, cgroup):
    lab, python, job = module_lab, request.param, f"shapes{request.param_index}"
    env = {"LOCKSTEP_JOB": job}
    if request.param_index >= len(SUPPORTED):
        env["PYTHONHOME"] = python.parents[1]
        env["LD_LIBRARY_PATH"] = python.parents[1] / "lib"
        # Without its build id, so that the names of the original cannot be used for it.
        lab.run("strip", "-R", ".note.gnu.build-id", python.resolve(), "-o", lab.dir / job)
        python = lab.dir / job
    workload = lab.spawn(python, WORKLOADS / "python_shapes.py", cgroup=cgroup, env=env)
    missing = list(AWAITED)

    def sampled():
        profile = lab.profile(job, missing_ok=True)
        missing[:] = [(shape, frames) for shape, frames in missing if not profile.under(*frames)]
        if '"reuse"' not in workload.stdout:
            return None
        workload.send(" ".join(shape for shape, _ in missing))
        return not missing and profile

    try:
        profile = workload.wait_for(sampled, "a sample of every shape")
    except AssertionError as error:
        raise AssertionError(f"never sampled: {[shape for shape, _ in missing]}") from error
    finally:
        workload.kill()
    truths = {
        truth["shape"]: truth["frames"] for truth in map(json.loads, workload.stdout.splitlines())
    }
    return Run(profile, truths, job)


@pytest.mark.parametrize("shape", REPORTED)
def test_frames_are_the_interpreters_own(run, shape):
    for stack in run.profile.under(shape, "burn"):
        seen = python_frames(stack)
        callers = seen[: [name for name, _, _ in seen].index("burn")]
        assert [frame[1:] for frame in callers] == [frame[1:] for frame in run.truths[shape]]
        for (name, *_), (truth, *_) in zip(callers, run.truths[shape], strict=True):
            assert name == truth or ("." not in truth and name.endswith("." + truth))


def test_names_are_qualified(run):
    for stack in run.profile.under("methods", "burn"):
        assert [name for name, _, _ in python_frames(stack)][1:9] == [
            "methods",
            "Model.__init__",
            "Model.value",
            "decorated.<locals>.wrapper",
            "Model.forward",
            "Model.Layer.static",
            "Model.Layer.static.<locals>.inner",
            "burn",
        ]


def test_python_and_c_alternate(run):
    whole = run.profile.under("alternating", "burn").whole()
    assert whole
    for stack in whole:
        calls = [i for i, frame in enumerate(stack.frames) if function_of(frame) == "Link.__call__"]
        assert len(calls) == 60
        assert not any(PYTHON_FRAME.match(stack.frames[i - 1]) for i in calls)
        assert not any("EvalFrameDefault" in frame for frame in stack.frames[: calls[-1]])


def test_recursion_has_its_root_or_says_that_it_does_not(run):
    for stack in run.profile.under("recurse", "burn").whole():
        assert stack.has("Py_BytesMain", "<module>", "recurse")
    for stack in run.profile.under("recurse", "burn").where(
        lambda stack: not stack.has("recursion")
    ):
        assert stack.truncated
        assert len(python_frames(stack)) == 1024


def test_a_thread_without_the_gil_has_its_line(run):
    source = (WORKLOADS / "python_shapes.py").read_text().splitlines()
    for stack in run.profile.under("compress", re.compile("deflate|libz")):
        frames = python_frames(stack)
        assert frames[0][0].endswith("_bootstrap")
        assert "zlib.compress" in source[frames[-1][2] - 1]


def test_a_forked_worker_keeps_its_parents_frames(run):
    for stack in run.profile.under("worker", "burn"):
        assert stack.has("<module>", "forked", "worker", "burn")


def test_reused_addresses_never_give_an_old_name(run):
    for stack in run.profile.under(re.compile("^made_")):
        (caller, _, _), (name, file, line) = python_frames(stack)[1:][1:3]
        number = int(name.removeprefix("made_"))
        assert (caller, file, line) == (
            ["even", "odd"][number % 2],
            f"<made {number:06}>" if number % 4 < 2 else f"made{number:06}.py",
            number % 5 + 1,
        )


def test_marks_appear_only_where_they_belong(run):
    assert not run.profile.under("burn", "[Python GC]")
    for shape in REPORTED:  # these run while there is no other thread
        assert not run.profile.under(shape, "burn", "[GIL wait]")


def test_garbage_costs_only_its_own_stacks_and_is_counted(run, module_lab):
    for stack in run.profile.under("victim", "burn"):
        assert stack.truncated
        assert [name for name, _, _ in python_frames(stack)] == ["victim", "burn"]
    # A loss can be in a later window than its sample.
    wait_until(lambda: module_lab.losses(run.job)["python_stacks_unreadable"], "the loss")


SPINNER = """
import os, sys, time
def spin():
    end = time.process_time() + 0.2
    while time.process_time() < end: pass
def child(): spin()
def parent(): spin()
print("ready"); sys.stdin.readline()
if os.fork() == 0: child(); os._exit(0)
os.wait(); parent()
"""


def test_processes_that_end_before_the_agent_looks_keep_their_names(lab):
    workload = lab.spawn(PYTHON, "-c", SPINNER)
    workload.wait_for_output("ready")
    agent = lab.agent(cgroup=workload.cgroup, job="gone", hz=199)
    with agent.paused():
        workload.send()
        workload.wait()
        lab.run(PYTHON, "-c", SPINNER.replace("spin", "late"), cgroup=workload.cgroup)
    agent.stop()
    lab.ingest()
    profile = lab.profile("gone")
    assert profile.under("<module> (<string>:9)", "child", "spin")
    assert profile.under("<module> (<string>:10)", "parent", "spin")
    assert profile.under("parent", "late")  # it also began while the agent was stopped


@pytest.mark.parametrize("first_line", ["#!{path}", "#!/usr/bin/env {name}"])
def test_an_expected_interpreter_has_frames_before_the_agent_looks(lab, first_line):
    python, script, cgroup = Path(PYTHON), lab.dir / "script", lab.cgroup()
    script.write_text(first_line.format(path=python, name=python.name) + SPINNER)
    script.chmod(0o755)
    env = {"PATH": f"{python.parent}:{os.environ['PATH']}"}
    agent = lab.agent(cgroup=cgroup, job="first", hz=199, expect=script, env=env)
    with agent.paused():
        lab.run(script, cgroup=cgroup, env=env)
    agent.stop()
    lab.ingest()
    assert lab.profile("first").under("<module>", "parent", "spin")


@pytest.mark.parametrize("python", UNSUPPORTED)
def test_another_build_gives_native_frames_and_one_notice(lab, python):
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, job="other", hz=199)
    for _ in range(2):
        lab.run(python, "-c", SPINNER.replace("0.2", "0.1"), cgroup=cgroup)
    agent.stop()
    lab.ingest()
    profile = lab.profile("other").thread("python3")  # before its exec, it is a copy of pytest
    assert profile.under("_PyEval_EvalFrameDefault")
    assert not profile.under(PYTHON_FRAME)
    assert agent.stderr.count("native frames only") == 1
