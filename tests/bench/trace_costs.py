"""What it costs to export a large capture."""

import os
import subprocess
import time

from meters import show

from harness.paths import BIN, BUILD

RANKS, EVENTS = 1024, 10_000_000


def export(lab):
    lab.data.mkdir(exist_ok=True)
    lab.run(BUILD / "tests/bench/large_capture", lab.data, RANKS, EVENTS)
    for name in ("large.pftrace", "large.json.gz"):
        path = lab.dir / name
        start = time.monotonic()
        with subprocess.Popen(
            [BIN / "lockstep", "trace", "large", "--data", lab.data, "-o", path]
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        what = f"Exporting {RANKS:,} ranks and {EVENTS // 10**6} million events to {name}"
        show(f"{what}: time", [time.monotonic() - start], "s", target=60)
        show(f"{what}: CPU", [usage.ru_utime + usage.ru_stime], "s")
        show(f"{what}: memory", [usage.ru_maxrss * 1024 / 1e6], "MB", target=1000)
        show(f"{what}: size", [path.stat().st_size / 1e9], "GB")
        path.unlink()
