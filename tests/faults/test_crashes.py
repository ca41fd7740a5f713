"""kill -9, at seeded random moments. LOCKSTEP_FAULT_SEED chooses other ones."""

import ctypes
import os
import random
import re
import struct
import time
from pathlib import Path

from harness import BUILD, wait_until
from rig import assert_unbroken, message_losses

SEED = int(os.environ.get("LOCKSTEP_FAULT_SEED", "9"))
KILLS = {"agent": 38, "collector": 60, "broker": 2}
SHARE_WHILE_STARTING = 0.25
LONGEST_DELAY_S = 0.3
SYS_BPF, BPF_PROG_GET_FD_BY_ID = 321, 13


def test_100_kills_lose_nothing_that_was_spooled(rig, lab, kafka):
    def start_collector():
        # A static member gets its partitions back at once, so the kills meet it at work.
        return lab.start_collector(broker=kafka, kafka="group.instance.id=one")

    def start_agent():
        return rig.start_agent(window="100ms")

    draw = random.Random(SEED)
    victims = [name for name, count in KILLS.items() for _ in range(count)]
    draw.shuffle(victims)
    running = {"collector": rig.collector(kafka="group.instance.id=one"), "agent": start_agent()}
    crashes_at_work = 0
    for victim in victims:
        if draw.random() >= SHARE_WHILE_STARTING:
            for process in running.values():
                process.wait_until_ready()
            rig.wait_for_more(1)
            if victim != "agent":
                rig.wait_until_stored()
        time.sleep(draw.uniform(0, LONGEST_DELAY_S))
        if victim == "broker":
            kafka.kill()
            kafka.start()
            continue
        assert running[victim].returncode is None, running[victim].describe()
        running[victim].kill()
        rig.spool.hold()
        if victim == "agent":
            crashes_at_work += running[victim].ready_path.stat().st_size > 0
        running[victim] = start_agent() if victim == "agent" else start_collector()

    losses = rig.finish(running["agent"].wait_until_ready())
    assert set(message_losses(losses)) <= {"messages_damaged"}  # a kill can cut a write short
    assert crashes_at_work <= losses["agent_crashes"] <= KILLS["agent"]
    assert_unbroken(rig.spool.messages())  # so all that a run lost is after its last window


def is_probed(pid):
    """Whether libcuda's code in the process differs from the file's."""
    line = re.search(
        r"^(\w+)-(\w+) r-xp (\w+) .* (/.*libcuda.*)$", Path(f"/proc/{pid}/maps").read_text(), re.M
    )
    start, end, offset = (int(number, 16) for number in line.groups()[:3])
    code = Path(line[4]).read_bytes()[offset : offset + end - start]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), len(code), start) != code


def programs_of(pid):
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found.update(map(int, re.findall(r"^prog_id:\s+(\d+)", path.read_text(), re.M)))
        except FileNotFoundError:
            continue
    return found


def is_loaded(program):
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_PROG_GET_FD_BY_ID, struct.pack("I8x", program), 12)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def test_a_killed_agent_leaves_no_probe_and_the_job_launches_on(lab):
    def launch():
        before = job.stdout.count("\n")
        job.send("0.2 100000")
        return lambda: job.wait_for(lambda: job.stdout.count("\n") > before, "its launches")

    job = lab.spawn(BUILD / "tests/bench/launch_loop")  # it aborts if a launch fails
    launch()()
    for flags in ([], ["--perf-uprobes"]):
        agent = lab.agent("--capture", *flags, cgroup=job.cgroup)
        launch()()
        agent.wait_for(lambda: is_probed(job.pid), "probing")
        programs = programs_of(agent.pid)
        assert programs and all(map(is_loaded, programs))
        finish = launch()
        agent.kill()
        finish()
        wait_until(lambda: not is_probed(job.pid), "the probes to go")
        wait_until(lambda ids=programs: not any(map(is_loaded, ids)), "the programs to go")
        launch()()
    job.close_stdin()
    job.wait()
