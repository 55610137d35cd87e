"""Reading images that other programs wrote."""

import bz2
import io
import lzma
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.pictures import photo, read_picture, write_picture

tifffile = pytest.importorskip("tifffile")

ORIENTATION = 0x0112
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "tif"])
def test_orientation(files, extension):
    write_picture(f"plain.{extension}", photo(70, 67))
    plain, exif = Image.fromarray(read_picture(f"plain.{extension}")), Image.Exif()
    names = [f"{orientation}.{extension}" for orientation in range(1, 9)]
    for orientation, name in enumerate(names, 1):
        exif[ORIENTATION] = orientation
        write_picture(name, photo(70, 67), exif=exif)
    for orientation, actual in enumerate(files.read_all(names), 1):
        plain.getexif()[ORIENTATION] = orientation
        np.testing.assert_array_equal(actual, ImageOps.exif_transpose(plain), f"orientation {orientation}")


@pytest.mark.parametrize("name", ["A.PNG", "a.jpg", "a.raw", "a.csv", "a"])
def test_content_comes_before_the_name(files, noise, name):
    files.check(name, write_picture(name, noise((5, 7, 3)), format="PNG"))


@pytest.mark.parametrize(("kind", "named"), [("TGA", "a TGA image"), ("ICO", "an ICO"), ("PDF", "a PDF")])
def test_other_images_are_refused_by_name(files, kind, named):
    write_picture("a.png", photo(16, 16), format=kind)
    assert named in files.error("a.png")


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("old.tga", b"\0\0\3" + bytes(40), "a TGA"),
        ("a", b"8BPS\0\1" + bytes(40), "PSD"),
        ("a", b"SIMPLE  =                    T".ljust(2880), "FITS"),
        ("a", b"PAR1\x15\4" + bytes(40) + b"PAR1", "Parquet"),
        ("a", bytes(128) + b"DICM\2\0\0\0UL", "DICOM"),
        ("bare.dcm", b"\x08\0\5\0" + bytes(40), "DICOM"),
        ("a", bz2.compress(b"1 2"), "bzcat"),
        ("a", lzma.compress(b"1 2"), "xzcat"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(files, name, content, named):
    assert named in files.error(files.make(name, content))


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        ("--size 4x4", "--size ignored, as the file is not raw (resize"),
        ("--format rgb24", "--format ignored"),
        ("--column 2", "--column ignored"),
        ("--no-header", "--no-header ignored"),
        ("--array a", "--array ignored"),
        ("--palette indices", "--palette ignored"),
    ],
)
def test_flags_that_do_not_apply_are_noted(files, flags, note):
    write_picture("a.jpg", photo(16, 8))
    files.check("a.jpg", read_picture("a.jpg"), *flags.split())
    assert note in files.note


def test_a_flag_may_be_meant_for_the_other_array(files):
    np.save("a.npy", np.arange(2))
    files.make("b.csv", "p,q\n1,2\n3,4\n")
    done = files.gpuctl("submit", "reduce", "-e", "x*y", "a.npy", "--with", "b.csv", "--column", "q")
    assert (done.stdout, done.stderr) == ("4\n", "")


@pytest.mark.parametrize("name", ["a.png", "8bits.png", "a.tif", "a.gif", "a.bmp"])
def test_palette_gives_colours_or_indices(files, noise, name):
    indices, colours = noise((7, 9)) % 4, noise((256 if "8" in name else 4, 3))
    image = Image.frombytes("P", (9, 7), indices.tobytes())
    image.putpalette(colours.tobytes())
    image.save(name)
    files.check(name, colours[indices])
    files.check(name, indices, "--palette", "indices")
    assert files.note == ""
    np.testing.assert_array_equal(read_picture(files.convert(name, "b.png", "--palette", "indices")), indices)
    assert "palette dropped" in files.note


@pytest.mark.parametrize(
    "layout", [{}, {"tile": (16, 32)}, {"byteorder": ">", "compression": "zlib", "bigtiff": True}]
)
def test_tiff_dtypes(files, noise, layout):
    pictures = {f"{dtype}.tif": noise((21, 37, 3), dtype) for dtype in DTYPES}
    for name, pixels in pictures.items():
        tifffile.imwrite(name, pixels, photometric="rgb", **layout)
    for actual, pixels in zip(files.read_all(pictures), pictures.values(), strict=True):
        np.testing.assert_array_equal(actual, pixels, strict=True)


def test_tiff_planes_halves_and_bands(files, noise):
    planes = noise((6, 21, 37), "f2")
    tifffile.imwrite("a.tif", planes, photometric="minisblack", planarconfig="separate", rowsperstrip=4)
    files.check("a.tif", np.moveaxis(planes, 0, -1).astype("f4"))


@pytest.mark.parametrize(("bits", "scale"), [(2, 85), (4, 17), (6, 1), (10, 1), (14, 1)])
def test_tiff_packed_bits(files, noise, bits, scale):
    pytest.importorskip("imagecodecs")
    pixels = (noise((9, 11), "u2") >> (16 - bits)).astype("u1" if bits <= 8 else "u2")
    tifffile.imwrite("a.tif", pixels, bitspersample=bits)
    files.check("a.tif", pixels * scale)


def test_tiff_with_zero_as_white(files, noise):
    pixels = noise((9, 11), "u2")
    tifffile.imwrite("a.tif", pixels, photometric="miniswhite")
    files.check("a.tif", ~pixels)


@pytest.mark.parametrize(("mode", "tolerance"), [("P", 0), ("CMYK", 1), ("YCbCr", 2)])
def test_tiff_colour_spaces(files, mode, tolerance):
    image = Image.fromarray(photo(40, 30)).convert(mode)
    image.save("a.tif")
    assert np.abs(files.read("a.tif").astype(int) - np.asarray(image.convert("RGB"))).max() <= tolerance


def test_tiff_pages_are_a_batch_without_their_thumbnails(files, noise):
    pages = noise((3, 8, 9))
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages:
            file.write(page)
            file.write(page[::2, ::2], subfiletype=1)
    files.check("a.tif", pages[..., None])
    assert files.note == ""


@pytest.mark.parametrize("name", ["a.webp", "a.png"])
def test_animation_gives_its_first_frame(files, noise, name):
    frames = noise((2, 8, 9, 3))
    write_picture(name, frames[0], save_all=True, append_images=[Image.fromarray(frames[1])], lossless=True)
    np.testing.assert_array_equal(files.read(name)[..., :3], frames[0])
    assert "first frame" in files.note


def test_jpeg_with_padding_between_segments(files):
    write_picture("plain.jpg", photo(40, 30))
    with open("plain.jpg", "rb") as file:
        padded = file.read().replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)
    files.check(files.make("a.jpg", padded), read_picture("plain.jpg"))
    assert "truncated" in files.error(files.make("cut.jpg", padded[:-40]))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_that_lacks_only_its_end_marker(files, options):
    write_picture("whole.jpg", photo(48, 32), **options)
    content = Path("whole.jpg").read_bytes()
    for cut in (1, 2):
        files.check(files.make("a.jpg", content[:-cut]), read_picture("whole.jpg"))
        assert "end marker" in files.note
    # Cut inside the last scan, or just before a marker that starts a scan or a row.
    ends = [len(content) - 4, *(content.rfind(marker) for marker in (b"\xff\xda", b"\xff\xc4", b"\xff\xd0"))]
    for end in ends:
        assert end < 0 or "truncated" in files.error(files.make("a.jpg", content[:end]))


@pytest.mark.parametrize(
    ("content", "expected", "dtype"),
    [
        (b"P1 # bits\n3 1 010", [[255, 0, 255]], "u1"),
        (b"P4\n3 2\n\x40\xbf", [[255, 0, 255], [0, 255, 0]], "u1"),
        (b"P2\r\n2#width\r\n1\r\n300\r\n7 # first\r\n300", [[7, 300]], "u2"),
        (b"P5 2 1 15\n\x0a\x0d", [[10, 13]], "u1"),
        (b"P5\r\n2 1\r\n255\r\n\x01\x02", [[1, 2]], "u1"),
        (b"P6\n1 1\n1023\n\x03\xff\0\1\1\0", [[[1023, 1, 256]]], "u2"),
        (b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 1\nMAXVAL 1\nTUPLTYPE BLACKANDWHITE\nENDHDR\n\0\1", [[0, 255]], "u1"),
        (b"Pf\n1 2\n1.0\n" + struct.pack(">2f", 1.5, -2), [[-2], [1.5]], "f4"),
    ],
)
def test_pnm(files, content, expected, dtype):
    files.check(files.make("a.pnm", content), np.array(expected, dtype))
    assert files.note == ""


@pytest.mark.parametrize("order", "CF")
def test_npy(files, noise, order):
    read_as = {dtype: dtype for dtype in DTYPES} | {">u2": "u2", ">i8": "i8", ">f4": "f4"}
    read_as |= {"f2": "f4", ">f2": "f4", "bool": "u1"}
    names = [f"{index}.npy" for index in range(len(read_as))]
    for name, (stored, dtype) in zip(names, read_as.items(), strict=True):
        np.save(name, np.asarray(noise((3, 2, 4, 67), dtype), stored, order))
    for name, actual, dtype in zip(names, files.read_all(names), read_as.values(), strict=True):
        np.testing.assert_array_equal(actual, np.load(name).astype(dtype), strict=True)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 8])
def test_npy_versions_and_shapes(files, shape, version):
    array, file = np.full(shape, 2.5), io.BytesIO()
    np.lib.format.write_array(file, array, (version, 0))
    files.check(files.make("a.npy", file.getvalue()), array)


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (np.zeros(2, "c8"), "complex"),
        (np.array(["a"]), "strings"),
        (np.array([None]), "objects"),
        (np.zeros(2, "M8[s]"), "dates"),
        (np.zeros(2, "i4,f4"), "structured"),
        (np.zeros((1,) * 9), "more than 8 axes"),
    ],
)
def test_npy_that_cannot_be_read(files, array, named):
    np.save("a.npy", array)
    assert named in files.error("a.npy")
