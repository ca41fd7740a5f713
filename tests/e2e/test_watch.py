"""Captures from files: `lockstep watch` and `lockstep capture --kineto-config`."""

import json
import re
import signal
from contextlib import contextmanager

import pytest

from harness import BUILD, LIBRARY, PATIENCE_S, PYTHON, WORKLOADS, wait_until
from harness.traces import Trace

FINISHED = r"its files are in (.*)"
PATIENT = ["--wait-for-target", "60s"]


class Job:
    """Two ranks that step, under a live agent and collector."""

    def __init__(self, lab):
        self.lab = lab
        self.gate = lab.dir / "gate"
        cgroup = lab.cgroup()
        self.collector = lab.collector(answer_timeout=PATIENCE_S)
        lab.agent(cgroup=cgroup, job="train")
        env = {"LOCKSTEP_LIBRARY": LIBRARY, "WORLD_SIZE": 2}
        argv = [PYTHON, WORKLOADS / "gated_steps.py", self.gate]
        self.ranks = [lab.spawn(*argv, cgroup=cgroup, env=env | {"RANK": n}) for n in range(2)]
        wait_until(self.is_known, "both ranks in a heartbeat")
        # Leaves no doubt that the agent has seen a step of each.
        for rank in range(2):
            lab.cli("capture", "--job", "train", "--rank", rank, "--steps", 1, "--wait", *PATIENT)

    def is_known(self):
        nodes = json.loads(self.collector.get("/api/v1/nodes"))
        return any(len(node["jobs"].get("train", [])) == 2 for node in nodes)

    @contextmanager
    def held(self):
        counts = [rank.stdout.count("held") for rank in self.ranks]
        self.gate.touch()
        try:
            for rank, count in zip(self.ranks, counts, strict=True):
                rank.wait_for(lambda r=rank, c=count: r.stdout.count("held") > c, "holding")
            # A round trip through the agent, after which it has read their last steps.
            self.lab.cli("capture", "--job", "train", "--duration", "1ms", "--wait", expect=None)
            yield
        finally:
            self.gate.unlink()


class Watcher:
    def __init__(self, lab, folder, *arguments):
        self.config = folder / "profiler_config.json"
        self.process = lab.spawn(BUILD / "bin/lockstep", "watch", folder, *arguments, cgroup=None)
        self.process.wait_for_output("each save starts a capture")

    def save(self, **config):
        draft = self.config.with_name("draft")
        draft.write_text(json.dumps(config, indent=1))
        draft.rename(self.config)

    def wait_for(self, pattern, count):
        def matches():
            found = re.findall(pattern + "\n", self.process.stderr)
            return len(found) >= count and found

        return self.process.wait_for(matches, f"{count} of {pattern!r}")

    def stop(self):
        """The lengths of all the captures that it started."""
        return [int(n) for n in re.findall(r"capturing (\d+) step", self.process.stop().stderr)]


@pytest.fixture(scope="module")
def job(module_lab):
    return Job(module_lab)


def steps_by_rank(path):
    steps = {}
    for event in Trace.load(path).select(ph="X"):
        if match := re.fullmatch(r"ProfilerStep#(\d+)", event["name"]):
            steps.setdefault(event["args"]["rank"], set()).add(int(match[1]))
    return steps


def assert_steps(path, count):
    steps = steps_by_rank(path)
    assert len(steps[0]) == count
    assert steps == {0: steps[0], 1: steps[0]}
    return steps[0]


def test_a_save_gives_traces_and_profiles_of_its_steps(job, tmp_path):
    folder = tmp_path / "new" / "conf"
    watcher = Watcher(job.lab, folder, "--data", job.lab.data)
    config = json.loads(watcher.config.read_text())
    config |= {"active": 5, "prof_dir": "out/é x", "analyse": True, "is_rank": False}
    config["activities"] = ["CPU", "NPU"]
    config["experimental_config"] = {
        "profiler_level": "Level1",
        "export_type": ["text", "collapsed"],
    }
    watcher.save(**config)
    [name] = watcher.wait_for(FINISHED, 1)
    assert watcher.stop() == [5]

    [output] = (folder / "out/é x").iterdir()
    assert str(output) == name
    steps = assert_steps(output / "trace.json.gz", 5)
    for rank in range(2):
        assert steps_by_rank(output / f"ranks/train_rank{rank}.trace.json.gz") == {rank: steps}
    text = (output / "profile.txt").read_text()
    assert "one_step" in text and f"capture {output.name}" in text
    assert "one_step" in (output / "profile.collapsed").read_text()
    assert f"from capture {output.name}" in (output / "report.txt").read_text()
    report = json.loads((output / "report.json").read_text())
    assert [item["step"] for item in report["steps"]["items"]] == sorted(steps)
    assert (output / "profile_offcpu.txt").exists() and not (output / "profile_gpu.txt").exists()
    assert re.search(r'json:4: the activity "NPU"', watcher.process.stderr)
    assert re.search(r'json:\d+: the key "is_rank"', watcher.process.stderr)


def test_bad_files_change_nothing_and_saves_queue_behind_a_capture(job, tmp_path):
    watcher = Watcher(job.lab, tmp_path, "--job", "train", "--collector", job.collector.url)
    with job.held():
        watcher.save(active=2)
        watcher.process.wait_for_output("capturing 2 steps")
        watcher.save(active=7)
        watcher.process.wait_for_output("this save will start when")
        watcher.save(active=3)
        watcher.process.wait_for_output("instead of the save before it")
        watcher.config.write_text('{\n"active": 9,\n"prof')
        watcher.process.wait_for_output(r"json:3: the file ends too early")
        watcher.save(prof_dir="x", active="many")
        watcher.process.wait_for_output(r'json:3: "active" takes .* not "many"')
    first, second = watcher.wait_for(FINISHED, 2)
    assert watcher.stop() == [2, 3]
    assert max(assert_steps(f"{first}/trace.json.gz", 2)) < min(
        assert_steps(f"{second}/trace.json.gz", 3)
    )


def test_config_map_swaps_and_writes_in_place(job, tmp_path):
    mount, output = tmp_path / "mount", tmp_path / "traces"

    def publish(generation, active):
        (mount / generation).mkdir(parents=True)
        text = json.dumps({"active": active, "prof_dir": str(output)})
        (mount / generation / "profiler_config.json").write_text(text)
        (mount / "..data_tmp").symlink_to(generation)
        (mount / "..data_tmp").rename(mount / "..data")

    publish("..1", 4)
    (mount / "profiler_config.json").symlink_to("..data/profiler_config.json")
    watcher = Watcher(job.lab, mount, "--job", "train", "--data", job.lab.data)
    publish("..2", 1)
    watcher.wait_for(FINISHED, 1)
    publish("..3", 1)
    watcher.process.wait_for_output("that starts nothing")
    watcher.config.write_text(watcher.config.read_text(), encoding="utf-16")
    watcher.wait_for(FINISHED, 2)
    assert watcher.stop() == [1, 1]
    assert len(list(output.glob("*/trace.json.gz"))) == 2


def test_the_watcher_outlives_failures(job, tmp_path):
    watcher = Watcher(job.lab, tmp_path, "--job", "absent", "--data", job.lab.data)
    watcher.save(prof_dir="profiler_config.json/x")
    watcher.process.wait_for_output("cannot create .*Not a directory")
    watcher.save(prof_dir="out")
    watcher.process.wait_for_output("recorded nothing; save the file")
    assert not list((tmp_path / "out").iterdir())
    watcher.process.signal(signal.SIGINT)
    watcher.process.wait()


def test_a_kineto_file_counts_steps_and_names_the_output(job, tmp_path):
    config, trace = tmp_path / "kineto.conf", tmp_path / "trace.json"
    config.write_text(
        "ACTIVITIES_ITERATIONS=2\nPROFILE_START_ITERATION_ROUNDUP=5\nVERBOSE_LOG_LEVEL=1\n"
        f"ACTIVITIES_LOG_FILE={trace}\n"
    )
    done = job.lab.cli("capture", "--job", "train", "--kineto-config", config, "--json")
    assert "kineto.conf:3: the key VERBOSE_LOG_LEVEL" in done.stderr
    assert min(assert_steps(trace, 2)) % 5 == 0
    assert str(tmp_path) not in json.dumps(json.loads(done.stdout)["request"])


def test_a_kineto_file_falls_back_to_its_duration(lab):
    cgroup = lab.cgroup()
    lab.spawn("sh", "-c", "while :; do :; done", cgroup=cgroup)
    collector = lab.collector(answer_timeout=PATIENCE_S)
    lab.agent(cgroup=cgroup, job="plain")
    wait_until(lambda: b'"plain"' in collector.get("/api/v1/nodes"), "the job in a heartbeat")
    (lab.dir / "k").write_text(
        "ACTIVITIES_ITERATIONS=2\nPROFILE_START_ITERATION=0\nACTIVITIES_WARMUP_PERIOD_SECS=0\n"
    )
    done = lab.cli(
        "capture", "--job", "plain", "--kineto-config", "k", "--json", "--wait", "--id", "x"
    )
    capture = json.loads(done.stdout)
    assert (capture["id"], capture["state"]) == ("x-timed", "done")
    assert capture["request"]["duration"] == "500ms"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dry_runs_read_windows_files_and_send_nothing(lab, encoding):
    def write(name, text):
        (lab.dir / name).write_text(text, encoding=encoding, newline="\r\n")

    write("profiler_config.json", '{\n"active": 3\n}\n')
    request = json.loads(lab.cli("watch", ".", "--job", "j", "--dry-run").stdout)
    assert (request["job"], request["steps"]) == ("j", 3)
    write("k", "ACTIVITIES_DURATION_SECS=3\nPROFILE_WITH_STACK=true\n")
    arguments = ["capture", "--kineto-config", "k", "--warmup", "1s", "--dry-run"]
    request = json.loads(lab.cli(*arguments).stdout)
    assert (request["duration"], request["warmup"], request["with_stack"]) == ("3000ms", "1s", True)
    write("k", "# one\nACTIVITIES_DURATION_SECS=soon\n")
    assert "k:2: ACTIVITIES_DURATION_SECS takes" in lab.cli(*arguments, expect=2).stderr
    assert not lab.data.exists()


def test_kafka_settings_keep_quotes_and_comments_but_say_so(lab):
    text = 'client.id="secret"\nsasl.password=secret # mine\nnonsense=1\n'
    (lab.dir / "kafka.conf").write_text(text, encoding="utf-16", newline="\r\n")
    argv = ["--data", lab.data, "--listen", "127.0.0.1:0", "--kafka-config", "kafka.conf"]
    # The third line stops it before it connects.
    done = lab.run(BUILD / "bin/lockstep-collector", *argv, "--brokers", "127.0.0.1:0", expect=None)
    assert done.returncode != 0
    assert "kafka.conf:1: the value of client.id includes its quotes" in done.stderr
    assert "kafka.conf:2: the value of sasl.password includes a '#'" in done.stderr
    assert "kafka.conf:3: there is no setting named nonsense" in done.stderr
    assert "secret" not in done.stderr
