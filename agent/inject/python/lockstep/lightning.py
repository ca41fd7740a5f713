"""A profiler for PyTorch Lightning: `Trainer(profiler=LockstepProfiler())`."""

from __future__ import annotations

import importlib.util
import io
import marshal
import os
import pstats
import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import fsspec

from ._actions import start_action, stop_action
from ._library import log
from ._profiles import Functions, fetch_functions
from ._steps import automatic_step

# Lightning comes as two packages, each with classes of its own.
if TYPE_CHECKING or (
    "lightning" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    from lightning.pytorch.profilers import Profiler
else:
    from pytorch_lightning.profilers import Profiler

__all__ = ["LockstepProfiler"]

BATCH_ACTION = "run_training_batch"


@dataclass
class _Tally:
    calls: int = 0
    seconds: float = 0.0
    starts: list[float] = field(default_factory=list)


class LockstepProfiler(Profiler):  # type: ignore[misc]
    """Makes Lightning's actions lockstep's, and each training batch a step.

    Its report has each action's exact count and time, and the functions that were sampled in it.

    Args:
        dirpath: The folder for the report and the `.prof` files; by default the trainer's.
        filename: The report's name, without `.txt`. With None the report is logged.
        line_count_restriction: Functions to show for each action: an int for so many, or a float
            for that share of them.
        dump_stats: Whether to save a `.prof` file for each action.
    """

    def __init__(
        self,
        dirpath: str | os.PathLike[str] | None = None,
        filename: str | None = None,
        line_count_restriction: float = 1.0,
        dump_stats: bool = False,
    ) -> None:
        self._tallies: dict[str, _Tally] = {}
        self._since_ns = 0
        super().__init__(dirpath=dirpath, filename=filename)
        self.line_count_restriction = line_count_restriction
        self.dump_stats = dump_stats

    def start(self, action_name: str) -> None:
        self._since_ns = self._since_ns or time.time_ns()
        if action_name not in self._tallies:
            self._tallies[action_name] = _Tally()
        self._tallies[action_name].starts.append(time.perf_counter())
        start_action(action_name)

    def stop(self, action_name: str) -> None:
        """Raises ValueError for an action that was never started."""
        stop_action(action_name)
        tally = self._tallies.get(action_name)
        if tally and tally.starts:
            tally.calls += 1
            tally.seconds += time.perf_counter() - tally.starts.pop()
        if action_name == BATCH_ACTION:
            automatic_step()

    def summary(self) -> str:
        """Waits for the agent's current window to reach the collector."""
        ordered = sorted(self._tallies.items(), key=lambda item: -item[1].seconds)
        tallies = {name: tally for name, tally in ordered if tally.calls}
        if not tallies:
            return ""
        tables: dict[str, Functions] | None = None
        try:
            tables = fetch_functions(tallies, self._since_ns)
        except Exception as error:
            log.warning("lockstep: the report has no function tables: %s", error)
        sections = {}
        for name, tally in tallies.items():
            sections[name] = f"{tally.calls} calls in {tally.seconds:.6f} seconds\n"
            if tables and tables.get(name):
                sections[name] += self._tabulate(tables[name])
            if self.dump_stats:
                self._dump(name, tally, (tables or {}).get(name))
        return str(self._stats_to_str(sections))

    def _tabulate(self, functions: Functions) -> str:
        text = io.StringIO()
        stats: Any = pstats.Stats(stream=text)
        stats.stats = dict(functions)
        stats.get_top_level_stats()
        stats.top_level.clear()
        stats.strip_dirs().sort_stats("cumulative").print_stats(self.line_count_restriction)
        return "Below, a call is a CPU sample.\n" + text.getvalue()

    def _dump(self, name: str, tally: _Tally, functions: Functions | None) -> None:
        # pstats cannot load an empty table.
        unsampled: Functions = {
            ("~", 0, f"<{name}: no samples>"): (tally.calls, tally.calls, 0.0, 0.0, {})
        }
        file_name = self._prepare_filename(action_name=name, extension=".prof")
        # fsspec.open() would take the brackets in Lightning's names for a pattern.
        filesystem, folder = fsspec.core.url_to_fs(os.fspath(self.dirpath or "."))
        try:
            filesystem.makedirs(folder, exist_ok=True)
            with filesystem.open(f"{folder}/{file_name}", "wb") as file:
                file.write(marshal.dumps(functions or unsampled))
        except OSError as error:
            log.warning("lockstep: %s is not written: %s", file_name, error)

    def teardown(self, stage: str | None) -> None:
        super().teardown(stage=stage)
        self._tallies = {}
        self._since_ns = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the settings, and none of this process's actions."""
        settings = (self.dirpath, self.filename, self.line_count_restriction, self.dump_stats)
        return type(self), settings
