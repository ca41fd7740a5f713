"""How soon the page draws."""

import random

from meters import show

from harness.batches import batch, store, total
from harness.browser import chromium, new_page
from harness.web import start_ui

STACKS, DEPTH, RUNS = 100_000, 30, 7
# Resolves after the first paint that has frames, with the times since the navigation began.
DRAWN = """() => new Promise(function look(resolve) {
    const reply = () => performance.getEntries().find((entry) => entry.name.includes("v1/flame"));
    const painted = () => resolve([performance.now(), reply().responseEnd]);
    const drawn = () => document.querySelector("g.frame");
    requestAnimationFrame(() => drawn() ? setTimeout(painted) : look(resolve));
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


def flame_graph(lab):
    totals = distinct_stacks()
    site = start_ui(
        store(lab, [batch("big", totals[at : at + 500]) for at in range(0, STACKS, 500)])
    )
    nodes = len(site.json("flame", job="big")["name"])
    whole, browser_part = [], []
    with chromium() as browser, new_page(browser) as page:
        for _ in range(RUNS):
            page.goto("about:blank")
            page.goto(site.view("flame", job="big"), wait_until="commit")
            drawn_ms, arrived_ms = page.evaluate(DRAWN)
            whole.append(drawn_ms / 1000)
            browser_part.append((drawn_ms - arrived_ms) / 1000)
    show(f"Flame graph of {STACKS:,} stacks ({nodes:,} nodes), from the address", whole, "s", 1)
    show("  of which after the reply has arrived", browser_part, "s")
