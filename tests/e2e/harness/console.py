"""A workload on the simulated GPU that a test drives line by line."""

import ast

import simgpu

from .paths import LIBRARY, PYTHON, ROOT
from .rings import Ring

SIMGPU = ROOT / "tests/simgpu"


class Console:
    """Keywords are environment variables. The library is injected unless one of them says not."""

    def __init__(self, lab, cgroup=True, **env):
        self.log = lab.dir / "truth"
        self.log.mkdir(exist_ok=True)
        env = {"CUDA_INJECTION64_PATH": LIBRARY, "SIMGPU_LOG": self.log} | env
        self.process = lab.spawn(PYTHON, SIMGPU / "console.py", cgroup=cgroup, env=env)
        self.lines = 0
        self.ring = None

    def send(self, code):
        self.lines += 1
        self.process.send(code.replace("\n", "\\N"))

    def run(self, code):
        self.send(code)
        self.process.wait_for_output(f"^done {self.lines}$")
        return self

    def ask(self, expression):
        """The value, which must be a literal."""
        self.run(f"print('value {self.lines + 1}', repr({expression}), flush=True)")
        return ast.literal_eval(self.process.wait_for_output(f"^value {self.lines} (.*)$")[1])

    def find_ring(self):
        self.ring = self.process.wait_for(lambda: Ring.find(self.process.pid), "making a ring")
        return self.ring

    def start(self, arguments=""):
        """Initialises the driver as `gpu`, and maps the ring."""
        self.run(f"gpu = Gpu({arguments})").find_ring()
        return self

    def lease(self, *arguments, **keywords):
        """Returns the library's state once it has obeyed."""
        self.ring.lease(*arguments, **keywords)
        self.process.wait_for(self.ring.has_obeyed, "obeying the lease")
        return self.ring.state

    def wait_for_state(self, state):
        self.process.wait_for(lambda: self.ring.state == state, f"being {state}")
        return self

    def finish(self):
        self.process.close_stdin()
        self.process.wait()
        return self.ring and self.ring.drain()

    def truth(self, *kinds):
        entries = simgpu.read_log(self.log, pid=self.process.pid)
        return [entry for entry in entries if entry["kind"] in kinds]

    def cupti_calls(self):
        return [entry["name"] for entry in self.truth("cupti")]
