"""How soon the page draws."""

import os
import random
from pathlib import Path

from meters import show

from harness.batches import batch, store, total
from harness.browser import chromium, new_page
from harness.web import start_ui

STACKS, DEPTH, RUNS = 100_000, 30, 5
# Resolves after the first paint that has frames, with the time since the navigation began.
DRAWN = """() => new Promise((resolve) => {
    const painted = () => setTimeout(() => resolve(performance.now()));
    const look = () => document.querySelector("g.frame") && requestAnimationFrame(painted);
    new MutationObserver(look).observe(document, {childList: true, subtree: true});
    look();
})"""


def distinct_stacks():
    """Each branches off an earlier one in its last ten frames, among 5,000 functions."""
    noise = random.Random(1)
    names = [f"function_{n} (/src/module_{n % 200}.py:{n % 400 + 1})" for n in range(5000)]
    stacks = [tuple(noise.choices(names, k=DEPTH)) for _ in range(20)]
    seen = set(stacks)
    while len(stacks) < STACKS:
        kept = noise.choice(stacks)[: DEPTH - noise.randint(1, 10)]
        stack = kept + tuple(noise.choices(names, k=DEPTH - len(kept)))
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    return [total("sample", ";".join(s), round(noise.paretovariate(1.5))) for s in stacks]


def flame_page(lab):
    totals = distinct_stacks()
    parts = [totals[at : at + 500] for at in range(0, STACKS, 500)]
    site = start_ui(store(lab, [batch("big", part, share_frames=True) for part in parts]))
    server = Path(f"/proc/{lab.processes[-1].pid}/stat")
    nodes = len(site.json("flame", job="big")["name"])
    whole, server_cpu, page_cpu = [], [], []
    with chromium() as browser, new_page(browser, reduced_motion="reduce") as page:
        page.goto(site.view("flame", job="big"))
        page.evaluate(DRAWN)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable")

        def cpu_s():
            ticks = sum(map(int, server.read_text().rsplit(")", 1)[1].split()[11:13]))
            metrics = {
                m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]
            }
            return ticks / os.sysconf("SC_CLK_TCK"), metrics["ProcessTime"]

        for _ in range(RUNS):
            before = cpu_s()
            page.reload(wait_until="commit")
            whole.append(page.evaluate(DRAWN) / 1000)
            after = cpu_s()
            server_cpu.append(after[0] - before[0])
            page_cpu.append(after[1] - before[1])
    show(f"Flame graph of {STACKS:,} stacks ({nodes:,} nodes), load to paint", whole, "s", 1)
    show("  CPU time of the server", server_cpu, "s")
    show("  CPU time of the page's process, on all threads", page_cpu, "s")
