"""Runs the benchmarks, one after another. They need root and a machine that does nothing else."""

import argparse
import os
import platform
import re
import tempfile
from contextlib import closing
from pathlib import Path

import agent_costs
import capture_costs
import diagnosis_costs
import finding_delays
import fleet_costs
import gpu_costs
import import_costs
import page_costs
import pytest
import soaking
import trace_costs

from harness import Lab

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        agent_costs.sample,
        agent_costs.memory,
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
        page_costs.flame_page,
        soaking.soak,
        trace_costs.export,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    print(f"{os.cpu_count()} cores of {model[1] if model else '?'}, Linux {platform.release()}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as lab:
            try:
                BENCHMARKS[name](lab)
            except pytest.skip.Exception as skip:
                print(f"{name}: skipped; it {skip}")
            except AssertionError:
                print(lab.report())
                raise


if __name__ == "__main__":
    main()
