"""The routes behind the page, the API's description, `lockstep ui`, and progress on a terminal."""

import json
import os
import pty
import re
import select
import shutil
import socket
import tempfile
from collections import Counter
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote

import openapi_spec_validator
import pytest
from jsonschema import Draft202012Validator

from harness import BIN, PATIENCE_S, PYTHON, ROOT, fleet, wait_until
from harness.batches import MS, START_NS, batch, event, store, total
from harness.web import Site, kineto_trace, start_ui

TOKEN = "0123456789abcdef"
NOBODY = 65534
WIDE_RANKS, WIDE_STRAGGLER = 8192, 5003


def wide_job():
    def rank(number):
        who = {"rank": number, "pid": 1000 + number}
        waited_ns = (500 if number == WIDE_STRAGGLER else 4000) * MS
        return total("kernel", "", 1, name=fleet.ALL_REDUCE, duration_ns=waited_ns, **who)

    window = {"seen_ns": 200 * MS, "duration_ns": fleet.WINDOW_NS}
    items = [
        (rank(n), total("gpu_window", "", 1, rank=n, pid=1000 + n, **window))
        for n in range(WIDE_RANKS)
    ]
    parts = [
        [item for pair in items[at : at + 64] for item in pair] for at in range(0, WIDE_RANKS, 64)
    ]
    return [batch("wide", part, node=f"n{i}") for i, part in enumerate(parts)]


@pytest.fixture(scope="module")
def stored(module_lab):
    batches = fleet.job("train", straggler=5, since=4) + fleet.capture(
        "train", "steps", straggler=2
    )
    batches[0]["losses"] = {"samples_dropped": 3}
    batches += fleet.job("starved", windows=2, idle=0.4) + wide_job()
    store(module_lab, batches).cli("import", "--job", "old", kineto_trace(module_lab.dir))
    return module_lab


@pytest.fixture(scope="module")
def site(stored):
    return start_ui(stored)


def stacks_of(flame, column="self"):
    path, stacks = [], Counter()
    for name, depth, value in zip(flame["name"], flame["depth"], flame[column], strict=True):
        assert depth <= len(path)
        path[depth:] = [flame["names"][name]]
        stacks[";".join(path)] += value
    return +stacks


def collapsed(site, **parameters):
    lines = site.get("profile", format="collapsed", **parameters).decode().splitlines()
    return Counter({stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)})


def test_a_flame_tree_has_the_stacks_of_the_profile(site):
    assert stacks_of(site.json("flame", job="train")) == collapsed(site, job="train")


def test_peers_are_all_ranks_but_one(site):
    flame = site.json("flame", job="train", rank=5, vs_peers="true")
    own = collapsed(site, job="train", rank=5)
    assert flame["peers"] == 7
    assert stacks_of(flame) == own
    assert stacks_of(flame, "base_self") == collapsed(site, job="train") - own


@pytest.mark.parametrize("limit", [1, 7, 20])
def test_folding_keeps_every_total(site, limit):
    whole = stacks_of(site.json("flame", job="train"))
    flame = site.json("flame", job="train", max_nodes=limit)
    folded = stacks_of(flame)
    assert sum(flame["names"][name] != "[smaller frames]" for name in flame["name"]) <= limit
    assert flame["folded"] == sum(v for stack, v in folded.items() if "[smaller" in stack) > 0
    for path in {stack.removesuffix("[smaller frames]") for stack in folded}:
        under = [sum(v for s, v in side.items() if s.startswith(path)) for side in (whole, folded)]
        assert under[0] == under[1], path


def test_one_rank_in_8192_stands_out_in_its_row(site):
    series = site.json("series", job="wide")
    (column,) = series["columns"]
    cells = column["metrics"]["gpu_work"]
    assert len(series["rows"]) == 64 and len(series["ranks"]) == WIDE_RANKS
    assert cells["median"] == pytest.approx(0.6)
    odd = [(r, v) for r, v in zip(cells["ranks"], cells["values"], strict=True) if v > 0.61]
    assert odd == [(WIDE_STRAGGLER, pytest.approx(0.95))]
    near = site.json("series", job="wide", first_rank=5000, last_rank=5007)
    assert [row["first_rank"] for row in near["rows"]] == list(range(5000, 5008))


def test_columns_merge_whole_windows(site):
    columns = site.json("series", job="train", columns=3)["columns"]
    assert [(c["start_ns"] - START_NS) // fleet.WINDOW_NS for c in columns] == [0, 4, 8]
    steps_ms = [c["metrics"]["step_ns"]["median"] / MS for c in columns]
    assert steps_ms == pytest.approx([420, 560, 560], rel=0.01)


def test_the_fleet_is_ranked_by_wasted_gpus(site):
    jobs = site.json("fleet")["jobs"]
    assert [job["name"] for job in jobs] == ["wide", "starved", "train", "old"]
    assert jobs[1]["wasted_gpus"] == pytest.approx(8 * 0.38, rel=0.03)
    assert jobs[3]["imported"] and jobs[3]["idle"] is None


def test_short_events_become_busy_time_until_a_zoom_shows_them(site):
    whole = site.json("timeline", job="train", ranks="2")
    coarse = site.json("timeline", job="train", ranks="2", max_slices=10)
    assert (len(whole["slices"]), whole["merged"]) == (66, 0)
    assert len(coarse["slices"]) + coarse["merged"] == 66 and len(coarse["slices"]) <= 10
    busy_ns = sum(sum(t["busy"] or []) for t in coarse["tracks"]) / 100 / 1024 * coarse["to_ns"]
    missing_ns = sum(s[2] for s in whole["slices"]) - sum(s[2] for s in coarse["slices"])
    assert busy_ns == pytest.approx(missing_ns, rel=0.01)
    near = site.json("timeline", job="train", ranks="2", max_slices=10, from_ns=0, to_ns=35 * MS)
    assert near["merged"] == 0 and len(near["slices"]) == 4


@pytest.mark.parametrize(
    ("route", "parameters", "remedy"),
    [
        ("flame", {"vs_peers": "true"}, "needs a rank"),
        ("series", {"from": "now", "to": "-5m"}, "earlier"),
        ("timeline", {"ranks": "0-9999"}, "up to 64 ranks"),
        ("timeline", {"ranks": "1,"}, "such as 0,4-7"),
        ("timeline", {"capture": "'; --"}, "its latest is 'steps'"),
        ("report/html", {"top": "x"}, "top takes"),
    ],
)
def test_bad_parameters_are_explained(site, route, parameters, remedy):
    with pytest.raises(HTTPError) as refusal:
        site.get(route, job="train", **parameters)
    assert remedy in json.load(refusal.value)["error"]


def test_a_report_file_s_flame_graphs_cover_the_report_s_time(lab):
    hours = [START_NS + hour * 3600 * 10**9 for hour in (0, 2)]
    store(lab, [batch("long", [total("sample", "main", 7)], start_ns=at) for at in hours])
    page = lab.cli("report", "long", "--html").stdout
    data = json.loads(re.search(r'id="snapshot">(.*?)</script>', page)[1])
    report, _, series, flame, *_ = (reply["body"] for reply in data["replies"])
    assert report["start_ns"] == flame["subject"]["start_ns"] == hours[1]
    assert flame["subject"]["total"] == 7
    assert [column["start_ns"] for column in series["columns"]] == hours[1:]


def test_a_timeline_knows_every_library_s_collective_kernels(lab):
    names = ["gemm", "ncclDevKernel_AllReduce", "rcclGenericKernel", "void ncclKernel_AllGather"]
    events = [event("kernel", i * MS, MS, name=name) for i, name in enumerate(names)]
    timeline = start_ui(store(lab, [batch("j", events, capture="c")])).json("timeline", job="j")
    categories = [timeline["texts"][one[4]] for one in timeline["slices"]]
    assert categories == ["kernel"] + 3 * ["collective"]


def check_reply(site, description, method, route, parameters):
    operation = description["paths"][f"/api/v1/{route}"][method]
    with site.open(route, **parameters) as reply:
        content = operation["responses"]["200"]["content"][reply.headers.get_content_type()]
        if "schema" in content:
            schema = content["schema"] | {"components": description["components"]}
            Draft202012Validator(schema).validate(json.load(reply))
    return method, f"/api/v1/{route}"


def test_the_description_has_every_route_and_no_other(site):
    description = site.json("openapi.json")
    openapi_spec_validator.validate(description)
    table = re.findall(r'\{ "(GET|POST)", "([^"]+)"', (ROOT / "collector/api/routes.c").read_text())
    described = {
        (m.upper(), path) for path, methods in description["paths"].items() for m in methods
    }
    assert described == set(table)


def test_every_described_parameter_is_known(site):
    description = site.json("openapi.json")
    for path, methods in description["paths"].items():
        for parameter in methods["get"].get("parameters", []):
            name = parameter.get("name") or parameter["$ref"].rsplit("/", 1)[1]
            with pytest.raises(HTTPError) as refusal:
                site.get(path.removeprefix("/api/v1/"), **{name: "1", "nonsense": "1"})
            error = json.load(refusal.value)["error"]
            assert "no parameter 'nonsense'" in error or f"{name} takes" in error, (path, error)


def test_real_replies_match_the_description(stored, site):
    description = site.json("openapi.json")
    cgroup = stored.cgroup()
    collector = stored.collector(answer_timeout=PATIENCE_S)
    stored.spawn(PYTHON, "-c", "import time\nwhile True: time.sleep(0.01)", cgroup=cgroup)
    agent = stored.agent(cgroup=cgroup, job="live")
    wait_until(lambda: any(node["jobs"] for node in site.json("nodes")), "a heartbeat")
    dump = {"body": {"type": "stacks", "job": "live", "id": "dump"}}
    checked = {check_reply(site, description, "post", "captures", dump)}
    wait_until(lambda: site.json("capture", id="dump")["state"] == "done", "the dump")
    agent.stop()
    collector.stop()

    train = {"job": "train"}
    requests = [
        (route, {})
        for route in ("health", "jobs", "fleet", "nodes", "findings", "captures", "openapi.json")
    ]
    requests += [
        ("capture", {"id": "dump"}),
        ("mode", {"id": "none"}),
        ("stacks", {"job": "live", "format": "json"}),
    ]
    requests += [
        ("diff", train | {"vs_rank": 1}),
        ("flame", train | {"rank": 5, "vs_peers": "true"}),
    ]
    requests += [
        (route, train) for route in ("profile", "devices", "trace", "trace/ranks", "report/html")
    ]
    requests += [("report", {"job": job, "always_on": "true"}) for job in ("train", "live")]
    requests += [("series", {"job": "live"})]
    for route in ("job", "report", "series", "flame", "timeline", "trace/summary"):
        requests += [(route, train), (route, {"job": "old"})]
    checked |= {check_reply(site, description, "get", *request) for request in requests}
    api = {(m, p) for p, methods in description["paths"].items() for m in methods if "/api/" in p}
    assert checked == api
    (node,) = site.json("nodes")
    assert node["abilities"]["offcpu"] is True


def test_only_the_page_needs_no_token(stored):
    (stored.dir / "tokens").write_text(f"read {TOKEN}\n")
    locked = start_ui(stored, "--tokens", stored.dir / "tokens")
    with locked.open("/") as reply:
        policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    with pytest.raises(HTTPError, match="401"):
        locked.get("fleet")
    with Site(locked.url, TOKEN).open("profile", job="train", format="svg") as reply:
        assert "sandbox" in reply.headers["Content-Security-Policy"]
        assert "samples_dropped" in unquote(reply.headers["Lockstep-Note"])


def test_ui_sends_no_request_where_nothing_runs(lab):
    idle = start_ui(store(lab, fleet.job("train", windows=1)))
    with pytest.raises(HTTPError, match="409") as refusal:
        idle.get("captures", body={"job": "train"})
    assert "lockstep run" in json.load(refusal.value)["error"]
    assert not list(lab.data.glob("control/*"))


def test_ui_says_when_there_is_no_store(lab):
    assert "holds no profiles" in lab.cli("ui", expect=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_ui_serves_a_directory_that_it_can_only_read(lab):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        lab.data = Path(folder, "data")
        store(lab, fleet.job("train", windows=1))
        program = shutil.copy(BIN / "lockstep", folder)
        site = start_ui(lab, program=program, user=NOBODY, cwd=folder, env={"TMPDIR": None})
        assert [job["name"] for job in site.json("fleet")["jobs"]] == ["train"]


def test_a_slow_reply_shows_progress_on_a_terminal(lab):
    master, terminal = pty.openpty()
    shown = bytearray()

    def has_shown(text):
        if select.select([master], [], [], 0)[0]:
            shown.extend(os.read(master, 4096))
        return text in shown

    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        script = f'exec "$0" report train --collector {url} -o report.txt 2>{os.ttyname(terminal)}'
        report = lab.spawn("sh", "-c", script, BIN / "lockstep", cgroup=None, env={"TERM": "xterm"})
        wait_until(lambda: has_shown(b"working for"), "the progress line")
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine")
            report.wait()
    wait_until(lambda: has_shown(b"") and shown.endswith(b"\r\x1b[K"), "its erasure")
    assert (lab.dir / "report.txt").read_text() == "fine"
    os.close(master)
    os.close(terminal)
