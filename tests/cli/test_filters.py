"""resize, window, convolve and blur's axes, from the command line."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from support.pictures import photo, read_picture, write_picture

RANDOM = np.random.default_rng(2)
GREY = RANDOM.integers(0, 256, (12, 16), np.uint8)
RGBA = RANDOM.integers(0, 256, (12, 16, 4), np.uint8)
KERNEL = np.array([[1, 0, -2], [0.5, 3, -1]])


def submit(gpuctl, line):
    return gpuctl("submit", *shlex.split(line))


def convolved(pixels, kernel=KERNEL):
    return ndimage.convolve(pixels.astype(float), kernel, mode="nearest")


def as_u8(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "kernel",
    [
        "'[[1,0,-2],[.5,3,-1]]'",
        "' ( (1, 0, -2,),\n (5e-1, 3, -1) ) '",
        "[1,0,-2],[0.5,3,-1]",
        "y --with k.npy",
    ],
)
def test_ways_to_write_a_kernel(gpuctl, kernel):
    write_picture("a.png", GREY)
    np.save("k.npy", KERNEL)
    submit(gpuctl, f"convolve --kernel {kernel} a.png -o b.npy")
    assert_array_equal(np.load("b.npy"), convolved(GREY).astype(np.float32), strict=True)


def test_a_kernel_of_the_highest_rank(gpuctl):
    np.save("a.npy", np.float32([1, 2, 4]).reshape([1] * 7 + [3]))
    submit(gpuctl, "convolve --axis 0,1,2,3,4,5,6,7 --kernel [[[[[[[[1,-1]]]]]]]] a.npy -o b.npy")
    assert np.load("b.npy").ravel().tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "kernel",
    [
        "[[1,2],[3]]",
        "[[1,2],[3,4]",
        "[[1,2]],[3,4]]",
        "[[1 2]]",
        "[[1,2)]",
        "[]",
        "",
        "1,2",
        "[" * 50 + "1" + "]" * 50,
    ],
)
def test_a_bad_kernel_is_wrong_usage(gpuctl, kernel):
    write_picture("a.png", GREY)
    assert "kernel" in gpuctl.error("submit", "convolve", "--kernel", kernel, "a.png", status=2)


def test_a_filtered_picture_stays_a_picture_and_is_rounded_once(gpuctl):
    write_picture("a.png", GREY)
    edge = [[1, -1]]
    for line, expected in [
        ("convolve --kernel [[1,-1]]", convolved(GREY, edge)),
        ("convolve --kernel [[1,-1]] --then map -e abs(x)", np.abs(convolved(GREY, edge))),
        (
            "convolve --kernel [[1,-1]] --then window --fn max",
            ndimage.maximum_filter(convolved(GREY, edge), 3),
        ),
        ("convolve --kernel [[1,-1]] --then slice --index ::-1", convolved(GREY, edge)[::-1]),
        (
            "window --fn mean --border replicate",
            ndimage.uniform_filter(GREY.astype(float), 3, mode="nearest"),
        ),
    ]:
        done = submit(gpuctl, f"{line} a.png")
        assert done.stdout.endswith(".png\n") and done.stderr == ""
        assert_array_equal(read_picture(done.stdout.strip()), as_u8(expected), strict=True)


def test_a_rolling_mean_is_printed(gpuctl):
    prices = pd.Series(RANDOM.normal(60, 5, 50).round(2), name="Price")
    prices.to_csv("oil.csv")
    printed = submit(gpuctl, "window --fn mean --length 30 --column Price oil.csv").stdout
    assert_allclose(np.float64(printed.split()), prices.rolling(30, min_periods=1).mean())


def test_a_folder_is_blurred_as_a_volume(gpuctl):
    volume = RANDOM.integers(0, 60000, (5, 12, 16), np.uint16)
    Path("slices").mkdir()
    for number, pixels in enumerate(volume):
        write_picture(f"slices/{number}.png", pixels)
    submit(gpuctl, "blur --axis 0,1,2 --sigma 1,2,2 --border reflect --stack slices/ -o soft.tif")
    expected = ndimage.gaussian_filter(volume.astype(float), (1, 2, 2), mode="reflect")
    assert_allclose(tifffile.imread("soft.tif").squeeze(), expected, atol=1)


def test_resize_weighs_by_alpha_where_a_file_has_it(gpuctl):
    write_picture("a.png", RGBA)
    np.save("a.npy", RGBA)
    tifffile.imwrite("premultiplied.tif", RGBA, photometric="rgb", extrasamples=["assocalpha"])
    weighted = Image.fromarray(RGBA).resize((8, 6))
    plain = np.dstack([band.resize((8, 6)) for band in Image.fromarray(RGBA).split()])
    for arguments, expected in [
        ("a.png", weighted),
        ("a.png --alpha plain", plain),
        ("a.npy", plain),
        ("a.npy --keep-alpha", weighted),
        ("premultiplied.tif", plain),
    ]:
        assert submit(gpuctl, f"resize --width 8 {arguments} -o b.npy").stderr == ""
        assert_array_equal(np.load("b.npy"), expected, arguments)


def test_notes_on_alpha(gpuctl):
    write_picture("a.png", RGBA)
    assert "--alpha weighted" in submit(gpuctl, "blur a.png").stderr
    assert submit(gpuctl, "blur --alpha weighted a.png").stderr == ""
    assert submit(gpuctl, "blur --alpha plain a.png").stderr == ""
    assert "convolve was applied to alpha" in submit(gpuctl, "convolve --kernel [[1,-1]] a.png").stderr


@pytest.mark.parametrize(
    ("line", "dpi"),
    [
        ("window", (254, 508)),
        ("convolve --kernel [[1,0]]", (254, 508)),
        ("resize --width 20", (127, 254)),
        ("resize --width 20 --height 40", (127, 1016)),
        ("resize --width 10 --height 10 --fit cover", (127, 254)),
        ("resize --width 40 --height 20 --box [10,5,30,15]", (508, 1016)),
        ("resize --width 80 --then greyscale --then resize --width 20", (127, 254)),
        ("resize --width 80 --then blur --of src", (254, 508)),
        ("resize --width 80 --then map -e src", None),
        ("resize --width 20 --then transpose --axes 1,0,2", None),
    ],
)
def test_resolution_follows_the_picture(gpuctl, line, dpi):
    Image.fromarray(photo(40, 20)).save("a.png", dpi=(254, 508))
    notes = submit(gpuctl, f"{line} a.png -o b.png").stderr
    with Image.open("b.png") as image:
        assert image.info.get("dpi") == dpi
    assert ("resolution dropped" in notes) == (dpi is None)


def test_a_resolution_that_says_nothing_is_not_scaled(gpuctl):
    Image.fromarray(photo(40, 20)).save("a.png", dpi=(72, 72))
    assert submit(gpuctl, "resize --width 20 a.png -o b.png").stderr == ""
    with Image.open("b.png") as image:
        assert "dpi" not in image.info


def test_calibration_follows_a_resized_stack(gpuctl):
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 2.5, "xorigin": 3}
    tifffile.imwrite("a.tif", np.stack([GREY] * 5), imagej=True, resolution=(4, 4), metadata=metadata)
    assert "origin dropped" in submit(gpuctl, "resize --width 8 a.tif -o b.tif").stderr
    with tifffile.TiffFile("b.tif") as result:
        assert result.pages[0].resolution == (2, 2)
        assert [result.imagej_metadata.get(key) for key in ("unit", "spacing", "xorigin")] == [
            "um",
            2.5,
            None,
        ]
