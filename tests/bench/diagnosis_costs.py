"""What the diagnosis of one large job costs, on messages that a real agent sent."""

import time

from fleet_costs import RANKS, WINDOW_S, finish, peak_mb, start_fleet
from meters import show

from harness import BUILD

NODES = 1024
FIRST_WINDOWS, LATER_WINDOWS = 7, 2


def diagnosis(lab):
    """A collector meets a running job, and then follows it window by window."""
    lab.data.mkdir()
    start = (int(time.time()) // WINDOW_S - FIRST_WINDOWS - LATER_WINDOWS - 1) * WINDOW_S

    def send(first, windows):
        options = {"nodes": NODES, "job_nodes": NODES, "windows": windows, "run": first + 1}
        finish(start_fleet(lab, "--from", start + first * WINDOW_S, data=lab.data, **options))

    def look():
        looks = len(looker.stdout.splitlines())
        looker.send("")
        looker.wait_for(lambda: looker.stdout.count("\n") > looks, "its look")
        seconds, verdict = looker.stdout.splitlines()[-1].split()
        assert verdict != "too_little_evidence"
        return float(seconds)

    send(0, FIRST_WINDOWS)
    now = start + (FIRST_WINDOWS + LATER_WINDOWS) * WINDOW_S
    looker = lab.spawn(BUILD / "tests/bench/diagnose_loop", lab.data, "job0", now, cgroup=None)
    ranks = f"{NODES * RANKS:,} ranks"
    show(f"Diagnosing {ranks}: the first look, in CPU time", [look()], "s")
    following, idle = [], []
    for window in range(FIRST_WINDOWS, FIRST_WINDOWS + LATER_WINDOWS):
        send(window, 1)
        following.append(look())
        idle.append(look())
    show(f"Diagnosing {ranks}: a look after each new window", following, "s", 3)
    show("  a look with nothing new", idle, "s")
    show("  peak memory", [peak_mb(looker.pid)], "MB")
