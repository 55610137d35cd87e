"""Steps, streams and results."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.daemon import Daemon
from support.rig import MIB, Hold, big_job, fails, noise, rigged
from support.wire import result_array

CHAIN = [{"op": "blur", "sigma": 1.5}, {"op": "blur", "radius": 3}, {"op": "greyscale"}, {"op": "blur"}]


@pytest.mark.parametrize("shape", [(9, 7, 3), (900, 1100, 4)], ids=["small", "big"])
def test_a_chain_gives_what_its_steps_give_one_by_one(client, shape):
    image = expected = noise(shape)
    for step in CHAIN:
        expected = client.run([step], expected)
    np.testing.assert_array_equal(client.run(CHAIN, image), expected)
    kept = client.submit(CHAIN, client.upload(image), out={"to": "buffer"})["buffer"]
    np.testing.assert_array_equal(result_array(client.call("download", {"buffer": kept})), expected)


def test_the_parts_of_a_job_s_time_fit_in_the_total(client):
    times = client.submit(CHAIN, noise((900, 1100, 4)))["times"]
    total = times.pop("total_us")
    assert times.keys() == {"queue_us", "upload_us", "run_us", "download_us"}
    assert min(times["upload_us"], times["run_us"], times["download_us"]) > 0
    assert sum(times.values()) <= total


def test_clients_blurring_at_once_never_get_each_other_s_weights(daemon):
    def blur_repeatedly(sigma, shape, repeats):
        with daemon.connect() as client:
            image, steps = client.upload(noise(shape)), [{"op": "blur", "sigma": sigma}]
            return sum(client.submit(steps, image)["data"] == alone[sigma] for _ in range(repeats))

    # Small jobs share one stream, so only the big ones really overlap.
    small, big = (24, 32, 3), (600, 600, 3)
    big_repeats = 1000 if daemon.status()["backend"] == "cuda" else 20
    cases = [(1, small, 1000), (3, small, 1000), (0.7, big, big_repeats), (2, big, big_repeats)]
    with daemon.connect() as client:
        alone = {
            s: client.submit([{"op": "blur", "sigma": s}], noise(shape))["data"] for s, shape, _ in cases
        }
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(lambda case: blur_repeatedly(*case), cases)) == [case[2] for case in cases]


def test_pipelined_small_jobs_each_get_their_own_value(client):
    dtypes = [np.uint8, np.float32, np.int64] * 7
    arrays = [noise(1 + 997 * k, dtype, seed=k) for k, dtype in enumerate(dtypes)]
    buffers = [client.upload(array) for array in arrays]
    cases = [(k, fn) for fn in ("sum", "argmax", "min") for k in range(len(arrays))] * 20
    jobs = [{"in": [buffers[k]], "steps": [{"op": "reduce", "fn": fn}]} for k, fn in cases]
    client.socket.sendall(b"".join(client.pack("submit", job) for job in jobs))
    for request, (k, fn) in enumerate(cases, client.last_id - len(cases) + 1):
        assert client.wait(request)["value"] == getattr(np, fn)(arrays[k].astype(np.int64))


def test_array_and_image_ops_chain_and_see_every_input(client):
    image, offset = noise((300, 200, 3)), np.array(5, np.int32)
    soft = client.run([{"op": "blur"}], image).astype(np.int64)
    steps = [
        {"op": "blur"},
        {"op": "map", "expr": "2*src - x + y"},
        {"op": "scan"},
        {"op": "reduce", "fn": "max"},
    ]
    expected = np.cumsum(2 * image.astype(np.int64) - soft + 5).max()
    assert client.submit(steps, image, offset)["value"] == expected


def test_jobs_spread_over_the_streams():
    with rigged(streams=3) as daemon, daemon.connect() as client:
        job = big_job(client)
        for hold in [Hold(daemon, client, job) for _ in range(3)]:
            hold.finish()
        client.submit([], noise(4))
        status = client.call("status")
        assert [stream["jobs"] for stream in status["streams"]] == [1, 1, 1, 1]
        assert status["memory"]["used"] == 0


def test_no_result_holds_bytes_of_an_earlier_job():
    with Daemon(streams=1) as daemon, daemon.connect() as first, daemon.connect() as second:
        for size in 1000, 3 * MIB:
            for steps in [], [{"op": "blur", "radius": 5}], [{"op": "scan", "fn": "max", "exclusive": True}]:
                first.submit(steps, np.full(size, 0xAB, np.uint8))
                assert not second.run(steps, np.zeros(size - 3, np.uint8)).any()


def test_a_repeated_step_is_planned_for_each_job_s_own_inputs(client):
    """More kinds of input than the daemon remembers plans, so that some meet in one slot."""
    shapes = [(rows, 120 // rows) for rows in (1, 2, 3, 4, 5, 6, 8, 10)] + [(n,) for n in range(1, 80)]
    steps = [{"op": "reduce", "fn": "max", "axis": 0}]
    for shape in shapes:
        for dtype in np.int32, np.float32, np.int32:
            array = noise(shape, dtype)
            result = result_array(client.submit(steps, array))
            np.testing.assert_array_equal(result, array.max(axis=0), strict=True)


def test_a_step_that_worked_is_refused_without_the_input_that_it_names(client):
    steps, x = [{"op": "map", "expr": "x + y"}], np.arange(4, dtype=np.float32)
    for _ in range(100):
        assert result_array(client.submit(steps, x, x)).tolist() == [0, 2, 4, 6]
        with fails("bad_op", "y"):
            client.submit(steps, x)


def test_a_plan_gives_each_step_s_result(client):
    steps = [{"op": "map", "expr": "x > 1"}, {"op": "transpose"}, {"op": "reduce"}]
    reply = client.call("plan", {"in": [{"dtype": "f32", "shape": [2, 3]}], "steps": steps})
    assert [(step["dtype"], step["shape"]) for step in reply["steps"]] == [
        ("u8", [2, 3]),
        ("u8", [3, 2]),
        ("i64", []),
    ]
    assert reply["steps"][0]["truth"] and "truth" not in reply["steps"][2]


def test_steps_can_be_checked_without_their_inputs(client):
    steps = [{"op": "blur", "as": "soft"}, {"op": "map", "expr": "y - soft"}]
    assert client.call("plan", {"inputs": 2, "steps": steps}) == {}
    with fails("bad_op", "step 2", "y"):
        client.call("plan", {"inputs": 1, "steps": steps})
    with fails("bad_request", "inputs"):
        client.call("plan", {"inputs": 5, "steps": steps})
