"""A workload that runs each line of its standard input as Python, then prints "done N"."""

import os
import sys

PRELUDE = "import ctypes, os, signal, threading\nfrom simgpu import *"

if __name__ == "__main__":
    scope: dict = {}
    exec(PRELUDE, scope)
    for number, line in enumerate(sys.stdin, 1):
        exec(line.replace("\\N", "\n"), scope)
        os.write(1, b"done %d\n" % number)  # in one piece: a forked child may write too
