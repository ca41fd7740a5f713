"""Steps, marked by the program or on its behalf."""

from __future__ import annotations

import weakref
from typing import Any, Protocol

from . import _operators
from ._library import library

_marked_by_hand = False


class Hook(Protocol):
    def remove(self) -> None: ...


def step() -> None:
    """Ends a step and begins the next. Call it once at the end of each iteration."""
    global _marked_by_hand
    _marked_by_hand = True
    _advance()


def automatic_step() -> None:
    """For hooks, which must not count a step again that the program marks itself."""
    if not _marked_by_hand:
        _advance()


def _advance() -> None:
    if library:
        _operators.follow(library.lockstep_package_step())


def hook_optimizer(optimizer: Any = None) -> Hook:
    """Ends a step after each `step()` of a torch optimizer, until the result's `remove()`.

    With None it follows the first optimizer that steps, and another once that one is gone.
    """
    chosen: weakref.WeakSet[Any] = weakref.WeakSet()

    def after_step(stepped: Any, *_: object) -> None:
        if not chosen:
            chosen.add(stepped)
        if stepped in chosen:
            automatic_step()

    hook: Hook
    if optimizer is None:
        from torch.optim.optimizer import register_optimizer_step_post_hook

        hook = register_optimizer_step_post_hook(after_step)
    else:
        hook = optimizer.register_step_post_hook(after_step)
    return hook
