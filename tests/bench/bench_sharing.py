"""Small jobs from many processes: alone, together and beside big ones, against a context each and MPS."""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time

import numpy as np

from measure import Table, verdict
from sharing import big_jobs, first_results_ms, measure, neighbours, noise_job, pipelined, rates, started
from support.wire import sealed_memfd

GIB = 1 << 30
SECONDS = 0.7
OTHER_UIDS = 65534, 65533


@contextlib.contextmanager
def private_mps():
    """The environment of a client of an MPS server that only this benchmark can find."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], env=env, check=True)
        try:
            rates([["peer_context", "small", 0.01]], env)  # starts the server
            yield env
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], env=env, input=b"quit\n", check=True)


def measure_peer(env):
    small = ["peer_context", "small", SECONDS]
    figures = {"first": first_results_ms("peer_context", env)}
    figures["together"] = round(sum(rate.per_second for rate in rates([small] * 16, env)))
    with started([small, *[["peer_context", "busy"]] * 3], env) as processes:
        figures["beside"] = measure(processes[:1])[0].p99_us
    return figures


def measure_peers():
    peers = [measure_peer(os.environ), {}]
    if shutil.which("nvidia-cuda-mps-control"):
        with private_mps() as env:
            peers[1] = measure_peer(env)
    else:
        print("skipped: MPS is not installed")
    return peers


def attaching(client):
    fd = sealed_memfd(GIB)
    return lambda: client.call("detach", {"region": client.call("attach", fds=[fd])["region"]})


def compiling(client):
    """Every job has an expression of a shape that no run has compiled before."""
    values = {"dtype": "f32", "values": [1, 2, 3]}

    def work():
        expr = "x"
        for function in random.choices(["abs", "floor", "ceil", "sqrt", "round"], k=12):
            expr = f"{function}({expr}) {random.choice('+-*')} x"
        client.submit([{"op": "map", "expr": expr}], values)

    return work


def uploading(client):
    region, _ = client.attach_memory(GIB)
    return pipelined(
        client, {"in": [{"dtype": "u8", "shape": [GIB], "region": region}], "out": {"to": "buffer"}}, 2
    )


def latency_rows(daemon, table, peers):
    def beside(name, kind, prepares, must, aim, peer_cells=(None, None)):
        with started([["load", kind, 1, SECONDS]], daemon.env) as small:
            with neighbours(daemon, [(prepare, None) for prepare in prepares]):
                (rate,) = measure(small)
        table.row(
            f"{name}, p99 µs (p50 {rate.p50_us})",
            rate.p99_us,
            *peer_cells,
            verdict(must, rate.p99_us <= must),
            aim,
        )

    floats = [GIB // 4], "f32"
    maps = [big_jobs(*floats, {"op": "map", "expr": "x*x"})] * 3
    beside("beside three 1 GiB maps", "resident", maps, 200, 60, [peer.get("beside") for peer in peers])
    for op in "reduce", "ansv":
        beside(f"beside three 1 GiB {op} jobs", "resident", [big_jobs(*floats, {"op": op})] * 3, 1000, 100)
    for name, blur in ("box", {"radius": 1024}), ("Gaussian", {"sigma": 256}):
        blurs = [big_jobs([8192, 8192, 4], "u8", {"op": "blur", **blur})] * 3
        beside(f"beside three radius-1024 {name} blurs", "resident", blurs, 1000, 100)
    beside("beside 1 GiB attaches", "resident", [attaching], 1000, 100)
    beside("beside first compiles", "resident", [compiling], 1000, 100)
    beside("beside maps, attaches and compiles at once", "resident", [*maps, attaching, compiling], 1000, 100)
    beside("256 KiB from the host beside 1 GiB uploads", "host", [uploading], 1000, 150)


def throughput_rows(daemon, table, peers):
    (alone,) = rates([["load", "resident", 1, SECONDS]], daemon.env)
    table.row("round trip, p50 µs", alone.p50_us, None, None, verdict(40, alone.p50_us <= 40), 22)
    table.row("round trip, p99 µs", alone.p99_us, None, None, verdict(100, alone.p99_us <= 100), None)

    total = round(sum(rate.per_second for rate in rates([["load", "resident", 1, SECONDS]] * 16, daemon.env)))
    others = [peer.get("together") for peer in peers]
    table.row(
        "16 processes, each waiting, jobs/s", total, *others, verdict(100_000, total >= 100_000), 500_000
    )

    dropped = daemon.status()["log"]["dropped"]
    with started([["load", "resident", 64, SECONDS]] * 16, daemon.env) as processes:
        with status_times(daemon) as status_us:
            total = round(sum(rate.per_second for rate in measure(processes)))
    dropped = daemon.status()["log"]["dropped"] - dropped
    name = f"16 processes, pipelined, jobs/s ({dropped} log rows dropped)"
    table.row(name, total, None, None, verdict(200_000, total >= 200_000), 1_000_000)
    p99 = float(np.percentile(status_us, 99))
    table.row("status under that load, p99 µs", p99, None, None, verdict(5000, p99 <= 5000), None)

    first = statistics.median(first_results_ms("load", daemon.env) for _ in range(5))
    others = [peer.get("first") for peer in peers]
    table.row("16 new processes to first results, ms", first, *others, verdict(20, first <= 20), 5)


@contextlib.contextmanager
def status_times(daemon):
    times, done = [], threading.Event()

    def poll():
        with daemon.connect() as client:
            while not done.wait(0.002):
                start = time.perf_counter()
                client.call("status")
                times.append((time.perf_counter() - start) * 1e6)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield times
    finally:
        done.set()
        thread.join()


def share_rows(daemon, table):
    def row(name, crowd, single, whose="the one connection"):
        share = 100 * single / (single + crowd)
        table.row(
            f"two users, {name}: % for {whose}",
            share,
            None,
            None,
            verdict("40 to 60", 40 <= share <= 60),
            None,
        )

    def repeating(depth):
        def prepare(client):
            job = {
                "in": [client.upload(np.ones(64 << 20, np.uint8))],
                "steps": [{"op": "scan"}, {"op": "reduce"}],
            }
            return pipelined(client, job, depth)

        return prepare

    def queueing(step):
        return lambda client: pipelined(client, noise_job(client, [8192, 4096], "f64", [step]), 8)

    def jobs_done(kinds):
        with neighbours(daemon, kinds) as counts:
            time.sleep(SECONDS / 7)
            before = np.array(counts())
            time.sleep(SECONDS)
            return np.array(counts()) - before

    if os.geteuid() != 0:
        print("skipped: acting as two users needs root")
        return
    daemon.folder.chmod(0o711)
    commands = [["load", "resident", 256, SECONDS, uid] for uid in [OTHER_UIDS[0]] * 8 + [OTHER_UIDS[1]]]
    *crowd, single = rates(commands, daemon.env)
    row("small jobs, queued", sum(rate.per_second for rate in crowd), single.per_second)
    for name, depth in ("big jobs, queued", 16), ("big jobs, one at a time", 1):
        *crowd, single = jobs_done([(repeating(16), OTHER_UIDS[0])] * 8 + [(repeating(depth), OTHER_UIDS[1])])
        row(name, sum(crowd), single)
    narrow = queueing({"op": "blur", "sigma": 4}), OTHER_UIDS[1]
    for name, step in ("σ=64", {"op": "blur", "sigma": 64}), ("`sort`", {"op": "sort"}):
        kinds = [(queueing(step), OTHER_UIDS[0]), narrow]
        parts = jobs_done(kinds) / [jobs_done([kind])[0] for kind in kinds]
        row(f"{name} against σ=4, by their rates alone", *parts, whose="the second")


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("skipped: the benchmarks of sharing need a GPU")
        return
    peers = [{}, {}] if os.environ.get("GPUJOB_BENCH_NO_PEERS") else measure_peers()
    table = Table("Small jobs from many processes", "Work", "Ours", "A context each", "MPS", "Must", "Aim")
    throughput_rows(daemon, table, peers)
    latency_rows(daemon, table, peers)
    share_rows(daemon, table)
