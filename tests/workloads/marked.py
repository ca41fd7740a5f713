"""Programs that use the Python package. The first argument names one; it prints a line of JSON."""

import asyncio
import json
import logging
import os
import sys
import threading
import time

import lockstep


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(1000))


def load():
    burn(0.004)


def augment():
    burn(0.004)


@lockstep.action("compute")
def compute():
    burn(0.004)


def untagged():
    burn(0.004)


def doze():
    time.sleep(0.2)


@lockstep.action("awaited")
async def nap():
    await asyncio.sleep(0.02)


def raises_value_error(call, *arguments):
    try:
        call(*arguments)
    except ValueError:
        return True
    return False


def wait_for_agent():
    """Only a test needs to know, so the package has no public call for it."""
    while not lockstep._library.view().has_agent:
        time.sleep(0.01)


def pause():
    print("paused", flush=True)
    sys.stdin.readline()


def actions():
    for _ in range(60):
        with lockstep.action("load"):
            load()
            lockstep.start_action('a "nested";\n\0 é')
            augment()
            lockstep.stop_action('a "nested";\n\0 é')
            load()
        compute()
        untagged()
        lockstep.step()
    asyncio.run(nap())
    with lockstep.action("waiting"):
        other = threading.Thread(target=lambda: [untagged() for _ in range(50)])
        other.start()
        other.join()
        doze()
    with lockstep.action("forking"):
        if not (child := os.fork()):
            lockstep.action("in the child").start()
    if not child:
        lockstep.stop_action("in the child")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    if not os.fork():
        os._exit(0)
    os.wait()
    return raises_value_error(lockstep.stop_action, "load")


def flood():
    """Overfills the ring before an agent comes. Returns bounds on the time in its actions."""
    inside_ns, start_ns = 0, time.monotonic_ns()
    lockstep.start_action("whole")
    lockstep.add_metadata("early", "yes")
    for _ in range(30000):
        with lockstep.action("tiny"):
            inside_ns -= time.monotonic_ns() - time.monotonic_ns()
        lockstep.step()
    outside_ns = time.monotonic_ns() - start_ns
    pause()
    wait_for_agent()
    pause()
    lockstep.step()
    burn(0.2)
    lockstep.step()
    return inside_ns, outside_ns


def captures(folder):
    logging.basicConfig(format="logged by %(name)s: %(message)s")
    lockstep.add_metadata("config", {"layers": 2, "notes": "x" * 5000})
    lockstep.add_metadata("huge", "x" * 20000)
    seen = {"before": lockstep.is_active(), "idle stop": lockstep.stop()}
    with lockstep.action("before"):
        pass
    lockstep.start_action("throughout")
    lockstep.start(f"{folder}/{{run_id}}-{{other}}.json", "../a b/é\n")
    lockstep.start(f"{folder}/ignored.json", "../a b/é\n")
    seen["wrong stop"] = lockstep.stop("another")
    seen["during"] = lockstep.is_active()
    with lockstep.action("first"):
        burn(0.2)
    seen["first"] = lockstep.stop("../a b/é\n")
    lockstep.add_metadata("config", "changed")
    seen["after"] = lockstep.is_active()
    lockstep.start(f"{folder}/pre-empted.json", "again")
    with lockstep.action("second"):
        pass
    lockstep.start(f"{folder}/{{pid}}.json", "other")
    lockstep.start(f"{folder}/new/", "again")
    with lockstep.action("third"):
        pass
    seen["third"] = lockstep.stop()
    return seen


def rank(template):
    wait_for_agent()
    lockstep.start(template, "shared")
    with lockstep.action(f"{os.environ['LOCKSTEP_JOB']} {os.environ['RANK']}"):
        pass
    return lockstep.stop()


def records_on():
    wait_for_agent()
    lockstep.start(None, "shared")
    with lockstep.action("late"):
        pause()


def never_stops(path):
    lockstep.start(path)
    lockstep.start_action("left open")


def without_agent(path):
    lockstep.step()
    lockstep.add_metadata("key", "value")
    lockstep.start(path, record_shapes=True)
    with lockstep.action("load"):
        active = lockstep.is_active()
    with open("/proc/self/maps") as maps:
        libraries = sorted({os.path.basename(line.split()[-1]) for line in maps if ".so" in line})
    return {
        "active": active,
        "path": lockstep.stop(),
        "threads": threading.active_count(),
        "refuses": raises_value_error(lockstep.action("load").stop),
        "libraries": libraries,
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
