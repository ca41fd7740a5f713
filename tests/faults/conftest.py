"""The one broker that all these tests share. A test that kills it must start it again."""

import ctypes
import subprocess
from contextlib import closing

import pytest

from cluster import Cluster
from harness import Lab
from rig import Rig

CLONE_NEWNS = 0x20000


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    Lab.require_bpf()
    cluster = Cluster(tmp_path_factory.mktemp("kafka"))
    yield cluster
    cluster.kill()


@pytest.fixture
def lab(tmp_path_factory):
    with closing(Lab(tmp_path_factory.mktemp("lab"))) as lab:
        yield lab


@pytest.fixture
def rig(lab, kafka):
    with closing(Rig(lab, kafka)) as rig:
        yield rig


@pytest.fixture
def small_disk(tmp_path):
    """A folder of 16 MB that only this process and its new children see."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        pytest.skip("needs a mount namespace of its own: run as root")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and "lab" in item.funcargs:
        report.sections.append(("processes", item.funcargs["lab"].report()))
    return report
