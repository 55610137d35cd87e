"""What an image file says beside its samples is carried, or its loss is said."""

import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from support.pictures import photo, write_picture

ORIENTATION, MAKE = 274, 271


def info_of(path):
    with Image.open(path) as image:
        return image.info


def exif_of(fields):
    exif = Image.Exif()
    exif.update(fields)
    return exif


def chunks_of(**contents):
    chunks = PngImagePlugin.PngInfo()
    for name, content in contents.items():
        chunks.add(name.encode(), content)
    return chunks


@pytest.mark.parametrize("output", ["b.png", "b.jpg", "b.tif"])
@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif", "a.bmp"])
def test_resolution_is_carried(files, source, output):
    write_picture(source, photo(16, 8), dpi=(300, 150))
    assert np.float64(info_of(files.convert(source, output))["dpi"]) == pytest.approx([300, 150], abs=0.02)
    assert files.note == ""


def test_resolution_from_exif_turns_with_the_picture(files):
    write_picture("a.jpg", photo(16, 8), exif=exif_of({ORIENTATION: 6, 282: 300, 283: 150, 296: 2}))
    assert info_of(files.convert("a.jpg", "b.jpg"))["dpi"] == (150, 300)
    assert files.note == ""


@pytest.mark.parametrize(("dpi", "is_said"), [(300, True), (72, False)])
def test_resolution_that_is_lost(files, dpi, is_said):
    write_picture("a.png", photo(16, 8), dpi=(dpi, dpi))
    for output in ["b.webp", "b.ppm"]:
        files.convert("a.png", output)
        assert ("resolution dropped" in files.note) == is_said
    said = files.gpuctl("submit", "reduce", "--fn", "max", "--axis", 0, "a.png", "-o", "b.png").stderr
    assert ("geometry has changed" in said) == is_said
    assert "dpi" not in info_of("b.png")


def test_calibration_outside_tiff(files):
    tifffile = pytest.importorskip("tifffile")
    tifffile.imwrite("a.tif", photo(16, 8), imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    assert info_of(files.convert("a.tif", "b.png"))["dpi"] == pytest.approx((101600, 101600))
    assert "calibration dropped" in files.note
    assert info_of(files.convert("a.tif", "b.jpg"))["jfif_density"] == (40000, 40000)


@pytest.mark.parametrize(
    ("source", "options", "named"),
    [
        *(
            (f"a.{kind}", {"exif": exif_of({MAKE: "Example"})}, "EXIF")
            for kind in ["jpg", "png", "webp", "tif"]
        ),
        *((f"a.{kind}", {"xmp": b"<x:xmpmeta/>"}, "XMP") for kind in ["jpg", "webp"]),
        *((f"a.{kind}", {"comment": b"mine"}, "comments") for kind in ["jpg", "gif"]),
        ("a.png", {"pnginfo": chunks_of(tEXt=b"Author\0me")}, "comments"),
        ("a.tif", {"description": "mine"}, "comments"),
        (
            "a.jpg",
            {"exif": exif_of({MAKE: "Example"}), "xmp": b"<x/>", "comment": "mine"},
            "EXIF, XMP and comments",
        ),
    ],
)
def test_what_is_dropped_is_said(files, source, options, named):
    write_picture(source, photo(16, 8), **options)
    files.convert(source, "b.png")
    assert files.note == f"gpuctl: {source}: {named} dropped\n"


@pytest.mark.parametrize(("gamma", "is_said"), [(1, True), (0.45455, False)])
def test_gamma(files, gamma, is_said):
    write_picture("a.png", photo(16, 8), pnginfo=chunks_of(gAMA=struct.pack(">I", round(gamma * 100000))))
    assert info_of(files.convert("a.png", "b.png"))["gamma"] == gamma
    assert files.note == ""
    files.convert("a.png", "b.tif")
    assert ("gamma dropped" in files.note) == is_said
