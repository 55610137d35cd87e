"""Fused chains, layout ops and indexing by the device's clock, as multiples of the floor of a job's ends."""

import math

import numpy as np

from measure import Floor, Table, run_us, verdict

SIZES = {"u8": 1, "u16": 2, "f16": 2, "bf16": 2, "f32": 4, "i32": 4, "f64": 8, "i64": 8}
# 24 well-mixed bits for each index.
NOISE = "(((i * 0x9e3779b97f4a7c15) ^ (i >> 7)) * 0xd6e8feb86659fd93 >> 40)"
NORMALISE = "(x/255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]"
STENCIL = "x[i0-1, i1] + x[i0+1, i1] + x[i0, i1-1] + x[i0, i1+1] - 4*x"
SOBEL = (
    "abs(x[row-1,col-1] + 2*x[row,col-1] + x[row+1,col-1] - x[row-1,col+1] - 2*x[row,col+1] - x[row+1,col+1])"
)


def mapping(expr, dtype=None, **parameters):
    return {"op": "map", "expr": expr, "dtype": dtype, **parameters}


def slicing(index):
    return {"op": "slice", "index": index}


def transposing(*axes):
    return {"op": "transpose", "axes": axes}


def reshaping(*shape):
    return {"op": "reshape", "shape": shape}


def joining(op, arrays, axis):
    return {"op": op, "arrays": arrays.split(), "axis": axis}


SUM = {"op": "reduce"}
SQUARE, ODD_SQUARE = ("f32", 16384, 16384), ("f32", 16383, 16381)
RGB, ODD_RGB, GREY = ("u8", 8192, 8192, 3), ("u8", 8191, 8189, 3), ("u8", 16384, 16384)
BATCH = ("u8", 1024, 224, 224, 3)
GAMMA = mapping("255 * (x/255) ** 2.2", "u8")
FLIP, TO_PLANES, TO_NCHW = slicing(":, ::-1"), transposing(2, 0, 1), transposing(0, 3, 1, 2)

# The work, its steps, its inputs, the must and the aim.
REQUIRED = [
    (
        "three maps and a sum, 2^28 f32",
        [mapping("x*2 + 1"), mapping("x*x"), mapping("abs(x - 3)"), SUM],
        [SQUARE],
        1.15,
        1.0,
    ),
    (
        "normalise `[1024,224,224,3]` u8 to f16, then to NCHW",
        [mapping(NORMALISE, "f16"), TO_NCHW],
        [BATCH],
        1.3,
        1.05,
    ),
    ("transpose 16384² f32", [transposing(1, 0)], [SQUARE], 1.15, 1.05),
    ("8192² RGB to planes", [TO_PLANES], [RGB], 1.3, 1.05),
    ("8192² RGB flipped left to right", [FLIP], [RGB], 1.3, 1.05),
    ("`255 * (x/255) ** 2.2`, 8192² RGB u8 to u8", [GAMMA], [RGB], 1.3, 1.05),
    ("the same through a look-up in 256 entries", [mapping("y[x]")], [RGB, ("u8", 256)], 1.3, 1.05),
    ("five-point stencil by indexing, 8192² f32", [mapping(STENCIL)], [("f32", 8192, 8192)], 1.5, 1.1),
    ("subtract a row from 16384² f32", [mapping("x - y")], [SQUARE, ("f32", 16384)], 1.15, 1.0),
    ("subtract a column from it", [mapping("x - y")], [SQUARE, ("f32", 16384, 1)], 1.15, 1.0),
]

NEIGHBOURS = [
    ("transpose 16383×16381 f32", [transposing(1, 0)], [ODD_SQUARE]),
    ("transpose 16384² u8", [transposing(1, 0)], [GREY]),
    ("transpose 16384² u16", [transposing(1, 0)], [("u16", 16384, 16384)]),
    ("transpose 8192² f64", [transposing(1, 0)], [("f64", 8192, 8192)]),
    ("transpose `[2^24,10]` f32", [transposing(1, 0)], [("f32", 1 << 24, 10)]),
    ("transpose `[10,2^24]` f32", [transposing(1, 0)], [("f32", 10, 1 << 24)]),
    ("transpose 65,536 of 48² f32", [transposing(0, 2, 1)], [("f32", 65536, 48, 48)]),
    ("reverse the axes of 512³ u16", [transposing(2, 1, 0)], [("u16", 512, 512, 512)]),
    ("rotate 8192² RGB by 90°", [transposing(1, 0, 2), FLIP], [RGB]),
    ("8191×8189 RGB to planes", [TO_PLANES], [ODD_RGB]),
    ("8192² RGBA to planes", [TO_PLANES], [("u8", 8192, 8192, 4)]),
    ("8192² planes to RGB", [transposing(1, 2, 0)], [("u8", 3, 8192, 8192)]),
    ("8191×8189 RGB flipped", [FLIP], [ODD_RGB]),
    ("8192² RGB to BGR", [slicing("..., ::-1")], [RGB]),
    ("8192² RGB less a border of 3", [slicing("3:-3, 3:-3")], [RGB]),
    ("one channel of 8192² RGB", [slicing("..., 1")], [RGB]),
    (
        "16×16 patches of `[1024,224,224,3]` u8",
        [reshaping(-1, 14, 16, 14, 16, 3), transposing(0, 1, 3, 2, 4, 5)],
        [BATCH],
    ),
    ("normalise it to f32, NHWC", [mapping(NORMALISE)], [BATCH]),
    (
        "crop it by 1, flip, normalise to bf16, NCHW",
        [slicing(":, 1:, :0:-1"), mapping(NORMALISE, "bf16"), TO_NCHW],
        [BATCH],
    ),
    ("gamma, 16384² u16 to u16", [mapping("65535 * (x/65535) ** 2.2", "u16")], [("u16", 16384, 16384)]),
    ("a look-up in 65,536 entries, u16", [mapping("y[x]")], [("u16", 16384, 16384), ("u16", 65536)]),
    ("five-point stencil, 8191×8189 f32", [mapping(STENCIL)], [("f32", 8191, 8189)]),
    ("five-point stencil, 16384² u8", [mapping(STENCIL, "u8")], [GREY]),
    ("Sobel's six points, 16384² u8", [mapping(SOBEL, "u8")], [GREY]),
    ("`x / x[i0 - 1] - 1`, 2^27 f64", [mapping("x / x[i0 - 1] - 1")], [("f64", 1 << 27)]),
    ("subtract a row from 16383×16381 f32", [mapping("x - y")], [ODD_SQUARE, ("f32", 16381)]),
    ("subtract a row from `[2^24,11]` f32", [mapping("x - y")], [("f32", 1 << 24, 11), ("f32", 11)]),
    ("sum of 16383×16381 f32 less a row", [mapping("x - y"), SUM], [ODD_SQUARE, ("f32", 16381)]),
    ("sum of 8192² RGB less a border of 3", [slicing("3:-3, 3:-3"), SUM], [RGB]),
    ("concat two 8191×8189 RGB side by side", [joining("concat", "x y", 1)], [ODD_RGB] * 2),
    ("stack three 16384² u8 as channels", [joining("stack", "x y z", -1)], [GREY] * 3),
    ("concat 8192² RGB and alpha", [joining("concat", "x y", -1)], [RGB, ("u8", 8192, 8192, 1)]),
]


def bytes_of(dtype, *shape):
    return SIZES[dtype] * math.prod(shape)


def measure(client, floor, steps, inputs):
    """The job's microseconds, and those over the floor's."""
    seed, buffers = client.upload(np.zeros(1, np.uint8)), []
    for dtype, *shape in inputs:
        expr = NOISE + (" / 2**24" if dtype.startswith("f") else f" & {256 ** SIZES[dtype] - 1}")
        reply = client.submit([mapping(expr, dtype, shape=shape)], seed, out={"to": "buffer"})
        buffers.append({"buffer": reply["buffer"]})
    result = client.call("plan", {"in": buffers, "steps": steps})
    us = run_us(client, steps, *buffers)
    for buffer in (seed, *buffers):
        client.call("free", buffer)
    return us, us / floor(
        sum(bytes_of(*each) for each in inputs) + bytes_of(result["dtype"], *result["shape"])
    )


def main(daemon):
    if daemon.status()["backend"] != "cuda":
        print("\ngraphs: skipped, no GPU")
        return
    with daemon.connect() as client, Floor() as floor:
        table = Table("Chains, layout and indexing", "Work", "µs", "× floor", "Must", "Aim")
        for name, steps, inputs, must, aim in REQUIRED:
            us, ratio = measure(client, floor, steps, inputs)
            table.row(name, round(us), ratio, verdict(must, ratio <= must), str(aim))
        table = Table("The same kinds of work, on other sizes and dtypes", "Work", "µs", "× floor")
        for name, steps, inputs in NEIGHBOURS:
            us, ratio = measure(client, floor, steps, inputs)
            table.row(name, round(us), ratio)
