"""Expressions through the daemon, against NumPy."""

import numpy as np
import pytest

from support.wire import WireError, result_array, source

rng = np.random.default_rng(3)


def test_x_is_the_last_result_and_src_the_first_input(client):
    a, b = rng.integers(0, 256, (2, 300, 7), np.uint8)
    steps = [{"op": "map", "expr": "x // 2", "dtype": "same"}, {"op": "map", "expr": "2*src - x + y"}]
    np.testing.assert_array_equal(client.run(steps, a, b), 2 * a.astype(np.int64) - a // 2 + b, strict=True)


def test_a_reduction_feeds_a_later_step(client):
    x = rng.integers(-1000, 1000, 5000).astype(np.float64)
    steps = [{"op": "reduce", "fn": "max"}, {"op": "find", "expr": "src == x"}]
    assert client.run(steps, x) == x.argmax()
    steps[1] = {"op": "map", "expr": "src / x"}
    np.testing.assert_array_equal(client.run(steps, x), x / x.max(), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_floor_as_in_numpy(client, dtype):
    values = np.array([0.0, 0.1, 1, 3, 7.5, 1e30, 1e-30, np.inf, np.nan], dtype)
    x, y = np.meshgrid(*[np.concatenate([values, -values])] * 2)
    with np.errstate(all="ignore"):
        for expr, expected in (("x // y", x // y), ("x % y", x % y)):
            canonical = np.where(np.isnan(expected), dtype("nan"), expected)
            assert client.run([{"op": "map", "expr": expr}], x, y).tobytes() == canonical.tobytes()


def test_many_jobs_that_need_the_same_new_kernels(client):
    x = np.arange(1000, dtype=np.int32)
    divisors = [11, 13] * 20
    requests = [
        client.send("submit", {"in": [source(x)], "steps": [{"op": "reduce", "expr": f"x // {d} * {n}"}]})
        for n, d in enumerate(divisors)
    ]
    for n, (divisor, request) in enumerate(zip(divisors, requests, strict=True)):
        assert result_array(client.wait(request)) == (x // divisor * n).sum()


def test_a_nul_does_not_end_an_expression(client):
    with pytest.raises(WireError, match="column 2: the byte 0x00") as caught:
        client.run([{"op": "map", "expr": "x\0 + 1"}], np.zeros(3))
    assert caught.value.code == "bad_op"
