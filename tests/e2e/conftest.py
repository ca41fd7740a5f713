"""Fixtures for the end-to-end tests."""

from contextlib import closing

import pytest

from harness import Broker, Lab, Postgres
from harness.browser import chromium, new_page
from harness.paths import CACHE

OPEN_LABS = []


def open_lab(folder):
    with closing(Lab(folder)) as lab:
        OPEN_LABS.append(lab)
        yield lab
        OPEN_LABS.remove(lab)


@pytest.fixture
def lab(tmp_path_factory):
    yield from open_lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    """One lab for a whole file, so that several tests can examine one run."""
    yield from open_lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="module")
def new_lab(tmp_path_factory):
    """A function that gives a further lab, which lasts to the end of the file."""
    generators = []

    def make():
        generators.append(open_lab(tmp_path_factory.mktemp("lab")))
        return next(generators[-1])

    yield make
    for generator in reversed(generators):
        next(generator, None)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The one broker. Each lab has its own topics. A test that stops it must start it again."""
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.kill()


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """One for each file, since Playwright's event loop would disturb tests that have their own."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with new_page(browser) as opened:
        yield opened


@pytest.fixture(scope="session")
def real_libcuda():
    """The path of NVIDIA's own libcuda.so.1."""
    path = CACHE / "libcuda/cuda-compat/libcuda.so.1"
    if not path.exists():
        pytest.skip("needs NVIDIA's libcuda: install micromamba, then run scripts/deps test")
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("processes", lab.report()) for lab in OPEN_LABS if lab.processes]
    return report
