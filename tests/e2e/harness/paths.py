"""Where things are."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD") or ROOT / "build").resolve()
BIN = BUILD / "bin"
LIBRARY = BUILD / "lib/liblockstep.so"
CACHE = Path(os.environ.get("LOCKSTEP_CACHE") or Path.home() / ".cache/lockstep")
WORKLOADS = ROOT / "tests/workloads"
PYTHON = sys.executable


def recorded_trace(pattern):
    """The first path under $LOCKSTEP_TRACES that matches; skips the test without that folder."""
    folder = os.environ.get("LOCKSTEP_TRACES")
    if not folder:
        pytest.skip("needs recordings of real GPU jobs: set LOCKSTEP_TRACES")
    matches = sorted(Path(folder).resolve().glob(pattern))
    assert matches, f"nothing in {folder} matches {pattern}"
    return matches[0]
