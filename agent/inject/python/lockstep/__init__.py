"""Steps, named actions and captures for the lockstep profiler.

With no liblockstep.so or no agent, every call is harmless. The Lightning profiler is
`lockstep.lightning.LockstepProfiler`.
"""

from ._actions import Action, action, start_action, stop_action
from ._captures import add_metadata, is_active, start, stop, wait
from ._steps import hook_optimizer, step

__all__ = [
    "Action",
    "action",
    "add_metadata",
    "hook_optimizer",
    "is_active",
    "start",
    "start_action",
    "step",
    "stop",
    "stop_action",
    "wait",
]
