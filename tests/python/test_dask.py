"""For any chunking, gpujob.dask gives what one daemon does."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpujob
from support.strategies import BORDERS, arrays, assert_same, axes_of, filled, images, rounding_of, seeded

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
gd = pytest.importorskip("gpujob.dask")


@pytest.fixture(scope="module", autouse=True)
def in_this_thread(daemon):
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setenv("GPUJOB_SOCKET", str(daemon.socket))
        yield


def chunked(array, data):
    """Cut anywhere, even twice at one place."""
    most = 7 if array.ndim == 1 else 2
    cuts = [
        sorted(data.draw(st.lists(st.integers(0, size), min_size=1, max_size=most))) for size in array.shape
    ]
    chunks = [np.diff([0, *places, size]).tolist() for places, size in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, chunks=tuple(map(tuple, chunks)))


def check(gpu, op, *inputs, tolerance=0, **params):
    lazy = getattr(gd, op)(*inputs, **params)
    expected = getattr(gpu, op)(*inputs, **params)
    assert (lazy.dtype, lazy.shape) == (expected.dtype, expected.shape)
    assert_same(lazy.compute(), expected, tolerance)


def test_functions_take_the_methods_parameters(gpu):
    for op in gpu.ops():
        _, *parameters, _ = inspect.signature(getattr(gpujob.Connection, op["name"])).parameters.values()
        own = inspect.signature(getattr(gd, op["name"])).parameters.values()
        assert [(p.name, p.kind, p.default) for p in own] == [(p.name, p.kind, p.default) for p in parameters]


@seeded(10)
@given(arrays(7), st.sampled_from(["i", "x + y * z", "min(i % 5, y) - pi", "z * 2", "i ** 2 > x"]), st.data())
def test_map(gpu, x, expr, data):
    check(gpu, "map", chunked(x, data), chunked(np.flip(x), data), 3, expr=expr)


@seeded(30)
@given(
    arrays(7),
    st.sampled_from(["sum", "min", "max", "mean", "argmin", "argmax"]),
    st.sampled_from(["x", "where(i % 3, x, 1)"]),
    st.booleans(),
    st.data(),
)
def test_reduce(gpu, x, fn, expr, skip_nan, data):
    rounds = fn == "mean" or (fn == "sum" and x.dtype.kind == "f")
    params = {"fn": fn, "expr": expr, "axis": data.draw(axes_of(x)), "skip_nan": skip_nan}
    check(gpu, "reduce", chunked(x, data), tolerance=rounding_of(x, 1e-15) + 1e-15 if rounds else 0, **params)


@seeded(10)
@given(arrays(7), st.sampled_from(["x > 2", "i > 8 and x", "x != x"]), st.data())
def test_find(gpu, x, expr, data):
    check(gpu, "find", chunked(x, data), expr=expr, axis=data.draw(axes_of(x)))


@seeded(15)
@given(arrays(7), st.sampled_from(["sum", "min", "max"]), st.booleans(), st.data())
def test_scan(gpu, x, fn, exclusive, data):
    tolerance = rounding_of(x, 2 * np.finfo(x.dtype).eps) if x.dtype.kind == "f" and fn == "sum" else 0
    params = {"fn": fn, "exclusive": exclusive, "axis": data.draw(axes_of(x))}
    check(gpu, "scan", chunked(x, data), tolerance=tolerance, **params)


@seeded(20)
@given(
    arrays(7),
    st.sampled_from(["left", "right", "both"]),
    st.sampled_from(["lt", "le", "gt", "ge"]),
    st.sampled_from(["index", "distance", "value"]),
    st.data(),
)
def test_ansv(gpu, x, side, cmp, result, data):
    check(gpu, "ansv", chunked(x, data), side=side, cmp=cmp, result=result, axis=data.draw(axes_of(x)))


LINES = {
    "peak": -np.abs(np.arange(-60, 60)) // 2,
    "cliff": np.append(np.arange(119), -1),
    "flat": np.zeros(120),
    "walk": np.cumsum(filled(120, int, 1, "ties") - 1.5),
    "gaps": np.where(np.arange(120) // 20 % 2, np.nan, filled(120, float, 2, "ties")),
}


@pytest.mark.parametrize(("line", "cmp"), list(zip(LINES, ["lt", "le", "ge", "gt", "lt"], strict=True)))
def test_ansv_reaches_across_many_blocks(gpu, line, cmp):
    check(gpu, "ansv", da.from_array(LINES[line], chunks=11), side="both", cmp=cmp, dtype=np.int32)


def test_ansv_graph_grows_in_proportion_to_the_blocks():
    peak = da.from_array(-np.abs(np.arange(-200, 200)), chunks=4)
    assert len(gd.ansv(peak).dask) < 8 * peak.npartitions


@seeded(8)
@given(images(7), st.sampled_from(["drop", "keep"]), st.data())
def test_greyscale(gpu, image, alpha, data):
    check(gpu, "greyscale", chunked(image, data), alpha=alpha, tolerance=1e-4 * (image.dtype.kind == "f"))


@pytest.mark.parametrize("border", BORDERS)
@seeded(3)
@given(images(16), st.integers(0, 4) | st.just(20), st.none() | st.floats(0.3, 1.2), st.data())
def test_blur(gpu, border, image, radius, sigma, data):
    tolerance = 2e-5 * np.abs(image).max() if image.dtype.kind == "f" else 1 if sigma else 0
    params = {"sigma": sigma} if sigma else {"radius": radius}
    check(gpu, "blur", chunked(image, data), border=border, tolerance=tolerance, **params)


@pytest.mark.parametrize("op", ["reduce", "find", "scan", "ansv"])
@pytest.mark.parametrize(
    "x", [np.empty((4, 0)), np.array(2.5), np.arange(6) % 2 == 1], ids=["empty", "0-d", "bool"]
)
def test_unusual_arrays(gpu, op, x):
    check(gpu, op, da.from_array(x, chunks=2))


def test_mistakes_are_reported_at_the_call():
    x = da.ones(10, chunks=3)
    with pytest.raises(gpujob.Error, match=r"bad_op.*column 5"):
        gd.map(x, expr="i + q")
    with pytest.raises(gpujob.Error, match="compute_chunk_sizes"):
        gd.scan(x[x > 0])
