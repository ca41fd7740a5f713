"""Waits at known lines, each timed by the program itself. The argument is switcher.so."""

import ctypes
import gc
import json
import os
import resource
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

off_cpu_ns = Counter()
switcher = ctypes.CDLL(sys.argv[1])
switcher.pass_token.restype = ctypes.c_uint64


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    return thread


def sleep_at_two_lines():
    for _ in range(30):
        before = time.monotonic_ns()
        time.sleep(0.04)  # long sleep
        between = time.monotonic_ns()
        time.sleep(0.02)  # short sleep
        off_cpu_ns["short sleep"] += time.monotonic_ns() - between
        off_cpu_ns["long sleep"] += between - before


def wait_for_lock(lock):
    for _ in range(30):
        before = time.monotonic_ns()
        lock.acquire()  # lock wait
        off_cpu_ns["lock wait"] += time.monotonic_ns() - before


def release_slowly(lock, waiter):
    while waiter.is_alive():
        time.sleep(0.05)
        if lock.locked():
            lock.release()


def stay_on_one_cpu():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def switch(source, sink):
    # The kernel can count the waking of an idle CPU as the woken thread's CPU time.
    stay_on_one_cpu()
    waited_ns = switcher.pass_token(source, sink)
    off_cpu_ns["switching"] += waited_ns


@contextmanager
def switching():
    """Two threads that wake each other without a pause."""
    (first_out, first_in), (second_out, second_in) = os.pipe(), os.pipe()
    pair = [start(switch, first_out, second_in), start(switch, second_out, first_in)]
    os.write(first_in, b"\1")
    yield
    os.write(first_in, b"\0")
    for thread in pair:
        thread.join()


def planted():
    lock = threading.Lock()
    lock.acquire()
    waiter = start(wait_for_lock, lock)
    for thread in [start(sleep_at_two_lines), start(release_slowly, lock, waiter), waiter]:
        thread.join()


def hold_the_gil():
    while time.thread_time() < 0.1:
        pass


def preemptions():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


def collect(heap):
    """Never blocks."""
    enough, end = preemptions() + 30, time.monotonic() + 0.3
    while preemptions() < enough or time.monotonic() < end:
        gc.collect()
    return heap


def main():
    heap = [[] for _ in range(100_000)]
    print("ready")
    input()
    with switching():
        planted()
    for thread in [start(hold_the_gil), start(hold_the_gil)]:
        thread.join()
    stay_on_one_cpu()
    with switching():
        collect(heap)
    print(json.dumps(off_cpu_ns))


main()
