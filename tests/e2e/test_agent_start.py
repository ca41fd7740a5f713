"""What the agent says when it is started wrongly, or on a machine that lacks something."""

import os
import re

import pytest

from harness import BIN, BUILD

AGENT = BIN / "lockstep-agent"
SPINNER = BUILD / "tests/processes/spinner"
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def hiding(*folders):
    """A command prefix under which these folders are empty."""
    mounts = [f"mount -t tmpfs none {folder}" for folder in folders if os.path.isdir(folder)]
    return ["unshare", "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]


def verdicts(report):
    return {row[9:21].strip(): row[:8].strip() for row in report.splitlines() if row[0] != " "}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "--cgroup PATH, --pid PID or --all"),
        (["--pid", "twelve"], 2, "--pid takes a process id"),
        (["--pid", "2147483647"], 1, "no such process"),
        (["--cgroup", "/no/such/folder"], 1, "give an existing folder"),
        (["--cgroup", "."], 2, "not a cgroup v2 folder"),
        (["--hz", "0"], 2, "--hz"),
        (["--window", "soon"], 2, "--window"),
        (["--job", ""], 2, "--job"),
        (["--ready-fd", "99"], 2, "not an open file descriptor"),
        (["--frequency", "9"], 2, "--frequency"),
    ],
)
def test_a_bad_flag_is_named(lab, arguments, status, message):
    assert message in lab.run(AGENT, "--data", lab.data, *arguments, expect=status).stderr
    assert not lab.data.exists()


@pytest.mark.parametrize(
    ("prefix", "feature", "message"),
    [
        (UNPRIVILEGED, "privilege", "no privilege.*run as root"),
        (hiding("/sys/kernel/btf"), "BTF", "no BTF.*CONFIG_DEBUG_INFO_BTF"),
        (["unshare", "--pid", "--fork"], "/proc", "PID namespace.*--mount-proc"),
    ],
    ids=["privilege", "btf", "procfs"],
)
def test_a_missing_requirement_gets_one_message_with_the_remedy(lab, prefix, feature, message):
    if feature != "privilege":
        lab.require_bpf()
    agent = lab.run(*prefix, AGENT, "--cgroup", lab.cgroup(), "--data", lab.data, expect=1)
    errors = [line for line in agent.stderr.splitlines() if "warning" not in line]
    assert len(errors) == 1
    assert re.search(message, errors[0])

    report = lab.run(*prefix, AGENT, "--check", expect=1).stdout
    assert verdicts(report)[feature] == "missing"
    assert re.search(rf"^missing +{feature} .*\n +fix: ", report, re.MULTILINE)


def test_check_reports_each_feature_and_attaches_nothing(lab):
    lab.require_bpf()
    calls = lab.dir / "calls"
    simulated = {"LD_LIBRARY_PATH": BUILD / "tests/simgpu"}
    tracer = ["strace", "-f", "-e", "trace=bpf,ioctl", "-o", calls]
    found = verdicts(lab.run(*tracer, AGENT, "--check", env=simulated).stdout)
    for feature in ("privilege", "BTF", "BPF", "perf events", "libcuda", "CUPTI"):
        assert found[feature] == "ok"
    assert {"kernel", "cgroup v2", "uprobes"} <= found.keys()
    assert "BPF_MAP_CREATE" in calls.read_text()
    # Support for uprobe_multi shows in the error that an impossible link gets.
    attaching = re.findall(
        ".*(?:LINK_CREATE|TRACEPOINT_OPEN|ATTACH,|PERF_EVENT_IOC).*", calls.read_text()
    )
    assert all("LINK_CREATE" in call and " = -1 E" in call for call in attaching), attaching


def test_it_works_without_tracefs(lab):
    lab.require_bpf()
    cgroup = lab.cgroup()
    flags = ["--cgroup", cgroup, "--data", lab.data, "--job", "j", "--hz", 499]
    agent = lab.spawn(*hiding("/sys/kernel/tracing", "/sys/kernel/debug"), AGENT, *flags)
    agent.wait_for_output("sampling at")
    lab.run(SPINNER, "work", cgroup=cgroup)
    agent.stop()
    lab.ingest()
    assert lab.profile("j").whole().under("main", "work")
