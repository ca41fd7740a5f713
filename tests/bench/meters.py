"""What a process costs, and how a figure is shown."""

import random
import re
import statistics
import time
from pathlib import Path


def cpu_ns(pid):
    """Of all its threads."""
    return sum(int(p.read_text().split()[0]) for p in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def resident_mb(pid, files_only=False):
    """Without its mappings of BPF rings, which bpf_maps_mb() counts."""
    areas = re.split(r"^(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text(), flags=re.M)
    if files_only:
        areas = [area for area in areas if " /" in area.partition("\n")[0]]
    sizes = (re.search(r"^Rss:\s+(\d+)", a, re.M) for a in areas if "bpf-map" not in a)
    return sum(int(size[1]) for size in sizes if size) * 1024 / 1e6


def bpf_maps_mb(pid):
    sizes = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            text = path.read_text()
        except FileNotFoundError:
            continue
        if found := re.search(r"^memlock:\s+(\d+)\nmap_id:\s+(\d+)", text, re.M):
            sizes[found[2]] = int(found[1])
    return sum(sizes.values()) / 1e6


def overhead(lab, job):
    """The job's row of `lockstep jobs --json`, and its overhead."""
    row = next(row for row in lab.jobs() if row["name"] == job)
    return row, row["overhead"]


def sleep_to_boundary(seconds):
    """Returns the Unix time at which the agent's next window ends, once it has passed."""
    boundary = (int(time.time()) // seconds + 1) * seconds
    time.sleep(boundary - time.time() + 0.2)
    return boundary


def show(measure, values, unit, target=None):
    """The median and the range."""
    spread = f"({min(values):.3g} to {max(values):.3g}, {len(values)} runs)" * (len(values) > 1)
    median = statistics.median(values)
    verdict = (
        "" if target is None else f"target {target}: {'met' if median <= target else 'MISSED'}"
    )
    print(f"{measure:<66} {median:8.3g} {unit:<6} {spread:<30} {verdict}".rstrip(), flush=True)


def show_mean(measure, values, unit, target):
    """The mean without the highest and lowest twentieth, and its 95% bootstrap interval."""

    def trimmed(sample):
        cut = len(sample) // 20
        return statistics.fmean(sorted(sample)[cut : len(sample) - cut])

    draw = random.Random(0)
    means = sorted(trimmed(draw.choices(values, k=len(values))) for _ in range(2000))
    low, mean, high = means[50], trimmed(values), means[-51]
    verdict = "met" if high <= target else "MISSED" if low > target else "UNSETTLED"
    spread = f"(95%: {low:.2f} to {high:.2f}, {len(values)} blocks)"
    print(
        f"{measure:<66} {mean:8.3g} {unit:<6} {spread:<30} target {target}: {verdict}", flush=True
    )
