"""Moving data through mapped regions, against pinned copies in the same run."""

import statistics
import subprocess
import time

import numpy as np

from measure import Table, verdict
from sharing import pipelined
from support.daemon import program

GIB = 1 << 30
FRAME = 2160, 3840, 3
IN_FLIGHT = 4


def median_seconds(work, runs=7):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def one_way_rates(client):
    region, memory = client.attach_memory(GIB)
    memory.reshape(1024, -1)[:] = np.random.default_rng(0).integers(0, 256, 1 << 20, np.uint8)
    upload = {"dtype": "u8", "shape": [GIB], "region": region, "name": "link"}
    download = {"buffer": "link", "out": {"to": "region", "region": region}}
    up = median_seconds(lambda: client.call("upload", upload))
    down = median_seconds(lambda: client.call("download", download))
    client.call("free", {"buffer": "link"})
    return GIB / up / 1e9, GIB / down / 1e9


def frame_rate(client, frames=600):
    """GB/s both ways together."""
    size, rounds = int(np.prod(FRAME)), []
    regions = [(client.attach_memory(size), client.attach_memory(size)) for _ in range(IN_FLIGHT)]
    for (_, memory), _ in regions:
        memory[:] = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    for (source, _), (result, _) in regions:
        job = {
            "in": [{"dtype": "u8", "shape": FRAME, "region": source}],
            "steps": [{"op": "blur", "sigma": 2}],
        }
        rounds.append(pipelined(client, {**job, "out": {"to": "region", "region": result}}, 1))

    def run(count):
        for k in range(count):
            rounds[k % IN_FLIGHT]()

    run(5 * IN_FLIGHT)
    return 2 * size * frames / median_seconds(lambda: run(frames), runs=1) / 1e9


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("skipped: the benchmarks of the link need a GPU")
        return
    peer = map(
        float,
        subprocess.run([program("peer_context"), "link"], check=True, capture_output=True).stdout.split(),
    )
    with daemon.connect() as client:
        ours = [*one_way_rates(client), frame_rate(client)]
    table = Table("Through mapped regions", "Work", "Ours, GB/s", "Pinned copy, GB/s", "%", "Must", "Aim")
    rows = (
        ("1 GiB up", 90, 98),
        ("1 GiB down", 90, 98),
        ("4K RGB frames, blurred, 4 in flight, both ways", 88, 97),
    )
    for (name, must, aim), rate, pinned in zip(rows, ours, peer, strict=True):
        share = 100 * rate / pinned
        table.row(name, rate, pinned, share, verdict(must, share >= must), aim)
