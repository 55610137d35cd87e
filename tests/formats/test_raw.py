"""Raw files: the options, and recognition without them."""

import math
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.pictures import photo

# The dtype in the file, and each channel's place in it.
FORMATS = {
    "gray8": ("u1", None),
    "gray16le": ("<u2", None),
    "gray16be": (">u2", None),
    "grayf32le": ("<f4", None),
    "rgb24": ("u1", [0, 1, 2]),
    "bgr24": ("u1", [2, 1, 0]),
    "rgba": ("u1", [0, 1, 2, 3]),
    "bgra": ("u1", [2, 1, 0, 3]),
    "rgb48le": ("<u2", [0, 1, 2]),
}
ASSUMED = {"gray8": 1, "gray16le": 2, "rgb24": 3, "rgba": 4, "rgb48le": 6}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(files, noise, name):
    dtype, order = FORMATS[name]
    pixels = noise((4, 6, len(order)) if order else (4, 6), dtype.lstrip("<>"))
    content = (pixels[..., order] if order else pixels).astype(dtype).tobytes()
    flags = ["--size", "6x4", "--format", name]
    files.check(files.make("a.raw", content), pixels, *flags)
    assert files.note == ""
    assert files.convert("a.raw", "b.raw", *flags).read_bytes() == content
    files.check(files.make("three.raw", 3 * content), np.stack([np.atleast_3d(pixels)] * 3), *flags)
    if name in ASSUMED:
        files.check("a.raw", pixels, "--size", "6x4")
        files.check(files.make("cam2x_1x5_6X4.RAW", content), pixels)
        assert f"6x4 {name}" in files.note


@pytest.mark.parametrize("last_padding", [0, 5])
def test_offset_and_stride(files, noise, last_padding):
    rows = noise((4, 23))
    files.make("a.raw", b"header!" + rows.tobytes()[: rows.size - 5 + last_padding])
    files.check("a.raw", rows[:, :18].reshape(4, 6, 3), "--size", "6x4", "--offset", 7, "--stride", 23)


def test_flat_array(files, noise):
    values = noise(12, "f8")
    files.check(files.make("a.dat", b"abc" + values.tobytes()), values, "--format", "f64", "--offset", 3)
    files.check("a.dat", values.reshape(3, 4), "--format", "f64", "--offset", 3, "--size", "4x3")
    files.check(files.make("empty.raw", b""), values[:0], "--format", "f64")


@pytest.mark.parametrize("start", [b"P5 1", b"\xff\xd8\xff\1", b"II*\0", b"\x1f\x8b\x08\0", b"1,2\n"])
def test_samples_that_start_like_another_format(files, start):
    pixels = np.frombuffer(start + b"7" * 20, "u1").reshape(4, 6)
    files.check(files.make("a.raw", pixels.tobytes()), pixels, "--size", "6x4")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--size 7x7", "not one 7x7 frame"),
        ("--size 7x7 --format rgb24", "147 bytes each"),
        ("--size 10x10 --format rgb24 --stride 20", "takes 30"),
        ("--format f64", "whole number of f64"),
        ("--format u8 --offset 101", "only 100 bytes"),
        ("--stride 10", "needs --size"),
    ],
)
def test_options_that_do_not_fit(files, flags, cause):
    assert cause in files.error(files.make("a.raw", bytes(100)), *flags.split(), status=2)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("ramp_6x4_float32.raw", "f4", (4, 6)),
        ("6x4.f32", "f4", (4, 6)),
        ("CT-INT16-6x4.raw", "i2", (4, 6)),
        ("a_6x4_float32.raw", "f4", (4, 6, 3)),
        ("a_6x4_uint8.raw", "u1", (4, 6, 3)),
        ("volume_6x4x5_uint16.raw", "u2", (5, 4, 6, 1)),
        ("clip_gray8_6x4.raw", "u1", (3, 4, 6, 1)),
        ("a_6x4_gray16be.raw", ">u2", (4, 6)),
        ("a_6x4_rgb24.greyscale.raw", "u1", (4, 6)),
        ("iso100_f16_6x4.raw", "u2", (4, 6)),
        ("luma_of_yuv_6x4.raw", "u1", (4, 6)),
        ("from_yuv_6x4_rgb24.raw", "u1", (4, 6, 3)),
    ],
)
def test_pixel_format_in_the_name(files, noise, name, dtype, shape):
    pixels = noise(shape, dtype.lstrip(">"))
    files.check(files.make(name, pixels.astype(dtype).tobytes()), pixels)
    assert "going by its name" in files.note


def test_format_flag_overrides_the_name(files, noise):
    pixels = noise((4, 6, 3))
    files.check(files.make("bgr_6x4.raw", pixels.tobytes()), pixels[..., ::-1])
    files.check("bgr_6x4.raw", pixels, "--format", "rgb24")
    files.check(files.make("yuv444p_6x4.raw", pixels.tobytes()), pixels, "--format", "rgb24")


@pytest.mark.parametrize(
    ("name", "size", "status", "cause"),
    [
        (
            "a_6x4_yuv420p.raw",
            36,
            1,
            "YUV is not read; convert it with ffmpeg -f rawvideo -pixel_format yuv420p",
        ),
        ("a_6x4_nv12.yuv", 72, 1, "-pixel_format nv12 -video_size 6x4"),
        ("a_6x4_uyvy422.raw", 48, 1, "YUV is not read"),
        ("a.yuv", 36, 1, "YUV is not read"),
        ("a_6x4_rgb565.raw", 48, 1, "packing of RGB is not read"),
        ("a_6x4.raw", 36, 2, "YUV 4:2:0, which is not read"),
    ],
)
def test_pixel_formats_that_are_not_read(files, name, size, status, cause):
    assert cause in files.error(files.make(name, bytes(size)), status=status)


def frame(image, name):
    """A Pillow image's bytes in a raw format; 16-bit samples use 12 bits."""
    pixels = np.asarray(image.convert("L" if "gray" in name else "RGBA" if name == "rgba" else "RGB"))
    if name.endswith("le"):
        pixels = pixels.astype("<u2") * 16 + np.random.default_rng(0).integers(0, 16, pixels.shape, "u2")
    return pixels


@pytest.mark.parametrize("name", ASSUMED)
@pytest.mark.parametrize("size", [(640, 480), (480, 640), (320, 320)])
def test_recognition(files, size, name):
    pixels = frame(Image.fromarray(photo(*size)), name)
    files.check(files.make("a.raw", pixels.tobytes()), pixels)
    assert f"{size[0]}x{size[1]} {name}" in files.note
    assert "--size" in files.note


@pytest.mark.parametrize(("size", "dtype"), [((600, 512), "u1"), ((640, 480), ">u2"), ((640, 480), "<f4")])
def test_refusal_starts_with_a_command_that_works(files, size, dtype):
    """Each of these is as long as a 640x480 frame of a format that would be assumed."""
    pixels = (photo(*size)[..., 1] * (1 if dtype == "u1" else 3.7)).astype(dtype)
    refusal = files.gpuctl(*files.UNCHANGED, files.make("a.raw", pixels.tobytes()), "-o", "b.npy", status=2)
    command = next(line for line in refusal.stderr.splitlines()[1:] if "--size" in line)
    files.gpuctl(*shlex.split(command)[1:])
    np.testing.assert_array_equal(np.load("b.npy"), pixels)


@pytest.mark.parametrize("blank", [False, True])
def test_what_is_no_picture_is_refused(files, noise, blank):
    files.make("a.raw", (noise((480, 640)) * (not blank)).tobytes())
    assert "--size 640x480 --format gray8" in files.gpuctl(*files.UNCHANGED, "a.raw", status=2).stderr


PHOTOS = [
    "jpeg/flower.png.im_q85_420_progr.jpg",
    "jpeg/flower.jpg",
    "jpeg/hopper.jpg",
    "jpeg/pil_sample_rgb.jpg",
    "tiff/tiff_tiled_raw.tif",
    "tiff/tiff_tiled_ycbcr_jpeg_2x2_sampling.tif",
]
COMMON = [(320, 240), (352, 288), (640, 360), (640, 480), (480, 640), (512, 512), (720, 576)]


def test_recognition_rate(files, data):
    """Half of the frames have a common size. The rest have the length of one, to tempt a wrong answer."""
    random = np.random.default_rng(5)
    images = [Image.open(data / name).convert("RGB").reduce(2 if "progr" in name else 1) for name in PHOTOS]
    Path("frames").mkdir()
    truth = []
    for index in range(240):
        name = list(ASSUMED)[index % 5]
        width, height = COMMON[random.integers(len(COMMON))]
        if index >= 120:
            pixels = width * height * math.lcm(random.choice([1, 3]), ASSUMED[name]) // ASSUMED[name]
            sides = [side for side in range(100, 2000) if pixels % side == 0 and 1 / 4 < pixels / side**2 < 4]
            width = int(random.choice(sides))
            height = int(pixels // width)
        frame(images[index % 6].resize((width, height), Image.BILINEAR), name).tofile(f"frames/{index}.raw")
        truth.append(f"{width}x{height} {name}")

    said = files.gpuctl("submit", "reduce", "--fn", "max", "frames", status=1).stderr
    read_as = {int(index): layout for index, layout in re.findall(r"(\d+)\.raw: read as (\w+ \w+)", said)}
    right = sum(read_as.get(index) == truth[index] for index in range(120))
    wrong = sum(layout != truth[index] for index, layout in read_as.items())
    print(f"right on {right} of 120 frames of common sizes; wrong on {wrong} of all {len(truth)}")
    assert right >= 0.85 * 120
    assert wrong < 0.01 * len(truth)
