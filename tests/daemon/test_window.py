"""window and convolve over the wire, against SciPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from support.wire import DTYPES, WireError

MODES = {
    "replicate": "nearest",
    "reflect": "reflect",
    "reflect101": "mirror",
    "wrap": "wrap",
    "zero": "constant",
}


def random_case(seed):
    """A generator, an array that f64 holds exactly, some of its axes in order, and a border."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(8, 40, rng.integers(1, 4))
    dtype = list(DTYPES.values())[seed % len(DTYPES)]
    x = (rng.random(shape) * 127 - (0 if dtype.kind == "u" else 60)).astype(dtype)
    axes = sorted(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    return rng, x, axes, str(rng.choice(list(MODES)))


def spread_over(x, axes, sizes):
    return [sizes[axes.index(axis)] if axis in axes else 1 for axis in range(x.ndim)]


@pytest.mark.parametrize("fn", ["median", "min", "max", "mean"])
def test_filters_equal_scipys(client, fn):
    theirs = {
        "median": ndimage.median_filter,
        "min": ndimage.minimum_filter,
        "max": ndimage.maximum_filter,
        "mean": ndimage.uniform_filter,
    }[fn]
    for seed in range(30):
        rng, x, axes, border = random_case(seed)
        # SciPy's median of an even count is the upper of the middle two.
        lengths = (rng.integers(1, 8, len(axes)) | (fn == "median")).tolist()
        step = {"op": "window", "fn": fn, "axis": axes, "length": lengths, "center": True, "border": border}
        wanted = theirs(x.astype(float), spread_over(x, axes, lengths), mode=MODES[border])
        np.testing.assert_allclose(
            client.run([step], x), wanted, rtol=0, atol=1e-4 * (fn == "mean"), err_msg=str(step)
        )


def test_a_colour_image_keeps_its_channels_apart(client):
    x = np.random.default_rng(1).integers(0, 256, (70, 301, 3), np.uint8)
    result = client.run([{"op": "window", "radius": 2, "border": "reflect"}], x)
    np.testing.assert_array_equal(result, ndimage.median_filter(x, (5, 5, 1)), strict=True)


@pytest.mark.parametrize("fn", ["median", "min", "max", "mean", "sum", "std", "var"])
def test_rolling_equals_pandas(client, fn):
    rng = np.random.default_rng(2)
    for length in (1, 2, 7, 30, 250, 900):
        x = rng.normal(size=(700, 3))
        x[rng.random(x.shape) < 0.1] = np.nan
        least, center = int(rng.integers(0, length // 2 + 1)), bool(rng.integers(2))
        step = {"op": "window", "fn": fn, "axis": 0, "length": length, "center": center, "min_count": least}
        wanted = getattr(pd.DataFrame(x).rolling(length, min_periods=least, center=center), fn)()
        np.testing.assert_allclose(
            client.run([{**step, "skip_nan": True, "ddof": 1}], x), wanted, atol=1e-9, err_msg=str(step)
        )


@pytest.mark.parametrize("correlate", [False, True])
def test_convolve_equals_scipys(client, correlate):
    for seed in range(30):
        rng, x, axes, border = random_case(seed)
        kernel = rng.normal(size=rng.integers(1, 7, len(axes)))
        theirs = ndimage.correlate if correlate else ndimage.convolve
        wanted = theirs(
            x.astype(float), kernel.reshape(spread_over(x, axes, kernel.shape)), mode=MODES[border]
        )
        step = {"op": "convolve", "axis": axes, "border": border, "correlate": correlate}
        listed = client.run([{**step, "kernel": kernel.tolist()}], x)
        np.testing.assert_allclose(listed, wanted, atol=1e-5 * 127 * np.abs(kernel).sum(), err_msg=str(step))
        turned = {**step, "axis": axes[::-1], "kernel": "y"}
        np.testing.assert_array_equal(client.run([turned], x, np.ascontiguousarray(kernel.T)), listed)


def test_a_kernel_made_by_earlier_steps(client):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    steps = [
        {"op": "map", "of": "y", "expr": "x * 2", "as": "weights"},
        {"op": "convolve", "of": "src", "kernel": "weights"},
    ]
    np.testing.assert_array_equal(
        client.run(steps, x, np.eye(3, dtype=np.uint8)), ndimage.convolve(x, 2 * np.eye(3), mode="nearest")
    )


@pytest.mark.parametrize(
    "step",
    [
        {"op": "window"},
        {"op": "window", "fn": "max", "radius": 9},
        {"op": "convolve", "kernel": [[1, 2], [3, 4]]},
    ],
)
def test_a_result_written_over_its_own_input(client, step):
    x = np.random.default_rng(3).random((300, 400), np.float32)
    region, memory = client.attach_memory(x.nbytes)
    memory[:] = x.view(np.uint8).ravel()
    client.submit(
        [step], {"dtype": "f32", "shape": x.shape, "region": region}, out={"to": "region", "region": region}
    )
    np.testing.assert_array_equal(memory.view(np.float32).reshape(x.shape), client.run([step], x))


@pytest.mark.parametrize(
    ("kernel", "fragment"),
    [
        ([], "1 to 4225"),
        ([[]], "1 to 4225"),
        ([[1] * 66] * 65, "1 to 4225"),
        ([[1, 2], [3]], "ragged"),
        ([[1, 2], 3], "ragged"),
        ([[1, [2]], [3, 4]], "finite number"),
        ([[1, "2"]], "finite number"),
        ([[float("inf")]], "finite number"),
        ([[[[[[[[[1]]]]]]]]], "more than 8 axes"),
        ([1, 2, 1], "one axis for each"),
        ("sobel", "sobel"),
        ("", "kernel"),
        ({"a": 1}, "nested lists"),
    ],
)
def test_bad_kernels(client, kernel, fragment):
    with pytest.raises(WireError, match=f"bad_op.*{fragment}"):
        client.run([{"op": "convolve", "kernel": kernel}], np.zeros((4, 4), np.uint8))


def test_ops_gives_the_kernels_type(client):
    (op,) = (op for op in client.call("ops") if op["name"] == "convolve")
    assert op["params"][0]["type"] == "string|tensor"
    assert "list" not in op["params"][0]
