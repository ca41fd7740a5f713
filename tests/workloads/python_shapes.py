"""Runs every awkward shape of Python stack in turn, for ever. Needs only Python 3.9.

A line of input names the shapes to go on with. Most end in burn(), which prints the stack that the
interpreter itself sees there.
"""

import asyncio
import ctypes
import functools
import gc
import json
import os
import select
import sys
import threading
import time
import zlib

TURN_S = 0.004
DATA = os.urandom(1 << 15)
reported = set()


def report(shape):
    frame, frames = sys._getframe(2), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([name, os.path.basename(code.co_filename), frame.f_lineno])
        frame = frame.f_back
    print(json.dumps({"shape": shape, "frames": frames[::-1]}), flush=True)


def burn(shape=None):
    if shape and shape not in reported:
        reported.add(shape)
        report(shape)
    end = time.thread_time() + TURN_S
    while time.thread_time() < end:
        sum(range(2000))


def decorated(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Model:
    class Layer:
        @staticmethod
        def static():
            def inner():
                burn("methods")

            inner()

    def __init__(self):
        self.result = self.value

    @property
    def value(self):
        return self.forward()

    @decorated
    def forward(self):
        return self.Layer.static()


def methods():
    Model()


class Link:
    def __init__(self, following):
        self.following = following

    def __call__(self):
        return self.following()


def alternating():
    chain = functools.partial(burn, "alternating")
    for _ in range(60):
        chain = Link(chain)
    chain()


def recurse(depth, shape):
    return recurse(depth - 1, shape) if depth else burn(shape)


def recursion():
    recurse(500, "recursion")


def too_deep():
    recurse(1200, None)


def producer():
    yield 1
    burn("generators")
    yield 2


def relay():
    yield from producer()


def generators():
    list(relay())


async def leaf_task():
    await asyncio.sleep(0)
    burn("coroutines")


async def outer_task():
    await leaf_task()


def coroutines():
    LOOP.run_until_complete(outer_task())


def größe():
    函数()


def 函数():
    burn("unicode")


def unicode():
    eval(compile("größe()", "/🚀/mod🚀.py", "eval"))


def compress():
    end = time.thread_time() + TURN_S
    while time.thread_time() < end:
        zlib.compress(DATA)  # releases the GIL


def in_thread(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def released():
    in_thread(compress)


def contend():
    burn()


def contended():
    sys.setswitchinterval(1e-5)
    in_thread(contend, contend, contend)
    sys.setswitchinterval(5e-3)


def worker():
    burn()


def forked():
    if os.fork() == 0:
        worker()
        os._exit(0)
    os.wait()


def explicit_gc():
    end = time.thread_time() + TURN_S
    while time.thread_time() < end:
        gc.collect()


def automatic_gc():
    kept, end = [], time.thread_time() + TURN_S
    gc.enable()
    while time.thread_time() < end:
        kept.append([[] for _ in range(500)])
    gc.disable()


def generate(number):
    """Code whose name, file and line all tell `number`, where the last such code was."""
    names = {"burn": burn}
    source = "\n" * (number % 5) + f"def made_{number:06}(): burn()"
    file = f"<made {number:06}>" if number % 4 < 2 else f"made{number:06}.py"
    exec(compile(source, file, "exec"), names)
    function = names.pop(f"made_{number:06}")
    if id(function.__code__) in addresses and "reuse" not in reported:
        reported.add("reuse")
        print(json.dumps({"shape": "reuse", "frames": []}), flush=True)
    addresses.add(id(function.__code__))
    return function


def even(number):
    generate(number)()


def odd(number):
    generate(number)()


def churn():
    even(2 * turn)
    odd(2 * turn + 1)


def victim():
    burn()


def garbage():
    """While victim() runs, its caller's code object is not one."""
    type_field = ctypes.c_uint64.from_address(id(garbage.__code__) + 8)
    saved, type_field.value = type_field.value, 0xDEAD0000
    victim()
    type_field.value = saved


SHAPES = [methods, alternating, recursion, too_deep, generators, coroutines, unicode, released]
SHAPES += [contended, forked, explicit_gc, automatic_gc, churn, garbage]
LOOP = asyncio.new_event_loop()
addresses = set()
turn = 0

gc.disable()
sys.setrecursionlimit(2000)
while True:
    turn += 1
    for shape in SHAPES:
        shape()
    if select.select([0], [], [], 0)[0]:
        wanted = os.read(0, 1 << 16).decode().splitlines()[-1].split()
        SHAPES = [shape for shape in SHAPES if shape.__name__ in wanted]
