"""What the daemon itself costs: idle and busy connections, starting, and restarting after a lost device."""

import contextlib
import resource
import time

from measure import Table, verdict
from sharing import rates
from support.daemon import Daemon
from support.rig import SMALL, resident_bytes, rigged
from support.wire import WireError

CONNECTIONS = 2000
IDLE_SECONDS = 2


def idle_rows(daemon, table):
    before = resident_bytes(daemon)
    with contextlib.ExitStack() as stack:
        for _ in range(CONNECTIONS):
            client = stack.enter_context(daemon.connect())
            client.call("buffers")
        each = (resident_bytes(daemon) - before) / CONNECTIONS / 1024
        start = daemon.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        busy = 100 * (daemon.cpu_seconds() - start) / IDLE_SECONDS
        reserved = client.call("status")["memory"]["reserved"]
    start = time.perf_counter()
    daemon.status()
    closing = time.perf_counter() - start
    table.row("2,000 idle connections: KiB of RAM each", each, verdict(16, each <= 16))
    table.row("the same: % of a core", busy, verdict(0.5, busy < 0.5))
    table.row("the same: bytes of device memory", reserved, verdict(0, reserved == 0))
    table.row("`status` just after they close, s", closing, verdict(0.2, closing <= 0.2))


def crowd_row(table, backend):
    """The two counts take turns, since a host's speed drifts."""

    def rate_of(daemon, count):
        commands = [["load", f"returned:{count // 4}", 1, 1]] * 4
        return sum(rate.per_second for rate in rates(commands, daemon.env))

    with Daemon(backend=backend) as daemon:
        rounds = [(rate_of(daemon, 500), rate_of(daemon, 4000)) for _ in range(5)]
    least, _, (share, few), _, most = sorted((100 * many / few, few) for few, many in rounds)
    name = f"4,000 busy connections on {backend}, % of the {few:,.0f} jobs/s of 500"
    table.row(f"{name} (5 rounds: {least[0]:.0f} to {most[0]:.0f})", share, verdict(80, share >= 80))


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


def main(shared):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    table = Table("The daemon itself", "Work", "Ours", "Must")
    start = time.perf_counter()
    with rigged() as daemon:
        table.row("from its start to its first answer, s", time.perf_counter() - start, None)
        idle_rows(daemon, table)
    for backend in dict.fromkeys([shared.status()["backend"], "cpu"]):
        crowd_row(table, backend)
    restart_rows(table)
