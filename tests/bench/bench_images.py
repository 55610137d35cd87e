"""greyscale and blur through the daemon: on the GPU beside the floor and NPP, on the CPU beside OpenCV."""

import contextlib
import os
import statistics
import subprocess
import time
from typing import NamedTuple

import numpy as np

from measure import Floor, Table, run_us, verdict
from support.daemon import Daemon, program
from support.wire import DTYPES

SIDE = 8192
LEEWAY = 1.5  # for an odd size, other borders and other dtypes
LAYOUTS = {1: "grey", 3: "RGB", 4: "RGBA"}


class Work(NamedTuple):
    kind: str
    channels: int
    radius: int = 0
    must: float | None = None  # in floors
    aim: float | None = None
    npp: float | None = None  # where we must also match NPP: its time on an H100, for want of a fresh one

    def __str__(self):
        return f"{self.kind}, {LAYOUTS[self.channels]}" + (f", radius {self.radius}" if self.radius else "")

    def steps(self, **options):
        if self.kind == "greyscale":
            return [{"op": "greyscale"}]
        sigma = {"sigma": self.radius / 3} if self.kind == "gaussian" else {}
        return [{"op": "blur", "radius": self.radius, **sigma, **options}]

    def moved(self, image):
        return image.nbytes + image.nbytes // (self.channels if self.kind == "greyscale" else 1)


WORKS = [
    *(Work("greyscale", channels, must=1.15, aim=1.05) for channels in (3, 4)),
    *(Work("box", channels, 1, 2.5, 1.3, npp) for channels, npp in ((1, 1.7), (3, 4.6), (4, 4.0))),
    *(
        Work("box", channels, radius, must, aim)
        for radius, must, aim in ((4, 3, 1.5), (15, 3, 1.5), (63, 5, 2))
        for channels in LAYOUTS
    ),
    *(Work("gaussian", channels, 1, aim=1.3, npp=npp) for channels, npp in ((3, 1.7), (4, 2.1))),
    *(
        Work("gaussian", channels, radius, must, aim)
        for radius, must, aim in ((4, 3, 1.5), (15, 7, 2.5))
        for channels in (3, 4)
    ),
]


def random_image(height, width, channels, dtype="u8"):
    """A block of random samples, repeated: drawing them all would take longer than the benchmark."""
    random, block = np.random.default_rng(1), 4_000_037
    if DTYPES[dtype].kind == "f":
        samples = random.random(block, DTYPES[dtype])
    else:
        samples = random.integers(0, np.iinfo(DTYPES[dtype]).max, block, DTYPES[dtype], endpoint=True)
    return np.resize(samples, (height, width, channels))


@contextlib.contextmanager
def uploaded(client, image):
    buffer = client.upload(image)
    yield buffer
    client.call("free", buffer)


def in_floors(client, floor, image, works, borders=("inside",)):
    """Each work's time on `image`, as a multiple of the floor; with several borders, the slowest's."""
    with uploaded(client, image) as buffer:
        return {
            work: max(run_us(client, work.steps(border=border), buffer, runs=7) for border in borders)
            / floor(work.moved(image))
            for work in works
            if work.channels == image.shape[2]
        }


def npp_us():
    if not program("peer_npp").exists():
        print("\nskipped NPP: this CUDA toolkit lacks it, so its usual figures stand in as limits")
        return {}
    requests = "".join(f"{work.kind} {SIDE} {work.channels} {work.radius}\n" for work in WORKS)
    answers = subprocess.check_output([program("peer_npp")], input=requests, text=True)
    return dict(zip(WORKS, map(float, answers.split()), strict=True))


def limit_of(work, npp):
    return min(limit for limit in (work.must, work.npp and (npp or work.npp)) if limit)


def against_npp(client, floor):
    """Returns each work's limit in floors."""
    theirs, ours, floors, limits = npp_us(), {}, {}, {}
    for channels in LAYOUTS:
        image = random_image(SIDE, SIDE, channels)
        ours |= in_floors(client, floor, image, WORKS)
        floors |= {work: floor(work.moved(image)) for work in WORKS if work.channels == channels}
    table = Table(f"Images: {SIDE}² u8", "work", "µs", "floor, µs", "× floor", "NPP, × floor", "must", "aim")
    for work in WORKS:
        npp = theirs[work] / floors[work] if theirs else None
        limits[work] = limit_of(work, npp)
        must = verdict(f"{limits[work]:.3g}", ours[work] <= limits[work])
        table.row(
            work, round(ours[work] * floors[work]), round(floors[work]), ours[work], npp, must, f"{work.aim}"
        )
    return limits


def other_inputs(client, floor, limits):
    blurs = [work for work in WORKS if work.radius]
    borders = ("replicate", "reflect", "reflect101", "wrap", "zero")
    columns = {"8191×8189": in_floors(client, floor, random_image(8189, 8191, 3), WORKS)}
    for name, dtype, works, options in (
        ("slowest other border", "u8", blurs, {"borders": borders}),
        ("u16", "u16", WORKS, {}),
        ("f32", "f32", WORKS, {}),
    ):
        columns[name] = {}
        for channels in LAYOUTS:
            columns[name] |= in_floors(
                client, floor, random_image(SIDE, SIDE, channels, dtype), works, **options
            )
    table = Table("Images: other sizes, borders and dtypes, × their own floors", "work", *columns, "must")
    for work in WORKS:
        cells, limit = [column.get(work) for column in columns.values()], LEEWAY * limits[work]
        table.row(work, *cells, verdict(f"{limit:.3g}", max(filter(None, cells)) <= limit))


def against_pixels(client):
    works = [Work("greyscale", 3), Work("box", 3, 4), Work("box", 3, 63), Work("gaussian", 3, 15)]
    table = Table("Images: time against pixels, µs a megapixel", "side", *works)
    for side in (1024, 2048, 4096, 8192, 16384):
        with uploaded(client, random_image(side, side, 3)) as buffer:
            table.row(side, *(run_us(client, work.steps(), buffer, runs=7) * 1e6 / side**2 for work in works))


def opencv_us(cv2, work, image):
    size = (2 * work.radius + 1,) * 2
    call = {
        "greyscale": lambda out: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, out),
        "box": lambda out: cv2.blur(image, size, out, borderType=cv2.BORDER_REFLECT_101),
        "gaussian": lambda out: cv2.GaussianBlur(image, size, work.radius / 3, out),
    }[work.kind]
    out, times = call(None), []
    for _ in range(3):
        start = time.perf_counter()
        call(out)
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times)


def against_opencv():
    try:
        import cv2
    except ImportError:
        print("\nskipped the CPU back end against OpenCV: cv2 is not installed")
        return
    cores = len(os.sched_getaffinity(0))
    cv2.setNumThreads(cores)
    table = Table(
        f"Images: the CPU back end, 3840×2160, {cores} cores",
        "work",
        "dtype",
        "ms",
        "OpenCV, ms",
        "× OpenCV",
        "must",
    )
    with Daemon(backend="cpu") as daemon, daemon.connect() as client:
        for dtype, channels in (("u8", 1), ("u8", 3), ("u8", 4), ("u16", 3), ("f32", 3)):
            image = random_image(2160, 3840, channels, dtype)
            with uploaded(client, image) as buffer:
                for work in (work for work in WORKS if work.channels == channels):
                    ours = run_us(client, work.steps(border="reflect101"), buffer, runs=3)
                    theirs = opencv_us(cv2, work, image)
                    table.row(
                        work, dtype, ours / 1000, theirs / 1000, ours / theirs, verdict(3, ours <= 3 * theirs)
                    )


def main(daemon):
    if daemon.status()["backend"] == "cuda":
        with daemon.connect() as client, Floor() as floor:
            other_inputs(client, floor, against_npp(client, floor))
            against_pixels(client)
    else:
        print("\nskipped images on the GPU: the daemon has none")
    against_opencv()
