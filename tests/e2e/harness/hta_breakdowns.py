"""`hta_breakdowns.py OUTPUT FOLDER...` writes what Holistic Trace Analysis makes of each folder.

It runs in the readers' own environment. What the tool cannot do is given as the name of its error.
"""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

from hta.common.trace import Trace
from hta.trace_analysis import TraceAnalysis

BREAKDOWNS = {
    "temporal": lambda a: [a.get_temporal_breakdown(visualize=False)],
    "kernels": lambda a: a.get_gpu_kernel_breakdown(visualize=False, num_kernels=10**6),
    "overlap": lambda a: [a.get_comm_comp_overlap(visualize=False)],
    "idle": lambda a: a.get_idle_time_breakdown(list(a.t.traces), visualize=False)[:1],
    "launches": lambda a: a.get_cuda_kernel_launch_stats(
        list(a.t.traces), visualize=False
    ).values(),
}


def rows(frame):
    """In no particular order, and without the float noise that the order of sums leaves."""
    return sorted(frame.to_csv(index=False, header=False, float_format="%.9g").splitlines())


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def read(folder):
    analysis = TraceAnalysis(trace_dir=folder)
    return {"ranks": sorted(analysis.t.traces)} | {
        name: attempt(lambda make: [rows(frame) for frame in make(analysis)], make)
        for name, make in BREAKDOWNS.items()
    }


def main():
    logging.disable()
    warnings.simplefilter("ignore")
    # Its pool of processes costs more than these files take.
    parse = Trace.parse_traces
    Trace.parse_traces = lambda self, *_, **__: parse(self, use_multiprocessing=False)
    results = []
    for index, folder in enumerate(sys.argv[2:]):
        results.append(attempt(read, folder))
        print(f"read folder {index}; {time.process_time():.1f} s of CPU so far", flush=True)
    Path(sys.argv[1]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
