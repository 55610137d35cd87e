"""Long jobs: how long they hold up another, how soon they stop, and what slicing costs them."""

import os
import statistics
import time

from measure import Table, verdict
from sharing import noise_job
from support.daemon import Daemon
from support.rig import NOBODY, connect_as

GIB = 1 << 30
STREAMS = 4
# Shape, dtype and steps. The first is the one that has the musts.
LONG_JOBS = {
    "16 σ=256 blurs of 1 GiB of f64": ([16384, 8192], "f64", [{"op": "blur", "sigma": 256}] * 16),
    "64 `map` steps of `sin` and `**` on 1 GiB of f64": (
        [GIB // 8],
        "f64",
        [{"op": "map", "expr": "abs(sin(x)) ** x"}] * 64,
    ),
    "64 `ansv` steps on 1 GiB": ([GIB // 8], "i64", [{"op": "ansv"}] * 64),
    "64 `scan` steps on 1 GiB": ([GIB // 8], "f64", [{"op": "scan"}] * 64),
}


def elapsed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def until(condition):
    """Without sleeping, as wait_until does."""
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, "timed out"


def picture_job(client):
    job = noise_job(client, [2160, 3840, 3], "u8", [{"op": "blur", "radius": 2}])
    job["out"]["name"] = "picture"
    client.call("submit", job)
    return job


def worst_ms(client, job):
    times = []
    for _ in range(15):
        time.sleep(0.003)
        times.append(elapsed_ms(lambda: client.call("submit", job)))
    return max(times)


def stop_ms(watcher, owner, job, stop):
    """From stopping a running job until its memory is free."""
    before = watcher.call("status")["memory"]["used"]
    request = owner.send("submit", job)
    until(lambda: watcher.call("status")["jobs"]["running"])
    time.sleep(0.01)
    return elapsed_ms(
        lambda: (stop(request), until(lambda: watcher.call("status")["memory"]["used"] <= before))
    )


def rows(daemon, table, name, recipe):
    with daemon.connect() as watcher, daemon.connect() as owner:
        neighbours = {"the same uid": watcher}
        if os.geteuid() == 0:
            neighbours["another uid"] = connect_as(daemon, NOBODY)
        else:
            print("skipped: acting as another user needs root")
        pictures = {who: picture_job(client) for who, client in neighbours.items()}
        job = noise_job(owner, *recipe)
        for who, client in neighbours.items():
            requests = [owner.send("submit", job) for _ in range(8)]
            until(lambda: sum(row["step"] > 1 for row in watcher.call("active")) >= STREAMS)
            ms = worst_ms(client, pictures[who])
            table.row(f"a 4K `blur` from {who}, beside 8 jobs of {name}", ms, verdict(20, ms <= 20), 3)
            for request in reversed(requests):
                owner.call("cancel", {"request": request})
            until(lambda: not watcher.call("active"))

        def cancel(request):
            owner.send("cancel", {"request": request})

        ms = statistics.median(stop_ms(watcher, owner, job, cancel) for _ in range(3))
        table.row("cancelling one, until its memory is free", ms, verdict(100, ms <= 100), 10)
        ms = stop_ms(watcher, owner, job, lambda _: owner.close())
        table.row("the same when its client dies", ms, verdict(100, ms <= 100), 10)
        for client in neighbours.values():
            client.close()


def least_run_us(client, shape, steps):
    job = noise_job(client, shape, "f64", steps)
    job["out"]["name"] = "result"
    times = [client.call("submit", job)["times"]["run_us"] for _ in range(5)]
    for buffer in job["in"][0], {"buffer": "result"}:
        client.call("free", buffer)
    return min(times)


def slicing_rows(client):
    table = Table("What slicing costs a job that is alone", "Work", "% over its parts, unsliced", "Must")
    for name, step, gib, count in (
        ("one `map` over 8 GiB", {"op": "map", "expr": "x*x"}, 8, 1),
        ("one `scan` over 8 GiB", {"op": "scan"}, 8, 1),
        ("64 `scan` steps over 1 GiB", {"op": "scan"}, 1, 64),
    ):
        parts = gib * count * least_run_us(client, [GIB // 8], [step])
        extra = 100 * (least_run_us(client, [gib * GIB // 8], [step] * count) / parts - 1)
        table.row(name, extra, verdict(3, extra < 3))


def main(shared):
    if shared.status()["backend"] != "cuda":
        print("skipped: the benchmarks of long jobs need a GPU")
        return
    table = Table("Long jobs, ms", "Work", "Ours", "Must", "Aim")
    with Daemon(socket_mode="0666", streams=STREAMS) as daemon:
        for name, recipe in LONG_JOBS.items():
            rows(daemon, table, name, recipe)
        with daemon.connect() as client:
            slicing_rows(client)
