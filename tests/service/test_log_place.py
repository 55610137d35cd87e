"""Where the job log goes when no path is set, and how it is kept on a file system that hosts share."""

import os
import socket

import pytest

from support.daemon import Daemon
from support.service import after_mounting, make_v1_log, run_jobs, scalar


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "gpujobd"


def as_if_on(kind, folder):
    """A wrapper under which the daemon's table of mounts gives `kind` as the folder's file system."""
    device = folder.stat().st_dev
    table = folder / "mountinfo"
    table.write_text(
        "20 1 0:99999 / /other rw - nfs4 server:/other rw\n"
        f"21 1 {os.major(device)}:{os.minor(device)} / /home rw shared:1 - {kind} server:/home rw\n"
    )
    return after_mounting(f"mount --bind {table} /proc/$$/mountinfo")


def row_counts(folder):
    return {db.name: scalar(db, "SELECT count(*) FROM jobs") for db in folder.glob("*.db")}


def test_daemons_that_run_at_once_have_a_log_each(state):
    with Daemon(db="") as first, Daemon(db="") as second:
        run_jobs(first, 1)
        run_jobs(second, 2)
        assert f"job log {state}/jobs.2.db\n" in second.stderr()
    with Daemon(db="") as later:
        run_jobs(later, 4)
    assert row_counts(state) == {"jobs.db": 5, "jobs.2.db": 2}


@pytest.mark.parametrize("kind", ["nfs4", "lustre", "ext4"])
def test_a_shared_home_has_a_log_for_each_host_and_no_wal(state, kind):
    shared = kind != "ext4"
    with Daemon(db="", wrapper=as_if_on(kind, state.parent)) as daemon, daemon.connect() as client:
        run_jobs(daemon, 30)
        assert len(client.call("jobs", {"limit": 100})) == 30
        assert bool(list(state.glob("*-shm"))) != shared
    assert row_counts(state) == {f"jobs-{socket.gethostname()}.db" if shared else "jobs.db": 30}


def test_a_named_log_on_a_shared_file_system_keeps_its_name_and_rows(tmp_path):
    db = make_v1_log(tmp_path / "old.db")
    assert scalar(db, "PRAGMA journal_mode = WAL") == "wal"
    before = scalar(db, "SELECT count(*) FROM jobs")
    with Daemon(db=db, wrapper=as_if_on("nfs", tmp_path)) as daemon:
        run_jobs(daemon, 3)
    assert scalar(db, "PRAGMA journal_mode") != "wal"
    assert row_counts(tmp_path) == {"old.db": before + 3}
