"""What the client adds to graphs: NumPy's ways of saying layout, masks, and the 16-bit floats."""

import sys

import numpy as np
import pytest
from PIL import Image

import gpujob
from gpujob import _dtypes
from support.strategies import assert_same

CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
SIZES = pytest.mark.parametrize("size", [7, 100_000])  # through the socket, and through a region


@pytest.mark.parametrize(
    "index",
    [
        1,
        np.s_[::-1],
        np.s_[..., 0],
        np.s_[1:, None, -1, 4:0:-2],
        np.s_[np.int8(1) : np.int64(9), 2],
        (),
        None,
    ],
    ids=str,
)
def test_slice_takes_what_numpy_does(gpu, index):
    assert_same(gpu.slice(CUBE, index), CUBE[index])
    assert_same(gpu.run([{"op": "slice", "index": (index,) if index is None else index}], CUBE), CUBE[index])


@pytest.mark.parametrize("index", [[0, 1], np.array([0, 1]), True, np.True_, 1.0, np.s_[0.5:]], ids=repr)
def test_slice_refuses_arrays_masks_and_floats(gpu, index):
    with pytest.raises(gpujob.Error, match=r"index holds .*x\[y\]"):
        gpu.slice(CUBE, index)


def test_layout_methods(gpu):
    assert_same(gpu.slice(CUBE, index="1:, ::-1"), CUBE[1:, ::-1])
    assert_same(gpu.transpose(CUBE), CUBE.T)
    assert_same(gpu.transpose(CUBE, np.array([2, 0, 1])), CUBE.transpose(2, 0, 1))
    assert_same(gpu.reshape(CUBE, -1), CUBE.ravel())
    assert_same(gpu.reshape(CUBE, shape=(6, -1)), CUBE.reshape(6, -1))
    assert_same(gpu.stack(CUBE, -CUBE, axis=-1), np.stack([CUBE, -CUBE], -1))
    assert_same(gpu.stack([CUBE, gpu.upload(-CUBE)]), np.stack([CUBE, -CUBE]))
    assert_same(gpu.concat(CUBE, CUBE[:1], arrays=["y", "x", "y"]), CUBE[[0, 0, 1, 2, 0]])
    with pytest.raises(gpujob.Error, match="given 5 arrays"):
        gpu.concat([CUBE] * 5)


def test_names_and_64_steps(gpu):
    steps = [{"op": "map", "expr": "x + 1", "as": "first"}, *[{"op": "map", "expr": "x + 1"}] * 61]
    steps += [{"op": "reduce", "fn": "max", "as": "top"}, {"op": "map", "expr": "top - x", "of": "first"}]
    assert_same(gpu.run(steps, CUBE), 120 - CUBE.astype(np.int64))


COLUMN = np.ones((3000, 1), np.uint8)


@pytest.mark.parametrize(
    ("steps", "others"),
    [
        ([{"op": "map", "expr": "x + y"}], [COLUMN.T]),
        ([{"op": "map", "expr": "x + 1", "shape": (3000, 3000)}], []),
        ([{"op": "transpose"}, {"op": "map", "expr": "x + src"}], []),
    ],
)
def test_small_inputs_may_give_more_than_a_message_holds(gpu, steps, others):
    result = gpu.run(steps, COLUMN, *others)
    assert result.shape == (3000, 3000) and result.nbytes > 65 << 20 and result[-1, -1] == 2


def test_a_cropped_palette_image_is_still_in_colour(gpu):
    red = Image.new("RGB", (4, 3), (255, 0, 0)).convert("P")
    assert gpu.run([{"op": "slice", "index": ":1, :2"}, {"op": "greyscale"}], red).tolist() == [[76, 76]]


@SIZES
def test_bool_gives_a_mask(gpu, size):
    x = np.resize([0, 0.25, -3, np.nan, 256], size)
    assert_same(gpu.map(x, expr="x", dtype=bool), x.astype(bool))
    assert gpu.map(x, expr="x", dtype=bool).view(np.uint8).max() == 1
    assert_same(gpu.map(x, expr="x < 0 or x * 2 > 1", dtype="bool"), (x < 0) | (x > 0.5))
    for out in (np.empty(size, bool), gpu.empty(size, bool)):
        assert_same(gpu.map(x, expr="x > 0", dtype=np.bool_, out=out), x > 0)
        assert gpu.reduce(out) == (x > 0).sum()
    assert gpu.map(x, expr="x > 0").dtype == np.uint8


def test_a_mask_stays_one_until_it_is_computed_with(gpu):
    mask = {"op": "map", "expr": "x > 9", "dtype": bool, "as": "m"}
    doubled = [mask, {"op": "map", "expr": "x * 2", "dtype": "same"}]
    assert gpu.plan([mask], CUBE) == (bool, CUBE.shape)
    assert_same(gpu.run([mask, {"op": "transpose"}], CUBE), CUBE.T > 9)
    assert_same(gpu.run([*doubled, {"op": "slice", "index": 0, "of": "m"}], CUBE), CUBE[0] > 9)
    assert gpu.run([*doubled, {"op": "stack", "arrays": ["m", "m"]}], CUBE).dtype == bool
    assert gpu.run([*doubled, {"op": "stack", "arrays": ["m", "x"]}], CUBE).dtype == np.uint8
    assert gpu.map(1, expr="x", dtype=bool) is np.True_
    with gpu.run([mask], CUBE, keep=True) as kept:
        assert_same(kept.numpy(), CUBE > 9)
        assert gpu.reduce(kept) == 50


def test_a_masks_mistakes_keep_their_column(gpu):
    with pytest.raises(gpujob.Error, match="column 5"):
        gpu.map([1], expr="x + q", dtype=bool)
    with pytest.raises(gpujob.Error, match="only a map"):
        gpu.ansv([1], dtype=bool)


@SIZES
def test_float16_is_a_result_and_a_buffer_but_widens_from_the_host(gpu, size):
    x = np.linspace(-9, 9, size, dtype=np.float32)
    halves = x.astype(np.float16)
    for result in (
        gpu.map(x, expr="x", dtype=np.float16),
        gpu.map(x, expr="x", dtype="f16", out=gpu.empty(size, "float16")),
    ):
        assert_same(result, halves)
        assert_same(gpu.run([], result), halves.astype(np.float32))
    with gpu.map(x, expr="x", dtype="float16", keep=True) as kept:
        assert (kept.dtype, kept.nbytes) == (np.float16, 2 * size)
        assert_same(gpu.slice(kept, "::-1"), halves[::-1])
        assert gpu.reduce(kept, fn="max") == 9


@pytest.fixture(params=["with ml_dtypes", "without"])
def bfloat16(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setitem(sys.modules, "ml_dtypes", None)
        dtype = np.dtype([("bfloat16", "<u2")])
    else:
        dtype = np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
    _dtypes._bfloat16.cache_clear()
    yield dtype
    _dtypes._bfloat16.cache_clear()


@SIZES
def test_bfloat16_goes_there_and_back(own_gpu, bfloat16, size):
    x = np.resize(np.float32([1.5, -2, 2.0**100]), size)
    for dtype in ("bfloat16", "bf16", bfloat16):
        result = own_gpu.map(x, expr="x", dtype=dtype)
        assert result.dtype == bfloat16
        assert_same(result.view(np.uint16), x.view(np.uint16)[1::2])
    assert own_gpu.map(x, expr="x", dtype="bf16", out=np.empty(size, bfloat16)).tobytes() == result.tobytes()
    with own_gpu.upload(result) as kept:
        assert (kept.dtype, kept.nbytes, kept.numpy().tobytes()) == (bfloat16, 2 * size, result.tobytes())
        assert_same(own_gpu.map(kept, expr="x", dtype=np.float32), x)
        assert own_gpu.reduce(kept, fn="argmax") == 2
