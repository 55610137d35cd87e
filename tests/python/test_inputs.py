"""Inputs that are not NumPy's: each means to the daemon what it means to its owner, or is refused."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gpujob
from support.strategies import assert_same

BIG_ID = 2**53 + 3


def labels(**info):
    """Classes 0 and 3, shown as black and red."""
    image = Image.frombytes("P", (4, 1), bytes([0, 3, 3, 0]))
    image.putpalette([0, 0, 0, 9, 9, 9, 9, 9, 9, 255, 0, 0])
    image.info |= info
    return image


@pytest.mark.parametrize("mode", ["RGB", "RGBX", "CMYK", "YCbCr", "HSV", "LAB", "P"])
def test_image_ops_see_a_pillow_images_colours(gpu, mode):
    red = Image.new("RGB", (4, 3), (255, 0, 0)).convert(mode)
    rounding = 2 if mode in ("YCbCr", "LAB") else 0
    assert_same(gpu.greyscale(red), np.full((3, 4), 76, np.uint8), rounding)
    assert_same(gpu.blur(red), np.full((3, 4, 3), (255, 0, 0), np.uint8), 4 * rounding)


def test_a_palettes_transparency_becomes_alpha(gpu):
    expected = np.uint8([[[0, 0], [76, 255], [76, 255], [0, 0]]])
    assert_same(gpu.greyscale(labels(transparency=0), alpha="keep"), expected)


def test_other_ops_see_a_palettes_indices(gpu):
    assert gpu.reduce(labels(), expr="x == 3") == 2
    steps = [{"op": "map", "expr": "x * 10", "dtype": "same"}, {"op": "blur", "radius": 0}]
    assert gpu.run(steps, labels()).tolist() == [[0, 30, 30, 0]]


def test_sample_images(gpu, data):
    with Image.open(data / "ordinary/cmyk_red.tif") as red:
        assert (gpu.greyscale(red) == 76).all()
    with Image.open(data / "ordinary/palette_labels.png") as classes:
        assert_same(gpu.blur(classes, radius=0), classes.convert("RGB"))


def ids(**options):
    return pd.read_csv(io.StringIO(f"name,id\na,1\nb,\nc,{BIG_ID}\n"), **options)["id"]


@pytest.mark.parametrize(
    "given",
    [
        ids(dtype={"id": "Int64"}),
        ids(dtype={"id": "UInt64"}).array,
        pd.DataFrame({"id": [1, BIG_ID], "price": [0.5, 2]}),
        [np.nan, BIG_ID],
    ],
    ids=lambda given: type(given).__name__,
)
def test_rounding_of_integers_is_warned_of_where_it_was_asked_for(gpu, given):
    with pytest.warns(UserWarning, match=f"rounds integers such as {BIG_ID}") as caught:
        assert gpu.reduce(given, fn="max", skip_nan=True) == float(BIG_ID)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_what_loses_nothing_gets_no_warning(gpu):
    assert int(gpu.reduce(ids(dtype={"id": "Int64"}).dropna(), fn="max")) == BIG_ID
    assert gpu.reduce(pd.Series([2**60, None], dtype="Int64"), skip_nan=True) == 2**60
    frame = pd.DataFrame({"price": [3.0, None, 1e300], "count": [1, 2, 0]})
    assert gpu.reduce(frame["price"], frame["count"], expr="x * y", skip_nan=True) == 3
    assert gpu.reduce(frame, fn="max", skip_nan=True) == 1e300


class OnlyDlpack:
    def __dlpack__(self):
        raise BufferError


class Tensor(OnlyDlpack):
    """Fails as PyTorch's does on a GPU (TypeError), or when it needs a gradient (RuntimeError)."""

    def __init__(self, failure):
        self.failure = failure

    def __array__(self, dtype=None, copy=None):
        raise self.failure


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("photo.png", r"'photo\.png'.*PIL\.Image\.open"),
        (Path("table.npy"), r"table\.npy.*numpy\.load"),
        (b"\x89PNG", "frombuffer"),
        (Tensor(TypeError), r"Tensor.*\.cpu\(\)"),
        (Tensor(RuntimeError), r"\.detach\(\)"),
        (OnlyDlpack(), "copy it to the host"),
        (np.ma.array([1, 2, 100], mask=[0, 0, 1]), r"masked.*\.filled\(\)"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_refusal_says_what_to_do(gpu, given, words):
    with pytest.raises(gpujob.Error, match=f"bad_request.*{words}"):
        gpu.blur(given)


def test_a_tensor_as_out_is_refused(gpu):
    with pytest.raises(gpujob.Error, match=r"out is a Tensor.*\.numpy\(\)"):
        gpu.run([], [1], out=Tensor(TypeError))
