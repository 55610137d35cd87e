"""Every public sample file, against a reader that is not ours."""

import re

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.daemon import DATA
from support.gpuctl import Gpuctl


def png_samples(path):
    reader = pytest.importorskip("png").Reader(bytes=path.read_bytes())
    width, height, rows, info = reader.read()
    samples = np.array([list(row) for row in rows]).reshape(height, width, -1)
    if reader.colormap:
        return np.array(info["palette"], np.uint8)[samples[..., 0]]
    top = 2 ** info["bitdepth"] - 1
    if "transparent" in info:
        samples = np.dstack([samples, top * (samples != info["transparent"]).any(axis=2)])
    samples = samples.astype(np.uint16) if top > 255 else (samples * (255 // top)).astype(np.uint8)
    return samples[..., 0] if samples.shape[2] == 1 else samples


def pillow_samples(path):
    with Image.open(path) as image:
        mode = {"1": "L", "P": "RGB", "CMYK": "RGB"}.get(image.mode, image.mode)
        return np.asarray(ImageOps.exif_transpose(image).convert(mode))


def tiff_samples(path):
    with pytest.importorskip("tifffile").TiffFile(path) as file:
        first, shapes = file.pages[0], {page.shape for page in file.pages}
        if first.bitspersample > 8:
            if first.compression == 5 or first.bitspersample % 8:
                pytest.importorskip("imagecodecs")
            samples = first.asarray()
            return np.moveaxis(samples, 0, -1) if first.planarconfig == 2 else samples
        if len(file.pages) == 1 or len(shapes) > 1:
            return pillow_samples(path)
    with Image.open(path) as image:
        pages = [image.seek(page) or np.asarray(image.convert("L")) for page in range(image.n_frames)]
    return np.stack(pages)[..., None]


def pnm_samples(path):
    """Pillow and OpenCV rescale to the dtype's top, so maxvals are read here."""
    content = path.read_bytes()
    if content[1:2] in b"14fF":
        return pillow_samples(path)
    if content[1:2] == b"7":
        head, raster = content.split(b"ENDHDR\n", 1)
        shape = [int(re.search(key + rb" (\d+)", head)[1]) for key in (b"HEIGHT", b"WIDTH", b"DEPTH")]
        return np.frombuffer(raster, np.uint8).reshape(shape)
    head = re.match(rb"P(.)" + rb"(?:\s|#.*)+(\d+)" * 3 + rb"\s", content)
    kind, width, height, maxval = map(int, head.groups())
    dtype, raster = np.dtype("u2" if maxval > 255 else "u1"), content[head.end() :]
    if kind <= 3:
        samples = np.array([int(word) for word in re.sub(rb"#.*", b"", raster).split()])
    else:
        samples = np.frombuffer(raster, dtype.newbyteorder(">"))
    return samples.astype(dtype).reshape((height, width, 3) if kind % 3 == 0 else (height, width))


def npy_samples(path):
    array = np.load(path)
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="))


READERS = {
    "pngsuite": png_samples,
    "jpeg": pillow_samples,
    "webp": pillow_samples,
    "tiff": tiff_samples,
    "pnm": pnm_samples,
    "npy": npy_samples,
    "series": lambda path: np.loadtxt(path, delimiter=",", skiprows=1, usecols=1),
}
NAMES = [
    f"{folder}/{path.name}"
    for folder in READERS
    for path in sorted((DATA / folder).glob("*"))
    if not path.name.startswith("LICENSE") and "c64" not in path.name
]


@pytest.fixture(scope="module")
def decoded(daemon, data, tmp_path_factory):
    """A folder of N.npy for each of NAMES, from one batch. Links give files that share a stem their own."""
    folder = tmp_path_factory.mktemp("public")
    (folder / "in").mkdir()
    for index, name in enumerate(NAMES):
        (folder / "in" / f"{index}{(data / name).suffix}").symlink_to((data / name).resolve())
    Gpuctl(daemon.env, folder)("submit", "map", "-e", "x", "in", "-o", "out/", "--to", "npy")
    return folder / "out"


@pytest.mark.parametrize("name", NAMES or ["none"])
def test_values(decoded, data, name):
    expected = READERS[name.split("/")[0]](data / name)
    actual = np.load(decoded / f"{NAMES.index(name)}.npy")
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "cmyk" in name or "jpeg_2x2" in name:  # readers may round the colour conversion differently
        assert np.abs(actual.astype(int) - expected).max() <= 1
    else:
        assert np.array_equal(actual, expected, equal_nan=actual.dtype.kind == "f")


def test_complex_numbers_are_refused_by_name(files, data):
    assert "complex numbers ('<c16')" in files.error(data / "npy/example_c64_little_endian_standard.npy")


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("jpeg/pil_sample_cmyk.jpg", "CMYK converted to RGB"),
        ("tiff/multipage.tiff", "only the first of 3 pages"),
    ],
)
def test_losses_are_noted(files, data, name, note):
    files.read(data / name)
    assert note in files.note
