"""Runs the benchmarks and prints one table. They need root and a machine that does nothing else."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path

import agent_costs
import capture_costs
import diagnosis_costs
import finding_delays
import fleet_costs
import gpu_costs
import import_costs
import launch_peers
import load_costs
import page_costs
import profiler_peers
import pytest
import soaking
import table
import trace_costs
import training_costs

from harness import Lab

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        agent_costs.sample,
        agent_costs.attach,
        agent_costs.node,
        load_costs.tenfold,
        load_costs.large_node,
        agent_costs.kernel_paths,
        capture_costs.capture_start,
        diagnosis_costs.diagnosis,
        fleet_costs.fleet,
        fleet_costs.flame_graph,
        fleet_costs.large_report,
        fleet_costs.store_growth,
        finding_delays.finding_delay,
        gpu_costs.always_on,
        gpu_costs.capture,
        gpu_costs.kernel_shares,
        import_costs.against_hta,
        import_costs.large_import,
        launch_peers.against_bpftrace,
        page_costs.flame_page,
        profiler_peers.against_profilers,
        soaking.soak,
        trace_costs.export,
        training_costs.training_slowdown,
        training_costs.against_torch_profiler,
    )
}


def run(name):
    """Whether it ran or was skipped. One that fails does not cost the others their rows."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as lab:
        try:
            BENCHMARKS[name](lab)
        except pytest.skip.Exception as skip:
            table.add(table.Row(f"{name}, which {skip}", verdict="skipped"))
        except Exception:
            print(lab.report(), traceback.format_exc(), sep="\n")
            table.add(table.Row(name, verdict="FAILED"))
            return False
    print(f"[{name} took {time.monotonic() - start:.0f} s]", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    print(f"{os.cpu_count()} cores of {model[1] if model else '?'}, Linux {platform.release()}")
    failures = [name for name in names if not run(name)]
    print(f"\n{table.render()}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
