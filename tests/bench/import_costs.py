"""What `lockstep import` and `lockstep report` cost, beside Holistic Trace Analysis."""

import gzip
import json
import shutil

import pytest
from meters import compare, measure, show

from harness.paths import BIN, CACHE, recorded_trace

ROUNDS = 3
SETS = ("dlrm_8rank", "nccl_parser_config", "trace_diff_test")
AGAINST_HTA = (("time", "s", 10), ("CPU", "s", 10), ("memory", "MB", 5))
# The analyses that the report also makes.
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
ranks = sorted(analysis.t.traces)
analysis.get_idle_time_breakdown(ranks=ranks, visualize=False)
analysis.get_cuda_kernel_launch_stats(ranks=ranks, visualize=False)
"""


def import_and_report(lab, path):
    shutil.rmtree(lab.data, ignore_errors=True)
    first = measure(lab, BIN / "lockstep", "import", "--data", lab.data, "--job", "job", path)
    return first, measure(lab, BIN / "lockstep", "report", "--data", lab.data, "job")


def against_hta(lab):
    python = CACHE / "readers/bin/python"
    if not python.exists():
        pytest.skip("needs HTA: run scripts/deps test")
    for name in SETS:
        folder = recorded_trace(f"*/{name}")
        ours, theirs = [], []
        for _ in range(ROUNDS):
            first, second = import_and_report(lab, folder)
            ours.append((first[0] + second[0], first[1] + second[1], max(first[2], second[2])))
            theirs.append(measure(lab, python, "-c", HTA, folder))
        for column, (what, unit, times) in enumerate(AGAINST_HTA):
            our, their = ([run[column] for run in runs] for runs in (ours, theirs))
            compare(f"Import and report of {name}: {what}", our, "HTA", their, unit, times)


def write_large(path, size):
    """A real trace's events over and over, with new times and correlations, and no spaces."""
    trace = json.loads(gzip.decompress(recorded_trace("*/trace_diff_test/*.gz").read_bytes()))
    lines = []
    for event in trace["traceEvents"]:
        correlation = event.get("args", {}).pop("correlation", None)
        if correlation is not None:
            event["args"]["correlation"] = f"@C{correlation:08}@"
        event["ts"] = f"@T{event['ts'] % 10**9:09}@"
        lines.append(json.dumps(event, separators=(",", ":")))
    text = ",\n".join(lines).replace('@"', "")
    with path.open("w") as file:
        file.write('{"traceEvents":[{}')
        copy = 1
        while file.tell() < size:
            file.write(",\n" + text.replace('"@T', str(copy)).replace('"@C', str(copy)))
            copy += 1
        file.write('],"distributedInfo":{"rank":0}}')


def large_import(lab):
    path = lab.dir / "large.json"
    write_large(path, 10**9)
    for what, run in zip(("import", "report"), import_and_report(lab, path), strict=True):
        show(f"{what} of a 1 GB trace: time", [run[0]], "s")
        show(f"{what} of a 1 GB trace: CPU", [run[1]], "s")
        show(f"{what} of a 1 GB trace: memory", [run[2]], "MB", 300 if what == "import" else None)
