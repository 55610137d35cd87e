"""The Python client beside CuPy and OpenCV. Each runs in a process of its own: this file, as a script."""

import importlib.util
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FRAME_SHAPE, SIGMA, RADIUS = (2160, 3840, 3), 2, 8
SMALL_COUNT = 65536  # float32: 256 KiB
POOL_SIZE, FRAMES_EACH = 16, 20
START = """
import time, numpy
start = time.perf_counter()
import gpujob
gpujob.connect().status()
print(time.perf_counter() - start)
"""


def median_seconds(call, runs):
    times = []
    for _ in range(runs + runs // 10 + 2):
        start = time.perf_counter()
        result = call()  # noqa: F841 (held through the next call, as in a caller's loop)
        times.append(time.perf_counter() - start)
    return float(np.median(times[-runs:]))


def blur_by(library):
    """Imports a library and gives its blur, from an ordinary array to an ordinary array."""
    if library == "gpujob":
        import gpujob

        gpu = gpujob.connect()
        return lambda frame: gpu.blur(frame, sigma=SIGMA, border="reflect")
    if library == "cupy":
        import cupy
        from cupyx.scipy.ndimage import gaussian_filter

        return lambda frame: gaussian_filter(cupy.asarray(frame), (SIGMA, SIGMA, 0), mode="reflect").get()
    import cv2

    return lambda frame: cv2.GaussianBlur(frame, (2 * RADIUS + 1,) * 2, SIGMA, borderType=cv2.BORDER_REFLECT)


def time_warm(library, path):
    frame, small, blur = np.load(path), np.ones(SMALL_COUNT, np.float32), blur_by(library)
    seconds = {"frame": median_seconds(lambda: blur(frame), 30)}
    if library == "gpujob":
        import gpujob

        gpu = gpujob.connect()
        buffer, source, target = gpu.upload(small), *(gpu.empty(FRAME_SHAPE, np.uint8) for _ in range(2))
        source[:] = frame
        seconds["small"] = median_seconds(lambda: gpu.reduce(buffer), 10000)
        seconds["shared"] = median_seconds(
            lambda: gpu.blur(source, sigma=SIGMA, border="reflect", out=target), 30
        )
        assert gpu.reduce(buffer) == SMALL_COUNT and np.array_equal(target, blur(frame))
    elif library == "cupy":
        import cupy

        resident = cupy.asarray(small)
        seconds["small"] = median_seconds(lambda: float(resident.sum()), 10000)
    return seconds


def pool_worker(library, path, results):
    frame, blur = np.load(path, mmap_mode="r"), blur_by(library)
    results.put(sum(int(blur(frame)[0, 0, 0]) for _ in range(FRAMES_EACH)))


def time_pool(library, path, method):
    """From starting the processes, which import the library themselves, to the last one's result."""
    context = multiprocessing.get_context(method)
    results = context.Queue()
    workers = [context.Process(target=pool_worker, args=(library, path, results)) for _ in range(POOL_SIZE)]
    start = time.perf_counter()
    for worker in workers:
        worker.start()
    checksums = {results.get(timeout=60) for _ in workers}
    seconds = time.perf_counter() - start
    for worker in workers:
        worker.join()
    assert len(checksums) == 1
    return seconds


def main(daemon):
    from measure import Table, verdict
    from support.daemon import PYTHON_CLIENT

    env = daemon.env | PYTHON_CLIENT
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    on_gpu = daemon.status()["backend"] == "cuda"

    def python(*arguments):
        return json.loads(subprocess.check_output([sys.executable, *arguments], env=env))

    def row(work, ours, peer, theirs, must, met, aim):
        table.row(work, ours, peer, theirs, verdict(must, met) if on_gpu and met is not None else must, aim)

    def faster(ours, theirs, times):
        return theirs and ours * times < theirs

    has_cupy, has_opencv = on_gpu and importlib.util.find_spec("cupy"), importlib.util.find_spec("cv2")
    if not on_gpu:
        print("\nPython: no GPU, so the pools are skipped and the musts do not apply")
    for name, present in (("CuPy", has_cupy), ("OpenCV", has_opencv)):
        if not present:
            print(f"\nPython: {name} is skipped; it is not installed or cannot run here")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "frame.npy"
        np.save(path, np.random.default_rng(0).integers(0, 256, FRAME_SHAPE, np.uint8))

        def warm(library, present=True):
            seconds = python(__file__, library, path) if present else {}
            return {work: value * (1e6 if work == "small" else 1e3) for work, value in seconds.items()}

        table = Table("Python", "Work", "gpujob", "Peer", "Its time", "Must", "Aim")
        ours, cupy, opencv = warm("gpujob"), warm("cupy", has_cupy), warm("cv2", has_opencv)
        row("small job, p50, µs", ours["small"], "CuPy", cupy.get("small"), 80, ours["small"] <= 80, 40)
        work, frame = "4K RGB blur, σ=2, ordinary arrays, ms", ours["frame"]
        row(work, frame, "CuPy", cupy.get("frame"), "faster", faster(frame, cupy.get("frame"), 1), None)
        row(work, frame, "OpenCV", opencv.get("frame"), None, None, "2 × faster")
        row(
            "the same with `gpu.empty` arrays, ms",
            ours["shared"],
            None,
            None,
            1.5,
            ours["shared"] <= 1.5,
            1.1,
        )

        for method in ("fork", "spawn") if on_gpu else ():
            pool = 1e3 * python(__file__, "gpujob", path, method)
            theirs = 1e3 * python(__file__, "cupy", path, method) if has_cupy else None
            work = f"{POOL_SIZE} new processes ({method}), {FRAMES_EACH} such frames each, ms"
            row(work, pool, "CuPy in each", theirs, "4 × faster", faster(pool, theirs, 4), "10 ×")

    start = 1e3 * float(np.median([python("-c", START) for _ in range(5)]))
    row("`import gpujob` and connect, beyond NumPy, ms", start, None, None, 25, start <= 25, None)


if __name__ == "__main__":
    print(json.dumps((time_pool if len(sys.argv) > 3 else time_warm)(*sys.argv[1:])))
