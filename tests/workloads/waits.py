"""Waits at known lines, each timed by the program itself. The argument is switcher.so."""

import ctypes
import gc
import json
import os
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

off_cpu_ns = Counter()
libc = ctypes.CDLL(None)
switcher = ctypes.CDLL(sys.argv[1])
switcher.pass_token.restype = ctypes.c_uint64


@contextmanager
def timed(name):
    start = time.monotonic_ns() - time.thread_time_ns()
    yield
    off_cpu_ns[name] += time.monotonic_ns() - time.thread_time_ns() - start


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


def switch(source, sink):
    waited_ns = switcher.pass_token(source, sink)
    off_cpu_ns["switching"] += waited_ns


def planted():
    """Quiet threads beside two that switch without a pause."""
    (first_out, first_in), (second_out, second_in) = os.pipe(), os.pipe()
    pair = [start(switch, first_out, second_in), start(switch, second_out, first_in)]
    os.write(first_in, b"\1")
    lock = threading.Lock()
    lock.acquire()
    waiter = start(wait_for_lock, lock)
    for thread in [start(sleep_at_two_lines), start(release_slowly, lock, waiter), waiter]:
        thread.join()
    os.write(first_in, b"\0")
    for thread in pair:
        thread.join()


def compete():
    """Never blocks, and shares its CPU with a twin. The lock is not held while it counts."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    memory = ctypes.create_string_buffer(1 << 20)
    with timed("competing"):
        while time.thread_time() < 0.3:
            libc.memset(memory, 1, len(memory))


def hold_the_gil():
    while time.thread_time() < 0.1:
        pass


class Garbage:
    def __del__(self):
        time.sleep(0.2)


def collect():
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    gc.collect()


def main():
    print("ready")
    input()
    planted()
    for function in (compete, hold_the_gil):
        for thread in [start(function), start(function)]:
            thread.join()
    collect()
    print(json.dumps(off_cpu_ns))


main()
