"""What we know of CPython's insides, against each interpreter's own headers and answers."""

import json
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, WORKLOADS
from interpreters import SUPPORTED

pytestmark = pytest.mark.parametrize("python", SUPPORTED)


def test_offsets_match_the_headers(lab, python):
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    include = Path(lab.run(python, "-c", ask).stdout.strip())
    if not (include / "internal/pycore_runtime.h").exists():
        pytest.skip(f"needs the headers in {include}")
    sources = [ROOT / "tests/python/check_layout.c", ROOT / "agent/python/layout.c"]
    lab.run("cc", "-w", f"-I{ROOT}", f"-I{include}", *sources, "-o", lab.dir / "check")
    lab.run(lab.dir / "check")


def test_line_tables_decode_as_python_decodes_them(lab, python):
    codes = json.loads(lab.run(python, WORKLOADS / "python_line_tables.py").stdout)
    tables = b"".join(
        struct.pack("III", minor, first_line, len(table) // 2) + bytes.fromhex(table)
        for minor, first_line, table, _ in codes
    )
    decoded = subprocess.check_output([BUILD / "tests/python/decode_lines"], input=tables)
    assert len(codes) > 200
    for (*_, lines), answer in zip(codes, decoded.decode().splitlines(), strict=True):
        ranges = [tuple(map(int, pair.split(":"))) for pair in answer.split()]
        for position, line in lines:
            if line:
                assert next(ours for end, ours in ranges if position < end) == line
