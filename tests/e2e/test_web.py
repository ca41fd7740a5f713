"""The page in Chromium, as a user meets it."""

import gzip
import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from harness import PATIENCE_S, PYTHON, fleet
from harness.batches import MS, START_NS, batch, event, store, total
from harness.web import Site, kineto_trace, start_ui

READER, OPERATOR = "r" * 16, "o" * 16
EVIL = "</script><img src=x onerror=alert(1)>\"'&%00?#=\u202e\u00e9\U0001f600"
AXIS = 84  # the width of a chart's labels
TIMELINE_LABELS = 170
SPINNER = """
import sys, time
for line in sys.stdin:
    end = time.process_time() + 0.3
    while time.process_time() < end:
        pass
    print("spun")
"""
# What ui.perfetto.dev does with messages.
VIEWER = """<script>onmessage = ({data, source, origin}) => data == "PING"
  ? source.postMessage("PONG", origin)
  : document.title = `${data.perfetto.title}: ${data.perfetto.buffer.byteLength}`</script>"""


def evil_job():
    batches = fleet.job(EVIL, straggler=5, culprit=f"{EVIL} (/src/x.py:9)", node=EVIL)
    batches[0]["items"].append(total("kernel", EVIL, 1, name=EVIL, pid=1000, duration_ns=900 * MS))
    events = [event("kernel", 0, 50 * MS, EVIL, name=EVIL, thread=EVIL, pid=1000)]
    dump = [event("thread", 0, 0, EVIL, name=EVIL, thread=EVIL, pid=1000)]
    return [
        *batches,
        batch(EVIL, events, node=EVIL, capture="c"),
        batch(EVIL, dump, node=EVIL, capture="d"),
    ]


@pytest.fixture(scope="module")
def stored(module_lab):
    batches = fleet.job("train", straggler=5, since=4) + fleet.capture(
        "train", "steps", straggler=2
    )
    batches[0]["losses"] = {"samples_dropped": 3}
    store(module_lab, batches + fleet.job("calm") + evil_job())
    module_lab.cli("import", "--job", "old", kineto_trace(module_lab.dir))
    return module_lab


@pytest.fixture(scope="module")
def site(stored):
    return start_ui(stored)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def frame(page, text, graph="Flame graph"):
    return page.get_by_role("application", name=graph).locator("g").filter(has_text=text)


def address_with(page, name):
    """Waits until the address has the parameter, and returns them all."""
    expect(page).to_have_url(re.compile(f"[?&]{name}="))
    return dict(parse_qsl(page.url.split("?", 1)[1]))


def drag(page, chart, start, end):
    """Between shares of the width of a chart's plot."""
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    x = [box["x"] + AXIS + share * (box["width"] - AXIS - 12) for share in (start, end)]
    page.mouse.move(x[0], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(x[1], box["y"] + 30, steps=3)
    page.mouse.up()


def overview(page, site, job):
    """Findings push the charts down, so it waits for both."""
    page.goto(site.view("job", job=job))
    expect(page.get_by_role("region", name="Findings")).to_be_visible()
    expect(page.get_by_role("application", name="Heat map")).to_be_visible()


def test_three_clicks_lead_from_the_fleet_to_the_stragglers_line(page, site):
    page.goto(site.url)
    link(page, "train").click()
    expect(page.get_by_role("region", name="Findings")).to_contain_text("Rank 5 on gpu-00")
    link(page, "Show the function").click()
    expect(page.get_by_role("heading", name="Rank 5 against peers")).to_be_visible()
    expect(page.locator("g.matched")).to_have_text("retokenize (data.py:97)")
    expect(page).to_have_url(re.compile("type=cpu"))  # a later change would cancel the reload
    link(page, "retokenize (data.py:97)").click()
    expect(frame(page, "prepare_batch (data.py:54)", "Callers")).to_be_visible()
    page.reload()
    expect(frame(page, "prepare_batch (data.py:54)", "Callers")).to_be_visible()


def test_a_job_shows_its_verdict_coverage_and_losses(page, site):
    overview(page, site, "calm")
    expect(page.get_by_role("region", name="Findings")).to_contain_text("Healthy")
    overview(page, site, "train")
    coverage = page.get_by_role("complementary")
    expect(coverage).to_contain_text(re.compile(r"2\.0+%.*3 .*samples_dropped"))
    expect(page.get_by_role("table", name="ranks").get_by_role("row").nth(1)).to_contain_text(
        "Rank 5"
    )
    expect(page.get_by_role("table", name="kernels")).to_contain_text("sm90_xmma_gemm_bf16_nt")


@pytest.mark.parametrize("chart", [".chart", ".heat canvas"])
def test_dragging_over_a_chart_selects_a_time_range(page, site, chart):
    overview(page, site, "train")
    drag(page, page.locator(chart), 0.04, 0.3)
    chosen = address_with(page, "to")
    assert 0 <= float(chosen["from"]) - START_NS / 1e9 < 10
    assert 30 < float(chosen["to"]) - START_NS / 1e9 <= 40
    expect(page.get_by_role("region", name="Findings")).not_to_contain_text("Straggler")
    page.go_back()
    expect(page.get_by_role("region", name="Findings")).to_contain_text("Straggler")


def test_the_heat_map_opens_a_rank_by_keyboard(page, site):
    overview(page, site, "train")
    heat_map = page.get_by_role("application", name="Heat map")
    for key in ["ArrowDown"] * 5 + ["ArrowRight"] * 6:
        heat_map.press(key)
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"Rank 5: 9\d\.\d%\+2\d"))
    heat_map.press("Enter")
    expect(page.get_by_role("heading", name="Rank 5 against peers")).to_be_visible()


def test_a_flame_graph_searches_zooms_and_hides_native_code(page, site):
    collapsed = site.get("profile", job="calm", format="collapsed").decode().splitlines()
    share = [
        sum(int(line.split()[-1]) for line in collapsed if text in line) for text in ("cublas", "")
    ]
    page.goto(site.view("flame", job="calm"))
    expect(frame(page, "cuLaunchKernel")).to_have_count(5)
    page.keyboard.press("/")
    page.keyboard.type("/CUBLAS.emm/")
    expect(page.get_by_text(f"{share[0] / share[1]:.1%} matches")).to_be_visible()
    expect(page.locator("g.matched")).to_have_count(2)
    frame(page, "Mlp.forward").click()
    expect(frame(page, "cuLaunchKernel")).to_have_count(1)
    page.reload()
    expect(frame(page, "cuLaunchKernel")).to_have_count(1)
    page.get_by_label("Python only").check()
    expect(frame(page, "AdamW.step")).to_be_visible()
    expect(frame(page, "cuLaunchKernel")).to_have_count(0)
    for title, leaf in [
        ("GPU", "flash_bwd_kernel"),
        ("Off-CPU", "all_reduce"),
        ("Launches", "cuLaunch"),
    ]:
        link(page, title).click()
        expect(frame(page, leaf).first).to_be_visible()


def test_callers_and_callees_add_up_over_call_sites(page, site):
    page.goto(site.view("flame", job="calm", function="cublasGemmEx"))
    expect(frame(page, "at::native::", "Callers")).to_have_count(2)
    expect(frame(page, "cuLaunchKernel", "Callees")).to_have_count(1)


def test_one_period_is_compared_with_another(page, site):
    page.goto(site.view("flame", job="train", rank=5, python="true"))
    page.get_by_label("Compare with").select_option("period")
    expect(page.get_by_role("heading", name="Rank 5 against the other period")).to_be_visible()
    first = page.get_by_role("table", name="functions").get_by_role("row").nth(1)
    expect(first).to_contain_text(re.compile(r"retokenize.*\+\d"))


def test_a_kernel_in_the_timeline_shows_its_launch_stack(page, site):
    page.goto(site.view("timeline", job="train", start=0, end=20 * MS))
    canvas = page.get_by_role("application", name="Timeline")
    width = canvas.bounding_box()["width"] - TIMELINE_LABELS
    canvas.click(position={"x": TIMELINE_LABELS + width * 3 / 20, "y": 82})
    details = page.get_by_role("region", name="Event")
    expect(details).to_contain_text(
        re.compile(r"flash_fwd_kernel.*Attention.forward \(model.py:77")
    )
    canvas.press("ArrowRight")
    expect(details).to_contain_text(re.compile(r"sm90_xmma_gemm_bf16_tn.*Mlp.forward"))
    canvas.press("f")
    expect(page).to_have_url(re.compile(r"start=800000&end=11600000"))
    page.reload()
    expect(details).to_contain_text("Mlp.forward")


def test_every_download_arrives(page, site):
    page.goto(site.view("timeline", job="train"))
    expect(page.get_by_role("application", name="Timeline")).to_be_visible()
    files = {}
    for item in page.locator(".menu button").all():
        if len(files) == 6:
            page.reload()  # Chromium drops a page's eleventh download within a second
        page.get_by_text("Download", exact=True).click()
        with page.expect_download() as download:
            item.click()
        files[download.value.suggested_filename] = download.value.path().read_bytes()
    assert len(files) == 11
    assert json.loads(gzip.decompress(files["train-steps.json.gz"]))["traceEvents"]
    assert files["train-steps.pftrace"] == site.get("trace", job="train", format="perfetto")


def test_perfetto_gets_the_trace(page, site, tmp_path):
    (tmp_path / "index.html").write_text(VIEWER)
    # Chromium opens spare connections and sends nothing on them, which would block one thread.
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as viewer:
        threading.Thread(target=viewer.serve_forever, daemon=True).start()
        page.goto(site.view("timeline", job="train"))
        page.get_by_label("Perfetto's settings").click()
        page.get_by_label("your own Perfetto").fill(f"http://127.0.0.1:{viewer.server_port}")
        with page.expect_popup() as popup:
            page.get_by_role("button", name="Open in Perfetto").click()
        size = len(site.get("trace", job="train", format="perfetto"))
        expect(popup.value).to_have_title(f"train steps: {size}")
        viewer.shutdown()


def test_an_import_is_listed_and_opens(page, site):
    page.goto(site.url)
    expect(page.get_by_role("row", name="old")).to_contain_text(re.compile(r"imported.*60\.0%"))
    link(page, "old").click()
    link(page, "gemm").click()
    expect(page.locator("g.matched")).to_have_text("gemm")


def test_hostile_names_stay_text(page, site):
    page.goto(site.url)
    link(page, EVIL).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(EVIL)
    expect(page.get_by_role("table", name="kernels")).to_contain_text("<img src=x")
    link(page, "Show the function").click()
    page.locator("g.matched").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("<img src=x")
    page.goto(site.view("timeline", job=EVIL, capture="c"))
    page.get_by_role("application", name="Timeline").press("ArrowDown")
    expect(page.get_by_role("region", name="Event")).to_contain_text(EVIL)
    page.goto(site.view("stacks", job=EVIL, capture="d"))
    expect(page.get_by_role("listitem")).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


def test_a_report_is_one_file_that_needs_no_server(page, stored):
    path = stored.dir / "report.html"
    stored.cli("report", EVIL, "--always-on", "--html", "-o", path)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text(EVIL)
    expect(page.get_by_role("application", name="Heat map")).to_be_visible()
    link(page, "Show the function").click()
    expect(page.locator("g.matched")).to_contain_text("<img src=x")
    assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]


def test_states_without_data_say_what_to_do(page, site):
    page.goto(site.view("job", job="missing"))
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Unknown job 'missing'; the jobs"))
    page.goto(site.view("timeline", job="calm"))
    link(page, "Start one").click()
    page.get_by_role("button", name="Start capture").click()
    expect(page.get_by_role("alert")).to_contain_text("start the job with `lockstep run`")
    link(page, "Nodes").click()
    expect(page.get_by_text("lockstep doctor")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(page, site):
    page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 26)")
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 248)")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_a_signed_in_user_starts_stops_and_opens_a_capture(page, lab):
    (lab.dir / "tokens").write_text(f"read {READER}\nread,capture {OPERATOR}\n")
    collector = lab.collector(tokens=lab.dir / "tokens", answer_timeout=PATIENCE_S)
    cgroup = lab.cgroup()
    lab.agent(cgroup=cgroup, job=EVIL, node="<b>node")
    spinner = lab.spawn(PYTHON, "-c", SPINNER, cgroup=cgroup, env={"RANK": 0})

    page.goto(Site(collector.url).view("nodes"))
    sign_in(page, "x" * 16)
    expect(page.get_by_role("alert")).to_contain_text("not in the collector's --tokens file")
    sign_in(page, READER)
    expect(page.get_by_role("row", name="<b>node")).to_contain_text(
        re.compile("alive.*Waits.*<img")
    )
    link(page, "Captures").click()
    expect(page.locator("select[name=job]")).to_have_value(EVIL)
    page.get_by_role("button", name="Start capture").click()
    expect(page.get_by_role("alert")).to_contain_text("needs a token with the right to capture")
    with page.expect_event("load"):
        page.get_by_role("button", name="Sign out").click()
    sign_in(page, OPERATOR)

    expect(page.locator("select[name=job]")).to_have_value(EVIL)
    page.get_by_label("Record").select_option("until_stopped")
    page.get_by_role("button", name="Start capture").click()
    node = page.get_by_role("table", name="answers").get_by_role("row", name="<b>node")
    expect(node).to_contain_text("recording")
    spinner.send()
    spinner.wait_for_output("spun")
    page.get_by_role("button", name="Stop").click()
    expect(node).to_contain_text("done")
    link(page, "Open the timeline").click()
    expect(page.get_by_role("application", name="Timeline")).to_be_visible()
    expect(page.get_by_role("complementary")).to_contain_text("1 of 1 rank shown")
    page.get_by_role("application", name="Timeline").press("ArrowDown")
    expect(page.get_by_role("region", name="Event")).to_contain_text("CPU samples")


def test_another_site_cannot_start_a_capture(page, lab):
    target, other = Site(lab.collector().url), start_ui(lab)
    page.route(
        f"{other.url}/attack", lambda route: route.fulfill(content_type="text/html", body="")
    )
    page.goto(f"{other.url}/attack")
    page.evaluate(
        """(url) => Promise.allSettled(
            [{mode: "no-cors"}, {headers: {"Content-Type": "application/json"}}]
            .map((how) => fetch(url, {method: "POST", body: '{"job": "x"}', ...how})))""",
        f"{target.url}/api/v1/captures",
    )
    assert target.json("captures")["captures"] == []
    target.json("captures", body={"job": "x"})
    assert len(target.json("captures")["captures"]) == 1
