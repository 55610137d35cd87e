"""Named steps, lists, layout ops, stacks, and inputs whose shapes differ."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.pictures import photo, read_picture, write_picture


def test_as_and_of_belong_to_the_nearest_op_before_them(gpuctl):
    Path("a.txt").write_text("1\n2\n6\n")
    mean = ["reduce", "--fn", "mean", "--as", "m"]
    assert gpuctl("submit", *mean, "--then", "map", "-e", "src - m", "a.txt").stdout.split() == [
        "-2",
        "-1",
        "3",
    ]
    words = [
        *mean,
        "--then",
        "scan",
        "a.txt",
        "--of",
        "src",
        "--as=total",
        "--then",
        "map",
        "-e",
        "total / m",
    ]
    assert_allclose(np.float64(gpuctl("submit", *words).stdout.split()), [1 / 3, 1, 3])


def test_64_steps(gpuctl):
    assert gpuctl("submit", "scan", *["--then", "scan"] * 63, "-", input=b"1\n0\n").stdout == "1\n64\n"


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["reshape", "--shape", "2,-1"], lambda a: a.reshape(2, -1)),
        (["reshape", "--shape", "-1"], np.ravel),
        (["reshape", "--shape", "(6, 4)"], lambda a: a.reshape(6, 4)),
        (["reshape", "--shape", "[24,]"], np.ravel),
        (["transpose", "--axes", "2,0,1"], lambda a: a.transpose(2, 0, 1)),
        (["slice", "--index", "-1:, ::-1, 0"], lambda a: a[-1:, ::-1, 0]),
        (["slice", "--index", "1"], lambda a: a[1]),
        (["stack", "--arrays", "x, y", "--with", "a.npy", "--axis", 1], lambda a: np.stack([a, a], 1)),
        (["concat", "--arrays", "x"], lambda a: a),
        (["map", "-e", "x[1, i0, i1]", "--shape", "2,2"], lambda a: a[1, :2, :2]),
    ],
)
def test_lists_and_layout(gpuctl, words, wanted):
    array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    np.save("a.npy", array)
    gpuctl("submit", *words, "a.npy", "-o", "b.npy")
    assert_array_equal(np.load("b.npy"), wanted(array), strict=True)


@pytest.mark.parametrize(("dtype", "third"), [("f16", 0.333251953125), ("bf16", 0.333984375)])
def test_16_bit_floats_are_printed_and_kept_in_buffers(gpuctl, dtype, third):
    Path("a.txt").write_text("1\n6\n")
    words = ["submit", "map", "-e", "x / 3", "--dtype", dtype, "a.txt"]
    assert_allclose(np.float64(gpuctl(*words).stdout.split()), [third, 2], rtol=2e-3)
    gpuctl(*words, "-o", "@half")
    assert dtype in gpuctl("buffers").stdout.split()
    assert gpuctl("submit", "reduce", "-e", "x + 0", "@half").stdout == f"{third + 2}\n"
    gpuctl("download", "half", "-o", "b.npy")
    assert np.load("b.npy").tolist() == [third, 2]
    gpuctl("free", "half")


@pytest.mark.parametrize("width", [5, 6], ids=["square", "wide"])
@pytest.mark.parametrize(("x_channels", "y_channels"), [((), (1,)), ((1,), ()), ((3,), ()), ((), (3,))])
def test_a_grey_picture_goes_with_one_that_has_channels(gpuctl, width, x_channels, y_channels):
    rng = np.random.default_rng(1)
    x, y = (rng.integers(0, 99, (5, width, *channels)) for channels in (x_channels, y_channels))
    np.save("x.npy", x)
    np.save("y.npy", y)
    gpuctl("submit", "map", "-e", "x - y", "x.npy", "--with", "y.npy")
    wanted = np.atleast_3d(x) - np.atleast_3d(y)
    assert_array_equal(np.load("x.map.npy"), wanted if y_channels == (3,) else wanted.reshape(x.shape))


def test_a_mask_stays_flat_for_a_picture_that_has_become_grey(gpuctl):
    write_picture("a.png", np.full((4, 4, 3), 100, np.uint8))
    mask = write_picture("mask.png", np.eye(4, dtype=np.uint8))
    gpuctl("submit", "greyscale", "--then", "map", "-e", "x * y", "a.png", "--with", "mask.png")
    assert_array_equal(read_picture("a.map.png"), 100 * mask)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("size", [(8, 6), (300, 200)])
def test_a_folder_is_stacked_in_natural_order(gpuctl, threads, size):
    os.mkdir("slices")
    slices = np.stack([write_picture(f"slices/{i}.png", photo(*size, i)[..., 0]) for i in range(12)])
    done = gpuctl("submit", "map", "-e", "x", "--stack", "slices/", "-j", threads)
    assert (done.stdout, done.stderr) == ("slices.map.npy\n", "")
    assert_array_equal(np.load("slices.map.npy"), slices[..., None], strict=True)

    assert (
        gpuctl("submit", "reduce", "--fn", "max", "--axis", 0, "--stack", "slices").stdout
        == "slices.reduce.png\n"
    )
    assert_array_equal(read_picture("slices.reduce.png"), slices.max(0))
    assert gpuctl("submit", "reduce", "--stack", "slices").stdout == f"{slices.sum()}\n"


def test_a_stack_takes_inputs_of_every_kind(gpuctl):
    layers = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    write_picture("0.png", layers[0])
    np.save("1.npy", layers[1][..., None])
    np.save("2.npy", layers[2])
    np.save("3.npy", layers[3])
    gpuctl("upload", "layer", "2.npy")
    words = ["map", "-e", "x - y", "--stack", "0.png", "1.npy", "@layer", "-", "--with", "0.png"]
    assert gpuctl("submit", *words, input=Path("3.npy").read_bytes()).stdout == "0.map.npy\n"
    assert_array_equal(np.load("0.map.npy"), (layers - layers[0])[..., None])
    gpuctl("submit", "map", "-e", "x", "--stack", "@layer", "3.npy", "-o", "plain.npy")
    assert_array_equal(np.load("plain.npy"), layers[2:], strict=True)
    gpuctl("free", "layer")


def test_whole_numbers_in_text_are_stacked_with_fractions(gpuctl):
    for name, text in {"a.csv": "1\n2\n", "b.csv": "0.5\n4\n", "c.csv": "-3\n9\n"}.items():
        Path(name).write_text(text)
    assert gpuctl("submit", "reduce", "--axis", 0, "--stack", ".").stdout == "-1.5\n15\n"


@pytest.mark.parametrize(
    ("odd", "message"),
    [(np.zeros((3, 2), np.uint8), "u8 [3,2], but 0.npy is u8 [2,3]"), (np.zeros((2, 3)), "f64 [2,3], but")],
)
def test_a_stack_fails_whole_and_names_the_file(gpuctl, odd, message):
    np.save("0.npy", np.zeros((2, 3), np.uint8))
    np.save("1.npy", odd)
    words = ["submit", "scan", "--stack", "0.npy", "0.npy"]
    assert f"1.npy: it is {message}" in gpuctl.error(*words, "1.npy", status=2)
    assert "gone.npy: cannot open" in gpuctl.error(*words, "gone.npy")
    assert gpuctl.files() == ["0.npy", "1.npy"]
