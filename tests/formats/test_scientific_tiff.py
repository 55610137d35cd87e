"""Stacks, channels, bands, missing values and colour spaces."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.pictures import photo, read_picture

tifffile = pytest.importorskip("tifffile")

NO_DATA = 42113
PLACE = {
    33550: ("d", (30.0, 30.0, 0.0)),
    33922: ("d", (0.0, 0.0, 0.0, 500000.0, 4000000.0, 0.0)),
    34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32633)),
    34737: ("s", "UTM 33N|"),
}


def write_geotiff(name, samples, no_data, **options):
    fields = PLACE | {NO_DATA: ("s", no_data)}
    extras = [(tag, kind, len(value), value) for tag, (kind, value) in fields.items()]
    tifffile.imwrite(name, samples, extratags=extras, **options)
    return name


def tags_of(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags}


def imagej_of(path):
    with tifffile.TiffFile(path) as file:
        return file.series[0].axes, file.asarray(), file.imagej_metadata


@pytest.mark.parametrize("byteorder", "<>")
def test_stack_behind_one_directory(files, noise, byteorder):
    stack = noise((5, 4, 6), "u2")
    tifffile.imwrite(
        "a.tif", stack, imagej=True, truncate=True, byteorder=byteorder, metadata={"axes": "ZYX"}
    )
    files.check("a.tif", stack[..., None])
    assert "4 of its 5 slices" in files.error(files.make("cut.tif", Path("a.tif").read_bytes()[:-1]))


def test_slice_with_its_stacks_description(files, noise):
    pixels = noise((4, 6))
    tifffile.imwrite("a.tif", pixels, description="ImageJ=1.5\nimages=9\nslices=9\n", metadata=None)
    files.check("a.tif", pixels)
    assert "1 of the 9 images" in files.note


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_hyperstack_keeps_its_axes_and_calibration(files, noise, channels):
    stack = noise((2, 3, channels, 4, 6), "u2")
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 1.5, "finterval": 2}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(4, 8), metadata=metadata)
    files.check("a.tif", np.moveaxis(stack, 2, -1).reshape(6, 4, 6, channels))
    assert "2 frames of 3 slices" in files.note
    axes, samples, written = imagej_of(files.convert("a.tif", "b.tif"))
    assert "dropped" not in files.note
    assert_array_equal(samples, stack, strict=True)
    assert (axes, written["unit"], written["spacing"], written["finterval"]) == ("TZCYX", "um", 1.5, 2)
    assert [tags_of("b.tif")[tag] for tag in (282, 283, 296)] == [(4, 1), (8, 1), 1]
    assert_array_equal(files.read("b.tif"), files.read("a.tif"))


def test_more_channels_than_an_image_has_stay_pages(files, noise):
    stack = noise((2, 5, 4, 6))
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    files.check("a.tif", stack.reshape(10, 4, 6, 1))
    assert "5 channels read as pages" in files.note
    assert_array_equal(imagej_of(files.convert("a.tif", "b.tif"))[1], stack)


def test_projection_keeps_only_the_pixels_size(files, noise):
    stack = noise((3, 2, 4, 6))
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 1.5}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(4, 4), metadata=metadata)
    files.gpuctl("submit", "reduce", "--fn", "max", "--axis", 0, "a.tif", "-o", "b.tif")
    axes, samples, written = imagej_of("b.tif")
    assert_array_equal(samples, stack.max(0))
    assert (axes, written["unit"], "spacing" in written) == ("CYX", "um", False)


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX", "TCYX"])
def test_ome_channels_and_pixel_size(files, noise, axes):
    stack = noise((3, 2, 5, 6), "u2")
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite("a.ome.tif", stack, photometric="minisblack", metadata={"axes": axes, **sizes})
    files.check("a.ome.tif", np.moveaxis(stack, axes.index("C"), -1))
    assert imagej_of(files.convert("a.ome.tif", "b.tif"))[2]["unit"] == "micron"
    assert [tags_of("b.tif")[tag] for tag in (282, 283)] == [(4, 1), (2, 1)]
    assert "OME-XML dropped" in files.note


@pytest.mark.parametrize(
    ("dtype", "value", "text", "read_as"),
    [
        ("f4", -9999, "-9999", "f4"),
        ("f4", np.finfo("f4").min, "-3.40282e+38", "f4"),
        ("f8", 0.1, "0.1", "f8"),
        ("i2", -32768, "-32768", "f4"),
        ("i4", -9999, "-9999 ", "f8"),
    ],
)
def test_missing_samples_are_nan(files, dtype, value, text, read_as):
    heights = np.array([[10, value], [20, 30]], dtype)
    files.check(write_geotiff("a.tif", heights, text), np.array([[10, np.nan], [20, 30]], read_as))
    assert "1 sample of the no-data value" in files.note
    assert tags_of(files.convert("a.tif", "b.tif"))[NO_DATA] == "nan"


@pytest.mark.parametrize(("dtype", "text", "note"), [("u1", "0", "counted like any other"), ("i2", "-1", "")])
def test_integers_that_stay_so(files, dtype, text, note):
    samples = np.array([[0, 7]], dtype)
    files.check(write_geotiff("a.tif", samples, text), samples)
    assert note in files.note if note else files.note == ""
    assert tags_of(files.convert("a.tif", "b.tif"))[NO_DATA] == text


@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "bigtiff": True}])
def test_georeferencing_lasts_as_long_as_the_geometry(files, noise, options):
    write_geotiff("a.tif", noise((4, 6)) | 1, "0", **options)
    written = tags_of(files.convert("a.tif", "b.tif"))
    assert {tag: written[tag] for tag in PLACE} == {tag: value for tag, (_, value) in PLACE.items()}
    assert files.note == ""
    files.convert("a.tif", "b.png")
    assert "georeferencing and no-data value dropped" in files.note

    write_geotiff("a.tif", noise((4, 6, 3)) | 1, "0")
    said = files.gpuctl("submit", "reduce", "--fn", "max", "--axis", 0, "a.tif", "-o", "c.tif").stderr
    assert "georeferencing dropped, as the picture's geometry has changed" in said
    assert not PLACE.keys() & tags_of("c.tif").keys()


@pytest.mark.parametrize(
    ("step", "is_kept"),
    [
        (["slice", "--index", "..., ::-1"], True),
        (["slice", "--index", "..., 0"], True),
        (["slice", "--index", "::-1"], False),
        (["slice", "--index", "..., ::-1, :"], False),
        (["slice", "--index", "..., 0", "--then", "transpose"], False),
    ],
)
def test_georeferencing_of_a_picture_that_keeps_its_size(files, noise, step, is_kept):
    write_geotiff("a.tif", noise((5, 5, 3)) | 1, "0")
    said = files.gpuctl("submit", *step, "a.tif", "-o", "b.tif").stderr
    assert (PLACE.keys() <= tags_of("b.tif").keys()) == is_kept
    assert ("georeferencing dropped" in said) != is_kept


@pytest.mark.parametrize(("dtype", "space"), [("u1", "cielab"), ("u2", "cielab"), ("u1", "icclab")])
def test_lab(files, dtype, space):
    """The colours are sRGB's primaries, as CSS Color 4 gives them in CIELAB."""
    lab = np.array([[100, 0, 0], [50.2, 0, 0], [0, 0, 0], [54.29, 80.8, 69.89], [29.57, 68.3, -112.03]])
    expected = [[255] * 3, [119] * 3, [0] * 3, [255, 0, 0], [0, 0, 255]]
    top = np.iinfo(dtype).max
    stored = np.rint(
        lab * [top / 100, top // 255, top // 255] if dtype == "u1" else lab * [top / 100, 256, 256]
    )
    stored[:, 1:] += 128 * (space == "icclab")
    tifffile.imwrite(
        "a.tif", stored.astype(int).astype(dtype)[None], photometric=space, planarconfig="contig"
    )
    colours = files.read("a.tif")
    assert colours.dtype == dtype
    assert_allclose(colours[0] * (255 / top), expected, atol=3)
    assert_allclose(colours[0, :3] * (255 / top), expected[:3], atol=0.6)
    assert "CIELAB" in files.note


@pytest.mark.parametrize(
    ("space", "extras"), [("rgb", (0,)), ("rgb", (2,)), ("minisblack", (0,)), ("minisblack", (0, 0, 0))]
)
def test_bands_stay_what_they_are(files, noise, space, extras):
    samples = noise((4, 6, len(extras) + (3 if space == "rgb" else 1)))
    tifffile.imwrite("a.tif", samples, photometric=space, extrasamples=extras, planarconfig="contig")
    before, after = tags_of("a.tif"), tags_of(files.convert("a.tif", "b.tif"))
    assert (after[262], after[338]) == (before[262], extras)
    assert files.note == ""
    assert_array_equal(read_picture(files.convert("a.tif", "b.png")), samples)
    assert ("band stored as alpha" in files.note) == (extras[-1] == 0)
    files.convert("a.tif", "b.jpg")
    assert ("band dropped" if extras[-1] == 0 else "transparency dropped") in files.note


def test_dng(files, noise):
    version = [(50706, "B", 4, b"\1\4\0\0")]
    with tifffile.TiffWriter("a.dng") as file:
        file.write(photo(16, 8), subfiletype=1, subifds=1, extratags=version)
        file.write(noise((32, 64), "u2"), photometric="cfa")
    files.check("a.dng", photo(16, 8))
    assert "only the DNG's preview read" in files.note
    tifffile.imwrite("b.dng", noise((32, 64), "u2"), photometric="cfa", extratags=version)
    assert "a DNG raw photo" in files.error("b.dng")
