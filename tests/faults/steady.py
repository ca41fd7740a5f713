"""Burns a twentieth of a core, until its input ends."""

import select
import sys
import time


def burn():
    end = time.process_time() + 0.005
    while time.process_time() < end:
        sum(range(1000))


while not select.select([sys.stdin], [], [], 0.095)[0]:
    burn()
