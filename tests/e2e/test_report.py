"""`lockstep report` on imports, on a capture and on always-on data."""

import json

import pytest

from harness import PYTHON, ROOT, WORKLOADS, recorded_trace, wait_until
from harness.batches import MS, START_NS, batch, event, store, total

STEP_US = 10_000


def report(lab, job, *arguments):
    return json.loads(lab.cli("report", job, "--json", *arguments).stdout)


def found(result, kind):
    return [finding for finding in result["findings"] if finding["kind"] == kind]


class Rank:
    """Writes one rank's file. Times are microseconds."""

    def __init__(self, rank, size):
        self.info, self.events = {"rank": rank, "world_size": size}, []

    def host(self, name, start, length, cat="cpu_op", **args):
        event = {"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": 9, "args": args}
        self.events.append(event | {"ts": 10**9 + start, "dur": length})

    def python(self, name, start, length):
        self.host(name, start, length, "python_function")

    def device(self, name, start, length, launched=None, cat="kernel", stream=7, **args):
        args |= {"correlation": len(self.events) + 1, "stream": stream}
        launched = start - 10 if launched is None else launched
        self.host("cudaLaunchKernel", launched, 5, "cuda_runtime", correlation=args["correlation"])
        self.host(name, start, length, cat, **args)
        self.events[-1] |= {"pid": 0, "tid": stream}

    def all_reduce(self, start, end, group="0", size=4):
        args = {"Collective name": "allreduce", "In msg nelems": 250_000, "dtype": "Float"}
        args |= {"Process Group Name": group, "Group size": size}
        self.device("ncclDevKernel_AllReduce", start, end - start, stream=20, **args)


def imported(lab, ranks):
    for index, rank in enumerate(ranks):
        trace = {"distributedInfo": rank.info, "traceEvents": rank.events}
        (lab.dir / f"{index}.json").write_text(json.dumps(trace))
    lab.cli("import", "--job", "j", *sorted(lab.dir.glob("[0-9]*.json")))
    return report(lab, "j")


def job(steps=range(5), host=lambda rank, step: 0, gpu=lambda rank, step: 0):
    """Four ranks reduce in pairs, and then across the pairs. The functions give delays."""
    ranks = [Rank(rank, 4) for rank in range(4)]
    now = steps[0] * 10 * STEP_US
    for step in steps:
        ready = []
        for number, rank in enumerate(ranks):
            start = now + 120 + host(number, step)
            rank.python("data.py(7): tokenize", now, 100 + host(number, step))
            rank.device("gemm", start, STEP_US + gpu(number, step))
            ready.append(start + STEP_US + gpu(number, step))
        paired = [max(ready[number], ready[number ^ 1]) + 100 for number in range(4)]
        end = max(paired) + 100
        for number, rank in enumerate(ranks):
            rank.all_reduce(ready[number], paired[number], f"pair{number // 2}", 2)
            rank.all_reduce(paired[number], end, f"across{number % 2}", 2)
            rank.host(f"ProfilerStep#{step}", now, end - now, "user_annotation")
        now = end
    return ranks


def test_the_device_s_time_adds_up(lab):
    rank = Rank(0, 1)
    rank.python("train.py(3): main", 0, 2000)
    rank.python("model.py(12): forward", 0, 30)
    rank.python("torch/nn/linear.py(99): forward", 1, 25)
    rank.host("aten::mm", 2, 20)
    rank.device("gemm", 100, 200, launched=5)
    rank.all_reduce(250, 400)
    rank.device("Memcpy HtoD", 450, 50, launched=100, cat="gpu_memcpy")
    rank.host("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 480, 320)
    rank.host("aten::stack", 600, 50)
    rank.device("relu", 1000, 100, launched=900)
    result = imported(lab, [rank])
    (only,) = result["ranks"]
    assert only["gpu"] == {
        "kernels": 3,
        "span_us": 1000,
        "busy_us": 450,
        "idle_us": 550,
        "untraced_us": 0,
        "compute_us": 300,
        "communication_us": 150,
        "overlap_us": 50,
        "copy_us": 50,
    }
    idle = {cause["cause"]: cause["us"] for cause in only["idle"]}
    assert idle == {"data_loader": 300, "host_work": 105, "queued": 145}
    (stack,) = result["idle"][0]["stacks"]
    assert stack["frames"][0] == "main (train.py:3)" and "DataLoader" in stack["frames"][1]
    assert only["launch_delay"] == {"count": 3, "median_us": 90, "p99_us": 95, "max_us": 95}
    assert result["kernels"][0]["launched_from"][0]["text"] == "aten::mm in forward (model.py:12)"
    (collective,) = result["collectives"]
    assert (collective["algorithm_gb_s"], collective["bus_gb_s"]) == (6.667, 10)


def test_a_slow_function_is_named_and_the_rank_that_waited_for_it_is_not(lab):
    result = imported(lab, job(host=lambda rank, _: 1100 * (rank == 2)))
    (finding,) = result["findings"]
    assert (finding["ranks"], finding["cause"]) == ([2], "python_function")
    assert (finding["where"]["function"], finding["where"]["line"]) == ("tokenize", 7)
    last = {c["communicator"]: c["last"] for c in result["collectives"]}
    assert last["pair1"] == [{"rank": 2, "count": 5}]
    assert last["across1"] == [{"rank": 3, "count": 5}]
    assert "Rank 2 holds the others up in tokenize (data.py:7)" in lab.cli("report", "j").stdout


def test_a_slow_gpu_is_named(lab):
    (finding,) = imported(lab, job(gpu=lambda rank, _: 1000 * (rank == 1)))["findings"]
    assert (finding["ranks"], finding["cause"]) == ([1], "slow_gpu")
    assert finding["where"]["kernel"] == "gemm"


@pytest.mark.parametrize(
    "delay",
    [
        lambda rank, step: 2000 * (rank == step % 4),
        lambda rank, step: 9000 * (rank == 1 and step == 2),
        lambda rank, _: 100 * (rank == 1),
    ],
    ids=["by turns", "once", "a little"],
)
def test_nobody_is_blamed_without_persistence_and_effect(lab, delay):
    result = imported(lab, job(gpu=delay))
    assert result["findings"] == [] and result["verdict"]["state"] == "healthy"


def test_one_step_is_too_little(lab):
    result = imported(lab, job(steps=range(1), gpu=lambda rank, _: 5000 * (rank == 1)))
    assert result["findings"] == [] and result["verdict"]["state"] == "too_little_evidence"
    assert "One step is too little" in lab.cli("report", "j").stdout


def test_the_cycles_of_a_schedule_add_up(lab):
    cycles = range(2), range(10, 12)
    ranks = [rank for steps in cycles for rank in job(steps, gpu=lambda r, _: 1000 * (r == 3))]
    result = imported(lab, ranks)
    assert [finding["ranks"] for finding in result["findings"]] == [[3]]
    assert [rank["steps"]["count"] for rank in result["ranks"]] == [4] * 4


def test_a_short_operator_is_not_all_of_the_main_thread(lab):
    rank = Rank(0, 1)
    rank.host("ProfilerStep#1", 0, STEP_US, "user_annotation")
    rank.host("aten::empty", 10, STEP_US // 100)
    (place,) = imported(lab, [rank])["host"]
    assert (place["text"], place["percent"]) == ("aten::empty", 1)


def test_processes_without_ranks_are_not_called_ranks_and_an_import_is_not_hidden(lab):
    samples = [event("sample", 0, MS, "main", rank=-1, pid=pid) for pid in (100, 101)]
    store(lab, [batch("j", samples, capture="run")])
    text = lab.cli("report", "j").stdout
    assert "; 2 processes;" in text and "one process" not in text
    assert any("--capture import" in note for note in imported(lab, job())["notes"])


def test_wrong_selections_are_explained(lab):
    imported(lab, job())
    assert "no timeline 'x'" in lab.cli("report", "j", "--capture", "x", expect=1).stderr
    assert "no always-on data" in lab.cli("report", "j", "--always-on", expect=1).stderr
    assert "not both" in lab.cli("report", "j", "--capture=import", "--to=now", expect=2).stderr


def test_a_report_on_part_of_a_job_says_which_part_and_what_is_missing(lab):
    windows = [
        batch(
            "j",
            [total("sample", "main", 1)],
            start_ns=START_NS + i * 600_000 * MS,
            sequence=2 * i + 1,
        )
        for i in range(13)
    ]
    store(lab, windows)
    assert "this covers only 3010.000 s of the job's 7210.000 s, from 2" in " ".join(
        report(lab, "j")["notes"]
    )
    whole = report(lab, "j", "--from", START_NS // 10**9)
    assert whole["end_ns"] - whole["start_ns"] == 7_210_000 * MS
    assert not any("covers only" in note for note in whole["notes"])
    assert "there are 7 more such gaps, which --json lists" in whole["notes"]


def test_an_estimate_of_device_time_stays_within_the_time_observed(lab):
    """A window that meets one long kernel scales it to more time than there was."""
    items = [
        total("gpu_window", "", 5, seen_ns=200 * MS, duration_ns=10_000 * MS),
        total("kernel", "main", 1, name="ncclDevKernel_AllReduce", duration_ns=15_000 * MS),
    ]
    (rank,) = report(store(lab, [batch("j", items)]), "j")["ranks"]
    assert rank["gpu"]["communication_us"] == rank["gpu"]["span_us"] == 10**7


def test_a_stopped_rank_is_noted(lab):
    cgroup = lab.cgroup()
    rank = lab.spawn("cat", cgroup=cgroup, env={"RANK": 0, "WORLD_SIZE": 1})
    lab.collector()
    with rank.paused():
        lab.agent(cgroup=cgroup, job="j", window="200ms")
        wait_until(lambda: "stopped a rank" in lab.cli("report", "j", expect=None).stdout, "a note")


def test_only_the_resnet_without_workers_is_starved(lab):
    for workers in "04":
        lab.cli("import", "--job", workers, recorded_trace(f"*/resnet50_num_workers_{workers}"))
    (finding,) = report(lab, "0")["findings"]
    assert (finding["kind"], finding["cause"]) == ("gpu_idle", "data_loader")
    assert finding["where"]["file"] == "resnet50_profiler_api.py"
    assert "starved by the data loader" in lab.cli("report", "0").stdout
    assert report(lab, "4")["findings"] == []


def test_a_recorded_step_shows_who_came_last_and_blames_nobody(lab):
    lab.cli("import", "--job", "j", recorded_trace("*/dlrm_8rank"))
    result = report(lab, "j")
    assert not found(result, "straggler") and "One step" in result["verdict"]["reason"]
    assert {c["operation"]: c["matched"] for c in result["collectives"]} == {
        "AlltoAll": 5,
        "AllReduce": 3,
    }
    assert result["collectives"][0]["last"][0] == {"rank": 7, "count": 4}


def test_the_files_of_the_real_profiler_name_a_slow_function(lab):
    lab.run(PYTHON, WORKLOADS / "profiled_ddp.py", lab.dir, env={"GLOO_SOCKET_IFNAME": "lo"})
    lab.cli("import", "--job", "j", lab.dir / "traces")
    result = report(lab, "j")
    assert [(rank["rank"], rank["steps"]["count"]) for rank in result["ranks"]] == [(0, 5), (1, 5)]
    (finding,) = found(result, "straggler")
    assert finding["ranks"] == [1] and finding["where"]["function"] == "tokenize_slowly"


@pytest.fixture(scope="module")
def live(module_lab):
    module_lab.require_bpf()
    demo = (PYTHON, ROOT / "tests/simgpu/demo_job.py", "--ranks=2", "--steps=60", "--slow-rank=1")
    module_lab.cli("run", "--job", "live", "--capture", "--", *demo)
    return module_lab


def test_a_capture_explains_all_of_its_idle_time(live):
    result = report(live, "live")
    assert result["source"] == "capture" and [r["rank"] for r in result["ranks"]] == [0, 1]
    events = json.loads(live.cli("trace", "live", "-o", "-").stdout)["traceEvents"]
    kernels = sum(event.get("cat") == "kernel" for event in events)
    assert sum(rank["gpu"]["kernels"] for rank in result["ranks"]) == kernels > 0
    for rank in result["ranks"]:
        explained = sum(cause["us"] for cause in rank["idle"])
        assert explained == pytest.approx(rank["gpu"]["idle_us"], abs=0.1)
    lines = {place["function"] for k in result["kernels"] for place in k["launched_from"]}
    assert lines and result["collectives"][0]["matched"] > 0


def test_always_on_data_says_what_it_is(live):
    result = report(live, "live", "--always-on")
    assert result["source"] == "always_on" and result["idle"] == []
    assert {0, 1} <= {rank["rank"] for rank in result["ranks"]}
    assert all(rank["gpu"]["overlap_us"] is None for rank in result["ranks"])
    assert "from always-on data" in live.cli("report", "live", "--always-on").stdout
