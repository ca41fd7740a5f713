"""Work that goes on beside the program, and that its exit waits for."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable

_threads: set[threading.Thread] = set()


def run(work: Callable[[], None]) -> None:
    def work_and_leave() -> None:
        try:
            work()
        finally:
            _threads.discard(thread)

    thread = threading.Thread(target=work_and_leave, name="lockstep", daemon=False)
    _threads.add(thread)
    try:
        thread.start()
    except RuntimeError:  # the interpreter is shutting down, or there are too many threads
        work_and_leave()


def join(timeout: float | None = None) -> bool:
    deadline = time.monotonic() + (timeout or 0)
    for thread in list(_threads):
        if thread.is_alive():
            thread.join(None if timeout is None else max(deadline - time.monotonic(), 0))
    return not _threads


os.register_at_fork(after_in_child=_threads.clear)
