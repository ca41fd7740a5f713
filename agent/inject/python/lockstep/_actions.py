"""Named actions."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._library import encode, library

Function = TypeVar("Function", bound=Callable[..., Any])

# For each name, the thread and the library's handle of its open actions, oldest first.
_open: dict[str, list[tuple[int, int]]] = {}
_lock = threading.RLock()  # a signal handler may interrupt its holder


def start_action(name: str) -> None:
    """Begins an action on this thread."""
    handle = library.lockstep_action_start(encode(name)) if library else 0
    with _lock:
        _open.setdefault(name, []).append((threading.get_ident(), handle))


def stop_action(name: str) -> None:
    """Ends the latest action of this name: this thread's if it has one, or else another's.

    Raises ValueError if none is open.
    """
    thread = threading.get_ident()
    with _lock:
        actions = _open.get(name)
        if not actions:
            raise ValueError(f"cannot stop the action {name!r}, which was never started")
        place = len(actions) - 1
        while place >= 0 and actions[place][0] != thread:
            place -= 1
        _, handle = actions.pop(place)
        if not actions:
            _open.pop(name, None)
    if library:
        library.lockstep_action_stop(handle)


class Action:
    """A context manager and a decorator. It can be nested, reused and shared between threads."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'an action needs a name, as in action("load"), not {name!r}')
        self.name = name

    def start(self) -> None:
        start_action(self.name)

    def stop(self) -> None:
        """Raises ValueError if it is not open."""
        stop_action(self.name)

    def __enter__(self) -> Action:
        start_action(self.name)
        return self

    def __exit__(self, *_: object) -> None:
        stop_action(self.name)

    def __call__(self, function: Function) -> Function:
        import inspect

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        async def await_call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        wrapper = await_call if inspect.iscoroutinefunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


def action(name: str) -> Action:
    """Counts and times a part of the program, and tags the samples inside it."""
    return Action(name)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
