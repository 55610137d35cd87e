"""resize through the daemon, against Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.wire import WireError, result_array, source, type_of

FILTERS = ["bicubic", "bilinear", "lanczos", "box", "nearest"]
MODES = {"plain": ["L", "La", "RGB", "RGBa"], "weighted": ["L", "LA", "RGB", "RGBA"]}


def pillow_11(pixels, size, name, box=None, alpha="plain"):
    """Later versions may take the vertical pass first, so each pass is asked for alone."""
    height, width, channels = pixels.shape
    image = Image.frombytes(MODES[alpha][channels - 1], (width, height), pixels.tobytes())
    left, top, right, bottom = box = box or (0, 0, width, height)
    resample = Image.Resampling[name.upper()]
    if name == "nearest" or (size == image.size and box == (0, 0, *size)):
        result = image.resize(size, resample, box)
    else:
        result = image.convert(MODES["plain"][channels - 1])
        result = result.resize((size[0], height), resample, (left, 0, right, height))
        result = result.resize(size, resample, (0, top, size[0], bottom)).convert(image.mode)
    if int(Image.__version__.split(".")[0]) <= 11:
        assert result.tobytes() == image.resize(size, resample, box).tobytes()
    return np.frombuffer(result.tobytes(), np.uint8).reshape(size[1], size[0], channels)


def resizing(size, **parameters):
    return [{"op": "resize", "width": size[0], "height": size[1], **parameters}]


def random_size(random):
    return tuple(int(side) for side in np.exp(random.uniform(0, 6, 2)))


def random_pixels(random, channels):
    return random.integers(0, 256, (*random_size(random), channels), np.uint8)


def random_box(random, pixels):
    parts = random.choice([1, 7])
    (top, bottom), (left, right) = (
        np.sort(random.choice(side * parts + 1, 2, replace=False)) / parts for side in pixels.shape[:2]
    )
    return float(left), float(top), float(right), float(bottom)


@pytest.mark.parametrize("name", FILTERS)
def test_u8_is_pillows(client, name):
    """The jobs are sent together, so that images of different sizes may share launches."""
    random, cases = np.random.default_rng(FILTERS.index(name)), []
    for case in range(96):
        pixels, size = random_pixels(random, 1 + case % 4), random_size(random)
        box = random_box(random, pixels) if case % 3 else None
        alpha = "weighted" if case // 4 % 2 else "plain"
        if case // 8 == 0:
            size = pixels.shape[1::-1]
        steps = resizing(size, filter=name, box=box, alpha=alpha)
        request = client.send("submit", {"in": [source(pixels)], "steps": steps})
        cases.append((request, pillow_11(pixels, size, name, box, alpha), f"{pixels.shape} {steps}"))
        if len(cases) == 8:
            while cases:
                request, wanted, text = cases.pop()
                np.testing.assert_array_equal(result_array(client.wait(request)), wanted, text)


def test_every_colour_under_every_alpha(client):
    pixels = np.stack(np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2), -1)
    result = client.run(resizing((512, 256), filter="box", alpha="weighted"), pixels)
    np.testing.assert_array_equal(result, pillow_11(pixels, (512, 256), "box", alpha="weighted"))


def test_cover_takes_the_box_of_imageops_fit(client):
    class Recorder:
        def resize(self, size, method, box):
            return box

    random, recorder = np.random.default_rng(5), Recorder()
    for _ in range(60):
        pixels, size = random_pixels(random, 3), random_size(random)
        recorder.size = pixels.shape[1::-1]
        wanted = pillow_11(pixels, size, "bicubic", ImageOps.fit(recorder, size))
        np.testing.assert_array_equal(client.run(resizing(size, fit="cover"), pixels), wanted)


@pytest.mark.parametrize("name", FILTERS)
def test_f32_is_near_pillows(client, name):
    random = np.random.default_rng(6)
    for _ in range(12):
        pixels, size = random.random(random_size(random), np.float32), random_size(random)
        box = random_box(random, pixels)
        wanted = Image.fromarray(pixels).resize(size, Image.Resampling[name.upper()], box)
        result = client.run(resizing(size, filter=name, box=box), pixels)
        np.testing.assert_allclose(result, np.asarray(wanted), rtol=0, atol=1e-5)


def test_a_result_written_over_its_input(client):
    pixels = np.random.default_rng(7).integers(0, 256, (600, 900, 3), np.uint8)
    region, memory = client.attach_memory(pixels.nbytes)
    memory[:] = pixels.ravel()
    client.submit(
        resizing((600, 900)), {**type_of(pixels), "region": region}, out={"to": "region", "region": region}
    )
    np.testing.assert_array_equal(memory, pillow_11(pixels, (600, 900), "bicubic").ravel())


def test_an_empty_batch(client):
    assert client.run(resizing((5, 7)), np.zeros((0, 3, 3, 3), np.uint8)).shape == (0, 7, 5, 3)


def test_a_huge_image_between_the_passes_is_refused(client):
    with pytest.raises(WireError, match="too_large"):
        client.run(resizing((1 << 20, 1)), np.zeros((1 << 20, 1), np.uint8))
