"""Perfetto and Holistic Trace Analysis read our traces, and find in them what was recorded."""

import gzip
import json
import random
from contextlib import closing

import pytest

from harness import LIBRARY, Trace
from harness.batches import AWKWARD, START_NS, batch, event, store
from harness.nccl import NcclJob
from harness.paths import recorded_trace
from harness.readers import Perfetto, hta_breakdowns

FORMATS = ["json", "pftrace"]
SLICES = "SELECT category, name, ts, dur FROM slice WHERE category != 'lockstep'"
ARROWS = """SELECT a.name, b.name, extract_arg(a.arg_set_id, '{0}.rank'),
    extract_arg(b.arg_set_id, '{0}.rank')
    FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in"""
ODD_ARGUMENTS = '{"args": {"a": null, "b": [null, {}], "c": true, "d": 1e999, "e": nan, "f": 0.5}}'
PREFIXES = {"json": "args", "pftrace": "debug"}


@pytest.fixture(scope="module")
def perfetto():
    with closing(Perfetto()) as engine:
        yield engine


def load(perfetto, lab, job, suffix):
    path = lab.dir / f"trace.{suffix}"
    lab.cli("trace", job, "-o", path)
    assert perfetto.load(path).problems() == {}, job
    return path


@pytest.fixture(scope="module")
def tangled(module_lab):
    """Slices that overlap, touch and begin together, in no order, over two chunks."""
    dice = random.Random(1)
    events = [
        event(kind, dice.randrange(300), dice.randrange(40), name=f"{kind} {index}", stream=stream)
        for index in range(400)
        for kind, stream in (("kernel", index % 2 * 7), ("operator", 0), ("action", 0))
    ]
    events += [event("kernel", 1000 + at, 500, name="wide", stream=3) for at in range(300)]
    events.append(event("kernel", 5000, 1, "main;a<b>", name=AWKWARD, stream=7))
    events.append(event("operator", 7, 1, name="launcher", rank=-1, pid=99, detail=ODD_ARGUMENTS))
    gauge = event("gauge", 5, name="power_milliwatts", number=70_000)
    chunks = [
        batch("tangled", events[::2], capture="c", last=False),
        batch("tangled", [*events[1::2], gauge], capture="c", chunk=1),
    ]
    store(module_lab, chunks)
    return sorted((one["name"], one["start_ns"], one["duration_ns"]) for one in events)


@pytest.mark.parametrize("suffix", [*FORMATS, "pftrace.gz"])
def test_no_slice_is_lost_or_changed(perfetto, module_lab, tangled, suffix):
    load(perfetto, module_lab, "tangled", suffix)
    base_ns = 0 if suffix == "json" else START_NS
    found = [(name, ts - base_ns, dur) for _, name, ts, dur in perfetto.query(SLICES)]
    if suffix == "json":  # Perfetto shows these escapes as they are written
        found = [(name.replace("\\u001b", "\x1b"), *times) for name, *times in found]
    assert sorted(found) == tangled
    assert perfetto.query(
        "SELECT name, value FROM counter JOIN counter_track ON counter_track.id = track_id"
    ) == [("NVML GPU 0 power_milliwatts value", 70_000)]
    assert perfetto.query("SELECT string_value FROM args WHERE key GLOB '*.stack'") == [
        ("main;a<b>",)
    ]


def test_both_formats_are_the_same_over_http(module_lab, tangled):
    collector = module_lab.collector()
    for folder, source in (("local", []), ("remote", ["--collector", collector.url])):
        for arguments in ([], ["--format", "perfetto"]):
            module_lab.cli(
                "trace", "tangled", *source, *arguments, "--per-rank", "-o", f"{folder}/"
            )
        module_lab.cli("trace", "tangled", *source, "--format", "perfetto", "-o", f"{folder}/all")
    collector.stop()
    local, remote = (
        {path.name: path.read_bytes() for path in (module_lab.dir / folder).iterdir()}
        for folder in ("local", "remote")
    )
    assert sorted(local) == ["all", "tangled_rank0.pftrace", "tangled_rank0.trace.json.gz"]
    assert local == remote


@pytest.fixture(scope="module")
def captured(new_lab):
    """Two ranks under a real agent, with samples, waits, launches, kernels and collectives."""
    lab = new_lab()
    cgroup = lab.cgroup()
    names = ("NCCL_PROFILER_PLUGIN", "CUDA_INJECTION64_PATH")
    job = NcclJob(lab, cgroup, 2, dict.fromkeys(names, LIBRARY) | {"LOCKSTEP_CAPTURE": 1})
    agent = lab.agent("--capture", cgroup=cgroup, job="j", hz=499, log_level="debug")
    job.load(agent)
    job.run("connect(); train(5)")
    job.stop()
    agent.stop()
    lab.ingest()
    return lab


@pytest.mark.parametrize("suffix", FORMATS)
def test_perfetto_reads_a_capture(perfetto, captured, suffix):
    trace = captured.trace("j")
    load(perfetto, captured, "j", suffix)
    assert sorted((category, name, dur) for category, name, _, dur in perfetto.query(SLICES)) == (
        sorted((one["cat"], one["name"], round(one["dur"] * 1000)) for one in trace.select(ph="X"))
    )
    assert {name for (name,) in perfetto.query("SELECT name FROM process")} >= set(
        trace.process_names().values()
    )
    arrows = perfetto.query(ARROWS.format(PREFIXES[suffix]))
    across = [(first, second) for first, second, one, other in arrows if one != other]
    assert len(across) == trace.document["lockstep"]["collectives"]["matched"] > 10
    assert all(first == second for first, second in across)
    assert any(first.startswith("cuLaunch") and "nccl" in second for first, second, *_ in arrows)
    if suffix == "pftrace":
        assert perfetto.query(
            "SELECT int_value FROM args WHERE key = 'debug.lockstep.clocks.uncertainty_ns'"
        ) == [(0,)]


def test_hta_reads_a_capture(captured):
    captured.cli("trace", "j", "--per-rank", "-o", "ranks/")
    ((found,),) = hta_breakdowns(captured, [captured.dir / "ranks"])
    assert found["ranks"] == [0, 1]
    assert len(found["temporal"][0]) == 2
    assert any("nccl" in row for row in found["kernels"][1])


@pytest.fixture(scope="module")
def imported(new_lab):
    """A lab with each recorded set as a job, and the sets."""
    sets = sorted(recorded_trace("param").parent.glob("*/*/"))
    lab = new_lab()
    for folder in sets:
        lab.cli("import", "--job", folder.name, folder)
    return lab, sets


def test_perfetto_reads_every_import(perfetto, imported):
    lab, sets = imported
    for folder in sets:
        events = [one for path in folder.iterdir() for one in Trace.load(path).select(ph="X")]
        durations = sorted(round(one["dur"] * 1000) for one in events if one["dur"] > 0)
        for suffix in FORMATS:
            load(perfetto, lab, folder.name, suffix)
            assert perfetto.query("SELECT count(), sum(dur) FROM slice WHERE dur > 0") == [
                (len(durations), sum(durations))
            ], (folder.name, suffix)


def test_hta_finds_the_same_in_an_export_as_in_the_original(imported):
    lab, sets = imported
    for folder in sets:
        lab.cli("trace", folder.name, "--per-rank", "-o", f"{folder.name}/")
    originals, exports = hta_breakdowns(lab, sets, [lab.dir / folder.name for folder in sets])
    compared = set()
    for folder, original, ours in zip(sets, originals, exports, strict=True):
        for name, value in original.items() if isinstance(original, dict) else ():
            if isinstance(value, list):
                assert ours[name] == value, (folder.name, name)
                compared.add((folder.name, name))
    assert {name for folder, name in compared if folder == "dlrm_8rank"} == set(exports[-1])
    assert sum(name == "temporal" for _, name in compared) >= 10


def test_a_rank_keeps_the_header_of_its_file(imported):
    lab, _ = imported
    original = Trace.load(recorded_trace("HolisticTraceAnalysis/nccl_parser_config/*")).document
    path = lab.cli("trace", "nccl_parser_config", "--per-rank", "-o", "header").stdout.strip()
    ours = json.loads(gzip.decompress((lab.dir / path).read_bytes()))
    for key in ("distributedInfo", "deviceProperties", "baseTimeNanoseconds"):
        assert ours[key] == original[key]
