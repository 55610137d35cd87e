"""Damaged files give one line that names the file and the cause, exit status 1, and no output."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.pictures import photo

KINDS = {
    "a.png": {},
    "a.jpg": {},
    "progressive.jpg": {"progressive": True},
    "a.tif": {},
    "lzw.tif": {"compression": "tiff_lzw"},
    "a.webp": {},
    "a.gif": {},
    "a.bmp": {},
    "a.ppm": {},
    "a.npy": {},
}


def sample(name):
    file = io.BytesIO()
    if name.endswith("npy"):
        np.save(file, photo(96, 64))
    else:
        Image.fromarray(photo(96, 64)).save(
            file, Image.registered_extensions()[name[name.index(".") :]], **KINDS[name]
        )
    return file.getvalue()


def png_of(width, height, rows):
    def chunk(name, content):
        return (
            struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def jpeg_claiming(side):
    content = sample("a.jpg")
    at = content.index(b"\xff\xc0") + 5
    return content[:at] + struct.pack(">HH", side, side) + content[at + 4 :]


def tiff_claiming(width, height, more=()):
    strip = zlib.compress(bytes(16))
    tags = sorted(
        {256: width, 257: height, 258: 8, 259: 8, 262: 1, 273: 8, 279: len(strip), **dict(more)}.items()
    )
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags)
    return b"II*\0\x20\0\0\0" + strip.ljust(24, b"\0") + struct.pack("<H", len(tags)) + entries + bytes(4)


def npy_with(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.95])
@pytest.mark.parametrize("name", KINDS)
def test_truncated(files, name, kept):
    content = sample(name)
    assert "truncated" in files.error(files.make(name, content[: max(20, int(kept * len(content)))]))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "progressive.jpg", "lzw.tif"])
def test_overwritten(files, name):
    content = bytearray(sample(name))
    content[-600:-500] = b"\xff\xd3" * 50
    assert "corrupt" in files.error(files.make(name, content))


CASES = {
    "empty.png": (b"", "empty"),
    "page.jpg": (b"<html>Not found</html>\n", "not JPEG"),
    "noise.tif": (bytes(range(256)), "not TIFF"),
    "huge.png": (png_of(10**6, 10**6, bytes(9)), "--max-pixels"),
    "hollow.png": (png_of(16000, 16000, bytes(9)), "cannot hold 16000x16000"),
    "short.png": (png_of(4, 4, bytes(15)), "corrupt"),
    "surplus.png": (png_of(4, 4, bytes(10**6)), "more samples than its size takes"),
    "filter.png": (png_of(4, 1, b"\5abcd"), "corrupt"),
    "huge.jpg": (jpeg_claiming(65000), "--max-pixels"),
    "hollow.jpg": (jpeg_claiming(16000), "cannot hold 16000x16000"),
    "huge.tif": (tiff_claiming(10**6, 10**6), "--max-pixels"),
    "bands.tif": (tiff_claiming(10**4, 10**4, {277: 60000}), "--max-pixels"),
    "hollow.tif": (tiff_claiming(16000, 16000), "cannot hold"),
    "tiles.tif": (tiff_claiming(4, 4, {322: 2**15, 323: 2**15}), "tiles are 32768x32768"),
    "huge.pgm": (b"P5 1000000 1000000 255\n", "truncated"),
    "vast.ppm": (b"P6 4294967295 4294967295 65535\n", "too large"),
    "width.pgm": (b"P5 0 1 255\n", "the width is '0'"),
    "maxval.pgm": (b"P5 1 1 65536\n\0\0", "the maxval is '65536'"),
    "above.pgm": (b"P5 1 1 15\n\x10", "above the maxval"),
    "word.pgm": (b"P2 2 1 15\n1 \x1b[2J", "'\\x1b[2J'"),
    "key.pam": (b"P7\nWIDTH 1\nCOLOUR 2\n", "'COLOUR'"),
    "scale.pfm": (b"Pf 1 1 0\nabcd", "the scale is '0'"),
    "huge.npy": (npy_with("{'descr':'<f8','fortran_order':True,'shape':(1000000,1000000)}"), "truncated"),
    "vast.npy": (npy_with(f"{{'descr':'<f8','fortran_order':False,'shape':{(2**32, 2**32)}}}"), "too large"),
    "negative.npy": (npy_with("{'descr':'<f8','fortran_order':False,'shape':(-1,)}"), "corrupt"),
    "keyless.npy": (npy_with("{'descr':'<f8','fortran_order':False}"), "no 'shape'"),
}


@pytest.mark.parametrize("name", CASES)
def test_cause_is_named(files, name):
    content, cause = CASES[name]
    assert cause in files.error(files.make(name, content))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.gif", "a.bmp"])
def test_pixel_limit(files, name):
    files.make(name, sample(name))
    assert "6144 pixels, over the limit of 6143" in files.error(name, "--max-pixels", 6143)
    assert files.read(name, "--max-pixels", 6144).shape == (64, 96, 3)


def tiff_of(pages, shared):
    """`shared` lies at offset 8. A page maps tags to a long, or to a count of longs and their offset."""
    content = bytearray(b"II*\0" + struct.pack("<I", 8 + len(shared)) + shared)
    for number, tags in enumerate(pages, 1):
        content += struct.pack("<H", len(tags))
        for tag, value in sorted(tags.items()):
            content += struct.pack("<HHII", tag, 4, *(value if isinstance(value, tuple) else (1, value)))
        content += struct.pack("<I", 0 if number == len(pages) else len(content) + 4)
    return bytes(content)


def tiled_tiff(height, tile_width, tile_height, pages):
    """One pixel wide, with one tile's bytes standing for all."""
    tile, count = zlib.compress(bytes(tile_width * tile_height), 1), -(-height // tile_height)
    tables = struct.pack(f"<{2 * count}I", *[8 + 8 * count] * count, *[len(tile)] * count)
    places = {324: (count, 8), 325: (count, 8 + 4 * count)} if count > 1 else {324: 16, 325: len(tile)}
    page = {256: 1, 257: height, 258: 8, 259: 8, 262: 1, 322: tile_width, 323: tile_height, **places}
    return tiff_of([page] * pages, tables + tile)


def tiff_sharing_strips(rows, pages, marks=()):
    tables = struct.pack(f"<{2 * rows}I", *[8] * rows, *[1] * rows)
    page = {256: 1, 257: rows, 258: 8, 262: 1, 273: (rows, 8), 278: 1, 279: (rows, 8 + 4 * rows)}
    return tiff_of([page] + [page | dict(marks)] * pages, tables)


def tiff_sharing_padding(pages):
    """Each page's one sample comes after a megabyte of empty blocks."""
    strip = b"\x78\1" + b"\0\0\0\xff\xff" * 200_000 + zlib.compress(b"\0")[2:]
    return tiff_of([{256: 1, 257: 1, 258: 8, 259: 8, 262: 1, 273: 8, 279: len(strip)}] * pages, strip)


def jpeg_of_scans(count):
    file = io.BytesIO()
    Image.new("L", (4000, 4000)).save(file, "JPEG", progressive=True)
    content = file.getvalue()[:-2]
    return content + content[content.rindex(b"\xff\xda") :] * count + b"\xff\xd9"


COSTLY = {
    "wide tiles": (lambda: tiled_tiff(65536, 2**20, 16, 1), "tiles are 1048576x16"),
    "large tiles on tiny pages": (lambda: tiled_tiff(1, 4096, 4096, 100), "tiles are 4096x4096"),
    "one strip table": (lambda: tiff_sharing_strips(20000, 3000), "share long tables"),
    "one strip table in thumbnails": (
        lambda: tiff_sharing_strips(20000, 3000, {254: 1}),
        "share long tables",
    ),
    "one padded strip": (lambda: tiff_sharing_padding(1000), "same bytes"),
    "scans": (lambda: jpeg_of_scans(480), "so many scans"),
}


@pytest.mark.parametrize("name", COSTLY)
def test_work_beyond_the_pixels_is_counted(files, name):
    make, cause = COSTLY[name]
    line = files.error(files.make("costly", make()))
    assert cause in line
    assert "--max-pixels" in line


def test_ordinary_padding_is_not_counted(files):
    files.check(
        files.make("a.tif", tiled_tiff(1, 512, 512, 3)), np.zeros((3, 1, 1, 1), "u1"), "--max-pixels", 3
    )


def test_tiff_directories_that_loop(files):
    content = tiff_sharing_strips(2, 1)
    assert "corrupt" in files.error(files.make("a.tif", content[:-4] + content[4:8]))


def test_tiff_cut_in_what_follows_its_samples(files):
    """libtiff puts a directory's tables last, and does without those that it cannot read."""
    image = Image.fromarray(photo(40, 30)).convert("P")
    image.save("whole.tif", compression="tiff_lzw")
    assert "truncated in its colour map" in files.error(
        files.make("a.tif", Path("whole.tif").read_bytes()[:-700])
    )
    image.convert("L").save("whole.tif", compression="tiff_lzw", copyright="c" * 100)
    files.check(files.make("a.tif", Path("whole.tif").read_bytes()[:-50]), np.asarray(image.convert("L")))
    assert "beyond the file's end" in files.note
