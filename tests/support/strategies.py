"""Hypothesis settings and arrays for the Python client's tests."""

import os

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from support.wire import DTYPES

IMAGE_DTYPES = ["uint8", "uint16", "int16", "float32", "float64"]
BORDERS = ["inside", "replicate", "reflect", "reflect101", "wrap", "zero"]


def seeded(examples):
    """GPUJOB_TEST_EXAMPLES multiplies the number, for a longer search."""
    return settings(
        max_examples=examples * int(os.environ.get("GPUJOB_TEST_EXAMPLES", 1)),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def filled(shape, dtype, seed, kind):
    """Values of one kind: "ties" are few and small, "wide" span the dtype, and "holes" include NaN."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if kind == "ties":
        return random.integers(0, 4, shape).astype(dtype)
    if dtype.kind != "f":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = random.normal(0, 100, shape).astype(dtype)
    if kind == "holes":
        values[random.random(shape) < random.choice([0.1, 0.8])] = np.nan
    return values


def arrays_of(shapes, dtypes, kinds=("ties", "wide", "holes")):
    return st.builds(filled, shapes, st.sampled_from(dtypes), st.integers(0, 1 << 30), st.sampled_from(kinds))


def arrays(side):
    """Of every dtype, with one to three axes."""
    return arrays_of(st.lists(st.integers(1, side), min_size=1, max_size=3), list(DTYPES.values()))


def images(side):
    sizes, channels = st.integers(1, side), st.integers(1, 4)
    single, batch = st.tuples(sizes, sizes, channels), st.tuples(st.integers(1, 3), sizes, sizes, channels)
    return arrays_of(st.tuples(sizes, sizes) | single | batch, IMAGE_DTYPES, ["wide"])


def axes_of(array):
    return st.none() | st.integers(-array.ndim, array.ndim - 1)


def assert_same(actual, expected, tolerance=0):
    """Of one dtype and shape, and equal: exactly, or within `tolerance`."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def rounding_of(array, relative):
    """A tolerance for a float sum of the array's elements."""
    return relative * np.nansum(np.abs(array.astype(float)))
