"""`lockstep import`, checked against an independent reading of the files."""

import contextlib
import gzip
import json
import os
import pty
import subprocess
from decimal import Decimal

import pytest

from harness import BIN, PATIENCE_S, recorded_trace

KERNELS = {"kernel", "Kernel"}
DEVICE_WORK = KERNELS | {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"}


def report(lab, job):
    return json.loads(lab.cli("report", job, "--json").stdout, parse_float=Decimal)


def expected_gpu(text):
    trace = json.loads(text, parse_float=Decimal)
    events = trace if isinstance(trace, list) else trace["traceEvents"]
    work = [e for e in events if e.get("ph") == "X" and e.get("cat") in DEVICE_WORK]
    spans = sorted((e["ts"], e["ts"] + e["dur"]) for e in work)
    busy, until = 0, spans[0][0] if spans else 0
    for start, end in spans:
        busy += max(end - max(start, until), 0)
        until = max(until, end)
    kernels = sum(e["cat"] in KERNELS for e in work)
    return {"kernels": kernels, "span_us": until - spans[0][0] if spans else 0, "busy_us": busy}


def actual_gpu(lab, job):
    keys = ("kernels", "span_us", "busy_us")
    return {r["rank"]: {key: r["gpu"][key] for key in keys} for r in report(lab, job)["ranks"]}


def small_trace(rank=None, *, pid=10, start=1712195495505582, kernels=3, name="gemm", **top):
    """Its times have more digits than a double holds."""
    events = []
    for i in range(kernels):
        at = start + 100 * i
        launch = {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": pid, "tid": pid}
        kernel = {"cat": "kernel", "name": name, "pid": 0, "tid": 7}
        operator = {"cat": "cpu_op", "name": "aten::mm", "pid": pid, "tid": pid}
        events += [
            operator | {"ph": "X", "ts": at, "dur": 9},
            launch | {"ph": "X", "ts": at + 1, "dur": 5, "args": {"correlation": i + 1}},
            kernel
            | {"ph": "X", "ts": f"@{at + 10}.00{i + 1}@", "dur": f"@20.01{i}@"}
            | {"args": {"correlation": i + 1, "stream": 7, "device": 0}},
        ]
    info = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": 4}}
    text = json.dumps({"traceEvents": events} | info | top, indent=1, ensure_ascii=False)
    return text.replace('"@', "").replace('@"', "")


def write(lab, name, content):
    path = lab.dir / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_every_recording_has_exact_counts_and_times(lab):
    root = recorded_trace("README.md").parent
    folders = sorted({path.parent for path in root.glob("*/*/*.json.gz")})
    assert len(folders) >= 15
    for folder in folders:
        lab.cli("import", "--job", folder.name, folder)
        files = sorted(folder.glob("*.json.gz"))
        expected = [expected_gpu(gzip.decompress(path.read_bytes())) for path in files]
        assert list(actual_gpu(lab, folder.name).values()) == expected, folder.name
    assert not any(job["losses"] for job in lab.jobs())


FORMS = {
    "plain.json": lambda text: text.encode(),
    "gzip in disguise.json": lambda text: gzip.compress(text.encode()),
    "plain in disguise.gz": lambda text: text.encode(),
    "two members.gz": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:99], text[99:])
    ),
    "windows.json": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "bare.json": lambda text: text[text.index("[") : text.rindex("]") + 1].encode(),
    "old.json": lambda text: (
        text.replace('"kernel"', '"Kernel"')
        .replace('"cuda_runtime"', '"Runtime"')
        .replace('"tid": 7', '"tid": "stream 7"')
        .replace('"tid": 10', '"tid": "10"')
        .encode()
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_exact_to_the_nanosecond(lab, name):
    lab.cli("import", "--job", "j", write(lab, name, FORMS[name](small_trace())))
    assert actual_gpu(lab, "j") == {0: expected_gpu(small_trace())}
    assert "aten::mm;gemm 60" in lab.cli("profile", "j", "--type=gpu", "--format=collapsed").stdout


def test_a_base_that_follows_the_events_counts(lab):
    text = small_trace(start=5, baseTimeNanoseconds=1700000000000000001)
    lab.cli("import", "--job", "j", write(lab, "a.json", text))
    assert lab.jobs()[0]["start_ns"] == 1700000000000005001


def test_missing_and_repeated_ranks(lab):
    write(lab, "run/a.json", small_trace(pid=11))
    write(lab, "run/b.json", small_trace(0, pid=12))
    write(lab, "run/c.json", small_trace(0, pid=13, kernels=5))
    write(lab, "run/later/b.json", small_trace(0, pid=12, start=1712195499000000))
    write(lab, "run/rank-3.json", small_trace(pid=14, kernels=2))
    write(lab, "run/config.json", '{"lr": 0.1}')
    write(lab, "run/notes.txt", "no trace")
    done = lab.cli("import", "--job", "j", lab.dir / "run")
    assert "c.json claims rank 0" in done.stderr and "config.json" in done.stderr
    kernels = {rank: gpu["kernels"] for rank, gpu in actual_gpu(lab, "j").items()}
    assert kernels == {0: 6, 1: 3, 3: 2, 4: 5}
    gpu = report(lab, "j")["ranks"][0]["gpu"]
    assert gpu["untraced_us"] > 3_000_000 and gpu["idle_us"] < 400


def test_names_tell_apart_ranks_that_share_a_pid(lab):
    for cycle, rank in enumerate((0, 1, 1, 0, 1)):
        write(lab, f"run/rank{rank}.{cycle}.json", small_trace(start=10**15 + 10**6 * cycle))
    lab.cli("import", "--job", "j", lab.dir / "run")
    assert {rank: gpu["kernels"] for rank, gpu in actual_gpu(lab, "j").items()} == {0: 6, 1: 9}


def test_a_folder_s_other_json_is_skipped_and_a_damaged_trace_is_not(lab):
    write(lab, "run/a.json", small_trace(0))
    write(lab, "run/ids.json", "[1, [2], 3]")
    write(lab, "run/history.json", '[{"loss": 2}, {"loss": 1}]')
    write(lab, "run/metrics.jsonl", '{"loss": 2}\n{"loss": 1}\n')
    assert lab.cli("import", "--job", "j", lab.dir / "run").stderr.count("skipped") == 3
    for text, position in (
        ('[{"ts": 1}, {"ph": "X", "ts": 1, "dur": 1}]', "(byte 1)"),
        ('[{"ts": 1}, {"p', "(byte 1)"),
        ('{"schemaVersion": 1, "dev', "(byte 25)"),
    ):
        write(lab, "run/b.json", text)
        assert position in lab.cli("import", "--job", "k", lab.dir / "run", expect=1).stderr


def test_a_second_import_adds_only_what_is_new(lab):
    first = write(lab, "a.json", small_trace(0))
    lab.cli("import", "--job", "j", first, first)
    again = write(lab, "a.json.gz", gzip.compress(first.read_bytes()))
    done = lab.cli("import", "--job", "j", again, write(lab, "b.json", small_trace(1)))
    assert "Imported 1 file" in done.stdout and "Skipped 1 file" in done.stdout
    assert actual_gpu(lab, "j") == dict.fromkeys((0, 1), expected_gpu(small_trace()))
    lab.cli("import", "--job", "other", first)
    assert list(actual_gpu(lab, "other")) == [0]


BAD = {
    "cut": (small_trace(1)[:700], "(byte 700): the file is cut short"),
    "cut gzip": (gzip.compress(small_trace(1).encode())[:-9], "the gzip data is cut short"),
    "checksum": (gzip.compress(b"[]")[:-8] + bytes(8), "the gzip data is damaged"),
    "syntax": ('[\n{"ph": "X",\n "ts" 5}]', "line 3, column 7 (byte 20): expected ':'"),
    "time": ('[{"ph": "X", "ts": 1e40, "dur": 1}]', '"ts" is 1e40'),
    "deep": ('[{"args": ' + "[" * 10**5, "nested deeper than the limit of 256"),
    "long": (gzip.compress(b'[{"name": "' + b"x" * (33 << 20), 1), "over the limit of 32 MiB"),
    "empty": ("", "the file is empty"),
    "no events": ('{"traceEvents": []}', "it has no events"),
    "no trace": ('{"lr": 0.1}', "it is not a profiler's trace"),
    "trailing": (small_trace(1) + "x", "expected the end of the file"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_and_changes_nothing(lab, name):
    content, message = BAD[name]
    lab.cli("import", "--job", "j", write(lab, "first.json", small_trace(0)))
    before = lab.jobs(), report(lab, "j")
    good, bad = write(lab, "good.json", small_trace(2)), write(lab, "bad.json", content)
    done = lab.cli("import", "--job", "j", good, bad, expect=1)
    assert str(bad) in done.stderr and message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert (lab.jobs(), report(lab, "j")) == before
    assert not list(lab.data.glob(".import*"))


def test_a_full_disk_is_named_as_the_cause(lab):
    lab.cli("import", "--job", "j", write(lab, "a.json", small_trace(0, kernels=100)))
    assert "No space left" in lab.cli("trace", "j", "-o", "/dev/full", expect=1).stderr


def test_wrong_usage(lab):
    assert "--job" in lab.cli("import", "a.json", expect=2).stderr
    assert "absent.json" in lab.cli("import", "--job", "j", "absent.json", expect=1).stderr
    (lab.dir / "hollow").mkdir()
    assert "holds no" in lab.cli("import", "--job", "j", lab.dir / "hollow", expect=1).stderr


def test_events_without_a_time_are_counted(lab):
    text = small_trace().replace('"dur": 20.011', '"dur": -1')
    assert "1 events have no" in lab.cli("import", "--job", "j", write(lab, "a", text)).stderr
    (loss,) = report(lab, "j")["losses"]
    assert (loss["name"], loss["count"]) == ("import_events_untimed", 1)
    for command in (["profile", "j"], ["diff", "j", "j"]):
        result = lab.cli(*command, "--type", "gpu", "--format", "collapsed")
        assert result.stderr.count("import_events_untimed") == 1


def test_names_stay_text(lab):
    name, job = 'a"b\\c\n;<é>\x1b[31m😀', "j ';<é>"
    lab.cli("import", "--job", job, write(lab, "a.json", small_trace(name=name)))
    assert report(lab, job)["kernels"][0]["name"] == name
    assert "\x1b" not in lab.cli("report", job).stdout


def test_a_running_collector_serves_the_import(lab):
    collector = lab.collector()
    lab.cli("import", "--job", "j", write(lab, "a.json", small_trace(0)))
    served = json.loads(collector.get("/api/v1/report", job="j"), parse_float=Decimal)
    assert served == report(lab, "j") and served["ranks"][0]["gpu"]["kernels"] == 3


def test_a_terminal_shows_progress(lab):
    """The input flows until the line appears, however long that takes."""
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    argv = [BIN / "lockstep", "import", "--data", lab.data, "--job", "j", "-"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=terminal, env=env) as process:
        shown = b""
        for _ in range(50_000):
            process.stdin.write(b" " * (1 << 20))
            with contextlib.suppress(BlockingIOError):
                shown += os.read(screen, 4096)
            if b" MB" in shown:
                break
        process.communicate(small_trace(0).encode(), timeout=PATIENCE_S)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0 and b"importing: " in shown
