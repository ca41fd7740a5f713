"""For each line of input, burns 0.3 s of CPU in the function that it names, and then says so."""

import sys
import time


def burn():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sum(range(1000))


def before():
    burn()


def during():
    burn()


def after():
    burn()


for line in sys.stdin:
    globals()[line.strip()]()
    print("finished", line.strip(), flush=True)
