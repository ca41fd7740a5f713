"""The services' options from flags, variables and a file."""

import codecs

import pytest

from harness import BIN, ROOT
from harness.metrics import Endpoint

AGENT = BIN / "lockstep-agent"
SETTINGS = """\
# The node's agent
spool-size = 2M   # small
  Overhead_Budget="3%"

--metrics-listen=127.0.0.1:0
no-offcpu
"""


def limits(lab, *arguments, env=None):
    agent = lab.agent(*arguments, cgroup=lab.cgroup(), env=env)
    values = Endpoint(agent).values()
    agent.stop()
    return (
        values["lockstep_agent_spool_limit_bytes"] / 2**20,
        values["lockstep_agent_overhead_budget_ratio"],
    )


def test_a_flag_beats_a_variable_and_a_variable_beats_the_file(lab):
    (lab.dir / "agent.conf").write_text(SETTINGS)
    # Kubernetes sets the last for a Service called lockstep-agent.
    env = {"LOCKSTEP_AGENT_CONFIG": "agent.conf", "LOCKSTEP_AGENT_SPOOL_SIZE": "4M"}
    env |= {"LOCKSTEP_AGENT_OVERHEAD_BUDGET": "", "LOCKSTEP_AGENT_PORT": "tcp://127.0.0.1:1"}
    assert limits(lab, "--config", "agent.conf") == (2, 0.03)
    assert limits(lab, env=env) == (4, 0.03)
    assert limits(lab, "--spool-size", "8M", env=env) == (8, 0.03)


def test_a_scope_on_the_command_line_replaces_the_files(lab):
    (lab.dir / "agent.conf").write_text(SETTINGS + "cgroup = /absent\n")
    assert limits(lab, "--config", "agent.conf", env={"LOCKSTEP_AGENT_CGROUP": "/gone"})[0] == 2


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SETTINGS.replace("\n", "\r\n").encode(),
        SETTINGS.replace("\n", "\r").encode("utf-16"),
        SETTINGS.replace(" = ", "\t=\t").rstrip().encode(),
    ],
    ids=["notepad", "utf-16", "tabs"],
)
def test_a_file_reads_alike_however_it_was_saved(lab, content):
    (lab.dir / "agent.conf").write_bytes(content)
    assert limits(lab, "--config", "agent.conf") == (2, 0.03)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("partitions = many", "c.conf, line 2: partitions takes a whole number"),
        ("brokrs = hunter2", "c.conf, line 2: there is no option 'brokrs'"),
        ("password: hunter2", "c.conf, line 2: expected NAME = VALUE"),
        ("config = c.conf", "there is no option 'config'"),
    ],
)
def test_a_bad_line_is_named_and_its_secret_is_not(lab, line, message):
    (lab.dir / "c.conf").write_text(f"# first\n{line}\n")
    done = lab.run(BIN / "lockstep-collector", "--config", "c.conf", expect=2)
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def test_a_bad_variable_and_a_missing_file_are_named(lab):
    done = lab.run(AGENT, "--check", env={"LOCKSTEP_AGENT_HZ": "fast"}, expect=2)
    assert "LOCKSTEP_AGENT_HZ takes a whole number" in done.stderr
    assert "absent.conf" in lab.run(AGENT, "--check", "--config", "absent.conf", expect=2).stderr


def test_the_reference_is_current(lab):
    made = lab.run(ROOT / "scripts/option-reference", BIN).stdout
    assert made == (ROOT / "docs/options.md").read_text(), "run `make docs`"
