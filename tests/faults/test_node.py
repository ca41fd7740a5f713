"""What goes wrong on one machine: its disk, its clock, its processes and its memory."""

import errno
import os
import struct
import uuid
from pathlib import Path

import pytest

from harness import Cgroup, wait_until
from harness.metrics import Endpoint
from rig import FIXTURES, JOB, assert_unbroken, message_losses
from spools import PROFILES, entries

LIMIT_BYTES = 96 << 20
WANDERER_STACK_BYTES = 1500 * 8


def fill(disk):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file, pytest.raises(OSError) as failure:
        for _ in range(1 << 16):
            file.write(bytes(4096))
    assert failure.value.errno == errno.ENOSPC
    return ballast


def test_an_agents_full_disk_drops_and_counts(small_disk, rig):
    rig.collector()
    agent = rig.agent(data=small_disk / "agent", log_level="debug")
    rig.flow()
    ballast = fill(small_disk)
    agent.wait_for_output("cannot write to the spool .No space left on device")
    agent.wait_for(lambda: agent.stderr.count("bytes of profiles") >= 3, "three drops")
    ballast.unlink()
    losses = rig.finish(agent)
    assert message_losses(losses) == {"messages_dropped": agent.stderr.count("bytes of profiles")}


def test_a_collectors_full_disk_loses_nothing(small_disk, rig, lab):
    """It lasts until the collector has been put out of its group."""
    lab.data = small_disk / "store"
    collector = rig.collector(kafka="max.poll.interval.ms=10000")
    agent = rig.agent()
    rig.flow()
    ballast = fill(small_disk)
    collector.wait_for_output("cannot store messages .No space left on device")
    collector.wait_for_output("maximum poll interval")
    assert collector.get("/api/v1/profile", job=JOB, format="collapsed").count(b";burn (") > 0
    assert collector.stderr.count("free some space") <= collector.stderr.count("cannot store") + 1
    ballast.unlink()
    assert not message_losses(rig.finish(agent))


def test_a_torn_segment_costs_one_message_which_is_counted(rig):
    agent = rig.agent(broker=None)
    rig.wait_for_more(5)
    agent.kill()
    segment = max(rig.spool.folder.glob("*.seg"))
    ends = [end for topic, _, end in entries(segment.read_bytes()) if topic == PROFILES]
    os.truncate(segment, ends[-1] - 10)
    rig.collector()
    losses = rig.finish(rig.agent())
    assert message_losses(losses) == {"messages_damaged": 1}
    assert losses["agent_crashes"] == 1


def test_a_stepped_clock_loses_nothing_and_counts_nothing_twice(rig, lab):
    steps = {side: lab.dir / f"{side}.step" for side in ("agent", "collector")}

    def stepped(side):
        steps[side].write_bytes(bytes(8))
        return {"LD_PRELOAD": FIXTURES / "libstepped_clock.so", "CLOCK_STEP": steps[side]}

    rig.collector(env=stepped("collector"))
    agent = rig.agent(env=stepped("agent"))
    rig.flow()
    for side in steps:
        for seconds in (3600, -3600, 0):
            with steps[side].open("r+b") as file:
                file.write(struct.pack("q", seconds))
            rig.flow()
    assert not message_losses(rig.finish(agent))
    messages = rig.spool.messages()
    assert_unbroken(messages)
    assert {round((m.offset_ns - messages[0].offset_ns) / 3600e9) for m in messages} == {-1, 0, 1}


def test_a_fork_storm_leaves_nothing_behind(rig, lab):
    def processes():
        return metrics.values()["lockstep_agent_processes"]

    rig.collector()
    agent = rig.agent(metrics_listen="127.0.0.1:0")
    metrics = Endpoint(agent)
    metrics.wait_for("lockstep_agent_processes", lambda count: count == 1)
    storm = "for i in $(seq 30); do for j in $(seq 50); do /bin/true & (:) & done; wait; done"
    lab.run("sh", "-c", storm, cgroup=rig.workload.cgroup)
    wait_until(lambda: processes() == 1, "the agent to forget 3,000 processes")
    assert not message_losses(rig.finish(agent))
    assert_unbroken(rig.spool.messages())


@pytest.fixture
def small_memory(lab):
    """A cgroup below our own, with a limit."""
    groups = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    version_1 = [path for _, controllers, path in groups if controllers == "memory"]
    if not version_1:
        cgroup = lab.cgroup()
        if not (cgroup.path / "memory.max").exists():
            pytest.skip("needs the memory controller in this cgroup's cgroup.subtree_control")
        (cgroup.path / "memory.max").write_text(str(LIMIT_BYTES))
        yield cgroup
        return
    parent = Path("/sys/fs/cgroup/memory" + version_1[0])
    if not os.access(parent, os.W_OK):
        pytest.skip("needs a writable cgroup with the memory controller")
    cgroup = Cgroup(parent / f"lockstep-test-{uuid.uuid4().hex[:12]}")
    (cgroup.path / "memory.limit_in_bytes").write_text(str(LIMIT_BYTES))
    yield cgroup
    cgroup.remove()


def test_an_agent_outlives_more_stacks_than_its_cgroup_can_hold(rig, lab, small_memory):
    """Its window is an hour long, so each stack would stay in memory."""

    def stack_bytes():
        return sum(message.samples for message in rig.spool.messages()) * WANDERER_STACK_BYTES

    rig.collector()
    agent = rig.agent(inside=small_memory, window="1h", hz=3999 // os.cpu_count())
    wanderer = lab.spawn(FIXTURES / "wanderer", cgroup=rig.workload.cgroup)
    agent.wait_for(lambda: stack_bytes() > LIMIT_BYTES, "more stacks than fit")
    wanderer.kill()
    agent.stop()
    assert f"of its {LIMIT_BYTES / 1e6:.0f} MB, so it sheds caches" in agent.stderr
    rig.wait_until_stored()
    assert not message_losses(rig.audit())


def test_an_agent_with_no_room_sheds_stacks_and_keeps_totals(rig, lab):
    rig.collector()
    agent = rig.agent(memory_limit="32M")
    agent.wait_for_output("sheds caches and stacks; raise --memory-limit")
    losses = rig.finish(agent)
    assert losses["stacks_shed"] >= lab.profile(JOB).under("[memory limit]").total > 0
