"""The Python package with PyTorch and Lightning. One process does it all, as importing is slow."""

import pstats
import re
from types import SimpleNamespace

import pytest

from harness import PYTHON, WORKLOADS, Trace
from harness.marks import WITH_PACKAGE, action_calls, annotations

TRAINING_STEP = "[Strategy]SingleDeviceStrategy.training_step"


@pytest.fixture(scope="module")
def run(module_lab):
    lab = module_lab
    group = lab.cgroup()
    agent = lab.agent(cgroup=group)
    collector = lab.collector(answer_timeout="120s")
    env = WITH_PACKAGE | {"LOCKSTEP_DATA": lab.data, "LOCKSTEP_JOB": "torch"}
    lab.spawn("cat", cgroup=group, env={"LOCKSTEP_JOB": "plain"})
    program = lab.spawn(PYTHON, WORKLOADS / "marked_torch.py", cgroup=group, env=env)
    program.wait_for_output("^training")
    shapes = ["capture", "--record-shapes", "--wait"]
    lab.cli(*shapes, "--job", "torch", "--id", "asked", "--steps", 3, "--warmup-steps", 50)
    lab.cli(*shapes, "--job", "plain", "--duration", "100ms")
    program.send()
    steps = int(program.wait().wait_for_output(r"^steps (\d+)")[1])
    agent.stop()  # the last steps are in its open window
    collector.stop()
    return SimpleNamespace(lab=lab, program=program, steps=steps)


def load(run, name):
    return Trace.load(run.lab.dir / name)


def assert_each_inside(inner, outer):
    for one, around in zip(
        *(sorted(e, key=lambda e: e["ts"]) for e in (inner, outer)), strict=True
    ):
        assert around["ts"] < one["ts"] < one["ts"] + one["dur"] < around["ts"] + around["dur"]
        assert one["pid"] == around["pid"]


def test_operators_join_the_trace_on_the_same_clock(run):
    trace = load(run, "operators.json")
    products = trace.select(cat="cpu_op", name="aten::addmm")
    assert len(products) == 2
    assert_each_inside(products, trace.select(name="forward"))
    assert_each_inside(trace.select(name="nn.Module: Linear"), trace.select(name="forward"))
    assert products[0]["args"]["Input Dims"][:3] == [[4], [2, 8], [8, 4]]
    assert products[0]["args"]["flops"] == 2 * 2 * 8 * 4
    assert 2 * 8 * 4 in [event["args"]["Bytes"] for event in trace.select(name="[memory]")]
    assert "operators" not in trace.warnings


def test_a_request_gets_the_operators_of_its_steps(run):
    trace = run.lab.trace("torch", capture="asked")
    assert len([name for name in annotations(trace) if name.startswith("ProfilerStep#")]) == 3
    assert_each_inside(trace.select(name="aten::addmm"), trace.select(name="forward"))
    assert not trace.select(name="[memory]")
    assert "operators" not in trace.warnings


@pytest.mark.parametrize("name", ["active.json", "warming.json"])
def test_it_stays_out_while_the_program_has_its_own_profiler(run, name):
    trace = load(run, name)
    assert not trace.select(cat="cpu_op")
    assert "the program's own torch.profiler is active" in trace.warnings
    assert "the program's own torch.profiler is active" in run.program.stderr


def test_it_gives_way_when_the_program_starts_its_own_profiler(run):
    trace = load(run, "later.json")
    assert len(trace.select(name="aten::addmm")) == 1
    assert "the program started its own torch.profiler" in trace.warnings


def test_a_process_without_the_package_gets_a_warning(run):
    assert "need the lockstep Python package" in run.lab.trace("plain").warnings


def test_the_optimizer_hook_and_the_trainer_mark_steps(run):
    calls = action_calls(run.lab, "torch")
    assert (calls["[step]"], calls[TRAINING_STEP]) == (run.steps, 6)


def test_the_lightning_report_has_a_table_for_each_action(run):
    report = (run.lab.dir / "reports/fit-perf.txt").read_text()
    sections = dict(re.findall(r"^Profile stats for: (.*)\n((?:(?!Profile).*\n)*)", report, re.M))
    assert report.startswith("FIT Profiler Report")
    assert "not copied" not in sections
    assert sections[TRAINING_STEP].startswith("6 calls in ")
    assert "to 3 due to restriction" in sections[TRAINING_STEP]
    assert len(re.findall(r"\.py:\d+\(", sections[TRAINING_STEP])) == 3


def test_lightning_dumps_a_loadable_profile_for_each_action(run):
    files = {path.name: pstats.Stats(str(path)) for path in run.lab.dir.glob("reports/*.prof")}
    assert len(files) > 20
    burning = [name for name, table in files.items() if "burn" in [key[2] for key in table.stats]]
    assert burning == [f"fit-perf-{TRAINING_STEP}.prof"]
