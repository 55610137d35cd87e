"""What the daemon itself costs: idle connections, starting, and restarting after a lost device."""

import contextlib
import resource
import time
from pathlib import Path

from measure import Table, verdict
from support.rig import SMALL, resident_bytes, rigged
from support.wire import WireError

CONNECTIONS = 2000
IDLE_SECONDS = 2


def cpu_seconds(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def idle_rows(daemon, table):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    before = resident_bytes(daemon)
    with contextlib.ExitStack() as stack:
        for _ in range(CONNECTIONS):
            client = stack.enter_context(daemon.connect())
            client.call("buffers")
        each = (resident_bytes(daemon) - before) / CONNECTIONS / 1024
        start = cpu_seconds(daemon)
        time.sleep(IDLE_SECONDS)
        busy = 100 * (cpu_seconds(daemon) - start) / IDLE_SECONDS
        reserved = client.call("status")["memory"]["reserved"]
    table.row("2,000 idle connections: KiB of RAM each", each, verdict(16, each <= 16))
    table.row("the same: % of a core", busy, verdict(0.5, busy < 0.5))
    table.row("the same: bytes of device memory", reserved, verdict(0, reserved == 0))


def restart_seconds():
    """From asking for a fault: to the old process's end, and to the next one's first result."""
    with rigged() as daemon:
        with daemon.connect() as client:
            start = time.perf_counter()
            with contextlib.suppress(WireError):
                client.submit([], SMALL, label="fault")
            with contextlib.suppress(EOFError):
                client.receive()
        ended = time.perf_counter() - start
        with daemon.connect() as client:
            client.submit([{"op": "reduce"}], SMALL)
        return ended, time.perf_counter() - start


def restart_rows(table):
    runs = sorted((restart_seconds() for _ in range(3)), key=lambda run: run[1])
    ended, served = runs[1]
    table.row("from a fault until clients are told and dropped, s", ended, None)
    name = f"from a fault to the next result, s (the slowest of 3: {runs[-1][1]:.2f})"
    table.row(name, served, verdict(2, served <= 2))


def main(_):
    table = Table("The daemon itself", "Work", "Ours", "Must")
    start = time.perf_counter()
    with rigged() as daemon:
        table.row("from its start to its first answer, s", time.perf_counter() - start, None)
        idle_rows(daemon, table)
    restart_rows(table)
