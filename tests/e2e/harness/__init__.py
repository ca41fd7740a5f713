"""What the end-to-end tests share. docs/development.md shows how to write one."""

from .broker import Broker
from .cgroups import Cgroup
from .ddp import DdpJob
from .lab import Agent, Collector, Lab
from .paths import BIN, BUILD, LIBRARY, PYTHON, ROOT, WORKLOADS, recorded_trace
from .postgres import Postgres
from .processes import CAPTURING, DIAGNOSING, Process
from .profiles import Profile, Stack, assert_share
from .traces import Trace
from .waiting import PATIENCE_S, wait_until

__all__ = [
    "BIN",
    "BUILD",
    "CAPTURING",
    "DIAGNOSING",
    "LIBRARY",
    "PATIENCE_S",
    "PYTHON",
    "ROOT",
    "WORKLOADS",
    "Agent",
    "Broker",
    "Cgroup",
    "Collector",
    "DdpJob",
    "Lab",
    "Postgres",
    "Process",
    "Profile",
    "Stack",
    "Trace",
    "assert_share",
    "recorded_trace",
    "wait_until",
]
