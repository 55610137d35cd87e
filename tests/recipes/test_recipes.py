"""Runs each recipe of docs/recipes.md as it is written. A new one needs an entry in EXPECTED."""

import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from support.daemon import BUILD, ROOT
from support.pictures import photo, read_picture, write_picture

OPENING, *SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n### ")
RECIPES = dict(section.split("\n", 1) for section in SECTIONS)

RANDOM = np.random.default_rng(1)
PHOTO = Image.fromarray(photo(320, 240))
FRAMES = np.stack([photo(64, 48, seed) for seed in range(3)])
CURVE = np.rint(255 * np.linspace(0, 1, 256) ** 0.45).astype(np.uint8)
HEIGHTS = RANDOM.normal(0, 1, (70, 90)).astype(np.float32)
TABLE = pd.DataFrame(RANDOM.normal(50, 9, (40, 3)).round(2), columns=["length", "width", "mass"])
PRICES = pd.Series(
    (60 + RANDOM.normal(0, 1, 300).cumsum()).round(2), pd.date_range("2020-01-01", periods=300)
)
NORMALISED = (FRAMES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
PHOTOS = [PHOTO, ImageOps.invert(PHOTO)]
COLOURS = np.asarray(PHOTO, float)
SOFT = ndimage.gaussian_filter(COLOURS, (2, 2, 0), mode="nearest")
GRADIENTS = [
    np.dstack([ndimage.sobel(COLOURS[..., ch], axis, mode="nearest") for ch in range(3)]) for axis in (0, 1)
]
SLICES = (RANDOM.integers(0, 3000, (4, 50, 60)) + 500 * np.arange(60)).astype(np.uint16)
DAYS = PRICES.rolling(20)


def as_u8(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


# Each recipe's result, how far from it an element may be, and any share of the elements that may be further.
EXPECTED = {
    "Make thumbnails": ([one.resize((128, 96), Image.LANCZOS) for one in PHOTOS], 0),
    "Sharpen with an unsharp mask": (as_u8(COLOURS + 1.5 * (COLOURS - SOFT)), 2),
    "Find edges with Sobel's kernels": (as_u8(np.hypot(*GRADIENTS)), 0),
    # Pillow finds the nearest pixel in fixed point, and so breaks near ties otherwise.
    "Rotate by any angle": (PHOTO.rotate(30), 0, 0.01),
    "Remove the background from slices, and project them": (
        ndimage.white_tophat(SLICES, (1, 21, 21), mode="nearest").max(0),
        0,
    ),
    "Bollinger bands": (np.column_stack([DAYS.mean() + k * DAYS.std(ddof=0) for k in (-2, 0, 2)]), 1e-8),
    "Crop and flip": (ImageOps.mirror(PHOTO.crop((0, 40, 320, 200))), 0),
    "Turn a quarter clockwise": (PHOTO.rotate(-90, expand=True), 0),
    "Pick a channel": (PHOTO.getchannel("G"), 0),
    "Show before and after": (np.hstack([PHOTO, ImageOps.invert(PHOTO)]), 0),
    "Apply a look-up table": (PHOTO.point(CURVE.tolist() * 3), 0),
    "Normalise a batch for a network": (NORMALISED.transpose(0, 3, 1, 2).astype(np.float16), 2e-3),
    "Apply a stencil": (ndimage.laplace(HEIGHTS, mode="nearest"), 1e-5),
    "Centre a table's columns": (TABLE - TABLE.mean(), 1e-12),
    "Scale each column from 0 to 1": ((TABLE - TABLE.min()) / (TABLE.max() - TABLE.min()), 1e-12),
    "Daily returns": (PRICES.pct_change().fillna(0), 1e-12),
    "The worst fall from a peak": ((PRICES / PRICES.cummax() - 1).min(), 1e-12),
}


@pytest.fixture(autouse=True)
def among_the_inputs(tmp_path, monkeypatch, daemon):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUJOB_SOCKET", str(daemon.socket))
    PHOTO.save("photo.png")
    for folder, pictures in {"frames": FRAMES, "photos": PHOTOS, "slices": SLICES}.items():
        os.mkdir(folder)
        for number, picture in enumerate(pictures):
            write_picture(f"{folder}/{number}.png", np.asarray(picture))
    np.save("curve.npy", CURVE)
    np.save("heights.npy", HEIGHTS)
    TABLE.to_csv("table.csv", index=False)
    PRICES.to_csv("prices.csv", index_label="Date", header=["Price"])


def code_in(text, language):
    (code,) = re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    return code


def check(title, actual):
    expected, tolerance, *outliers = EXPECTED[title]
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.mean(~np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)) <= sum(outliers)


def read_result(path):
    if os.path.isdir(path):
        return [read_result(path + name) for name in sorted(os.listdir(path))]
    return (np.load if path.endswith(".npy") else read_picture)(path)


@pytest.mark.parametrize("title", RECIPES)
def test_in_the_shell(title, daemon):
    """The result is the last -o, or else the number printed."""
    script = code_in(RECIPES[title], "sh")
    env = daemon.env | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", script], env=env)
    if outputs := re.findall(r" -o (\S+)", script):
        check(title, read_result(outputs[-1]))
    else:
        check(title, float(printed))


@pytest.mark.parametrize("title", RECIPES)
def test_in_python(title):
    """The result is the last variable assigned."""
    code, names = code_in(RECIPES[title], "python"), {}
    exec(code_in(OPENING, "python"), names)
    with names["gpu"], names["photo"]:
        exec(code, names)
    check(title, names[re.findall(r"^(\w+) = ", code, re.MULTILINE)[-1]])
