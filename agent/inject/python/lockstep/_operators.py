"""Decides when torch.profiler runs for a capture, and sends the agent what it saw."""

from __future__ import annotations

import errno
import functools
import os
import sys
import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _background
from ._library import Status, encode, library, log

if TYPE_CHECKING:
    from ._torch_profile import Operator, TorchProfile

# torch.profiler holds everything in memory until it stops, so a long capture is taken in parts.
PART_S = 10.0
ROOM_PAUSE_S = 0.01

_profile: TorchProfile | None = None
_options = 0  # what is wanted now, whether or not a profile could be started for it
_pinned: int | None = None  # what the program's own capture wants
_unsent: set[TorchProfile] = set()


def follow(requested: int) -> None:
    """At a step's boundary. `requested` holds the options that a request wants from here on."""
    global _options
    wanted = requested if _pinned is None else _pinned
    if not (wanted or _options) or (_profile and _profile.thread != threading.get_ident()):
        return
    is_new = wanted != _options
    if is_new or (_profile and time.monotonic() > _profile.started + PART_S):
        _options = wanted
        _finish()
        if wanted:
            _begin(is_new)
        _report()


def pin(options: int) -> None:
    """The program's own capture begins, and pre-empts any other."""
    global _pinned
    follow(0)
    _pinned = options
    follow(0)


def unpin() -> None:
    global _pinned
    _pinned = None
    follow(0)


def _report() -> None:
    """The agent keeps the capture open while there are operators to come."""
    assert library
    told = None
    # Another thread may change the state meanwhile.
    while told != (state := (Status.BUSY if _profile else Status.IDLE, len(_unsent))):
        library.lockstep_package_status(*state)
        told = state


def _warn(cause: str) -> None:
    assert library
    log.warning("lockstep: the capture lacks operators: %s", cause)
    library.lockstep_package_warn(encode(f"process {os.getpid()} lacks operators: {cause}"))


def _begin(is_new: bool) -> None:
    global _profile
    assert library
    if "torch" not in sys.modules:
        _warn("the program does not use PyTorch")
        return
    try:
        from ._torch_profile import TorchProfile, is_in_use, watch_for_own_profiler

        if is_in_use(look_for_warm_up=is_new):
            _warn("the program's own torch.profiler is active")
            return
        watch_for_own_profiler(_give_way)
        _profile = TorchProfile(_options)
        _report()
        _profile.start()
    except Exception as error:
        _profile = None
        _warn(f"torch.profiler did not start: {error}")
        return
    if is_new:
        library.lockstep_package_operators_begin(time.monotonic_ns())


def _give_way() -> None:
    if _profile and _profile.thread == threading.get_ident():
        _warn("the program started its own torch.profiler")
        _finish()
        _report()


def _finish() -> None:
    global _profile
    profile = _profile
    if not profile:
        return
    try:
        profile.stop()
    except Exception as error:
        _warn(f"torch.profiler did not stop: {error}")
    else:
        _unsent.add(profile)
        _background.run(functools.partial(_send_profile, profile))
    _profile = None


def _send_profile(profile: TorchProfile) -> None:
    try:
        _send(profile.operators())
    except Exception as error:
        _warn(f"torch.profiler's events cannot be read: {error}")
    finally:
        _unsent.discard(profile)
        _report()


def _send(operators: Iterable[Operator]) -> None:
    """Waits for room in the ring. That ends with the agent's lease if the agent has died."""
    assert library
    lost = 0
    for name, detail, *place in operators:
        arguments = (encode(name), encode(detail), *place)
        while (result := library.lockstep_package_operator(*arguments)) == -errno.EAGAIN:
            time.sleep(ROOM_PAUSE_S)
        lost += result != 0
    library.lockstep_package_lose_operators(lost)


def _after_fork() -> None:
    global _profile, _options, _pinned
    if _profile:
        _profile.abandon()
    _profile, _options, _pinned = None, 0, None
    _unsent.clear()


os.register_at_fork(after_in_child=_after_fork)
