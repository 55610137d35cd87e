"""blur over the wire, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from support.wire import DTYPES

MODES = {
    "replicate": "nearest",
    "reflect": "reflect",
    "reflect101": "mirror",
    "wrap": "wrap",
    "zero": "constant",
}


def blur(client, array, **options):
    reply = client.submit([{"op": "blur", **options}], array)
    return np.frombuffer(reply["data"], array.dtype).reshape(reply["shape"])


def random_array(random, dtype, shape):
    if DTYPES[dtype].kind == "f":
        return random.uniform(-1, 1, shape).astype(DTYPES[dtype])
    limits = np.iinfo(DTYPES[dtype])
    return random.integers(limits.min, limits.max, shape, DTYPES[dtype], endpoint=True)


@pytest.mark.parametrize("dtype", ["u8", "u16", "i16", "f32", "f64"])
def test_any_axes_match_scipy(client, dtype):
    random = np.random.default_rng(list(dtype.encode()))
    for border, mode in [*MODES.items()] * 4:
        rank = random.integers(1, 6)
        array = random_array(random, dtype, random.integers(2, 3 + 20_000 ** (1 / rank), rank))
        axes = random.permutation(rank)[: random.integers(1, rank + 1)].tolist()
        sigmas = random.choice([0, 0.7, 2, 11], len(axes)).tolist()
        radii = random.integers(0, 9, len(axes)).tolist()
        exact = array.astype(float)
        gaussian = ndimage.gaussian_filter(exact, sigmas, mode=mode, axes=axes)
        box = ndimage.uniform_filter(exact, [2 * radius + 1 for radius in radii], mode=mode, axes=axes)

        is_float = array.dtype.kind == "f"
        result = blur(client, array, axis=axes, sigma=sigmas, border=border)
        np.testing.assert_allclose(result, gaussian, rtol=0, atol=1e-5 if is_float else 0.75)
        result = blur(client, array, axis=axes, radius=radii, border=border)
        np.testing.assert_allclose(result, box, rtol=0, atol=1e-5 if is_float else 0.5)


def test_a_sigma_of_0_in_a_list_leaves_its_axis_alone(client):
    array = random_array(np.random.default_rng(1), "f32", (20, 30))
    assert np.array_equal(blur(client, array, axis=[1], sigma=[0]), array)
    assert np.array_equal(
        blur(client, array, sigma=[0, 2], radius=5), blur(client, array, axis=-1, sigma=2, radius=5)
    )


@pytest.mark.parametrize("sigma", [2, 12])
def test_transparent_pixels_lend_no_colour(client, sigma):
    image = np.full((60, 200, 4), (0, 255, 0, 0), np.uint8)
    image[:, :50] = (200, 10, 30, 255)
    result, plain = (blur(client, image, sigma=sigma, alpha=alpha) for alpha in ("weighted", "plain"))
    assert np.abs(result[..., 3].astype(int) - plain[..., 3]).max() <= 1
    assert np.abs(result[result[..., 3] >= 16][:, :3] - np.array([200, 10, 30])).max() <= 1
    assert not result[:, 50 + 4 * sigma :].any()
