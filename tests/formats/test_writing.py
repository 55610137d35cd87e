"""What gpuctl writes, as other programs read it, and what it says when a format holds too little."""

import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from support.pictures import photo, read_picture, write_picture

cv2 = pytest.importorskip("cv2")
tifffile = pytest.importorskip("tifffile")


def opencv_samples(path):
    samples = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def profile_for(space, size=70000):
    """The least that codecs take for an ICC profile; long enough for two JPEG segments."""
    header = bytearray(132)
    header[:24] = size.to_bytes(4, "big") + b"none\2\0\0\0mntr" + space + b"XYZ "
    header[36:40] = b"acsp"
    header[68:80] = bytes.fromhex("0000f6d6 00010000 0000d32d")
    return bytes(header) + np.random.default_rng(1).bytes(size - len(header))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(1, 1), (33, 21), (33, 21, 2), (2, 300, 3), (33, 21, 4)])
@pytest.mark.parametrize("extension", ["png", "pnm", "pam", "tif"])
def test_lossless_round_trip(files, noise, extension, shape, dtype):
    pixels = noise(shape, dtype)
    path = files.write(pixels, f"a.{extension}")
    assert files.note == ""
    if extension == "tif":
        assert_array_equal(tifffile.imread(path), pixels, strict=True)
    elif extension == "pam" or (extension == "pnm" and shape[2:] in [(2,), (4,)]):
        assert path.read_bytes().split(b"ENDHDR\n")[1] == pixels.astype(">" + dtype).tobytes()
    else:
        expected = pixels[..., [0, 0, 0, 1]] if shape[2:] == (2,) else pixels
        assert_array_equal(opencv_samples(path), expected, strict=True)
    files.check(path, pixels)


@pytest.mark.parametrize("kind", ["photo", "16 bits", "drawing", "rows", "columns"])
def test_png_is_near_libpng_in_size(files, noise, kind):
    smooth = cv2.GaussianBlur(photo(600, 400), (0, 0), 2)
    pixels = {
        "photo": smooth,
        "16 bits": smooth.astype("u2") * 200,
        "drawing": 255 * (noise((400, 600)) > 240).astype("u1"),
        "rows": np.cumsum(noise((400, 600)) // 64, axis=1, dtype="u1"),
        "columns": np.cumsum(noise((400, 600)) // 64, axis=0, dtype="u1"),
    }[kind]
    path = files.write(pixels, "a.png")
    assert_array_equal(opencv_samples(path), pixels)
    _, theirs = cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, 6])
    assert path.stat().st_size < (1.2 if kind == "photo" else 1.5) * theirs.size


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_tiff_holds_every_dtype_and_a_batch(files, noise, dtype):
    pages = noise((2, 5, 7, 3), dtype)
    assert_array_equal(tifffile.imread(files.write(pages, "a.tif")), pages, strict=True)


def test_compressed_tiff_stays_compressed(files):
    tifffile.imwrite("a.tif", photo(400, 300), compression="zlib")
    with tifffile.TiffFile(files.convert("a.tif", "b.tif")) as file:
        assert file.pages[0].compression == tifffile.COMPRESSION.ADOBE_DEFLATE
        assert_array_equal(file.asarray(), photo(400, 300))


def test_pfm_and_pbm(files, noise):
    floats, bits = noise((5, 7, 3), "f4"), 255 * (noise((5, 13)) & 1)
    assert_array_equal(opencv_samples(files.write(floats, "a.pfm")), floats)
    assert_array_equal(opencv_samples(files.write(bits, "a.pbm")), bits)
    assert files.note == ""
    assert_array_equal(opencv_samples(files.write(np.uint8([[127, 128]]), "a.pbm")), [[0, 255]])
    assert "black or white" in files.note


@pytest.mark.parametrize("extension", ["jpg", "webp"])
def test_quality(files, extension):
    pixels = photo(160, 120)
    paths = [files.write(pixels, f"{quality}.{extension}", "--quality", quality) for quality in (20, 95)]
    low, high = (np.abs(read_picture(path).astype(int) - pixels).mean() for path in paths)
    assert high < low < 10
    assert paths[0].stat().st_size < paths[1].stat().st_size


def test_lossless_webp_stays_lossless(files, noise):
    pixels = noise((9, 11, 4))
    assert_array_equal(
        read_picture(files.convert(files.write(pixels, "a.webp", "--quality", 100), "b.webp")), pixels
    )


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp", "ppm"])
def test_writing_to_a_pipe(files, extension):
    on_disk = files.write(photo(40, 30), f"a.{extension}").read_bytes()
    piped = files.gpuctl(*files.UNCHANGED, "source.npy", "-o", "-", "--to", extension, binary=True).stdout
    assert piped == on_disk
    assert read_picture(io.BytesIO(piped)).shape == (30, 40, 3)


@pytest.mark.parametrize("output", ["b.png", "b.jpg", "b.tif", "b.webp"])
@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif", "a.webp"])
def test_colour_profile_is_carried(files, source, output):
    write_picture(source, photo(16, 16), icc_profile=profile_for(b"RGB "))
    with Image.open(files.convert(source, output)) as image:
        assert image.info["icc_profile"] == profile_for(b"RGB ")


def test_colour_profile_goes_when_it_cannot_stay(files):
    write_picture("a.png", photo(16, 16), icc_profile=profile_for(b"RGB "))
    files.gpuctl("submit", "greyscale", "a.png", "-o", "b.png")
    with Image.open("b.png") as image:
        assert "icc_profile" not in image.info
    files.convert("a.png", "b.ppm")
    assert "colour profile dropped" in files.note


@pytest.mark.parametrize(
    ("array", "output", "expected", "note"),
    [
        (
            np.float32([[-3, 0.5, 1.5, 254.6, 300, np.nan]]),
            "a.png",
            [[0, 0, 2, 255, 255, 0]],
            "3 out of range",
        ),
        (np.int64([[0, 7, 255]]), "a.pgm", [[0, 7, 255]], "i64 samples stored as u8"),
        (np.float32([[0.25, 0.75]]), "a.png", [[0, 1]], "x*255"),
        (np.int16([[-1, 3000]]), "a.png", [[0, 3000]], "i16 samples stored as u16"),
        (np.uint16([[0, 257 * 7, 65535]]), "a.webp", [[[0] * 3, [7] * 3, [255] * 3]], "scaled to 8 bits"),
        (np.uint8([[[1, 2, 3, 4]]]), "a.ppm", [[[1, 2, 3]]], "transparency dropped"),
        (np.uint8([[[255, 0, 0]]]), "a.pgm", [[76]], "colour turned to grey"),
        (np.uint8([[[[1]]], [[[2]]]]), "a.png", [[1]], "first of 2 pages"),
    ],
)
def test_conversions(files, array, output, expected, note):
    quality = ["--quality", 100] if output == "a.webp" else []
    assert_array_equal(opencv_samples(files.write(array, output, *quality)), expected)
    assert note in files.note
    assert files.note.count("\n") == 1


def test_maxval(files):
    source = files.make("a.pgm", b"P5\n8 8\n1023\n" + b"\2\0" * 64)
    assert files.convert(source, "b.pgm").read_bytes() == Path(source).read_bytes()
    assert_array_equal(read_picture(files.convert(source, "b.jpg")), 128)
    assert "0 to 1023" in files.note
    assert_array_equal(opencv_samples(files.convert(source, "b.png")), 512)
    assert "was 1023" in files.note
    assert "maxval raised" in files.gpuctl("submit", "map", "-e", "3*x", source, "-o", "c.pgm").stderr
    assert Path("c.pgm").read_bytes() == b"P5\n8 8\n1536\n" + b"\6\0" * 64


def test_premultiplied_alpha(files):
    tifffile.imwrite("a.tif", np.uint8([[[10, 20, 30, 51]]]), photometric="rgb", extrasamples=["assocalpha"])
    assert_array_equal(read_picture(files.convert("a.tif", "b.png")), [[[50, 100, 150, 51]]])
    with tifffile.TiffFile(files.convert("a.tif", "b.tif")) as file:
        assert file.pages[0].extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
        assert_array_equal(file.asarray(), [[[10, 20, 30, 51]]])


@pytest.mark.parametrize(
    ("shape", "output", "cause"),
    [((9,), "a.png", "needs an image"), ((2, 2, 5), "a.tif", "[2,2,5]"), ((1, 16384), "a.webp", "16383")],
)
def test_results_that_a_format_cannot_take(files, shape, output, cause):
    np.save("a.npy", np.zeros(shape, "u1"))
    assert cause in files.error("a.npy", output=output, status=2)


ALL_HALVES = np.arange(65536, dtype="u2")


def test_f16_is_written_as_it_is(files):
    halves = ALL_HALVES.view("f2").reshape(256, 256)
    files.gpuctl("upload", "h", files.make("a.raw", halves.tobytes()), "--format", "f16", "--size", "256x256")
    for name, read in {
        "b.npy": np.load,
        "b.tif": tifffile.imread,
        "b.raw": lambda name: np.fromfile(name, "f2"),
    }.items():
        assert files.gpuctl("download", "h", "-o", name).stderr == ""
        assert (read(name).dtype, read(name).tobytes()) == ("f2", halves.tobytes())
    files.gpuctl("download", "h", "-o", "b.txt")
    files.gpuctl("free", "h")
    printed = Path("b.txt").read_text().split()
    assert_array_equal(np.float64(printed), np.float64([str(half) for half in halves.ravel()]))


def test_bf16_is_widened_where_it_must_be(files):
    wide = (ALL_HALVES.astype("u4") << 16).view("f4").reshape(256, 256)
    files.gpuctl(
        "upload", "h", files.make("a.raw", ALL_HALVES.tobytes()), "--format", "bf16", "--size", "256x256"
    )
    for name, read in {"b.npy": np.load, "b.tif": tifffile.imread}.items():
        assert "bf16 samples widened to f32" in files.gpuctl("download", "h", "-o", name).stderr
        assert (read(name).dtype, read(name).tobytes()) == ("f4", wide.tobytes())
    files.gpuctl("download", "h", "-o", "b.raw")
    assert Path("b.raw").read_bytes() == ALL_HALVES.tobytes()

    files.gpuctl("download", "h", "-o", "b.txt")
    files.gpuctl("free", "h")
    positive = slice(1, 0x7F7F)
    words, values = Path("b.txt").read_text().split()[positive], wide.ravel()[:0x7F80].astype("f8")
    low, high = (values[positive] + values[:-2]) / 2, (values[positive] + values[2:]) / 2
    for bits, word, value, least, most in zip(
        ALL_HALVES[positive], words, values[positive], low, high, strict=True
    ):
        assert least < float(word) < most or (bits % 2 == 0 and float(word) in (least, most))
        digits = len(word.split("e")[0].replace(".", "").strip("0"))
        assert digits == 1 or not least < float(f"{value:.{digits - 2}e}") < most


@pytest.mark.parametrize(("dtype", "written"), [("f16", "f2"), ("bf16", "f4")])
def test_large_result_of_halves(files, noise, dtype, written):
    """Large enough for the daemon to write a plain file itself."""
    values = noise(300_000)
    assert_array_equal(
        np.load(files.write(values, "a.npy", "--dtype", dtype)), values.astype(written), strict=True
    )
