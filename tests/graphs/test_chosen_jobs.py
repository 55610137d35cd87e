"""Jobs that chance would seldom find: the manual's examples, and the edges of each rule."""

import numpy as np
import pytest

from graphs.model import BF16, DTYPES, to_bf16, widened
from graphs.random_jobs import random_array
from graphs.running import check_job, run


def numbers(dtype, *shape, wide=False):
    return random_array(sum(shape), shape, DTYPES[dtype], wide)


def map_(expr, **params):
    return {"op": "map", "expr": expr, **params}


def named(name, step):
    return {**step, "as": name}


def slice_(index):
    return {"op": "slice", "index": index}


def reshape(*shape):
    return {"op": "reshape", "shape": shape}


TRANSPOSE = {"op": "transpose"}
SUM = {"op": "reduce", "fn": "sum", "expr": "x"}
STENCIL = "x[row - 1, col] + x[row + 1, col] + x[row, col - 1] + x[row, col + 1] - 4 * x"
NORMALISE = "(x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]"
TABLE = numbers("i16", 37, 41)
EXTREMES = np.int64([-(2**63), -(2**32), -(2**31) - 1, -1, 0, 3, 2**31, 2**32, 2**32 + 1, 2**63 - 1])

JOBS = {
    "normalise to planes": (
        [map_(NORMALISE, dtype="f16"), {"op": "transpose", "axes": [0, 3, 1, 2]}],
        numbers("u8", 5, 67, 131, 3, wide=True),
    ),
    "daily returns": ([map_("x / x[i0 - 1] - 1")], numbers("f64", 1001)),
    "look-up table": ([map_("y[x]")], numbers("u8", 300, 301, wide=True), numbers("f16", 256)),
    "negative that keeps alpha": ([map_("where(ch == 3, x, 255 - x)", dtype="same")], numbers("u8", 9, 7, 4)),
    "stencil": ([map_(STENCIL)], numbers("f32", 515, 1027)),
    "stencil of a stencil": ([map_("x * 0.5"), map_(STENCIL), map_(STENCIL), SUM], TABLE),
    "flip left to right": ([slice_(":, ::-1")], numbers("u8", 333, 1021, 3, wide=True)),
    "outer product": ([map_("x * y")], numbers("f32", 700, 1), numbers("f32", 900)),
    "square plus its transpose": ([TRANSPOSE, map_("x + src")], numbers("f32", 257, 257)),
    "reshape across a transpose": ([TRANSPOSE, reshape(37, 41), slice_("::-2, 3:"), map_("x + i")], TABLE),
    "each store rounds and clamps": (
        [map_("x * 3.3", dtype=dtype) for dtype in ("i8", "bf16", "u8", "f16", "i16")],
        TABLE,
    ),
    "each step has its own F": (
        [map_("x / 3"), map_("x / 7 + i"), map_("x", dtype="f32"), map_("x / 9")],
        TABLE,
    ),
    "positions are each step's own": (
        [map_("x + row * width + n"), slice_("5:, ::-3"), map_("x * i0 - n1"), TRANSPOSE, map_("x + col")],
        TABLE,
    ),
    "an index clamps to the slice": ([slice_("10:20, 30:5:-2"), map_("x[i0 - 3, i1 + 3]")], TABLE),
    "broadcast after positions": ([map_("x + i + n"), map_("x + y")], TABLE[:, :1].copy(), TABLE),
    "extreme indices": ([map_("y[x] + y[x + 1] + y[x * x] + y[-x]")], EXTREMES, numbers("f32", 5)),
    "extreme unsigned indices": ([map_("y[x]")], EXTREMES.view(np.uint64), numbers("f32", 5)),
    "indices from floats": ([map_("y[int(x)]")], numbers("f32", 500, wide=True), numbers("i8", 50)),
    "nested indices": ([map_("x[x[x[i0]] % n]")], numbers("i16", 77)),
    "longest list": ([map_(f"{list(range(-100, 156))}[x] + {[0.5] * 256}")], numbers("u8", 256, wide=True)),
    "a list gives a scalar an axis": ([map_("x * [1, -2, 3]")], numbers("i8")),
    "only a map stores a half": (
        [{"op": "reduce", "fn": "max", "expr": "x", "axis": 0}],
        numbers("bf16", 9, 5),
    ),
    "eight axes": ([TRANSPOSE, map_("x + i7 * n7 - i0")], numbers("u16", 2, 3, 1, 2, 3, 2, 1, 3)),
    "a shape out of nothing": ([map_("i0 * 10 + i1", shape=(3, 4))], numbers("u8", 0)),
    "an empty result may index": ([map_("y[x]"), SUM], numbers("u8", 4, 0), numbers("f32", 3)),
    "a name hides a newer one": (
        [named("row", map_("x + 1")), named("n", TRANSPOSE), map_("row[0, 0] + n")],
        TABLE,
    ),
    "an unused step": ([named("a", map_("x * 2")), map_("x + 1", of="src")], TABLE),
    "a name outlives views of it": (
        [
            named("a", map_("x * 2")),
            reshape(-1),
            {"op": "scan", "fn": "max", "axis": 0},
            reshape(37, 41),
            map_("x - a"),
        ],
        TABLE,
    ),
    "only views": ([reshape(41, 37), slice_("..."), slice_("1:")], TABLE),
    "64 maps": ([map_("x * 3 + 1", dtype="i32"), map_("x % 1001", dtype="i16")] * 32, TABLE),
    "64 steps that each read thrice": ([map_("(x[i0 - 1] + x + x[i0 + 1]) % 999")] * 64, numbers("i64", 99)),
    "16 names alive at once": (
        [named(f"v{n}", map_(f"src + {n}")) for n in range(16)]
        + [{"op": "concat", "arrays": [f"v{n}" for n in (15, 3, 0, 3)], "axis": 1}],
        TABLE,
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_job(client, name):
    check_job(client, *JOBS[name])


@pytest.mark.parametrize("dtype", ["u8", "f16", "f32", "f64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((517, 1031), [1, 0]), ((130, 259, 3), [2, 0, 1]), ((3, 130, 259), [1, 2, 0])],
    ids=str,
)
def test_transpose_of_each_width(client, dtype, shape, axes):
    check_job(client, [{"op": "transpose", "axes": axes}], numbers(dtype, *shape, wide=True))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_layout_ops_keep_every_bit(client, dtype):
    """Signalling NaNs and their payloads too."""
    bits = np.arange(1 << 16, dtype=np.uint32).reshape(256, 256)
    every = (bits * 65537 if dtype == "f32" else bits.astype(np.uint16)).view(DTYPES[dtype])
    steps = [TRANSPOSE, slice_("::-1"), {"op": "stack", "arrays": ["x", "src"]}, reshape(-1)]
    assert run(client, steps, every).tobytes() == np.stack([every.T[::-1], every]).tobytes()


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_halves_round_once_to_nearest_even(client, half, wide):
    """Every half, every tie between two, and the neighbours of those ties."""
    every = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[half])
    with np.errstate(all="ignore"):
        values = check_job(client, [map_("x", dtype=wide)], every)
        ties = values[:-1] + np.diff(values) / 2
        overflow = values.dtype.type(65520 if half == "f16" else 2.0**128 - 2.0**119)
        ties = np.append(ties, [overflow, -overflow])
        cases = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    check_job(client, [map_("x", dtype=half)], cases)


def test_the_models_bf16_is_right():
    values = np.float64([1, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, -2, 2.0**-133, 1e39])
    with np.errstate(over="ignore"):
        assert to_bf16(values)["bf16"].tolist() == [0x3F80, 0x3F80, 0x3F82, 0x3F81, 0xC000, 1, 0x7F80]
    assert widened(np.uint16([0x3FC0]).view(BF16)) == 1.5


def test_int_truncates_and_clamps(client):
    values = np.float64([-2.9, 2.9, np.nan, np.inf, -np.inf, 2.0**63, -(2.0**63)])
    top, bottom = 2**63 - 1, -(2**63)
    assert run(client, [map_("int(x)")], values).tolist() == [-2, 2, 0, top, bottom, top, bottom]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("call", ["tan(x)", "atan2(x, y)", "log2(x)", "log10(x)", "log1p(x)"])
def test_functions_are_within_4_ulp(client, call, dtype):
    x = np.append(numbers(dtype, 4000) / 9, np.array([1e-20, 1e-9, 1, 1e6], DTYPES[dtype]))
    y = x[::-1].copy()
    names = vars(np) | {"atan2": np.arctan2, "x": x.astype(np.longdouble), "y": y.astype(np.longdouble)}
    with np.errstate(all="ignore"):
        expected = eval(call, names)
    actual, defined = run(client, [map_(call)], x, y), ~np.isnan(expected)
    assert actual.dtype == x.dtype and (np.isnan(actual) == ~defined).all()
    assert (abs(actual - expected) <= 4 * np.spacing(abs(expected).astype(x.dtype)))[defined].all()


def test_plan_tells_which_steps_give_truth_values(client):
    steps = [map_("x > 1"), map_("x + 1"), map_("isfinite(x)"), TRANSPOSE]
    planned = client.call("plan", {"in": [{"dtype": "u8", "shape": [2]}], "steps": steps})
    assert [step.get("truth", False) for step in planned["steps"]] == [True, False, True, False]
