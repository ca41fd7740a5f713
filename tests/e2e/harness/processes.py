"""A child process whose output goes to files, and which does not outlive the tests."""

import ctypes
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from .waiting import PATIENCE_S, wait_until

PR_SET_PDEATHSIG = 1
LOG_TAIL_CHARACTERS = 6000
# What would give a workload a job or a rank, or send the CLI elsewhere, when the tests themselves
# run under a scheduler.
FOREIGN_VARIABLE = re.compile(
    r"(LOCKSTEP_(?!BUILD|CACHE|TRACES)|SLURM_|OMPI_|PMIX?_|TORCHELASTIC_|RAY_|KUBERNETES_|MASTER_"
    r"|JOB_COMPLETION_|CUDA_INJECTION|NVTX_INJECTION).*|(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)"
)

# On a loaded machine any job can look like a straggler, so only a test that asks gets findings.
QUIET_COLLECTOR = {
    "LOCKSTEP_COLLECTOR_NO_DIAGNOSIS": "true",
    "LOCKSTEP_COLLECTOR_AUTO_CAPTURES": "0",
}
DIAGNOSING = {"LOCKSTEP_COLLECTOR_NO_DIAGNOSIS": None}
CAPTURING = dict.fromkeys(QUIET_COLLECTOR)

libc = ctypes.CDLL(None)


def environment(changes=None):
    """Our own environment with `changes`, in which None removes a variable."""
    kept = {key: value for key, value in os.environ.items() if not FOREIGN_VARIABLE.fullmatch(key)}
    ours = {"PYTHONUNBUFFERED": "1", "no_proxy": "127.0.0.1,localhost"} | QUIET_COLLECTOR
    merged = kept | ours | (changes or {})
    return {key: str(value) for key, value in merged.items() if value is not None}


class Process:
    """Has already run exec when the constructor returns. Its standard input is a pipe."""

    def __init__(self, argv, log_stem, *, env=None, cgroup=None, **popen_options):
        self.argv = [str(word) for word in argv]
        self.cgroup = cgroup
        self.name = log_stem.name
        self.stdout_path = log_stem.with_name(self.name + ".out")
        self.stderr_path = log_stem.with_name(self.name + ".err")
        with self.stdout_path.open("wb") as stdout, self.stderr_path.open("wb") as stderr:
            options = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr}
            self.popen = subprocess.Popen(
                self.argv,
                env=environment(env),
                start_new_session=True,
                preexec_fn=self._prepare_child,
                **options | popen_options,
            )
        self.pid = self.popen.pid

    def _prepare_child(self):
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        # A shell starts background jobs, such as a CI run, with some signals ignored.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if self.cgroup:
            self.cgroup.join()

    @property
    def stdout(self):
        return self.stdout_path.read_text(errors="replace")

    @property
    def stderr(self):
        return self.stderr_path.read_text(errors="replace")

    @property
    def returncode(self):
        """None while it runs."""
        return self.popen.poll()

    def send(self, line=""):
        self.popen.stdin.write(line.encode() + b"\n")
        self.popen.stdin.flush()

    def close_stdin(self):
        if self.popen.stdin:
            with suppress(BrokenPipeError):
                self.popen.stdin.close()

    def wait_for(self, condition, what):
        """Like wait_until, but fails at once if the process ends without the condition."""

        def check():
            status = self.returncode
            result = condition()
            assert result or status is None, f"{self.name} ended with {status} before {what}"
            return result

        return wait_until(check, f"{what} ({self.name})")

    def wait_for_output(self, pattern):
        """Returns the match of a regular expression in the whole lines of stdout or stderr."""

        def search():
            lines = "".join(text[: text.rfind("\n") + 1] for text in (self.stdout, self.stderr))
            return re.search(pattern, lines, re.MULTILINE)

        return self.wait_for(search, f"printing {pattern!r}")

    def wait(self, expect=0):
        """Waits for the end and returns self. With expect=None any exit status will do."""
        status = self.popen.wait(PATIENCE_S)
        assert expect in (None, status), f"expected status {expect} from {self.describe()}"
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    @contextmanager
    def paused(self):
        """What happens inside is over before the process can look at it."""
        self.signal(signal.SIGSTOP)
        self.wait_for(lambda: ") T " in Path(f"/proc/{self.pid}/stat").read_text(), "stopping")
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def stop(self, expect=0):
        """SIGTERM, then wait()."""
        self.signal(signal.SIGTERM)
        return self.wait(expect)

    def kill(self):
        """SIGKILL for its whole process group."""
        if self.popen.returncode is None:  # once it is reaped, its id is no longer ours
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.close_stdin()
        return self.wait(None)

    def describe(self):
        state = "running" if self.returncode is None else f"status {self.returncode}"
        parts = [f"{self.name} (pid {self.pid}, {state}): {shlex.join(self.argv)}"]
        for label, text in (("stdout", self.stdout), ("stderr", self.stderr)):
            if text:
                parts.append(f"[{label}]\n{text[-LOG_TAIL_CHARACTERS:].rstrip()}")
        return "\n".join(parts)
