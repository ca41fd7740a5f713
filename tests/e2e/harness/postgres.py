"""A real PostgreSQL, on a socket in a folder of its own."""

import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from .paths import ROOT
from .processes import Process

NOT_INSTALLED = 77


class Postgres:
    """Starts at once. `arguments` go to the server."""

    def __init__(self, *arguments):
        # The server's user must be able to reach it, and a socket's path is short.
        self.folder = Path(tempfile.mkdtemp(prefix="lockstep-postgres-", dir="/tmp"))
        self.arguments = arguments
        self.process = None
        self.start()

    def url(self, database="postgres", user="lockstep"):
        return f"postgresql://{user}@/{database}?host={self.folder}&port=5432"

    def _answers(self):
        if self.process.returncode == NOT_INSTALLED:
            pytest.fail("PostgreSQL is not installed: run `scripts/deps test`")
        return psycopg.pq.PGconn.ping(self.url().encode()) == psycopg.pq.Ping.OK

    def start(self):
        """Brings it back, with its data, if it is down."""
        if not self.process or self.process.returncode is not None:
            command = [ROOT / "tests/postgres/serve", self.folder, *self.arguments]
            self.process = Process(command, self.folder / "log", stdin=subprocess.DEVNULL)
            self.process.wait_for(self._answers, "PostgreSQL answering")

    def crash(self):
        """Ends it without a checkpoint, so it must recover from its log."""
        self.process.signal(signal.SIGQUIT)
        self.process.wait(None)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def query(self, sql, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def database(self, password=None):
        """The URL of a new database. With a password, it belongs to a new user who needs that."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        user = name if password else "lockstep"
        if password:
            self.query(f"CREATE USER {user} PASSWORD '{password}'")
        self.query(f"CREATE DATABASE {name} OWNER {user}")
        return self.url(name, user)
