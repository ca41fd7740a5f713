"""Plays the agent's side of the library's GPU ring, so that the library is tested on its own."""

import ctypes
import mmap
import os
import struct
import time
from collections import namedtuple
from contextlib import suppress
from ctypes import c_uint32, c_uint64
from pathlib import Path

MAGIC = 0x474E495250545334
SYS_FUTEX, FUTEX_WAKE = 202, 1
WINDOW, CAPTURE = 0, 1
MODES = ["on-demand", "sampled", "off"]
STATES = ["dormant", "tracing", "exited", "other subscriber", "no cupti", "mismatch", "failed"]
STATES += ["other client"]
COUNTERS = ["records", "names", "launches", "activities", "in_cupti", "untimed", "unknown"]
ACTIVITY_KINDS = {4: "kernel", 5: "copy", 6: "memset"}
OTHER_KINDS = {7: "sync", 8: "allocation", 9: "device"}

Session = namedtuple("Session", "start_ns end_ns purpose")
Launch = namedtuple(
    "Launch", "start_ns end_ns stream correlation tid api call stack_weight result shape shared"
)
Activity = namedtuple(
    "Activity",
    "kind start_ns end_ns bytes correlation name device context stream graph "
    "shape shared registers",
)


class Header(ctypes.Structure):
    _fields_ = (
        ("magic", c_uint64),
        *((name, c_uint32) for name in ("version", "pid", "names", "names_bytes", "data", "size")),
        ("reserved0", c_uint64 * 4),
        ("head", c_uint64),
        ("reserved1", c_uint64 * 7),
        ("tail", c_uint64),
        ("reserved2", c_uint64 * 7),
        ("lease_ns", c_uint64),
        ("wake", c_uint32),
        ("reserved3", c_uint32),
        ("controls", c_uint32 * 16),
        ("reserved4", c_uint64 * 6),
        ("woken", c_uint32),
        ("reserved5", c_uint32),
        ("status", c_uint32 * 16),
        ("counters", c_uint64 * 16),
    )


def ring_files(pid):
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(path).startswith("/memfd:lockstep-gpu"):
                found.append(path)
    return found


class Ring:
    def __init__(self, memory):
        self.memory = memory
        self.header = Header.from_buffer(memory)
        self.sessions, self.launches, self.activities = [], [], []
        self.others = []  # the names in OTHER_KINDS

    @classmethod
    def find(cls, pid):
        """None until the process has a ring that is ready."""
        for path in ring_files(pid):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if os.pread(file.fileno(), 8, 0) == struct.pack("Q", MAGIC):
                    return cls(mmap.mmap(file.fileno(), 0))
        return None

    def lease(self, seconds=3600, purpose=CAPTURE, stack_every=0):
        if seconds:
            self.header.controls[:2] = purpose, stack_every
        self.header.lease_ns = seconds and time.monotonic_ns() + int(seconds * 1e9)
        self.header.wake += 1
        word = ctypes.byref(self.header, Header.wake.offset)
        ctypes.CDLL(None).syscall(SYS_FUTEX, word, FUTEX_WAKE, 2**31 - 1, None, None, 0)

    def has_obeyed(self):
        return self.header.woken == self.header.wake

    @property
    def mode(self):
        return MODES[self.header.status[0]]

    @property
    def state(self):
        return STATES[self.header.status[1]]

    @property
    def detail(self):
        return self.name(self.header.status[2])

    @property
    def losses(self):
        return {name: n for name, n in zip(COUNTERS, self.header.counters, strict=False) if n}

    def name(self, offset):
        start = self.header.names + offset
        return self.memory[start : self.memory.find(b"\0", start)].decode(errors="surrogateescape")

    def drain(self):
        while True:
            at = self.header.data + self.header.tail % self.header.size
            if not (kind := c_uint32.from_buffer(self.memory, at + 4).value):
                return self
            size = c_uint32.from_buffer(self.memory, at).value
            self._decode(kind, self.memory[at + 8 : at + size])
            self.memory[at : at + size] = bytes(size)
            self.header.tail += size

    def _decode(self, kind, body):
        if kind == 2:
            self.sessions.append(Session(*struct.unpack_from("QQI", body)))
        elif kind == 3:
            v = struct.unpack_from("3Q13I", body)
            self.launches.append(Launch(*v[:5], self.name(v[5]), *v[6:9], v[9:15], v[15]))
        elif kind in OTHER_KINDS:
            self.others.append(OTHER_KINDS[kind])
        elif kind in ACTIVITY_KINDS:
            v = struct.unpack_from("3Q14I", body)
            fields = (*v[:4], self.name(v[4]), *v[5:9], v[9:15], *v[15:])
            self.activities.append(Activity(ACTIVITY_KINDS[kind], *fields))
