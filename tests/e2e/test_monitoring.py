"""Health, metrics, alert rules and the dashboard, checked with Prometheus's own tool."""

import json
import re
import socket

import pytest

from harness import PYTHON, ROOT
from harness.marks import WITH_PACKAGE
from harness.metrics import Endpoint
from harness.paths import CACHE

PROMTOOL = CACHE / "prometheus/usr/bin/promtool"
MONITORING = ROOT / "deploy/monitoring"
JOB = 'a "job"\\\n{x}'
LABEL = r'{workload="a \"job\"\\\n{x}"}'
STEPS = """
import lockstep
while True:
    sum(range(300_000))
    lockstep.step()
"""


@pytest.fixture(scope="module")
def endpoints(module_lab):
    lab = module_lab
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, metrics_listen="127.0.0.1:0")
    collector = lab.collector(metrics_listen="127.0.0.1:0")
    env = WITH_PACKAGE | {"LOCKSTEP_JOB": JOB, "RANK": 0}
    job = lab.spawn(PYTHON, "-c", STEPS, cgroup=cgroup, env=env)
    agent, collector = Endpoint(agent), Endpoint(collector)
    agent.wait_for("lockstep_agent_samples_total", bool)
    agent.wait_for("lockstep_agent_overhead_ratio", lambda share: 0 < share < 1)
    collector.wait_for("lockstep_job_step_seconds" + LABEL, lambda seconds: seconds > 0)
    texts = agent.get("/metrics")[1], collector.get("/metrics")[1]
    values = agent.values() | collector.values()
    job.kill()
    return agent, collector, texts, values


def test_both_services_are_alive_and_ready(endpoints):
    for endpoint in endpoints[:2]:
        assert endpoint.get("/healthz") == endpoint.get("/readyz") == (200, "ok\n")
        assert endpoint.get("/api/v1/jobs")[0] == 404


def test_metrics_follow_the_job(endpoints):
    values = endpoints[3]
    assert values["lockstep_agent_samples_total"] > 0
    assert values["lockstep_agent_overhead_budget_ratio"] == 0.005
    assert values["lockstep_agent_spool_limit_bytes"] == 2**30
    assert values['lockstep_agent_losses_total{loss="messages_dropped"}'] == 0
    assert values['lockstep_collector_messages_total{topic="profiles"}'] > 0
    assert values['lockstep_findings{kind="hang"}'] == 0
    assert values["lockstep_job_ranks" + LABEL] == 1
    assert values["lockstep_collector_store_up"] == 1


def test_promtool_accepts_the_metrics(endpoints, lab):
    for text in endpoints[2]:
        (lab.dir / "metrics").write_text(text)
        with (lab.dir / "metrics").open() as metrics:
            lab.run(PROMTOOL, "check", "metrics", stdin=metrics)


def test_job_series_are_bounded(lab):
    cgroup = lab.cgroup()
    lab.agent(cgroup=cgroup)
    collector = Endpoint(lab.collector(metrics_listen="127.0.0.1:0", metrics_jobs=2))
    for job in "abc":
        lab.spawn("sleep", "1000", cgroup=cgroup, env={"LOCKSTEP_JOB": job, "RANK": 0})
    collector.wait_for("lockstep_jobs", lambda jobs: jobs >= 3)
    assert sum(series.startswith("lockstep_job_ranks") for series in collector.values()) == 2


def test_an_agent_with_no_broker_stays_ready_and_shows_the_delay(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = {"brokers": f"127.0.0.1:{closed.getsockname()[1]}", "cgroup": lab.cgroup()}
        agent = Endpoint(lab.agent(metrics_listen="127.0.0.1:0", **options))
        agent.wait_for("lockstep_agent_shipping_delay_seconds", lambda seconds: seconds > 0)
        assert agent.values()["lockstep_agent_spool_bytes"] > 0
        assert agent.get("/readyz")[0] == 200


def test_the_alerts_fire_when_they_should(lab):
    lab.run(PROMTOOL, "check", "rules", MONITORING / "alerts.yaml")
    lab.run(PROMTOOL, "test", "rules", ROOT / "tests/monitoring/alerts_test.yaml")


def test_the_dashboard_and_the_alerts_ask_for_metrics_that_exist(endpoints, lab):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel{i}", "expr": query} for i, query in enumerate(queries)]
    (lab.dir / "rules").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    lab.run(PROMTOOL, "check", "rules", "rules")

    served = set(re.findall(r"^# TYPE (\S+)", "".join(endpoints[2]), re.M))
    served |= {"lockstep_agent_shipping_delay_seconds", "lockstep_agent_pod_watch_up"}
    used = " ".join([*queries, (MONITORING / "alerts.yaml").read_text()])
    assert set(re.findall(r"\b(?:lockstep|process)_[a-z_]+\b(?![|\"])", used)) <= served
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    assert [name for name in served if name not in manual] == []
