"""Blocks in driver calls from known lines: for each line on stdin, STEPS steps with kernels of MS.

It answers with the microseconds that each function has spent in its call so far.
"""

import ctypes
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "simgpu"))
from simgpu import Gpu

COPY_BYTES = 12_345


def wait_for_loss(gpu):
    gpu.synchronize(0)


def fetch_batch(gpu):
    gpu.cuda.cuMemcpyDtoH_v2(None, None, ctypes.c_size_t(COPY_BYTES))


def main():
    gpu = Gpu()
    spent = {"wait_for_loss": 0.0, "fetch_batch": 0.0}
    print("ready", flush=True)
    for turn, line in enumerate(sys.stdin):
        steps, milliseconds = map(int, line.split())
        for _ in range(steps):
            for function in (wait_for_loss, fetch_batch):
                gpu.launch("step", milliseconds * 1_000_000)
                start = time.monotonic()
                function(gpu)
                spent[function.__name__] += (time.monotonic() - start) * 1e6
        print(f"turn {turn} {json.dumps(spent)}", flush=True)


main()
