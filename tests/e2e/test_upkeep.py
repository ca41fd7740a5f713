"""What happens to a store over time: upgrades, roll-ups and retention."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import BIN, wait_until
from harness.batches import batch, store, total

WINDOW_NS = 10**10
HOUR_NS = 3600 * 10**9


def ask(lab, sql):
    with closing(sqlite3.connect(lab.data / "store.db")) as database:
        return database.execute(sql).fetchone()[0]


def test_a_store_of_version_1_is_read_as_it_is_and_upgraded_by_a_collector(lab):
    lab.data.mkdir()
    with closing(sqlite3.connect(lab.data / "store.db")) as database:
        database.executescript(Path(__file__).with_name("store_version_1.sql").read_text())
        database.execute("PRAGMA journal_mode = WAL")

    def read():
        (job,) = lab.jobs()
        assert (job["samples"], job["ranks"], job["captures"][0]["id"]) == (12, [0, 1], "first")
        assert job["gaps"] == [{"node": "node0", "first_sequence": 2, "last_sequence": 2}]
        assert [lab.profile("train", rank=rank).total for rank in (0, 1)] == [8, 4]
        assert "gemm" in json.dumps(lab.trace("train").document)
        return job, json.loads(lab.cli("report", "train", "--json").stdout)["ranks"]

    before = read()
    assert ask(lab, "PRAGMA user_version") == 1
    assert "from store version 1 to 3" in lab.collector().stop().stderr
    assert read() == before
    lab.collector(roll_up_after="1h")
    wait_until(lambda: ask(lab, "SELECT count(*) FROM batches WHERE job > 0") == 3, "the roll-up")
    assert [lab.profile("train", rank=rank).total for rank in (0, 1)] == [8, 4]


def test_old_windows_are_rolled_up_and_older_ones_deleted_and_the_user_is_told(lab):
    hour_ns = time.time_ns() // HOUR_NS * HOUR_NS

    def windows(job, hours_ago):
        start_ns = hour_ns - hours_ago * HOUR_NS
        items = [total("sample", f"main;ago{hours_ago}", 7)]
        return [batch(job, items, start_ns=start_ns + i * WINDOW_NS) for i in range(3)]

    store(lab, windows("gone", 100) + windows("job", 90) + windows("job", 30) + windows("job", 1))
    lab.collector().stop()
    assert lab.profile("job").total == 63, "nothing goes unless it is asked for"

    lab.collector(roll_up_after="1d", retain_for="3d", retain_size="2TB")
    wait_until(lambda: ask(lab, "SELECT count(*) FROM batches WHERE job > 0") == 4, "the upkeep")
    (job,) = lab.jobs()
    assert job["rolled_up_ns"] - job["deleted_ns"] == 60 * HOUR_NS
    for kind in ("text", "collapsed"):
        done = lab.cli("profile", "job", "--format", kind)
        assert "were deleted" in done.stderr
        assert "rolled up into ones of 10 minutes" in done.stderr
    assert sorted(done.stdout.splitlines()) == ["python;main;ago1 21", "python;main;ago30 21"]
    assert lab.cli("profile", "job", "--from", "-3h").stderr == ""
    assert "rolled up" in lab.cli("report", "job", "--from", "-2d").stderr


@pytest.mark.parametrize("option", ["--retain-for", "--retain-size", "--roll-up-after"])
def test_a_limit_without_its_unit_is_refused(lab, option):
    done = lab.run(BIN / "lockstep-collector", "--data", lab.data, option, 30, expect=2)
    assert "give a unit" in done.stderr
