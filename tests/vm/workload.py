"""Burns CPU and sleeps in known functions. The guest has almost no standard library."""

import _thread
import time


def spin():
    while True:
        sum(range(1000))


def doze():
    time.sleep(86400)


def nap():
    while True:
        time.sleep(0.05)


_thread.start_new_thread(doze, ())
_thread.start_new_thread(nap, ())
spin()
