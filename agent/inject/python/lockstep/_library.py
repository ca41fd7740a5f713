"""Finds liblockstep.so and declares its functions (lockstep.h and marks_package.h)."""

from __future__ import annotations

import ctypes
import logging
import os
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_uint, c_uint32, c_uint64
from enum import IntEnum, IntFlag
from typing import Any

PROTOCOL = 1
SONAME = "liblockstep.so"

log = logging.getLogger("lockstep")


class Option(IntFlag):
    WITH_STACK = 1
    RECORD_SHAPES = 2
    PROFILE_MEMORY = 4
    WITH_FLOPS = 8
    WITH_MODULES = 16


class Status(IntEnum):
    IDLE = 1
    BUSY = 2


class View(ctypes.Structure):
    """What the agent has told this process, and the process's last capture."""

    _fields_ = (
        ("job", c_uint64),
        ("rank", c_int32),
        ("pid", c_uint32),
        ("has_agent", c_uint32),
        ("run", c_char * 73),
    )

    @property
    def capture_id(self) -> str:
        return f"{self.run.decode()}-{self.job:016x}"


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "action_start": (c_uint64, c_char_p),
    "action_stop": (c_int, c_uint64),
    "start": (c_int, c_char_p, c_uint),
    "stop": (c_int, c_char_p),
    "is_active": (c_int,),
    "add_metadata": (c_int, c_char_p, c_char_p),
    "package_status": (None, c_uint, c_uint),
    "package_view": (None, POINTER(View)),
    "package_step": (c_uint,),
    "package_operators_begin": (None, c_uint64),
    "package_operator": (c_int, c_char_p, c_char_p, c_uint32, c_uint64, c_uint64),
    "package_lose_operators": (None, c_uint64),
    "package_warn": (None, c_char_p),
}


def encode(text: str) -> bytes:
    """Any text as a C string."""
    return text.encode("utf-8", "backslashreplace").replace(b"\0", b"\\0")


def hash_job(name: str) -> int:
    """marks__hash() of a job's name."""
    value = 0xCBF29CE484222325
    for byte in encode(name) + b"\0":
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def _open(path: str) -> ctypes.PyDLL:
    # PyDLL keeps the GIL. Giving it up for so short a call could cost a whole switch interval.
    opened = ctypes.PyDLL(path)
    if opened.lockstep_package_protocol() != PROTOCOL:
        raise OSError(f"{path} is of another release than this package")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(opened, f"lockstep_{name}")
        function.restype, function.argtypes = result, arguments
    opened.lockstep_package_status(Status.IDLE, 0)
    return opened


def _find() -> ctypes.PyDLL | None:
    named = os.environ.get("LOCKSTEP_LIBRARY", "")
    injected = os.environ.get("CUDA_INJECTION64_PATH", "")
    # That variable may name another tool's library, which must not be loaded here.
    if not named and os.path.basename(injected).startswith(SONAME):
        named = injected
    try:
        return _open(named or SONAME)
    except (OSError, AttributeError) as error:
        if named or not isinstance(error, OSError):
            log.warning("lockstep: nothing is recorded: %s; check LOCKSTEP_LIBRARY", error)
        return None


library = _find()


def view() -> View:
    seen = View(rank=-1)
    if library:
        library.lockstep_package_view(seen)
    return seen
