"""A certificate authority for one test run."""

import subprocess
from pathlib import Path
from typing import NamedTuple


class Pair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.certificate, self.key = self._make("ca", "/CN=lockstep-test")

    def _make(self, name, subject, *options):
        pair = Pair(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", subject, *options]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", pair.certificate, "-keyout", pair.key]
        subprocess.run(command, check=True, capture_output=True)
        return pair

    def issue(self, name, subject=None, addresses=()):
        options = ["-CA", self.certificate, "-CAkey", self.key]
        options += ["-addext", "basicConstraints=critical,CA:FALSE"]
        if addresses:
            options += ["-addext", "subjectAltName=" + ",".join(f"IP:{a}" for a in addresses)]
        return self._make(name, subject or f"/CN={name}", *options)
