"""The Python interpreters that this machine has: the system's, pyenv's and scripts/deps's."""

import os
import re
from pathlib import Path

import pytest

from harness.paths import CACHE

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"


def pyenv(version):
    folders = sorted(PYENV.glob(f"{version}.*"))
    releases = [folder for folder in folders if re.fullmatch(r"[\d.]+", folder.name)]
    return (releases[-1] if releases else PYENV / version) / "bin/python3"


def conda(version):
    return CACHE / f"python/conda-{version}/bin/python3"


def case(name, path):
    missing = pytest.mark.skipif(not path.exists(), reason=f"needs {path}")
    return pytest.param(path, id=name, marks=missing)


# Debian's is static and stripped; conda's are static, with the eval loop split into a hot and a
# cold part; pyenv's are shared.
SUPPORTED = [
    case("system", Path("/usr/bin/python3")),
    *(case(f"conda-{version}", conda(version)) for version in VERSIONS),
    *(case(f"pyenv-{version}", pyenv(version)) for version in VERSIONS),
]
UNSUPPORTED = [case("free-threaded", conda("3.14t")), case("pyenv-3.8", pyenv("3.8"))]
