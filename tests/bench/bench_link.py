"""Moving data through mapped regions, against pinned copies in the same run.

The link's rate drifts with what else the host is doing, so the two take turns, and the median round counts.
"""

import statistics
import subprocess
import time

import numpy as np

from measure import Table, verdict
from support.daemon import program

GIB = 1 << 30
FRAME = 2160, 3840, 3
IN_FLIGHT = 4
ROUNDS = 9


def median_seconds(work, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def one_way_meters(client):
    """Functions that each measure GB/s: up, and down."""
    region, memory = client.attach_memory(GIB)
    memory.reshape(1024, -1)[:] = np.random.default_rng(0).integers(0, 256, 1 << 20, np.uint8)
    upload = {"dtype": "u8", "shape": [GIB], "region": region, "name": "link"}
    download = {"buffer": "link", "out": {"to": "region", "region": region}}

    def meter(method, params):
        return lambda: GIB / median_seconds(lambda: client.call(method, params), runs=3) / 1e9

    return meter("upload", upload), meter("download", download)


def frame_meter(client, frames=200):
    """A function that measures GB/s both ways together, from an idle link until the last frame is back."""
    size, jobs = int(np.prod(FRAME)), []
    for _ in range(IN_FLIGHT):
        (source, memory), (result, _) = client.attach_memory(size), client.attach_memory(size)
        memory[:] = np.random.default_rng(0).integers(0, 256, size, np.uint8)
        jobs.append(
            {
                "in": [{"dtype": "u8", "shape": FRAME, "region": source}],
                "steps": [{"op": "blur", "sigma": 2}],
                "out": {"to": "region", "region": result},
            }
        )

    def run():
        pending = [client.send("submit", job) for job in jobs]
        for k in range(IN_FLIGHT, frames + IN_FLIGHT):
            client.wait(pending.pop(0))
            if k < frames:
                pending.append(client.send("submit", jobs[k % IN_FLIGHT]))

    return lambda: 2 * size * frames / median_seconds(run, runs=1) / 1e9


def measure_round(peer, meters):
    """(ours, the peer's) for each row."""
    print(file=peer.stdin, flush=True)
    pinned = [float(word) for word in peer.stdout.readline().split()]
    return [(meter(), rate) for meter, rate in zip(meters, pinned, strict=True)]


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("skipped: the benchmarks of the link need a GPU")
        return
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([program("peer_context"), "link"], stdin=pipe, stdout=pipe, text=True) as peer,
        daemon.connect() as client,
    ):
        meters = [*one_way_meters(client), frame_meter(client)]
        rounds = [measure_round(peer, meters) for _ in range(ROUNDS)]
        client.call("free", {"buffer": "link"})
    columns = "Work", "Ours, GB/s", "Pinned copy, GB/s", "%", f"Range of {ROUNDS} rounds", "Must", "Aim"
    table = Table("Through mapped regions", *columns)
    rows = (
        ("1 GiB up", 90, 98),
        ("1 GiB down", 90, 98),
        ("4K RGB frames, blurred, 4 in flight, both ways", 88, 97),
    )
    for (name, must, aim), pairs in zip(rows, zip(*rounds, strict=True), strict=True):
        shares = sorted((100 * ours / pinned, ours, pinned) for ours, pinned in pairs)
        share, ours, pinned = shares[ROUNDS // 2]
        spread = f"{shares[0][0]:.0f} to {shares[-1][0]:.0f}"
        table.row(name, ours, pinned, share, spread, verdict(must, share >= must), aim)
