"""`lockstep profile` and `diff` on known totals, read back by the tools that each format is for."""

import io
import json
import pstats
import re
import shutil
from xml.etree import ElementTree

import pytest

from harness.batches import AWKWARD, MS, START_NS, batch, event, store, total

SVG = "{http://www.w3.org/2000/svg}"
STEP = "main;step (/src/train.py:12)"
LOAD = "main;step (/src/train.py:14);load (/src/data.py:31)"
FIB = "main;fib (/src/f.py:3);fib (/src/f.py:4);fib (/src/f.py:4)"
SECOND_WINDOW_S = START_NS // 10**9 + 10


@pytest.fixture(scope="module")
def stored(module_lab):
    rank0 = [
        total("sample", f"{STEP};gemm_[s];unk_libmkl.so@0x10;unk_libmkl.so@0x2f", 600),
        total("sample", f"{LOAD};read;vfs_read_[k]", 200, action="load"),
        total("sample", "[truncated];spin", 50, pid=101, thread="pt_data_worker", helper=True),
        total("blocked", f"{LOAD};schedule_[k]", 3, duration_ns=1500 * MS),
        total("runnable", f"{LOAD};schedule_[k]", 3, duration_ns=250 * MS),
        total("launch", f"{STEP};cuLaunchKernel", 4, name="cuLaunchKernel", weight=400),
        total("launch", STEP, 1, name="cuGraphLaunch", weight=100),
        total("kernel", STEP, 4, name="sgemm<1>", weight=400, duration_ns=80 * MS),
        total("copy", "", 1, name="Memcpy HtoD (Pinned -> Device)", duration_ns=5 * MS),
        total("gpu_window", "", 5, seen_ns=100 * MS, duration_ns=10_000 * MS),
        total("action", "", 7, name="load", duration_ns=3500 * MS),
        total("action", "", 2, name="idle", duration_ns=2 * MS),
    ]
    rank1 = [
        total("sample", f"{STEP};gemm_[s];unk_libmkl.so@0x10;unk_libmkl.so@0x2f", 100, rank=1),
        total("sample", f"{LOAD};read;vfs_read_[k]", 700, rank=1),
    ]
    name = AWKWARD.replace(";", "\\;")
    awkward = [
        total("sample", f"{name};{name} ({name}.py:1)", 5, thread=AWKWARD, action=AWKWARD),
        total("action", "", 1, name=AWKWARD),
    ]
    losses = {"samples_dropped": 3, "launches_dropped": None}
    tiny = [total("kernel", f"f{i}", 1, name="k", duration_ns=400) for i in range(100)]
    return store(
        module_lab,
        [
            batch("job", rank0, losses=losses),
            batch("job", rank1, node="node1"),
            batch("job", [total("sample", FIB, 150)], start_ns=SECOND_WINDOW_S * 10**9),
            batch(AWKWARD, awkward, node=AWKWARD),
            batch("tiny", tiny, node="node2"),
        ],
    )


def lines(lab, *arguments):
    return lab.cli("profile", "job", "--format", "collapsed", *arguments).stdout.splitlines()


def saved(lab, name, *arguments, job="job"):
    lab.cli("profile", job, "-o", lab.dir / name, *arguments)
    return lab.dir / name


def table(text, title):
    """The rows of the table whose heading ends in `title`, split into cells."""
    (block,) = [b for b in text.split("\n\n") if b.split("\n")[0].endswith(title)]
    rows = [row for row in block.splitlines()[1:] if not row.startswith("(")]
    return [re.split(r"(?<=%) +|\s{2,}", row.strip()) for row in rows]


def test_collapsed_merges_ranks_and_windows(stored):
    assert lines(stored) == [
        "pt_data_worker;[truncated];spin 50",
        "python;main;fib (f.py:3);fib (f.py:4);fib (f.py:4) 150",
        "python;main;step (train.py:12);gemm_[s];unk_libmkl.so@0x10;unk_libmkl.so@0x2f 700",
        "python;main;step (train.py:14);load (data.py:31);read;vfs_read_[k] 900",
    ]


def test_each_type_has_its_unit_and_leaf(stored):
    waiting = "python;main;step (train.py:14);load (data.py:31);schedule_[k]"
    assert lines(stored, "--type", "offcpu") == [
        f"{waiting} 1500000",
        f"{waiting};[runnable] 250000",
    ]
    assert lines(stored, "--type", "launch") == [
        "python;main;step (train.py:12);cuGraphLaunch 100",
        "python;main;step (train.py:12);cuLaunchKernel 400",
    ]
    assert lines(stored, "--type", "gpu", "--python-only") == [
        "python;Memcpy HtoD (Pinned -> Device) 5000",
        "python;step (train.py:12);sgemm<1> 80000",
    ]


def test_rounding_keeps_the_total(stored):
    assert stored.profile("tiny", type="gpu").total == 40


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({"rank": 0}, 1000),
        ({"node": "node1"}, 800),
        ({"action": "load"}, 200),
        ({"action": "idle"}, 0),
        ({"from": SECOND_WINDOW_S}, 150),
        ({"to": SECOND_WINDOW_S}, 1650),
    ],
)
def test_filters(stored, options, samples):
    assert stored.profile("job", **options).total == samples


def test_views_keep_the_total(stored):
    assert stored.profile("job", "--python-only").total == 1800
    grouped = "python;main;step (train.py:12);gemm_[s];unk_libmkl.so 700"
    assert grouped in lines(stored, "--group-unnamed")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["profile", "job", "--rank", "9"], 1, "no rank 9"),
        (["profile", "job", "--node", "x"], 1, "did not run on node 'x'"),
        (["profile", "job", "--action", "x"], 1, "no action 'x'"),
        (["profile", "job", "--limit", "1.5"], 2, "--limit takes"),
        (["profile", "job", "--from", "now", "--to", "-5m"], 2, "earlier than"),
        (["diff", "job"], 2, "nothing to compare"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(stored, arguments, status, message):
    path = stored.dir / "kept.txt"
    path.write_text("old")
    assert message in stored.cli(*arguments, "-o", path, expect=status).stderr
    assert path.read_text() == "old"


def test_text(stored):
    text = stored.cli("profile", "job").stdout
    assert "1800 samples" in text
    assert "Loss: 3 CPU samples were dropped" in text
    assert "Loss: an unknown number of launches" in text
    assert [(row[0], row[2], row[-1]) for row in table(text, "NODE")] == [
        ("0", "950", "node0"),
        ("0 helpers", "50", "node0"),
        ("1", "800", "node1"),
    ]
    assert table(text, "ACTION")[0] == ["7", "3.500 s", "500.000 ms", "load"]
    functions = table(text, "FUNCTION")
    assert functions[0] == ["97.2%", "0.0%", "1750", "0", "main"]
    assert ["8.3%", "8.3%", "150", "150", "fib (f.py:4)"] in functions


def test_the_report_gives_no_number_for_a_loss_that_was_not_counted(stored):
    text = stored.cli("report", "job").stdout
    assert "- 3 CPU samples were dropped" in text
    assert "- an unknown number of launches" in text


def test_text_shows_coverage_and_keeps_blocked_from_runnable(stored):
    assert "traced for 1.0%" in stored.cli("profile", "job", "--type", "gpu").stdout
    text = stored.cli("profile", "job", "--type", "offcpu", "--by", "function").stdout
    assert ["100.0%", "0.0%", "1.500 s", "250.000 ms", "load (data.py:30)"] in table(
        text, "FUNCTION"
    )


@pytest.mark.parametrize(("limit", "rows"), [("3", 3), ("1", 1), ("0.5", 7), ("1.0", 13)])
def test_text_limit(stored, limit, rows):
    assert len(table(stored.cli("profile", "job", "--limit", limit).stdout, "FUNCTION")) == rows


def test_diff(stored):
    ranks = ["diff", "job", "--rank", "0", "--vs-rank", "1"]
    text = stored.cli(*ranks, "--python-only").stdout
    assert re.search(r"\+67\.5 +\+67\.5 +20\.0% +87\.5% +200 +700  load \(data.py:31\)", text)
    collapsed = stored.cli(*ranks, "--format", "collapsed").stdout
    assert "vfs_read_[k] 200 700\n" in collapsed
    assert "spin 50 0\n" in collapsed
    assert "+67.50 points" in stored.cli(*ranks, "--format", "svg").stdout
    periods = ["--to", SECOND_WINDOW_S, "--vs-from", SECOND_WINDOW_S, "--format", "collapsed"]
    assert "fib (f.py:4) 0 150\n" in stored.cli("diff", "job", *periods).stdout
    assert "same share in both" in stored.cli("diff", "job", "job").stdout


def test_pstats_counts_recursion_once(stored):
    stats = pstats.Stats(str(saved(stored, "job.prof")), stream=io.StringIO())
    fib = ("/src/f.py", 0, "fib")
    assert stats.total_tt == pytest.approx(18)
    assert stats.stats[fib][:4] == (150, 150, 1.5, 1.5)
    assert stats.stats[fib][4] == {
        ("~", 0, "main"): (150, 150, 0, 1.5),
        fib: (150, 150, 1.5, 1.5),
    }
    assert stats.stats["/src/train.py", 10, "step"][:4] == (1600, 1600, 0, 16)
    stats.strip_dirs().sort_stats("cumulative").print_stats().print_callers().print_callees()
    assert "train.py:10(step)" in stats.stream.getvalue()
    assert pstats.Stats(str(saved(stored, "idle.prof", "--action", "idle"))).total_calls == 0


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go: run scripts/deps test")
def test_go_reads_pprof(stored):
    def pprof(path, *arguments):
        return stored.run("go", "tool", "pprof", *arguments, path).stdout

    path = saved(stored, "job.pb.gz")
    top = pprof(path, "-top", "-lines", "-sample_index=samples", "-tagfocus=rank=^1$")
    assert re.search(r"700 .* vfs_read_\[k\]", top)
    assert re.search(r" 700 +\S+ +load /src/data.py:31", top)
    tags = pprof(path, "-tags", "-sample_index=samples")
    for key, count, value in [("rank", 1000, "0"), ("node", 800, "node1"), ("thread", 50, "pt_d")]:
        assert re.search(rf"{key}: Total 1800.*\n(.+\n)* +{count}\b.*: {value}", tags)
    assert "\x1b" not in pprof(saved(stored, "odd.pprof", job=AWKWARD), "-raw")


def test_awkward_names_stay_text(stored):
    for arguments in (["profile"], ["profile", "--format", "collapsed"], ["diff", "job"]):
        text = stored.cli(*arguments, AWKWARD).stdout
        assert 'a"b\\c d:e<f>' in text
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f]", text)
    (line,) = stored.cli("profile", AWKWARD, "--format", "collapsed").stdout.splitlines()
    assert line.count(";") == 2
    titles = ElementTree.parse(saved(stored, "odd.svg", job=AWKWARD)).iter(f"{SVG}title")
    assert sum("<f>&g]]>" in title.text for title in titles) == 3
    assert pstats.Stats(str(saved(stored, "odd.prof", job=AWKWARD))).total_calls == 10


def test_flame_graph_widths(stored):
    groups = ElementTree.parse(saved(stored, "job.svg")).findall(f"{SVG}g/{SVG}g")
    widths = {group[0].text: float(group[1].get("width")) for group in groups}
    assert widths["read (900 samples, 50.00%)"] == widths["all (1800 samples, 100.00%)"] / 2
    ElementTree.parse(saved(stored, "empty.svg", "--action", "idle"))


DRIVER = """<script><![CDATA[
const box = (name) => [...document.querySelectorAll("#frames > g")]
  .find((g) => g.firstChild.textContent.startsWith(name + " (")).children[1];
const width = (name) => Math.round(box(name).getBoundingClientRect().width);
const widths = () => ["all", "read", "spin"].map(width);
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const seen = {};
click(box("read"));
seen.zoomed = widths();
click(document.getElementById("reset"));
seen.reset = widths();
for (const term of ["fib (f.py", "^(read|spin)$"]) {
  window.prompt = () => term;
  click(document.getElementById("search"));
  seen[term] = document.getElementById("search").textContent;
}
document.getElementById("details").textContent = JSON.stringify(seen);
]]></script></svg>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium package")
def test_flame_graph_zooms_and_searches_in_a_browser(stored):
    path = saved(stored, "driven.svg")
    path.write_text(path.read_text().replace("</svg>", DRIVER))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={stored.dir}/browser"]
    page = stored.run("chromium", *options, "--dump-dom", path.as_uri()).stdout
    assert json.loads(re.search(r'id="details"[^>]*>([^<]*)', page)[1]) == {
        "zoomed": [1380, 1380, 0],
        "reset": [1380, 690, 38],
        "fib (f.py": "Matched 8.3%",
        "^(read|spin)$": "Matched 52.8%",
    }


def test_a_capture_s_collectives_have_their_communicator_and_bandwidth(lab):
    detail = json.dumps({"backend": "nccl", "communicator": "c0ffee", "size": 4})
    fields = {"name": "AllReduce", "detail": detail, "bytes": 8 * 10**6}
    events = [event("collective", 0, MS, **fields), event("transfer", MS, 2 * MS, **fields)]
    store(lab, [batch("job", events, capture="c")])
    assert table(lab.cli("profile", "job", "--capture", "c").stdout, "COLLECTIVE") == [
        ["1", "8.000", "1", "2.000 ms", "4.00", "6.00", "4", "AllReduce on nccl c0ffee"]
    ]
