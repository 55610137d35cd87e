"""scan and ansv through the daemon, with several jobs at once and with results too large to fetch."""

import os

import numpy as np
import pytest

from support.wire import result_array


def test_jobs_that_share_the_device(client):
    """A scan's blocks wait for each other, which must hold up beside other streams' blocks."""
    values = np.random.default_rng(1).integers(-100, 100, (1 << 18, 4), dtype=np.int8)
    x = client.upload(values)
    rising = np.cumsum(np.abs(values), dtype=np.int64)
    cases = [
        ([{"op": "scan"}], np.cumsum(values, dtype=np.int64)),
        ([{"op": "scan", "axis": 0}], np.cumsum(values, axis=0, dtype=np.int64)),
        (
            [{"op": "map", "expr": "abs(x)"}, {"op": "scan"}, {"op": "ansv"}],
            np.searchsorted(rising, rising) - 1,
        ),
    ] * 4
    requests = [client.send("submit", {"in": [x], "steps": steps}) for steps, _ in cases]
    for request, (_, wanted) in zip(requests, cases, strict=True):
        np.testing.assert_array_equal(result_array(client.wait(request)), wanted)


def test_more_than_2_to_the_32_elements(client):
    """Zeros, but for a 2 near the start and a 1 near the end."""
    count = (1 << 32) + 9000
    high, low = 7, count - 5000
    status = client.call("status")
    if status["backend"] != "cuda" or status["memory"]["limit"] < 12 * count:
        pytest.skip("needs a GPU with 48 GiB to spare")
    with open(os.memfd_create("sparse"), "wb") as file:
        file.truncate(count)
        os.pwrite(file.fileno(), b"\2", high)
        os.pwrite(file.fileno(), b"\1", low)
        region = client.call("attach", fds=[file.fileno()])["region"]
    x = {"buffer": client.call("upload", {"dtype": "u8", "shape": [count], "region": region})["buffer"]}

    for step, wanted in [
        ({"op": "scan"}, f"2 * (i >= {high}) + (i >= {low})"),
        ({"op": "ansv", "cmp": "gt"}, f"where(i <= {high}, -1, where(i <= {low}, {high}, {low}))"),
        (
            {"op": "ansv", "cmp": "gt", "side": "right"},
            f"where(i < {high}, {high}, where(i == {high} or i >= {low}, -1, {low}))",
        ),
    ]:
        assert client.submit([step, {"op": "find", "expr": f"x != {wanted}"}], x)["value"] == -1, step
