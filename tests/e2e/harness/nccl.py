"""A job on the simulated NCCL, whose ranks run the statements that a test sends."""

import uuid

from .paths import PYTHON, WORKLOADS


class NcclJob:
    """Starts the ranks, which load NCCL only when told to."""

    def __init__(self, lab, cgroup, size, env=None):
        self.truth = lab.dir / f"truth{len(lab.processes)}"
        self.truth.mkdir()
        self._answers = 0
        shared = {"WORLD_SIZE": size, "SIMGPU_JOB_KEY": uuid.uuid4().hex, "SIMGPU_LOG": self.truth}
        shared |= {"NCCL_PROFILER_PLUGIN": None} | (env or {})
        self.ranks = [
            lab.spawn(PYTHON, WORKLOADS / "nccl_job.py", cgroup=cgroup, env=shared | {"RANK": rank})
            for rank in range(size)
        ]
        self._wait()

    def _wait(self):
        self._answers += 1
        for rank in self.ranks:
            rank.wait_for(lambda r=rank: r.stdout.count("done\n") == self._answers, "its answer")

    def run(self, statement):
        for rank in self.ranks:
            rank.send(statement)
        self._wait()

    def load(self, agent):
        """Loads NCCL under the eyes of an agent with log_level="debug" that came after exec."""
        self.run("load()")
        for rank in self.ranks:
            agent.wait_for_output(rf"probing libnccl\.so\.2 in process {rank.pid}$")

    def stop(self):
        for rank in self.ranks:
            rank.close_stdin()
        for rank in self.ranks:
            rank.wait()
