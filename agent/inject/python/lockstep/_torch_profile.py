"""One run of PyTorch's profiler with CPU activity only, which leaves CUPTI to the library."""

from __future__ import annotations

import functools
import gc
import json
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.autograd import profiler
from torch.nn.modules import module as modules

from ._library import Option, log

MAX_DETAIL_BYTES = 12000
MEMORY_EVENT = "[memory]"


class Operator(NamedTuple):
    """Times are monotonic. `detail` is JSON with Kineto's category and arguments."""

    name: str
    detail: str
    tid: int
    start_ns: int
    end_ns: int


def is_in_use(look_for_warm_up: bool) -> bool:
    """Whether the program runs a profiler of its own. The search for a warm-up walks the heap."""
    if torch.autograd._profiler_enabled() or getattr(profiler, "_is_profiler_enabled", False):
        return True
    # One that warms up has Kineto already, and only its own object says so.
    kind = torch.profiler.profile
    return look_for_warm_up and any(
        issubclass(type(found), kind)
        and getattr(found, "current_action", None) == torch.profiler.ProfilerAction.WARMUP
        and getattr(found, "profiler", None) is not None
        and found.profiler.kineto_results is None
        for found in gc.get_referrers(kind, *kind.__subclasses__())
    )


class _PackageProfile(profiler.profile):  # type: ignore[misc]
    """Its type tells it from the program's own."""


@functools.cache
def watch_for_own_profiler(give_way: Callable[[], None]) -> None:
    """Calls `give_way` before the program starts a profiler, which would fail beside another."""
    prepare_trace = profiler.profile._prepare_trace

    @functools.wraps(prepare_trace)
    def prepare_after_ours(profile: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(profile, _PackageProfile):
            give_way()
            if getattr(profile, "use_device", None):
                log.warning(
                    "lockstep: this torch.profiler may have no GPU events, because a capture "
                    "with shapes, memory, FLOPs or modules has used PyTorch's profiler before"
                )
        return prepare_trace(profile, *arguments, **keywords)

    profiler.profile._prepare_trace = prepare_after_ours


class ModuleTimer:
    """Times each module's forward pass. PyTorch's `with_modules` sees only TorchScript."""

    def __init__(self) -> None:
        self.spans: list[tuple[str, int, int, int]] = []
        self._open: dict[tuple[int, int], int] = {}
        self._hooks = [
            modules.register_module_forward_pre_hook(self._enter),
            modules.register_module_forward_hook(self._leave),
        ]

    def _enter(self, module: object, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._open[threading.get_ident(), id(module)] = time.monotonic_ns()

    def _leave(self, module: object, *_: object) -> None:
        if torch.compiler.is_compiling():
            return
        if start_ns := self._open.pop((threading.get_ident(), id(module)), None):
            name = f"nn.Module: {type(module).__name__}"
            self.spans.append((name, threading.get_native_id(), start_ns, time.monotonic_ns()))

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()


class TorchProfile:
    """Start and stop it on one thread."""

    def __init__(self, options: int) -> None:
        self.thread = threading.get_ident()
        self.started = time.monotonic()
        self._options = Option(options)
        self._modules: ModuleTimer | None = None
        self._offset_ns = 0
        # torch.profiler.profile wraps this class, and imports the compiler, which takes seconds.
        self._profile = _PackageProfile(
            use_kineto=True,
            record_shapes=Option.RECORD_SHAPES in self._options,
            profile_memory=Option.PROFILE_MEMORY in self._options,
            with_flops=Option.WITH_FLOPS in self._options,
        )

    def start(self) -> None:
        self._profile.__enter__()
        self._offset_ns = _unix_offset_ns()
        if Option.WITH_MODULES in self._options:
            self._modules = ModuleTimer()

    def _unhook(self) -> None:
        if self._modules:
            self._modules.remove()

    def stop(self) -> None:
        self._unhook()
        self._profile.__exit__(None, None, None)

    def abandon(self) -> None:
        """In a forked child, where Kineto's threads are gone and stopping it could hang."""
        self._unhook()
        torch.autograd._enable_record_function(False)

    def operators(self) -> Iterator[Operator]:
        for event in self._profile.kineto_results.events():
            start_ns = event.start_ns() - self._offset_ns
            end_ns = start_ns + max(event.duration_ns(), 0)
            tid = event.device_resource_id()
            yield Operator(event.name(), self._describe(event), tid, start_ns, end_ns)
        for name, *place in self._modules.spans if self._modules else ():
            yield Operator(name, '{"cat":"python_function"}', *place)

    def _describe(self, event: Any) -> str:
        category = "user_annotation" if event.is_user_annotation() else "cpu_op"
        arguments: dict[str, object] = {}
        if event.name() == MEMORY_EVENT:
            category = "cpu_instant_event"
            arguments["Bytes"] = event.nbytes()
            arguments["Device Type"] = event.device_type().value
            arguments["Device Id"] = event.device_index()
        if event.sequence_nr() >= 0:
            arguments["Sequence number"] = event.sequence_nr()
        if event.flops():
            arguments["flops"] = event.flops()
        plain = {"cat": category, "args": arguments}
        if Option.RECORD_SHAPES in self._options and (shapes := event.shapes()):
            inputs = {"Input Dims": shapes, "Input type": event.dtypes()}
            detail = json.dumps({"cat": category, "args": arguments | inputs})
            if len(detail) <= MAX_DETAIL_BYTES:
                return detail
            arguments["Input Dims"] = "left out: too many"
        return json.dumps(plain)


def _unix_offset_ns() -> int:
    """Unix less monotonic time, from the try that was interrupted least."""

    def measure() -> tuple[int, int]:
        before, unix, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        return after - before, unix - (before + after) // 2

    return min(measure() for _ in range(5))[1]
