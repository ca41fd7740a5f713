"""What a collector does with a finding: its capture and dump, the webhook, and restarts."""

import json
import signal
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

import pytest

from harness import BIN, CAPTURING, DIAGNOSING, PATIENCE_S, wait_until
from harness.faults import CULPRIT, FaultyJob, findings, wait_for_finding
from harness.marks import action_calls

SECRET = "T0000/s3cr3t"
QUICK = {"diagnose_every": "100ms", "hang_after": "1s"}


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, or while that is None keeps the sender waiting."""

    def __init__(self, status):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status = status
        self.posts = []
        self.closed = threading.Event()
        self.url = f"http://user:hunter2@127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def events(self, finding, status=200):
        posts = [body for _, answer, body in self.posts if answer == status]
        return [post["event"] for post in posts if post["finding"]["id"] == finding["id"]]

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, status, body))
        if status is None:
            self.server.closed.wait(PATIENCE_S)
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with closing(Receiver(200)) as server:
        yield server


def assert_keeps_secrets(process):
    assert not any(word in process.stdout + process.stderr for word in ("s3cr3t", "hunter2"))


def wait_for_capture(collector, capture):
    def outcome():
        return json.loads(collector.get("/api/v1/capture", id=capture))

    wait_until(lambda: outcome()["state"] == "done", f"capture {capture}")
    return outcome()


def test_a_hang_is_captured_and_told_of_once(lab, receiver):
    cgroup = lab.cgroup()
    lab.agent(cgroup=cgroup, window="500ms")
    job = FaultyJob(lab, "train", [cgroup])
    # No diagnosis yet, so that no stall of a loaded machine can be taken for the hang.
    collector = lab.collector()

    def has_settled():
        """A job that has not settled into steps cannot hang."""
        return lab.job("train") and action_calls(lab, "train").get("[step]", 0) > 30

    wait_until(has_settled, "steps")
    lab.cli("capture", "--job", "train", "--id", "running", "--until-stopped")
    job.wait_for_steps(20)  # without kernels, the capture would fail
    job.plant("rank_missing")
    job.culprit.wait_for_output("^waiting$")
    collector.stop()

    options = {"env": CAPTURING, "webhook": receiver.url} | QUICK
    receiver.status = 503
    collector = lab.collector(**options)
    hang = wait_for_finding(collector, "train", kind="hang", ranks=[CULPRIT], open=True)
    for capture in (hang["capture"], hang["dump"]):
        wait_for_capture(collector, capture)
    assert "wait_for_lock" in lab.cli("stacks", "train", "--capture", hang["dump"]).stdout
    assert "AllReduce" in str(lab.trace("train", capture=hang["capture"]).events)
    assert json.loads(collector.get("/api/v1/capture", id="running"))["state"] == "open"
    lab.cli("stop", "running", "--wait")
    assert "pre-empted" not in str(wait_for_capture(collector, "running"))
    plain = json.loads(collector.get("/api/v1/trace", job="train"))
    assert plain["lockstep"]["request"]["id"] == "running"

    assert hang["id"] in [one["id"] for one in lab.job("train")["findings"]]
    assert "  train: hang: " in lab.cli("jobs").stdout.partition("Open findings:")[2]
    assert hang["id"] not in [one["id"] for one in findings(collector, open="false")]

    # The alert outlives the collector, and the finding keeps its id.
    wait_until(lambda: len(receiver.posts) >= 2, "a second try")
    assert_keeps_secrets(collector.stop())
    assert f"http://127.0.0.1:{receiver.server_port} answered 503" in collector.stderr
    seen_ns = max(one["last_seen_ns"] for one in lab.job("train")["findings"])
    receiver.status = 200
    collector = lab.collector(**options)

    def hangs():
        return [one for one in findings(collector, job="train") if one["kind"] == "hang"]

    wait_until(lambda: hangs()[0]["last_seen_ns"] > seen_ns, "another look")
    assert [(one["id"], one["capture"]) for one in hangs()] == [(hang["id"], hang["capture"])]
    wait_until(lambda: receiver.events(hang), "the alert")

    job.close()
    wait_until(lambda: "closed" in receiver.events(hang), "the end of the hang")
    assert not hangs()[0]["open"]
    assert receiver.events(hang)[0] == "opened"
    assert {path for path, _, _ in receiver.posts} == {f"/{SECRET}"}


@pytest.fixture
def dead_rank(lab):
    """A job with a dead rank, whose other ranks wait for ever."""
    cgroup = lab.cgroup()
    lab.agent(cgroup=cgroup, window="500ms")
    job = FaultyJob(lab, "<!here> & \x1b[2J", [cgroup])
    job.wait_for_steps(20)
    job.plant("dead_rank")
    job.culprit.wait(-signal.SIGKILL)
    return job


def test_a_bad_receiver_holds_nothing_up_and_is_not_followed(lab, dead_rank, receiver):
    job = dead_rank
    receiver.status = None
    collector = lab.collector(env=DIAGNOSING, webhook=receiver.url, **QUICK)
    found = wait_for_finding(collector, job.name, kind="dead_rank")
    wait_until(lambda: receiver.posts, "the alert")
    stored_ns = lab.job(job.name)["end_ns"]
    wait_until(lambda: lab.job(job.name)["end_ns"] > stored_ns, "more windows")
    assert "\x1b" not in lab.cli("jobs").stdout
    assert_keeps_secrets(collector.stop())

    with closing(Receiver(307)) as moved:
        collector = lab.collector(env=DIAGNOSING, webhook=moved.url, **QUICK)
        collector.wait_for_output("redirects are not followed")
        wait_until(lambda: moved.events(found, 307), "the alert again")
        assert all(one["capture"] is None for one in findings(collector))
        assert_keeps_secrets(collector.stop())
    assert {path for path, _, _ in moved.posts} == {f"/{SECRET}"}
    assert all("&lt;!here&gt; &amp; " in body["text"] for _, _, body in moved.posts)


def test_collectors_that_share_a_store_make_one_finding(postgres, lab, dead_rank, receiver):
    options = {"env": DIAGNOSING, "database": postgres.database(), "webhook": receiver.url}
    ingesting = lab.collector(**options, **QUICK)
    other = lab.collector(data=lab.dir / "other", **options, **QUICK)
    found = wait_for_finding(other, dead_rank.name, kind="dead_rank")
    wait_until(lambda: receiver.events(found), "the alert")
    ingesting.stop()
    assert [one["id"] for one in findings(other) if one["kind"] == "dead_rank"] == [found["id"]]


@pytest.mark.parametrize("url", ["s3cr3t", "file:///s3cr3t", "http://127.0.0.1:1/s3cr3t x"])
def test_a_bad_url_is_refused_and_not_shown(lab, url):
    arguments = ["--data", lab.data, "--listen", "127.0.0.1:0", "--webhook", url]
    refused = lab.run(BIN / "lockstep-collector", *arguments, env=DIAGNOSING, expect=2)
    assert "--webhook takes" in refused.stderr
    assert_keeps_secrets(refused)


@pytest.mark.parametrize(("query", "status"), [({"job": "none"}, 404), ({"open": "maybe"}, 400)])
def test_a_bad_query_is_refused(lab, query, status):
    collector = lab.collector()
    assert findings(collector) == []
    with pytest.raises(HTTPError) as refusal:
        findings(collector, **query)
    assert refusal.value.code == status
