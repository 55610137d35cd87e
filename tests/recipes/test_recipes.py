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

# Each recipe's result, and how far from it an element may be.
EXPECTED = {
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
    os.mkdir("frames")
    for number, frame in enumerate(FRAMES):
        write_picture(f"frames/{number}.png", frame)
    np.save("curve.npy", CURVE)
    np.save("heights.npy", HEIGHTS)
    TABLE.to_csv("table.csv", index=False)
    PRICES.to_csv("prices.csv", index_label="Date", header=["Price"])


def code_in(text, language):
    (code,) = re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    return code


def check(title, actual):
    expected, tolerance = EXPECTED[title]
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("title", RECIPES)
def test_in_the_shell(title, daemon):
    """The result is the last -o, or else the number printed."""
    script = code_in(RECIPES[title], "sh")
    env = daemon.env | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", script], env=env)
    if outputs := re.findall(r" -o (\S+)", script):
        check(title, (np.load if outputs[-1].endswith(".npy") else read_picture)(outputs[-1]))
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
