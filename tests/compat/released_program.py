"""A program written against 1.0. It saves each result to the .npz file that its argument names."""

import asyncio
import sys

import dask.array as da
import numpy as np

import gpujob
import gpujob.aio
import gpujob.dask

DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]
EXPRESSIONS = [
    "x",
    "x + y * 3",
    "x / 7 - z",
    "x ** 2 % 5 // (y - 4)",
    "where(x > y, i, -x)",
    "clip(round(sqrt(abs(x)) * pi), 2, 20)",
    "not x or y >= 50",
    "exp(z) * tanh(x / 50)",
    "z * 2",
    "7",
]
# Whole numbers, so that a float sum is the same in any order.
random = np.random.default_rng(1)
image = random.integers(0, 256, (190, 170, 3), np.uint8)
table = random.integers(0, 100, (23, 17))


def expressions(gpu):
    for dtype in DTYPES:
        x, y = table.astype(dtype), table[::-1].astype(dtype)
        yield from (gpu.map(x, y, np.float64(1.5), expr=expr) for expr in EXPRESSIONS)
        yield gpu.map(table, expr="x * 3.5 - 100", dtype=dtype)
        for fn in ("sum", "min", "max", "mean", "argmin", "argmax"):
            yield gpu.reduce(x, fn=fn)
            yield gpu.reduce(x, y, fn=fn, expr="x * y", axis=0)
        yield gpu.find(x, expr="x > 90", axis=-1)
    yield gpu.reduce([1, np.nan, 3], fn="mean", skip_nan=True)


def other_ops(gpu):
    yield gpu.greyscale(image, weights="bt709", order="bgr")
    yield gpu.greyscale(image, weights=[0.5, 0.25, 0.25])
    for border in ("inside", "replicate", "reflect", "reflect101", "wrap", "zero"):
        yield gpu.blur(image[:40], radius=3, border=border)
        yield gpu.blur(image[:40].astype(np.float32), sigma=1.5, border=border)
    yield gpu.scan(table, exclusive=True)
    yield gpu.scan(table, fn="min", axis=0)
    yield gpu.ansv(table, side="both", cmp="ge", result="distance", dtype=np.int32)


def chains(gpu):
    yield gpu.run([{"op": "blur", "sigma": 2}, {"op": "map", "expr": "2*src - x", "dtype": "same"}], image)
    yield gpu.run([{"op": "map", "expr": "x / 3", "dtype": "uint8"}] * 3 + [{"op": "reduce"}], image)
    yield gpu.run([{"op": "reduce", "fn": "mean"}, {"op": "map", "expr": "src - x"}], table)


def places(gpu):
    yield from (gpu.run([], x) for x in (np.float16([0.1]), [True, False], np.empty((0, 3)), 5))
    with gpu.upload(image) as unnamed, gpu.greyscale(unnamed, name="grey"):
        yield gpu.reduce(unnamed, fn="max")
        yield gpu.buffer("grey").numpy()
    frame = gpu.empty(image.shape, np.uint8)
    yield gpu.blur(image, out=frame)
    yield gpu.submit([{"op": "greyscale"}], frame).result()
    yield asyncio.run(gpujob.aio.Connection(gpu).scan(table))


def mistakes(gpu):
    steps = [{"op": "sharpen"}, {"op": "blur", "radius": -1}, {"op": "map", "expr": "x +"}]
    for step in [*steps, {"op": "map", "expr": "x + y"}, {"op": "reduce", "axis": 2}]:
        try:
            yield gpu.run([step], table, image)
        except gpujob.Error as error:
            yield f"{error.code} {error.kind}"


def blocks(_gpu):
    picture, rows = da.from_array(image, chunks=(100, 90, 2)), da.from_array(table, chunks=(12, 9))
    yield gpujob.dask.blur(gpujob.dask.greyscale(picture), radius=4)
    yield gpujob.dask.map(rows, 3, expr="x * y + i % 7")
    yield gpujob.dask.reduce(rows, fn="argmax", axis=1)
    yield gpujob.dask.reduce(rows, fn="mean", expr="x / 2", skip_nan=True)
    yield gpujob.dask.find(rows, expr="x > 97")
    yield gpujob.dask.scan(rows)
    yield gpujob.dask.ansv(rows, side="both")


with gpujob.connect() as connection:
    parts = (expressions, other_ops, chains, places, mistakes, blocks)
    results = {f"{part.__name__} {n}": value for part in parts for n, value in enumerate(part(connection))}
    np.savez(sys.argv[1], version=gpujob.__version__, **results)
