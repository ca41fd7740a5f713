"""A real DDP job on the CPU, with the variables that torchrun gives its ranks.

torchrun itself would listen on every interface. These ranks meet through a file and on loopback.
"""

import json

from .paths import LIBRARY, PYTHON, WORKLOADS
from .waiting import wait_until


class DdpJob:
    """Starts `ranks_per_node` ranks in each cgroup. They train until stop().

    They mark their steps, unless `env` has None for LOCKSTEP_LIBRARY.
    """

    def __init__(self, lab, name, cgroups, *arguments, ranks_per_node=2, env=None, script="ddp.py"):
        self.name = name
        self.ranks = []
        rendezvous = lab.dir / f"rendezvous{len(lab.processes)}"
        command = [PYTHON, WORKLOADS / script, "--rendezvous", rendezvous.as_uri(), *arguments]
        for node, cgroup in enumerate(cgroups):
            for local_rank in range(ranks_per_node):
                variables = {
                    "TORCHELASTIC_RUN_ID": name,
                    "RANK": len(self.ranks),
                    "LOCAL_RANK": local_rank,
                    "GROUP_RANK": node,
                    "WORLD_SIZE": ranks_per_node * len(cgroups),
                    "LOCAL_WORLD_SIZE": ranks_per_node,
                    "OMP_NUM_THREADS": 1,
                    "GLOO_SOCKET_IFNAME": "lo",
                    "LOCKSTEP_LIBRARY": LIBRARY,
                }
                self.ranks.append(lab.spawn(*command, cgroup=cgroup, env=variables | (env or {})))

    def steps(self, rank=0):
        """The finished steps, each with step, start_ns, end_ns and loss."""
        lines = self.ranks[rank].stdout.split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def wait_for_steps(self, count):
        def reached():
            assert all(rank.returncode is None for rank in self.ranks), "a rank has ended"
            return len(self.steps()) >= count

        wait_until(reached, f"step {count} of {self.name}")

    def stop(self):
        self.ranks[0].close_stdin()
        for rank in self.ranks:
            rank.wait()
