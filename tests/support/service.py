"""What the tests of the job log and of monitoring share."""

import contextlib
import os
import shutil
import sqlite3
import subprocess

import numpy as np
import pytest

from support.daemon import ROOT, program, wait_until
from support.wire import source

PIXELS = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
TINY_JOB = {"in": [source(PIXELS)], "steps": []}
# Minutes of work on the CPU back end, in next to no memory.
LONG_JOB = {
    "in": [source(np.ones((1 << 17, 1), np.uint8)), source(np.ones(1 << 17, np.uint8))],
    "steps": [{"op": "reduce", "expr": "sin(x + y + i)"}],
}
WAITS = ["wait_turn_us", "wait_memory_us", "wait_buffer_us", "wait_compile_us"]
HOSTILE = "x'); DROP TABLE jobs;--\"\\\n\x1b[2J\x9b\x7fé漢"


def need(name):
    """The path of a system program; the test skips without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def sql(db, statement, *values):
    with contextlib.closing(sqlite3.connect(db, timeout=30, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(statement, values)]


def scalar(db, statement):
    (row,) = sql(db, statement)
    (value,) = row.values()
    return value


@contextlib.contextmanager
def transaction(db, *statements):
    with contextlib.closing(sqlite3.connect(db, timeout=30, isolation_level=None)) as connection:
        for statement in statements:
            connection.execute(statement).fetchall()
        yield connection


def make_v1_log(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript((ROOT / "tests/service/log_v1.sql").read_text())
    return path


def run_jobs(daemon, count, **options):
    """Runs tiny jobs, many at a time, and returns their ids."""
    ids = []
    with daemon.connect() as client:
        while len(ids) < count:
            requests = [client.send("submit", TINY_JOB | options) for _ in range(min(count - len(ids), 100))]
            ids += [client.wait(request)["job"] for request in requests]
    return ids


def settled_log(daemon):
    """status.log, once no row is waiting."""
    return wait_until(lambda: (log := daemon.status()["log"])["pending"] == 0 and log)


def gpuctl(daemon, *arguments, status=0, **options):
    """Returns stdout, or stderr where a failure is expected."""
    options.setdefault("env", daemon.env)
    done = subprocess.run([program("gpuctl"), *arguments], capture_output=True, encoding="utf-8", **options)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@contextlib.contextmanager
def connect_as(daemon, uid):
    """A connection that the daemon takes for another user's."""
    if os.geteuid() != 0:
        pytest.skip("only root can connect as another user")
    daemon.folder.chmod(0o755)
    daemon.socket.chmod(0o666)
    os.seteuid(uid)
    try:
        client = daemon.connect()
    finally:
        os.seteuid(0)
    with client:
        yield client


def after_mounting(script):
    """A prefix that runs a command, with the same pid, in a mount namespace that `script` sets up."""
    apart = [need("unshare"), "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*apart, script], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return [*apart, f'{script}\nexec "$@"', "sh"]
