"""scan and ansv through the daemon, with several jobs on the device at once."""

import numpy as np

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
