"""`lockstep run` behaves like the command that it runs, and leaves nothing behind."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from harness import BIN, PYTHON, wait_until

RUN = [BIN / "lockstep", "run"]
TRAIN = """
import os, sys, time
def step():
    end = time.process_time() + 0.4
    while time.process_time() < end:
        pass
step()
print(sys.stdin.read(), os.environ["CUDA_INJECTION64_PATH"], sep="")
sys.exit(7)
"""
# A real-time signal is queued once for each time that it is sent, and read after all the others.
SIGNAL_LOG = """
import os, signal
wanted = {signal.SIGINT, signal.SIGCONT, signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getpid(), os.getppid(), os.isatty(0))
while (number := signal.sigwait(wanted)) != signal.SIGRTMIN + 1:
    print("got", int(number))
print("done")
"""


@pytest.fixture(autouse=True)
def privilege(lab):
    lab.require_bpf()


def start(lab, *arguments, **options):
    return lab.spawn(*RUN, "--data", lab.data, *arguments, **options)


def test_it_profiles_a_program_and_passes_its_streams_and_status_through(lab):
    (lab.dir / "train.py").write_text(TRAIN)
    for number, options in enumerate([[], ["--capture"]], 1):
        run = start(lab, *options, "--", PYTHON, "train.py")
        run.send("input")
        run.close_stdin()
        run.wait(7)
        assert run.cgroup.pids() == []
        assert run.stdout == f"input\n{BIN.parent}/lib/liblockstep.so\n"
        assert f"lockstep profile train.py-{number} --data {lab.data}\n" in run.stderr
        assert lab.profile(f"train.py-{number}").under("<module>", "step")
    assert {job["name"]: len(job["captures"]) for job in lab.jobs()} == {
        "train.py-1": 0,
        "train.py-2": 1,
    }
    assert lab.cli("jobs").stdout.splitlines()[1].startswith("train.py-2 ")


def test_each_signal_arrives_once_whether_sent_to_the_process_or_its_group(lab):
    run = start(lab, "--", PYTHON, "-c", SIGNAL_LOG)
    run.wait_for_output("^ready")
    os.killpg(run.pid, signal.SIGRTMIN)
    run.signal(signal.SIGRTMIN)
    run.signal(signal.SIGRTMIN + 1)
    assert run.wait().stdout.count(f"got {signal.SIGRTMIN:d}\n") == 2


def test_it_dies_by_the_signal_that_ended_the_command(lab):
    run = start(lab, "--", "sh", "-c", "echo ready; exec cat")
    run.wait_for_output("^ready")
    run.stop(-signal.SIGTERM)
    assert run.cgroup.pids() == []


def test_job_control_works_in_a_shell(lab):
    def type_in(text):
        os.write(terminal, text.encode())

    def state(pid):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]

    def wait_for_line(start):
        return wait_until(
            lambda: [line for line in log.read_text().split("\n")[:-1] if line.startswith(start)],
            start,
        )

    log = lab.dir / "log"
    log.touch()
    (lab.dir / "signals.py").write_text(SIGNAL_LOG)
    terminal, device = os.openpty()
    try:
        bash = [
            "bash",
            "-c",
            f"exec bash --norc --noediting +o history -i <>{os.ttyname(device)} 2>&0",
        ]
        shell = lab.spawn(*bash)
        type_in(shlex.join(map(str, [*RUN, PYTHON, "signals.py"])) + " >>log\n")
        _, command, run, is_terminal = wait_for_line("ready")[0].split()
        assert is_terminal == "True"
        type_in("\x03")
        wait_for_line(f"got {signal.SIGINT:d}")
        type_in("\x1a")
        wait_until(lambda: state(run) == state(command) == "T", "both to stop")
        type_in("fg; echo status $? >>log; exit\n")
        wait_for_line(f"got {signal.SIGCONT:d}")
        os.kill(int(run), signal.SIGRTMIN + 1)
        shell.wait()
    finally:
        os.close(terminal)
        os.close(device)
    expected = [f"got {signal.SIGINT:d}", f"got {signal.SIGCONT:d}", "done", "status 0"]
    assert log.read_text().splitlines()[1:] == expected


def test_a_killed_run_frees_its_directory_and_leaves_nothing(lab):
    run = start(lab, "--", PYTHON, "-c", SIGNAL_LOG)
    run.wait_for_output("^ready")
    assert "another `lockstep run`" in lab.cli("run", "true", expect=1).stderr
    run.signal(signal.SIGKILL)
    run.wait(-signal.SIGKILL)
    (lab.dir / "train.py").write_text(TRAIN)
    done = lab.cli("run", "--job", "my job", PYTHON, "train.py", expect=7)
    assert "lockstep profile 'my job'\n" in done.stderr
    wait_until(lambda: not run.cgroup.pids(), "the killed run's processes to end")


def test_a_killed_run_takes_descendants_in_other_sessions_with_it(lab):
    run = start(lab, "sh", "-c", "setsid sh -c 'sleep 999 & echo ready; wait' & wait")
    run.wait_for_output("^ready")
    run.signal(signal.SIGKILL)
    wait_until(lambda: not run.cgroup.pids(), "the killed run's processes to end")


def test_a_job_name_that_is_not_utf8_is_given_as_it_was_stored(lab):
    (lab.dir / "train.py").write_text(TRAIN)
    done = lab.cli("run", "--job", os.fsdecode(b"caf\xe9"), PYTHON, "train.py", expect=7)
    assert "lockstep profile 'caf?'\n" in done.stderr
    assert lab.profile("caf?")


def test_a_command_that_cannot_start_gives_a_shells_status(lab):
    assert "not found" in lab.cli("run", "no-such-program", expect=127).stderr
    (lab.dir / "text").touch()
    lab.cli("run", "./text", expect=126)
    lab.cli("run", expect=2)
    assert not lab.data.exists()


def test_without_privilege_it_gives_the_remedy_and_runs_nothing(lab):
    drop = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon", "--inh-caps=-all"]
    run = lab.spawn(*drop, *RUN, "echo", "ran").wait(1)
    assert "sudo" in run.stderr
    assert run.stdout == ""
    assert run.cgroup.pids() == []
