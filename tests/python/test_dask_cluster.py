"""Worker processes on loopback, each with a daemon of its own."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest

from support.daemon import PYTHON_CLIENT, Daemon, wait_until
from support.strategies import assert_same, filled

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
gd = pytest.importorskip("gpujob.dask")

CALLS = [
    ("map", {"expr": "x * 2 + i"}),
    ("greyscale", {}),
    ("blur", {"radius": 5, "border": "reflect"}),
    ("reduce", {"fn": "argmax", "axis": 0}),
    ("scan", {}),
    ("find", {"expr": "x > 250 and i > 3000"}),
    ("ansv", {"side": "both", "axis": 1}),
]


@contextlib.contextmanager
def worker(address, name, daemon, folder):
    options = ["--no-nanny", "--no-dashboard", "--nthreads=2", "--host=127.0.0.1", f"--name={name}"]
    command = [
        sys.executable,
        "-m",
        "distributed.cli.dask_worker",
        address,
        *options,
        f"--local-directory={folder}",
    ]
    with subprocess.Popen(command, env=daemon.env | PYTHON_CLIENT) as process:
        try:
            yield process
        finally:
            process.kill()


def test_two_daemons_share_the_work_and_a_worker_may_die(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUJOB_SOCKET", str(tmp_path / "none"))  # the caller needs no daemon
    image = filled((48, 60, 3), np.uint8, 1, "wide")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        Daemon() as first,
        Daemon() as second,
        distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback) as cluster,
        worker(cluster.scheduler_address, "survivor", first, tmp_path),
        worker(cluster.scheduler_address, "victim", second, tmp_path) as victim,
        distributed.Client(cluster) as client,
    ):
        client.wait_for_workers(2, timeout=120)

        # The last block is held back until both have done some of the work, and the victim has died.
        gate = distributed.Event()

        def hold_last(block, block_id=None):
            if block_id == (1, 2, 0):
                assert gate.wait(120)
            return block

        held = da.from_array(image, chunks=(24, 20, 3)).map_blocks(hold_last, meta=image[:0, :0, :0])
        gate.set()
        lazy = [getattr(gd, op)(held, **params) for op, params in CALLS]
        gate.clear()
        before = {daemon: daemon.status()["jobs"]["done"] for daemon in (first, second)}
        futures = client.compute(lazy)
        wait_until(lambda: all(daemon.status()["jobs"]["done"] > done for daemon, done in before.items()))
        assert not all(future.done() for future in futures)
        victim.kill()
        victim.wait()
        gate.set()
        for (op, params), result in zip(CALLS, client.gather(futures), strict=True):
            assert_same(result, getattr(gpu, op)(image, **params))
