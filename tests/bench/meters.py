"""What a process costs, and how a figure is shown."""

import random
import re
import shutil
import statistics
import time
from pathlib import Path

import pytest
import table

# A child's peak memory starts at that of its parent, so the parent must be small.
METER = ("/usr/bin/time", "--format", "%e %U %S %M")


def require(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}: run scripts/deps bench")


def measure(lab, *argv, **options):
    """Seconds, CPU seconds and peak MB. Of several processes, the peak is the largest one's."""
    done = lab.run(*METER, *argv, **options)
    wall, user, system, peak_kb = map(float, done.stderr.split()[-4:])
    return wall, user + system, peak_kb * 1024 / 1e6


def cpu_ns(pid):
    """Of all its threads, ended ones too. The id is that of clock_getcpuclockid()."""
    return time.clock_gettime_ns(~pid << 3 | 2)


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


def overhead(lab, job, *arguments):
    """The job's row of `lockstep jobs --json`, and its overhead."""
    row = next(row for row in lab.jobs(*arguments) if row["name"] == job)
    return row, row["overhead"]


def accounted_ns(lab, job, *arguments):
    """All that lockstep says it took from the job's threads."""
    sources = overhead(lab, job, *arguments)[1]["sources"]
    return sum(source["all_threads_ns"] for source in sources.values())


def agent_mb(pid):
    """Its own pages and its BPF maps."""
    return resident_mb(pid) - resident_mb(pid, files_only=True) + bpf_maps_mb(pid)


def sampling_ns(job):
    """What BPF took for the samples of a job, given as its row of `lockstep jobs --json`."""
    return job["overhead"]["sources"]["sampling"]["all_threads_ns"]


def sleep_to_boundary(seconds):
    """Returns the Unix time at which the agent's next window ends, once it has passed."""
    boundary = (int(time.time()) // seconds + 1) * seconds
    time.sleep(boundary - time.time() + 0.2)
    return boundary


def number(value):
    """Three digits, and no exponent."""
    return (
        f"{value:,.0f}"
        if abs(value) >= 999.5
        else f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")
    )


def amount(value, unit):
    return f"{number(value)}{'' if unit.startswith('%') else ' '}{unit}".rstrip()


def extent(values):
    return f"{number(min(values))} to {number(max(values))}, {len(values)} runs" * (len(values) > 1)


def show(measure, values, unit, target=None, *, at_least=False, keep=False):
    """The median and the range. With a target or `keep`, it is a row of the final table."""
    median = statistics.median(values)
    row = table.Row(measure, amount(median, unit), spread=extent(values))
    if target is not None:
        met = median >= target if at_least else median <= target
        bound = "at least " * at_least + amount(target, unit)
        row = row._replace(target=bound, verdict="met" if met else "MISSED")
    table.add(row, keep or target is not None)


def compare(measure, ours, peer, theirs, unit, times=None):
    """A row of runs in pairs, ours and the peer's. The peer's should cost `times` as much."""
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    ratio = statistics.median(ratios)
    row = table.Row(
        measure,
        amount(statistics.median(ours), unit),
        f"{amount(statistics.median(theirs), unit)} ({peer})",
        f"{number(ratio)}x",
        extent(ratios),
    )
    if times is not None:
        row = row._replace(target=f"{times}x", verdict="met" if ratio >= times else "MISSED")
    table.add(row)


def estimate(values):
    """The mean without the highest and lowest twentieth, amid its 95% bootstrap interval."""

    def trimmed(sample):
        cut = len(sample) // 20
        return statistics.fmean(sorted(sample)[cut : len(sample) - cut])

    draw = random.Random(0)
    means = sorted(trimmed(draw.choices(values, k=len(values))) for _ in range(2000))
    return means[50], trimmed(values), means[-51]


def show_mean(measure, values, unit, target=None):
    """A row with the estimate() of noisy blocks. The whole interval must meet the target."""
    low, mean, high = estimate(values)
    spread = f"95%: {number(low)} to {number(high)}, {len(values)} blocks"
    row = table.Row(measure, amount(mean, unit), spread=spread)
    if target is not None:
        verdict = "met" if high <= target else "MISSED" if low > target else "UNSETTLED"
        row = row._replace(target=amount(target, unit), verdict=verdict)
    table.add(row)


def compare_means(measure, ours, peer, theirs, unit, times):
    """For a cost of ours that is lost in the noise: the ratio to the top of its 95% interval."""
    (low, our, high), their = estimate(ours), estimate(theirs)[1]
    verdict = "met" if high * times <= their else "MISSED" if low * times > their else "UNSETTLED"
    ratio = f"over {number(their / high)}x" if high > 0 else ""
    spread = f"ours, 95%: {number(low)} to {number(high)}, {len(ours)} blocks"
    figures = amount(our, unit), f"{amount(their, unit)} ({peer})"
    table.add(table.Row(measure, *figures, ratio, spread, f"{times}x", verdict))
