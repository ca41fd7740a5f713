"""Takes short, busy steps, except while the file that its argument names exists."""

import ctypes
import os
import sys
import time

library = ctypes.CDLL(os.environ["LOCKSTEP_LIBRARY"])


def one_step():
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        sum(range(1000))


while True:
    one_step()
    library.lockstep_step()
    time.sleep(0.02)
    if os.path.exists(sys.argv[1]):
        print("held")
        while os.path.exists(sys.argv[1]):
            time.sleep(0.02)
