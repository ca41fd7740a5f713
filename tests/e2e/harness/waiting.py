"""Tests wait on conditions. The patience only ends a test that has already failed."""

import os
import time

PATIENCE_S = float(os.environ.get("LOCKSTEP_PATIENCE", "180"))


def wait_until(condition, what="a condition", *, patience_s=PATIENCE_S):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + patience_s
    pause_s = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up after {patience_s:g} s of waiting for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.25)
    return result
