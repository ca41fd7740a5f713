"""What a user gets from a clone: `make install`, the .deb and the wheel."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness import ROOT, Lab

JOB = """
import time
import lockstep

def forward():
    end = time.process_time() + 0.05
    while time.process_time() < end:
        pass

for _ in range(30):
    forward()
    lockstep.step()
"""
RUN_AND_REPORT = """
RANK=0 lockstep run --job packaged -- "$PYTHON" job.py
lockstep report packaged --json >report.json
lockstep profile packaged --format collapsed >profile.txt
"""
# Private overlays take what dpkg writes, and an empty /run hides the machine's systemd.
IN_OVERLAYS = """
for folder in usr etc var; do
    mkdir -p "overlay/$folder/upper" "overlay/$folder/work"
    places="upperdir=$PWD/overlay/$folder/upper,workdir=$PWD/overlay/$folder/work"
    mount -t overlay overlay -o "lowerdir=/$folder,$places" "/$folder"
done
mount -t tmpfs tmpfs /run
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git repository to clone")
    folder = tmp_path_factory.mktemp("built")
    clone, prefix = folder / "clone", folder / "with space"
    subprocess.run(["git", "clone", "-q", ROOT.as_uri(), clone], check=True)
    env = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    make = ["make", f"-j{os.cpu_count()}", f"PREFIX={prefix}", f"SYSCONFDIR={prefix}/etc"]
    subprocess.run([*make, "install", "deb", "wheel"], cwd=clone, env=env, check=True)
    dist = shutil.move(clone / "build/dist", folder / "dist")
    shutil.rmtree(clone)
    return SimpleNamespace(
        prefix=prefix, deb=next(dist.glob("*.deb")), wheel=next(dist.glob("*.whl"))
    )


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    with closing(Lab(tmp_path)) as lab:
        yield lab


def shell(lab, script, *wrapper, programs=None, **env):
    path = ":".join(filter(None, [programs and str(programs), "/usr/bin:/bin:/usr/sbin:/sbin"]))
    return lab.run(*wrapper, "bash", "-ec", script, env={"PATH": path, "PYTHONPATH": None} | env)


def assert_profiled(lab):
    report = json.loads((lab.dir / "report.json").read_text())
    assert report["job"] == "packaged"
    assert report["ranks"][0]["steps"]["count"] >= 25
    assert "forward (job.py:" in (lab.dir / "profile.txt").read_text()


def test_an_installation_and_the_wheel_run_and_report(built, lab):
    lab.require_bpf()
    lab.run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = lab.dir / "venv/bin/python"
    lab.run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", built.wheel)
    shell(lab, RUN_AND_REPORT, programs=built.prefix / "bin", PYTHON=python)
    assert_profiled(lab)
    lab.run(python, "job.py")  # with no library and no agent


def test_the_deb_installs_runs_reports_and_leaves(built, lab):
    lab.require_bpf()
    script = IN_OVERLAYS + 'dpkg -i "$DEB"' + RUN_AND_REPORT
    script += """
        echo "hz = 7" >>/etc/lockstep/agent.conf
        dpkg -i "$DEB"
        tail -n 1 /etc/lockstep/agent.conf >kept
        dpkg --purge lockstep
    """
    shell(lab, script, "unshare", "--mount", DEB=built.deb, PYTHON="/usr/bin/python3")
    assert_profiled(lab)
    assert (lab.dir / "kept").read_text() == "hz = 7\n"
    assert list(lab.dir.glob("overlay/[ue]*/upper/**/*lockstep*")) == []
    assert "librdkafka1" in lab.run("dpkg-deb", "--field", built.deb, "Depends").stdout


def test_systemd_accepts_the_units(built, lab):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    units = sorted(built.prefix.glob("lib/systemd/system/*.service"))
    assert len(units) == 2
    assert "lockstep" not in lab.run("systemd-analyze", "verify", "--man=no", *units).stderr


def test_the_units_configuration_files_are_valid(built, lab):
    etc = built.prefix / "etc/lockstep"
    programs = built.prefix / "bin"
    checked = lab.run(
        programs / "lockstep-agent", "--config", etc / "agent.conf", "--check", expect=None
    )
    assert "BTF" in checked.stdout
    # It reads the whole file and then refuses the prefix, before it looks for a broker.
    options = ["--config", etc / "collector.conf", "--topic-prefix", "/"]
    refused = lab.run(programs / "lockstep-collector", *options, expect=2)
    assert "--topic-prefix" in refused.stderr


def test_every_command_has_a_man_page_with_its_options(built, lab):
    listing = lab.run(built.prefix / "bin/lockstep", "--help").stdout.splitlines()
    commands = [line.split()[0] for line in listing if line.startswith("  ")]
    assert {"run", "report", "import"} <= set(commands)
    for name in [*commands, "agent", "collector"]:
        page = built.prefix / f"share/man/man1/lockstep-{name}.1.gz"
        text = gzip.decompress(page.read_bytes()).decode()
        assert f".SH NAME\nlockstep-{name} \\- " in text
        assert r"\-\-help" in text


def test_completion_knows_commands_options_choices_and_jobs(built, lab):
    event = {"ph": "X", "cat": "cpu_op", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1}
    (lab.dir / "trace.json").write_text(json.dumps([event]))
    for job in ("team/gpt", "t$(>pwned)"):
        lab.run(built.prefix / "bin/lockstep", "import", "--job", job, "trace.json")

    def complete(line):
        script = """
            source "$SCRIPT"
            read -ra COMP_WORDS <<<"$LINE"
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _lockstep "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}"
        """
        source = built.prefix / "share/bash-completion/completions/lockstep"
        done = shell(lab, script, programs=built.prefix / "bin", SCRIPT=source, LINE=line)
        return done.stdout.split()

    assert complete("lockstep pro") == ["profile"]
    assert complete("lockstep run --ca") == ["--capture"]
    assert complete("lockstep profile x --type o") == ["offcpu"]
    assert complete("lockstep-agent --spo") == ["--spool-size"]
    assert complete("lockstep profile t") == complete("lockstep capture --job t") == ["team/gpt"]
    assert not (lab.dir / "pwned").exists()


def test_uninstall_leaves_only_the_configuration(built, lab):
    prefix = shutil.copytree(built.prefix, lab.dir / "prefix")
    lab.run("make", "-C", ROOT, "uninstall", f"PREFIX={prefix}")
    left = {path.name for path in prefix.rglob("*") if path.is_file()}
    assert left == {"agent.conf", "collector.conf"}
