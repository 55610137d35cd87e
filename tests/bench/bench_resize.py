"""resize: on the GPU beside the floor and PyTorch, on the CPU beside Pillow."""

import functools
import itertools
import os
import timeit

from bench_graphs import measure
from bench_images import random_image, uploaded
from PIL import Image

from measure import Floor, Table, run_us, verdict
from support.daemon import Daemon

RGB = ("u8", 8192, 8192, 3)

# The input, the result's side, the filter, the must and the aim.
REQUIRED = [
    (RGB, 4096, "bicubic", 4, 1.5),
    (RGB, 1024, "bicubic", 4, 1.5),
    (RGB, 4096, "lanczos", 5, 2),
    (RGB, 1024, "lanczos", 5, 2),
    (("u8", 2048, 2048, 3), 8192, "bicubic", 4, 1.5),
]
NEIGHBOURS = [
    (("u8", 8191, 8189, 3), 4095, {}),
    (("u8", 8191, 8189, 3), 1023, {}),
    (("u8", 2047, 2045, 3), 8191, {}),
    (("u8", 8192, 8192), 4096, {}),
    (("u8", 8192, 8192, 4), 4096, {}),
    (("u8", 8192, 8192, 4), 4096, {"alpha": "weighted"}),
    (RGB, 4096, {"filter": "bilinear"}),
    (RGB, 4096, {"filter": "nearest"}),
    (("u8", 2048, 2048, 3), 8192, {"filter": "nearest"}),
    (("u8", 256, 375, 500, 3), 224, {"filter": "bilinear"}),
    (("u8", 16384, 32, 32, 3), 64, {}),
    (("u8", 2160, 3840, 3), 640, {"filter": "lanczos"}),
    (("u8", 375, 500, 3), 224, {"filter": "bilinear"}),
    *(((dtype, 8192, 8192, 3), side, {}) for dtype in ("u16", "f32") for side in (4096, 1024)),
    (("f32", 2048, 2048, 3), 8192, {}),
    (("f64", 8192, 8192), 4096, {}),
]
SWEEP = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 724, 1024, 1448, 2048, 2896, 4096, 5792, 8000, 11584]


def resizing(side, **parameters):
    return [{"op": "resize", "width": side, "height": side, **parameters}]


def named(source, side, parameters):
    return ", ".join([f"`{list(source[1:])}` {source[0]} to {side}²", *parameters.values()])


def torch_us(source, side):
    """It has no lanczos, and on a GPU no u8, so this is bicubic on f32 that is already converted."""
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    image = torch.rand(1, source[3], *source[1:3], device="cuda")

    def call():
        torch.nn.functional.interpolate(image, (side, side), mode="bicubic", antialias=True)
        torch.cuda.synchronize()

    return min(timeit.repeat(call, number=1, repeat=4)) * 1e6


def on_gpu(client, floor):
    table = Table("resize", "Work", "µs", "× floor", "PyTorch on f32, µs", "Must", "Aim")
    for source, side, name, must, aim in REQUIRED:
        us, ratio = measure(client, floor, resizing(side, filter=name), [source])
        peer = torch_us(source, side) if name == "bicubic" else None
        work = named(source, side, {"filter": name})
        table.row(work, round(us), ratio, peer and round(peer), verdict(must, ratio <= must), str(aim))

    table = Table("resize, on other sizes and dtypes", "Work", "µs", "× floor")
    for source, side, parameters in NEIGHBOURS:
        us, ratio = measure(client, floor, resizing(side, **parameters), [source])
        table.row(named(source, side, parameters), round(us), ratio)

    table = Table("resize of 8192² RGB to each side, µs", "Work", *SWEEP, "Worst step", "Must")
    for dtype, name in (("u8", "bicubic"), ("u8", "lanczos"), ("f32", "bicubic")):
        source = (dtype, *RGB[1:])
        times = [measure(client, floor, resizing(side, filter=name), [source])[0] for side in SWEEP]
        worst = max(max(a / b, b / a) for a, b in itertools.pairwise(times))
        table.row(f"{dtype}, {name}", *map(round, times), worst, verdict(2, worst <= 2))


def against_pillow():
    cores = len(os.sched_getaffinity(0))
    title = f"resize: the CPU back end, {cores} cores, beside Pillow {Image.__version__}"
    table = Table(title, "Work", "ms", "Pillow, ms", "× Pillow", "Must")
    with Daemon(backend="cpu") as daemon, daemon.connect() as client:
        for dtype, channels in (("u8", 1), ("u8", 3), ("u8", 4), ("f32", 1)):
            pixels = random_image(1080, 1920, channels, dtype)
            image = Image.fromarray(pixels.squeeze())
            with uploaded(client, pixels) as buffer:
                for side, name in ((224, "lanczos"), (900, "bilinear"), (2500, "bicubic"), (900, "nearest")):
                    ours = run_us(client, resizing(side, filter=name, alpha="weighted"), buffer, runs=3) / 1e3
                    call = functools.partial(image.resize, (side, side), Image.Resampling[name.upper()])
                    theirs = min(timeit.repeat(call, number=1, repeat=3)) * 1e3
                    work = named((dtype, *pixels.shape), side, {"filter": name})
                    table.row(work, ours, theirs, ours / theirs, verdict(1, ours <= theirs))


def main(daemon):
    if daemon.status()["backend"] == "cuda":
        with daemon.connect() as client, Floor() as floor:
            on_gpu(client, floor)
    else:
        print("\nskipped resize on the GPU: the daemon has none")
    against_pillow()
