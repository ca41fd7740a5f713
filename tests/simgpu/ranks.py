"""Starts the ranks of a job on this machine, with the variables that torchrun sets."""

import os
import subprocess
import sys
import uuid


def run_ranks(commands: list[list[str]]) -> int:
    """Runs one Python command line per rank. A rank that fails ends the others."""
    shared = {"WORLD_SIZE": str(len(commands)), "SIMGPU_JOB_KEY": uuid.uuid4().hex}
    running = {}
    try:
        for rank, command in enumerate(commands):
            env = {**os.environ, **shared, "RANK": str(rank), "LOCAL_RANK": str(rank)}
            process = subprocess.Popen([sys.executable, *command], env=env)
            running[process.pid] = process
        while running:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
            if running.pop(ended.si_pid).wait():
                return 1
        return 0
    finally:
        for process in running.values():
            process.kill()
            process.wait()
