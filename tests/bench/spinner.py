"""Spins in libraries under a deep stack: `spinner.py PROCESSES DEPTH LIBRARY...`.

Each library is a copy of libz. Each level of the stack has Python and native frames.
"""

import ctypes
import os
import sys

DATA = bytes(1 << 18)


def descend(depth, libraries):
    if depth:
        return sum(map(descend, [depth - 1], [libraries]))
    while True:
        for library in libraries:
            library.crc32(0, DATA, len(DATA))


def main():
    processes, depth, *paths = sys.argv[1:]
    libraries = [ctypes.CDLL(path) for path in paths]
    if all(os.fork() for _ in range(int(processes) - 1)):
        print("ready", flush=True)
    descend(int(depth), libraries)


if __name__ == "__main__":
    main()
