"""The in-process API: the C header, the Python package and NVTX."""

import json
import re
import shutil

import pytest

from harness import BIN, BUILD, PATIENCE_S, PYTHON, WORKLOADS, Trace, wait_until
from harness.marks import PACKAGE, WITH_PACKAGE, action_calls, action_table, annotations

MARKED = [PYTHON, WORKLOADS / "marked.py"]
NESTED = 'a "nested";\n\\0 é'


def run(lab, job, *command, options=(), env=None):
    lab.require_bpf()
    arguments = ["run", "--data", lab.data, "--job", job, *options, "--", *command]
    return lab.run(BIN / "lockstep", *arguments, env={"PYTHONPATH": PACKAGE} | (env or {}))


def result(process):
    return json.loads(process.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def actions(module_lab):
    assert result(run(module_lab, "actions", *MARKED, "actions", options=["--hz", 499]))
    return module_lab


def test_actions_and_steps_have_exact_counts(actions):
    table = action_table(actions, "actions")
    calls = {name: calls for name, (calls, _) in table.items() if "nested" not in name}
    once = dict.fromkeys(["awaited", "waiting", "forking", "in the child"], 1)
    assert not [name for name in actions.losses("actions") if "marks" in name]
    assert calls == {"[step]": 60, "load": 60, "compute": 60} | once
    assert table["load"][1] >= 60 * 0.012
    assert table["awaited"][1] >= 0.019
    assert table["[step]"][1] > table["load"][1] + table["compute"][1]


@pytest.mark.parametrize(
    ("function", "action"), [("load", "load"), ("augment", NESTED), ("compute", "compute")]
)
def test_samples_belong_to_the_innermost_action_of_their_thread(actions, function, action):
    tagged = actions.profile("actions", action=action).under("burn")
    assert tagged
    assert tagged == actions.profile("actions").under(function, "burn")


def test_waits_belong_to_actions_too(actions):
    tagged = actions.profile("actions", type="offcpu", action="waiting").under("doze")
    assert tagged
    # Each line is rounded to whole microseconds.
    whole = actions.profile("actions", type="offcpu").under("doze")
    assert tagged.total == pytest.approx(whole.total, abs=100)


def test_an_action_does_not_tag_other_threads(actions):
    assert actions.profile("actions").under("Thread.run", "untagged")
    assert not actions.profile("actions", action="waiting").under("untagged")


def test_counts_stay_exact_when_the_ring_fills_before_an_agent_comes(lab):
    group = lab.cgroup()
    program = lab.spawn(*MARKED, "flood", cgroup=group, env=WITH_PACKAGE)
    program.wait_for_output("paused")
    first = lab.agent(cgroup=group, job="late")
    program.send()
    program.wait_for_output("paused\npaused")
    first.stop()
    second = lab.agent("--capture", cgroup=group, job="late")
    program.send()
    inside_ns, outside_ns = result(program.wait())
    second.stop()
    lab.ingest()

    table = action_table(lab, "late")
    assert (table["tiny"][0], table["[step]"][0]) == (30000, 30002)
    assert inside_ns <= table["tiny"][1] * 1e9 <= outside_ns
    assert {name for name in lab.losses("late") if "marks" in name} == {"marks_summed"}
    # The second agent never saw the records that the first one read.
    assert lab.profile("late", action="whole").under("burn")
    trace = lab.trace("late")
    assert "whole" in annotations(trace)
    assert trace.document["lockstep"]["metadata"] == {"early": "yes"}


def test_marks_that_the_agent_came_too_late_for_are_a_counted_loss(lab):
    group = lab.cgroup()
    agent = lab.agent(cgroup=group, job="brief")
    with agent.paused():
        lab.run(BUILD / "tests/marks/marked", cgroup=group)
    agent.stop()
    lab.ingest()
    assert lab.losses("brief")["marks_unread"] == 1


@pytest.fixture(scope="module")
def captures(module_lab):
    return module_lab, run(module_lab, "own", *MARKED, "captures", "traces")


def test_stop_returns_the_path_and_the_exit_waits_for_the_trace(captures):
    lab, done = captures
    folder = lab.dir / "traces"
    assert result(done) == {
        "before": False,
        "idle stop": None,
        "wrong stop": None,
        "during": True,
        "after": False,
        "first": str(folder / "_._a_b_é_-{other}.json"),
        "third": str(folder / "new/again.trace.json.gz"),
    }
    assert len([path for path in folder.rglob("*") if path.is_file()]) == 4
    huge, idle, wrong = re.findall("^logged by lockstep: .*", done.stderr, re.M)
    assert "'huge' is left out" in huge
    assert "no capture has been started" in idle
    assert "stop('another') was ignored" in wrong


def test_a_trace_holds_its_own_time_open_actions_and_metadata(captures):
    _, done = captures
    trace = Trace.load(result(done)["first"])
    summary = trace.document["lockstep"]
    assert annotations(trace) == ["first", "throughout"]
    assert trace.select(cat="cpu_sample")
    assert json.loads(summary["metadata"]["config"]) == {"layers": 2, "notes": "x" * 5000}
    assert "a stop with another run_id was ignored" in summary["warnings"]


def test_a_start_closes_the_last_capture_and_an_id_can_be_used_again(captures):
    lab, done = captures
    assert annotations(Trace.load(lab.dir / "traces/pre-empted.json")) == ["second", "throughout"]
    assert annotations(Trace.load(result(done)["third"])) == ["third", "throughout"]
    summary = Trace.load(result(done)["third"]).document["lockstep"]
    assert (summary["metadata"], summary["warnings"]) == ({"config": "changed"}, [])


def test_a_capture_that_is_never_stopped_is_saved_at_exit(lab):
    run(lab, "open", *MARKED, "never_stops", "trace.json")
    assert annotations(Trace.load(lab.dir / "trace.json")) == ["left open"]


def test_ranks_share_a_capture_and_jobs_do_not(lab):
    group = lab.cgroup()
    lab.agent(cgroup=group)
    url = lab.collector().url

    def start_rank(job, rank):
        env = {"LOCKSTEP_JOB": job, "RANK": rank, "WORLD_SIZE": 3, "LOCKSTEP_COLLECTOR": url}
        return lab.spawn(*MARKED, "rank", f"{job}.json", cgroup=group, env=WITH_PACKAGE | env)

    places = [("a", 0), ("a", 1), ("b", 0)]
    ranks = [process.wait() for process in [start_rank(*place) for place in places]]
    # This one joins after the capture has closed.
    ranks.append(start_rank("a", 2).wait())

    for (job, rank), process in zip([*places, ("a", 2)], ranks, strict=True):
        assert (result(process), process.stderr) == (str(lab.dir / f"{job}_rank{rank}.json"), "")
        assert annotations(Trace.load(result(process))) == [f"{job} {rank}"]
    [a], [b] = (lab.job(name)["captures"] for name in "ab")
    assert a["id"] != b["id"]
    assert annotations(lab.trace("a")) == ["a 0", "a 1", "a 2"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_rank_gets_its_whole_trace_while_another_records_on(lab, kafka, nodes):
    collector = lab.collector(broker=kafka, answer_timeout=PATIENCE_S)
    groups = [lab.cgroup() for _ in range(nodes)]
    for number, group in enumerate(groups):
        lab.agent(cgroup=group, node=f"n{number}", broker=kafka)
    env = WITH_PACKAGE | {"LOCKSTEP_JOB": "a", "WORLD_SIZE": 2, "LOCKSTEP_COLLECTOR": collector.url}
    late = lab.spawn(*MARKED, "records_on", cgroup=groups[-1], env=env | {"RANK": 1})
    late.wait_for_output("paused")
    wait_until(
        lambda: b'"origin":"process"' in collector.get("/api/v1/captures").replace(b" ", b"")
    )
    early = lab.run(*MARKED, "rank", "a.json", cgroup=groups[0], env=env | {"RANK": 0})
    trace = Trace.load(result(early))
    assert (annotations(trace), early.stderr) == (["a 0"], "")
    assert not trace.document["lockstep"]["partial"]

    late.send()
    late.wait()
    lab.cli("capture", "--id", trace.document["lockstep"]["capture"], "--wait")
    wait_until(lambda: annotations(lab.trace("a")) == ["a 0", "late"], "the actions of both ranks")


@pytest.mark.parametrize("cause", ["no collector is known", "no collector runs", "Not a directory"])
def test_a_failed_fetch_is_one_warning(lab, cause):
    group = lab.cgroup()
    lab.agent(cgroup=group)
    env = WITH_PACKAGE | {"LOCKSTEP_JOB": "lost", "RANK": 0}
    if cause == "no collector runs":
        env |= {"LOCKSTEP_DATA": lab.data, "LOCKSTEP_FETCH_TIMEOUT": 0.2}
    elif cause == "Not a directory":
        env |= {"LOCKSTEP_COLLECTOR": lab.collector().url}
    (lab.dir / "file").touch()
    done = lab.run(*MARKED, "rank", "file/below/trace.json", cgroup=group, env=env)
    [warning] = done.stderr.splitlines()
    assert cause in warning
    assert "lockstep trace JOB --capture shared-1-" in warning


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("LOCKSTEP_LIBRARY", "no agent"),
        ("CUDA_INJECTION64_PATH", "no agent"),
        ("LD_LIBRARY_PATH", "no agent"),
        ("UNRELATED", "liblockstep.so was not found"),
    ],
)
def test_calls_are_harmless_with_no_agent_or_no_library(lab, variable, cause):
    library = WITH_PACKAGE["LOCKSTEP_LIBRARY"]
    value = library.parent if variable == "LD_LIBRARY_PATH" else library
    done = lab.run(*MARKED, "without_agent", "t.json", env={"PYTHONPATH": PACKAGE, variable: value})
    seen = result(done)
    libraries = seen.pop("libraries")
    assert seen == {"active": False, "path": str(lab.dir / "t.json"), "threads": 1, "refuses": True}
    assert ("liblockstep.so" in libraries) == (cause == "no agent")
    assert not [name for name in libraries if name.startswith(("libcuda", "libcupti"))]
    [warning] = done.stderr.splitlines()
    assert cause in warning


def test_pip_installs_the_package_with_its_types(lab):
    source = shutil.copytree(PACKAGE, lab.dir / "source")
    offline = ["--no-index", "--no-build-isolation", "--no-compile"]
    lab.run(PYTHON, "-m", "pip", "install", *offline, "--target", "site", source)
    assert (lab.dir / "site/lockstep/py.typed").exists()
    check = (
        "import importlib.metadata as m, lockstep; lockstep.step(); print(m.version('lockstep'))"
    )
    version = lab.run(PYTHON, "-c", check, env={"PYTHONPATH": "site"}).stdout.strip()
    assert version in lab.cli("--version").stdout


def test_a_c_program_uses_the_header(lab):
    program = BUILD / "tests/marks/marked"
    assert lab.run(program).stdout == "none\n"
    capture = run(lab, "c", program).stdout.strip()
    trace = lab.trace("c", capture=capture)
    assert annotations(trace) == [f"ProfilerStep#{n}" for n in range(3)] + ["work"] * 3
    assert trace.document["lockstep"]["metadata"] == {"language": "C"}


def test_nvtx_ranges_become_actions(lab):
    done = run(lab, "nvtx", BUILD / "tests/marks/ranges", options=["--capture"])
    assert list(map(int, done.stdout.split())) == [0, 1, 2, -1, 2, 1, 0, -1, 0, 0, 0, 0]
    names = ["handed over", "outer", "wide é中😀", "ex", "started wide", "[unnamed]"]
    names += ["io:read", "net:send", "io:open"]
    assert action_calls(lab, "nvtx") == dict.fromkeys(names, 1)
    assert annotations(lab.trace("nvtx")) == sorted(names)


def test_run_leaves_the_users_nvtx_tool_alone(lab):
    variable = "NVTX_INJECTION64_PATH"
    assert run(lab, "j", "printenv", variable, env={variable: "/theirs"}).stdout == "/theirs\n"
