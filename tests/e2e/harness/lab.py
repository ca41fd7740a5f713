"""One test's folder, cgroups and processes."""

import json
import os
import re
import urllib.parse
import urllib.request
import uuid
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from .broker import Broker
from .cgroups import Cgroup, own_cgroup
from .paths import BIN
from .processes import Process
from .profiles import Profile
from .traces import Trace
from .waiting import PATIENCE_S, wait_until

CAP_SYS_ADMIN = 21
REPORTED_PROCESSES = 12


def require_bpf():
    """Skips the test where the agent cannot run."""
    capabilities = re.search(r"^CapEff:\s*(\w+)", Path("/proc/self/status").read_text(), re.M)
    if not int(capabilities[1], 16) >> CAP_SYS_ADMIN & 1:
        pytest.skip("needs the privilege to load BPF programs: run as root")
    if not Path("/sys/kernel/btf/vmlinux").exists():
        pytest.skip("needs a kernel with BTF")


def flags(**values):
    """Command-line options from keywords. None is left out, and a list repeats its option."""
    words = []
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                words += ["--" + name.replace("_", "-"), item]
    return words


class Service(Process):
    """One of our two servers."""

    def __init__(self, argv, log_stem, *, data, **options):
        self.data = data
        self.ready_path = log_stem.with_name(log_stem.name + ".ready")
        with self.ready_path.open("wb") as ready:
            argv = [*argv, "--data", data, "--ready-fd", ready.fileno()]
            super().__init__(argv, log_stem, pass_fds=[ready.fileno()], **options)

    def wait_until_ready(self):
        self.wait_for(lambda: self.ready_path.stat().st_size, "being ready")
        return self


class Agent(Service):
    """stop() makes it flush its open window."""


class Collector(Service):
    """stop() makes it drain a local spool."""

    @property
    def url(self):
        return (self.data / "collector.url").read_text().strip()

    def get(self, path, **parameters):
        """The body of a successful GET, as bytes."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{self.url.rstrip('/')}{path}?{urllib.parse.urlencode(parameters)}"
        with opener.open(url, timeout=PATIENCE_S) as response:
            return response.read()


class Lab:
    """Everything that it starts ends in close(). Queries read `data` unless told otherwise."""

    def __init__(self, folder):
        self.dir = folder
        self.data = folder / "data"
        self.topic_prefix = f"test-{uuid.uuid4().hex[:12]}"
        self.processes = []
        self._cleanups = ExitStack()
        self._logs = folder / "logs"
        self._logs.mkdir()

    require_bpf = staticmethod(require_bpf)

    def close(self):
        self._cleanups.close()

    def report(self):
        """The output of the latest process of each command line."""
        latest = {tuple(process.argv): process for process in self.processes}
        chosen = list(latest.values())
        if len(chosen) > REPORTED_PROCESSES:
            chosen = chosen[: REPORTED_PROCESSES // 2] + chosen[-REPORTED_PROCESSES // 2 :]
        return "\n\n".join([f"All logs are in {self._logs}", *(p.describe() for p in chosen)])

    def cgroup(self):
        """A new, empty cgroup."""
        cgroup = Cgroup(own_cgroup() / f"lockstep-test-{uuid.uuid4().hex[:12]}")
        self._cleanups.callback(cgroup.remove)
        return cgroup

    def broker(self):
        """A Kafka of its own. Tests share one, through the `kafka` fixture."""
        (self.dir / "kafka").mkdir()
        broker = Broker(self.dir / "kafka")
        self._cleanups.callback(broker.kill)
        return broker

    def _start(self, kind, argv, **options):
        stem = self._logs / f"{len(self.processes)}-{os.path.basename(argv[0])}"
        process = kind(argv, stem, **{"cwd": self.dir} | options)
        self.processes.append(process)
        self._cleanups.callback(process.kill)
        return process

    def spawn(self, *argv, cgroup=True, **options):
        """Starts a workload in `cgroup`: by default a new one, with None our own.

        `env` changes the environment. Other options go to subprocess.Popen.
        """
        cgroup = self.cgroup() if cgroup is True else cgroup
        return self._start(Process, argv, cgroup=cgroup, **options)

    def run(self, *argv, expect=0, cgroup=None, **options):
        """Runs a command to its end, with no input. With expect=None any status will do."""
        process = self.spawn(*argv, cgroup=cgroup, **options)
        process.close_stdin()
        return process.wait(expect)

    def topic(self, suffix):
        return f"{self.topic_prefix}.{suffix}"

    def kafka_flags(self, broker):
        return flags(brokers=broker.address, topic_prefix=self.topic_prefix) if broker else []

    def agent(self, *arguments, **options):
        """Starts an agent and waits until it samples. Keywords, such as cgroup=, become flags.

        With a broker, it gets a data folder of its own.
        """
        return self.start_agent(*arguments, **options).wait_until_ready()

    def start_agent(
        self,
        *arguments,
        data=None,
        broker=None,
        env=None,
        inside=None,
        hz=99,
        window="1s",
        **options,
    ):
        """Does not wait. `inside` is a cgroup for the agent itself."""
        require_bpf()
        assert "--all" not in arguments, "node-wide mode is tested in tests/vm"
        data = data or (self.dir / f"agent{len(self.processes)}" if broker else self.data)
        argv = [BIN / "lockstep-agent", *flags(hz=hz, window=window, **options)]
        argv += [*self.kafka_flags(broker), *arguments]
        return self._start(Agent, argv, data=data, env=env, cgroup=inside)

    def collector(self, *arguments, **options):
        """Starts a collector and waits until it listens. `group` names its consumer group."""
        return self.start_collector(*arguments, **options).wait_until_ready()

    def start_collector(
        self, *arguments, data=None, broker=None, env=None, group="main", **options
    ):
        argv = [BIN / "lockstep-collector", "--listen", "127.0.0.1:0", *flags(**options)]
        if broker:
            argv += [
                *self.kafka_flags(broker),
                "--kafka",
                f"group.id={self.topic(group)}",
            ]
        argv += arguments
        return self._start(Collector, argv, data=data or self.data, env=env)

    def ingest(self, data=None):
        """Moves what a stopped agent has spooled into the store."""
        self.collector(data=data).stop()

    def catch_up(self, broker, group="main"):
        """Waits until a running collector has stored all that stopped agents sent to Kafka."""
        for topic in map(self.topic, ["profiles", "captures"]):
            wait_until(partial(broker.is_consumed, topic, self.topic(group)), f"the end of {topic}")

    def cli(self, *arguments, env=None, **options):
        """Runs `lockstep` to its end, as run() does."""
        env = {"LOCKSTEP_DATA": self.data} | (env or {})
        return self.run(BIN / "lockstep", *arguments, env=env, **options)

    def jobs(self, *arguments):
        """What `lockstep jobs --json` prints."""
        return json.loads(self.cli("jobs", "--json", *arguments).stdout)

    def job(self, name):
        """That job's member of jobs(), or None if it has not arrived yet."""
        return next((job for job in self.jobs() if job["name"] == name), None)

    def losses(self, job):
        """The count of each of a job's losses, by its name."""
        counts = Counter()
        for loss in (self.job(job) or {"losses": []})["losses"]:
            counts[loss["name"]] += loss["count"]
        return counts

    def profile(self, job, *arguments, missing_ok=False, **options):
        """Keywords, such as type= and rank=, become flags.

        With missing_ok, a job or a rank that has not arrived yet gives an empty profile.
        """
        arguments = [job, "--format", "collapsed", *flags(**options), *arguments]
        done = self.cli("profile", *arguments, expect=None if missing_ok else 0)
        assert done.returncode in (0, 1), done.describe()
        return Profile.parse(done.stdout)

    def trace(self, job, *arguments, **options):
        path = self.dir / f"trace{len(self.processes)}.json"
        self.cli("trace", job, "-o", path, *flags(**options), *arguments)
        return Trace.load(path)
