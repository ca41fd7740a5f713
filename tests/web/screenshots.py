"""`make screenshots`: every view of the page in both themes, on a simulated fleet."""

import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import DIAGNOSING, PYTHON, Lab, fleet, wait_until
from harness.batches import MS, store
from harness.browser import chromium, new_page

JOB = "simulated/llm-pretrain"
VIEWS = {
    "fleet": "",
    "nodes": "nodes",
    "job": f"job?job={JOB}",
    "job-capture": f"job?job={JOB}&capture=steps",
    "flame": f"flame?job={JOB}",
    "flame-peers": f"flame?job={JOB}&rank=41&vs=peers&search=retokenize",
    "callers": f"flame?job={JOB}&function=cuLaunchKernel",
    "timeline": f"timeline?job={JOB}&slice=1_2000000_2400000",
    "captures": "captures?id=first",
    "stacks": "stacks?job=simulated/idle",
    "error": "job?job=unknown",
}


def fill(lab):
    # Ahead of the clock, so that the jobs are still running when the collector first looks.
    now_ns = (time.time_ns() // fleet.WINDOW_NS + 6) * fleet.WINDOW_NS

    def job(name, ranks, windows, **options):
        return fleet.job(
            name, ranks, windows, start_ns=now_ns - windows * fleet.WINDOW_NS, **options
        )

    batches = job(JOB, 64, 36, straggler=41, since=20)
    batches[3]["losses"] = {"samples_dropped": 12}
    batches += job("simulated/vision-finetune", 16, 6, idle=0.31, step_ns=180 * MS, node="vis-")
    batches += job("simulated/reward-model", 8, 6, step_ns=950 * MS, node="rm-")
    batches += fleet.job("simulated/ablation-17", 8, 6, start_ns=now_ns - 8000 * 10**9)
    store(lab, batches + fleet.capture(JOB, "steps", straggler=2, start_ns=now_ns - 60 * 10**9))


def start(lab):
    fill(lab)
    collector = lab.collector(env=DIAGNOSING)
    cgroup = lab.cgroup()
    lab.spawn(PYTHON, "-c", "import time\nwhile True: time.sleep(0.05)", cgroup=cgroup)
    lab.agent(cgroup=cgroup, job="simulated/idle", node="cpu-00")
    wait_until(lambda: any(job["name"] == "simulated/idle" for job in lab.jobs()), "the job")
    lab.cli("capture", "--job", "simulated/idle", "--id", "first", "--duration", "1s", "--wait")
    lab.cli("stacks", "simulated/idle")
    wait_until(lambda: json.loads(collector.get("/api/v1/findings"))["findings"], "a finding")
    return collector


def main(folder, *names):
    with (
        tempfile.TemporaryDirectory() as data,
        closing(Lab(Path(data))) as lab,
        chromium() as browser,
    ):
        url = start(lab).url
        for theme in ("light", "dark"):
            with new_page(browser, color_scheme=theme) as page:
                for name in names or VIEWS:
                    page.goto("about:blank")
                    page.goto(f"{url}/#/{VIEWS[name]}")
                    page.locator(".coverage, .problem").first.wait_for()
                    page.locator("[aria-busy=true]").first.wait_for(state="detached")
                    page.screenshot(
                        path=f"{folder}/{name}-{theme}.png", full_page=True, animations="disabled"
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
