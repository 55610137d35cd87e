"""GIF and BMP, against Pillow and against files spelled out here."""

import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.pictures import photo

COLOURS = np.uint8([[0, 0, 9], [10, 20, 30], [40, 50, 60], [70, 80, 90]])
PALETTE = np.pad(COLOURS[:, ::-1], [(0, 0), (0, 1)]).tobytes()


@pytest.mark.parametrize(
    ("name", "mode", "read_as", "options"),
    [
        ("a.gif", "P", "RGB", {"interlace": True}),
        ("a.gif", "P", "RGB", {"interlace": False}),
        ("a.gif", "P", "RGBA", {"transparency": 3}),
        ("a.gif", "L", "L", {}),
        ("a.bmp", "1", "L", {}),
        ("a.bmp", "L", "L", {}),
        ("a.bmp", "P", "RGB", {}),
        ("a.bmp", "RGB", "RGB", {}),
        ("a.bmp", "RGBA", "RGB", {}),
    ],
)
def test_as_pillow_reads_them(files, name, mode, read_as, options):
    Image.fromarray(photo(37, 21)).convert(mode, palette=Image.ADAPTIVE).save(name, **options)
    with Image.open(name) as image:
        files.check(name, np.asarray(image.convert(read_as)))
    assert files.note == ""


def test_gif_gives_its_first_frame_in_its_place(files):
    first, second = (Image.new("RGB", (3, 2), tuple(colour)) for colour in COLOURS[1:3])
    first.save("a.gif", save_all=True, append_images=[second])
    content = Path("a.gif").read_bytes().replace(b",\0\0\0\0\3\0\2\0", b",\1\0\2\0\3\0\2\0", 1)
    picture = files.read(files.make("a.gif", content))
    assert picture.shape == (4, 4, 3)
    assert (picture[2:, 1:] == COLOURS[1]).all()
    assert "first frame" in files.note


def bmp(width, height, bits, compression, tables, rows, header_size=40):
    header = struct.pack("<IiiHHI12xI4x", header_size, width, height, 1, bits, compression, 4 * (bits <= 8))
    if header_size == 12:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits)
    start = (header + tables).ljust(header_size, b"\0")
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(start)) + start + rows


def masks(*values):
    return struct.pack(f"<{len(values)}I", *values)


CASES = {
    "top down": (bmp(3, -2, 4, 0, PALETTE, b"\x12\x30\0\0\x01\x20"), COLOURS[[[1, 2, 3], [0, 1, 2]], :]),
    "OS/2": (bmp(2, 1, 1, 0, COLOURS[:2, ::-1].tobytes(), b"\x80\0\0\0", 12), COLOURS[[[1, 0]], :]),
    "runs of 8": (
        bmp(5, 3, 8, 1, PALETTE, b"\2\1\0\3\2\3\2\0\0\0" + b"\0\2\1\1" + b"\2\3\0\1"),
        COLOURS[[[0, 3, 3, 0, 0], [0] * 5, [1, 1, 2, 3, 2]], :],
    ),
    "runs of 4": (bmp(6, 1, 4, 2, PALETTE, b"\3\x12\0\3\x32\x10\0\1"), COLOURS[[[1, 2, 1, 3, 2, 1]], :]),
    "555": (bmp(2, 1, 16, 0, b"", b"\0\x7c\x30\0"), [[[255, 0, 0], [0, 8, 132]]]),
    "565": (bmp(2, 1, 16, 3, masks(0xF800, 0x7E0, 0x1F), b"\xe0\7\x1f\0"), [[[0, 255, 0], [0, 0, 255]]]),
    "alpha": (
        bmp(1, 1, 32, 3, masks(0xFF, 0xFF00, 0xFF0000, 0xFF000000), b"\1\2\3\4", 124),
        [[[1, 2, 3, 4]]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bmp_kinds(files, name):
    content, expected = CASES[name]
    files.check(files.make("a.bmp", content), np.uint8(expected))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CASES["runs of 8"][0][:-9], "truncated"),
        (bmp(1, 1, 24, 4, b"", bytes(9)), "compression 4"),
        (bmp(1, 1, 8, 0, b"", bytes(4)), "palette is missing"),
        (bmp(1, 1, 32, 3, b"", bytes(4)), "masks are missing"),
        (bmp(2**31 - 1, -(2**31), 8, 1, PALETTE, b"\0\1"), "--max-pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bmp_that_cannot_be_read(files, content, cause):
    assert cause in files.error(files.make("a.bmp", content))


def test_bmp_with_alpha_that_it_does_not_declare(files):
    files.check(files.make("a.bmp", bmp(1, 1, 32, 0, b"", b"\1\2\3\4")), np.uint8([[[3, 2, 1]]]))
    assert "fourth byte ignored" in files.note


def test_bmp_is_still_raw_to_the_raw_flags(files):
    files.make("a.bmp", bmp(4, 1, 24, 0, b"", bytes(range(12))))
    files.check("a.bmp", np.arange(12, dtype="u1"), "--format", "u8", "--offset", 54)
