"""The one cluster that all these tests share."""

import os
import shutil
from contextlib import closing

import pytest

import images
import release
import workloads
from cluster import Cluster
from harness.lab import require_bpf
from isolation import STATE, isolated

RUNNING = []


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if os.geteuid():
        pytest.skip("needs root, to run a kubelet")
    require_bpf()
    with isolated() as cgroup, closing(Cluster(cgroup, tmp_path_factory.mktemp("logs"))) as cluster:
        cluster.start(images.build_all(STATE / "images", cgroup))
        shutil.rmtree(STATE / "images")
        cluster.namespace(release.NAMESPACE)
        cluster.namespace(workloads.NAMESPACE)
        RUNNING.append(cluster)
        yield cluster
        RUNNING.remove(cluster)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("cluster", cluster.report()) for cluster in RUNNING]
    return report
