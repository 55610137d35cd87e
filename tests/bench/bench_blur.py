"""blur's wide windows, odd shapes, volumes and alpha on the GPU, and how its time grows with the window."""

import itertools
import math

from bench_images import SIDE, random_image, uploaded

from measure import Floor, Table, run_us, verdict

RGB, GREY, RGBA = (SIDE, SIDE, 3), (SIDE, SIDE), (SIDE, SIDE, 4)
VOLUME = {"axis": [0, 1, 2], "sigma": 2}

# For each input: the options, and the must and the aim in floors.
WORKS = {
    ("u8", RGB): [
        *(({"sigma": sigma}, must, 4) for sigma, must in ((9, 5), (20, 7), (50, 12), (256, 40))),
        ({"radius": 1024}, 10, 4),
        ({"sigma": [1, 3]}, None, None),
    ],
    ("u8", GREY): [({"sigma": 20}, None, None), ({"radius": 1024}, 10, 4)],
    ("u8", (8189, 8191, 3)): [({"sigma": 20}, None, None)],
    ("u16", GREY): [({"sigma": 10}, 7, 4), ({"radius": 1024}, None, None)],
    ("u16", RGB): [({"sigma": 10}, 7, 4)],
    ("f32", GREY): [({"sigma": 50}, 14, 4), ({"radius": 1024}, 10, 4), ({"radius": 63}, None, None)],
    ("f32", RGB): [({"sigma": 50}, 14, 4), ({"radius": 1024}, 10, 4)],
    ("u8", (16384, 32, 32, 3)): [({"sigma": 2}, 3, 1.5)],
    ("u8", (4096, 64, 64, 3)): [({"sigma": 2}, None, None)],
    ("u8", (1 << 22, 16)): [({"sigma": 2}, 3, 1.5)],
    ("f32", (1 << 22, 16)): [({"sigma": 2}, None, None)],
    ("u16", (512, 512, 512)): [(VOLUME, 6, 2.5)],
}
RADII = (1, 2, 4, 8, 12, 16, 17, 24, 32, 33, 40, 41, 64, 90, 91, 128, 256, 257, 512, 1024)


def random_array(dtype, shape):
    return random_image(1, math.prod(shape), 1, dtype).reshape(shape)


def blur_us(client, buffer, runs=5, **options):
    return run_us(client, [{"op": "blur", **options}], buffer, runs=runs)


def against_the_floor(client, floor, works=WORKS):
    table = Table("Blur: wide windows and other shapes", "input", "options", "µs", "× floor", "must", "aim")
    for (dtype, shape), rows in works.items():
        array = random_array(dtype, shape)
        with uploaded(client, array) as buffer:
            for options, must, aim in rows:
                took = blur_us(client, buffer, **options)
                floors = took / floor(2 * array.nbytes)
                words = " ".join(f"{name}={value}" for name, value in options.items())
                table.row(
                    f"{dtype} {list(shape)}",
                    words,
                    round(took),
                    floors,
                    must and verdict(must, floors <= must),
                    aim,
                )


def weighted_against_plain(client):
    table = Table("Blur: alpha=weighted, σ 2, RGBA", "dtype", "µs", "plain, µs", "× plain", "must", "aim")
    for dtype in ("u8", "u16", "f32"):
        with uploaded(client, random_array(dtype, RGBA if dtype == "u8" else (SIDE // 2, SIDE, 4))) as buffer:
            plain, weighted = (
                blur_us(client, buffer, sigma=2, alpha=alpha) for alpha in ("plain", "weighted")
            )
        table.row(
            dtype, round(weighted), round(plain), weighted / plain, verdict(2, weighted <= 2 * plain), 1.2
        )


def sweep(client, floor):
    """A step is the ratio of two neighbours' times; for a Gaussian, over that of their taps."""
    table = Table("Blur: × floor against the radius, RGB", "blur", *RADII, "worst step", "at", "must")
    for dtype in ("u8", "u16", "f32"):
        array = random_array(dtype, RGB if dtype == "u8" else (SIDE // 2, SIDE, 3))
        with uploaded(client, array) as buffer:
            for kind in ("box", "Gaussian"):
                sigmas = {r: {"sigma": r / 4} if kind == "Gaussian" else {} for r in RADII}
                times = {r: blur_us(client, buffer, runs=1, radius=r, **sigmas[r]) for r in RADII}
                step, at = max(
                    (times[b] / times[a] / ((2 * b + 1) / (2 * a + 1) if kind == "Gaussian" else 1), b)
                    for a, b in itertools.pairwise(RADII)
                )
                floors = (f"{took / floor(2 * array.nbytes):.1f}" for took in times.values())
                table.row(f"{dtype} {kind}", *floors, step, at, verdict(2, step <= 2))


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("\nskipped blur's wide windows on the GPU: the daemon has none")
        return
    with daemon.connect() as client, Floor() as floor:
        against_the_floor(client, floor)
        weighted_against_plain(client)
        sweep(client, floor)
