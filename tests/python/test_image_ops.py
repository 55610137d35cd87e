"""The methods for images and windows hand each parameter over. The ops' own tests go deeper."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy import ndimage

import gpujob
from support.pictures import photo

RANDOM = np.random.default_rng(3)
VOLUME = RANDOM.normal(0, 1, (6, 9, 11))
PHOTO = Image.fromarray(photo(40, 30))
CLEAR = Image.fromarray(RANDOM.integers(0, 256, (30, 40, 4), np.uint8))


def test_resize(gpu):
    assert_array_equal(gpu.resize(PHOTO, width=20), PHOTO.resize((20, 15)), strict=True)
    assert_array_equal(gpu.resize(PHOTO, width=9, height=9, fit="cover"), ImageOps.fit(PHOTO, (9, 9)))
    box = (1.5, 2, 30, 20.25)
    actual = gpu.resize(CLEAR, width=7, height=11, filter="lanczos", box=box, alpha="weighted")
    assert_array_equal(actual, CLEAR.resize((7, 11), Image.LANCZOS, box))
    palette = PHOTO.quantize(16)
    assert_array_equal(gpu.resize(palette, height=15), palette.convert("RGB").resize((20, 15)))


def test_a_small_image_may_grow_past_what_a_reply_holds(gpu):
    large = gpu.resize(np.full((1, 1), 7, np.uint8), width=8200, height=8200, filter="nearest")
    assert large.shape == (8200, 8200) and (large == 7).all()


def test_window(gpu):
    actual = gpu.window(VOLUME, radius=(1, 2), axis=(0, -1), border="reflect")
    assert_array_equal(actual, ndimage.median_filter(VOLUME, (3, 1, 5), mode="reflect"))
    actual = gpu.window(VOLUME, fn="max", length=4, center=True, axis=1, dtype=np.float32)
    assert_array_equal(
        actual, ndimage.maximum_filter1d(VOLUME, 4, 1, mode="nearest").astype("f4"), strict=True
    )
    series = pd.Series(VOLUME.ravel()).mask(lambda values: values > 1)
    actual = gpu.window(series, fn="std", length=5, skip_nan=True, min_count=4, ddof=1)
    assert_allclose(actual, series.rolling(5, min_periods=4).std(), atol=1e-9)


@pytest.mark.parametrize("form", ["list", "array", "mask", "buffer"])
def test_convolve(gpu, form):
    weights = np.array([[1, 0, 1, 1], [0, 1, 0, 0]])
    makers = {"list": np.ndarray.tolist, "array": np.asfortranarray, "mask": np.bool_, "buffer": gpu.upload}
    kernel = makers[form](weights)
    assert_allclose(
        gpu.convolve(VOLUME[0], kernel), ndimage.convolve(VOLUME[0], weights, mode="nearest"), atol=1e-12
    )
    actual = gpu.convolve(VOLUME, kernel, correlate=True, axis=[0, 2], border="wrap", dtype=np.float32)
    assert actual.dtype == np.float32
    assert_allclose(actual, ndimage.correlate(VOLUME, weights[:, None], mode="wrap"), atol=1e-5)


@pytest.mark.parametrize("kernel", [[[1, 2], [3]], [[1j]], [["1"]], "sobel", [1, 2, 1], 2])
def test_a_bad_kernel_is_refused(gpu, kernel):
    with pytest.raises(gpujob.Error) as caught:
        gpu.convolve(VOLUME[0], kernel)
    assert caught.value.kind == 1


def test_blur_along_axes_and_by_alpha(gpu):
    actual = gpu.blur(VOLUME, sigma=(0.5, 0, 1), axis=(0, 1, 2), border="replicate")
    assert_allclose(actual, ndimage.gaussian_filter(VOLUME, (0.5, 0, 1), mode="nearest"), atol=1e-9)
    red_beside_clear_green = np.uint8([[[255, 0, 0, 255], [0, 255, 0, 0]]])
    assert gpu.blur(red_beside_clear_green, alpha="weighted")[0, :, :3].tolist() == [[255, 0, 0]] * 2
