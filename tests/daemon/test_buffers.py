"""Buffers: who owns them, and the order in which names take effect."""

import numpy as np
import pytest

from support.daemon import wait_until
from support.rig import (
    MIB,
    NOBODY,
    SMALL,
    Hold,
    big_job,
    connect_as,
    fails,
    needs_root,
    noise,
    rigged,
    wait_for_memory,
)
from support.wire import result_array, source


@pytest.fixture
def daemon():
    with rigged(socket_mode="0666") as running:
        yield running


def download(client, buffer):
    return result_array(client.call("download", {"buffer": buffer}))


def to_name(name):
    return {"to": "buffer", "name": name}


def test_an_id_goes_with_its_connection_and_a_name_stays(daemon):
    array = noise((5, 6), np.float32)
    with daemon.connect() as first, daemon.connect() as second:
        own = first.upload(array)["buffer"]
        first.upload(array, name="kept")
        entry = {"dtype": "f32", "shape": [5, 6], "bytes": 120}
        assert first.call("buffers") == [{"buffer": "kept", **entry}, {"buffer": own, **entry}]
        assert second.call("buffers") == [{"buffer": "kept", **entry}]
        with fails("not_found"):
            download(second, own)
        first.close()
        np.testing.assert_array_equal(download(second, "kept"), array)
        second.call("free", {"buffer": "kept"})
        wait_for_memory(daemon, 0)


def test_a_copy_of_a_buffer_outlives_it(client):
    for array in noise(100), noise(20 * MIB + 3):
        original = client.upload(array)
        copy = client.call("upload", original)["buffer"]
        client.call("free", original)
        np.testing.assert_array_equal(download(client, copy), array)


def test_a_job_waits_for_the_one_that_makes_its_input(daemon, client):
    maker = Hold(daemon, client, {**big_job(client), "out": to_name("a")})
    chain = [client.send("submit", {"in": [{"buffer": "a"}], "out": to_name("a")}) for _ in range(20)]
    reader = client.send("download", {"buffer": "a"})
    assert client.call("status")["jobs"]["queued"] == len(chain) + 1
    listing = client.send("buffers")
    maker.finish()
    assert client.wait(reader)["data"] == bytes(2 * MIB)
    assert [entry["buffer"] for entry in client.wait(listing)] == ["a"]


def test_the_later_request_gets_the_name_though_it_finishes_first(daemon, client):
    slow = Hold(daemon, client, {**big_job(client), "out": to_name("a")})
    between = client.send("download", {"buffer": "a"})
    client.call("upload", {**SMALL, "name": "a"})
    slow.finish()
    assert client.wait(between)["shape"] == [2 * MIB]
    assert download(client, "a").tobytes() == SMALL["data"]
    assert client.call("status")["memory"]["used"] == 256


def test_a_name_freed_while_it_is_being_made_stays_free(daemon, client):
    maker = Hold(daemon, client, {**big_job(client), "out": to_name("a")})
    client.call("free", {"buffer": "a"})
    maker.finish()
    with fails("not_found"):
        download(client, "a")
    assert client.call("status")["memory"]["used"] == 0


def test_a_failed_replacement_fails_its_readers_and_leaves_the_old_buffer(daemon, client, tmp_path):
    client.call("upload", {**SMALL, "name": "a"})
    with open(tmp_path / "input", "w+b") as file:
        file.truncate(100)
        region = client.call("attach", fds=[file.fileno()])["region"]
        maker = Hold(
            daemon, client, {"in": [{"dtype": "u8", "shape": [100], "region": region}], "out": to_name("a")}
        )
        middle = client.send("submit", {"in": [{"buffer": "a"}], "out": to_name("b")})
        last = client.send("download", {"buffer": "b"})
        client.call("status")
        file.truncate(10)
    with fails("io", "shrunk"):
        maker.finish()
    for request in middle, last:
        with fails("not_found", "failed"):
            client.wait(request)
    assert download(client, "a").tobytes() == SMALL["data"]


@pytest.mark.parametrize("change", ["free", "replace"])
def test_a_running_job_keeps_a_buffer_that_is_freed_or_replaced(daemon, client, change):
    array = noise(2 * MIB)
    reader = Hold(daemon, client, {"in": [client.upload(array, name="a")]})
    if change == "free":
        client.call("free", {"buffer": "a"})
    client.call(
        "upload", {**source(np.zeros(2 * MIB, np.uint8)), "name": "a" if change == "replace" else "b"}
    )
    assert reader.finish()["data"] == array.tobytes()
    assert client.call("status")["memory"]["used"] == 2 * MIB


def test_an_id_from_before_a_restart_names_nothing(daemon):
    with daemon.connect() as client:
        old = client.upload(noise(4))["buffer"]
    daemon.kill()
    daemon.start()
    with daemon.connect() as client:
        assert client.upload(noise(4))["buffer"] > old


def test_idle_memory_goes_back(client):
    client.call("submit", big_job(client, 100 * MIB))
    assert client.call("status")["memory"]["reserved"] >= 100 * MIB
    wait_until(lambda: client.call("status")["memory"]["reserved"] == 0)


@needs_root
def test_another_user_cannot_touch_or_see_them(daemon, client):
    client.upload(noise(4), name="mine")
    with connect_as(daemon, NOBODY) as other:
        assert other.call("buffers") == []
        for method in "download", "free":
            with fails("not_found"):
                other.call(method, {"buffer": "mine"})
        for method, params in ("buffers", {"uid": 0}), ("free", {"buffer": "mine", "uid": 0}), ("stop", None):
            with fails("denied"):
                other.call(method, params)
        status = other.call("status")
        assert {entry["uid"] for entry in status["clients"] + status["users"]} == {NOBODY}
        assert {entry["uid"] for entry in client.call("status")["clients"]} == {0, NOBODY}

        other.upload(noise(9), name="mine")
        assert [entry["shape"] for entry in client.call("buffers", {"uid": NOBODY})] == [[9]]
        client.call("free", {"buffer": "mine", "uid": NOBODY})
        assert other.call("buffers") == []
    assert download(client, "mine").size == 4


def test_a_job_sent_behind_a_refused_replacement_does_not_read_the_old_buffer(client):
    client.upload(np.ones(4, np.uint8), name="kept")
    replace = {
        "in": [{"buffer": "kept"}],
        "steps": [{"op": "nonsense"}],
        "out": {"to": "buffer", "name": "kept"},
    }
    client.socket.sendall(
        client.pack("submit", replace) + client.pack("submit", {"in": [{"buffer": "kept"}]})
    )
    with fails("bad_op"):
        client.wait(client.last_id - 1)
    with fails("not_found", "kept"):
        client.wait(client.last_id)
    # Sent after the refusal was seen, this one means the old buffer.
    assert client.submit([], {"buffer": "kept"})["data"] == bytes([1] * 4)
    client.call("free", {"buffer": "kept"})


@pytest.mark.parametrize("is_replaced_again", [False, True])
def test_a_job_that_is_unread_when_a_replacement_fails_does_not_read_the_old_buffer(
    daemon, client, is_replaced_again
):
    client.upload(np.ones(4, np.uint8), name="kept")
    held = Hold(daemon, client, {**big_job(client), "out": {"to": "buffer", "name": "kept"}})
    if is_replaced_again:
        client.send("upload", {**SMALL, "name": "kept"})
    client.send("buffers")  # which holds up the reader
    reader = client.send("download", {"buffer": "kept"})
    with daemon.connect() as other:
        assert other.call("cancel", {"job": other.call("active")[0]["job"]})["cancelled"]
    with fails("cancelled"):
        held.finish()
    if is_replaced_again:
        assert client.wait(reader)["data"] == SMALL["data"]
        return
    with fails("not_found", "kept"):
        client.wait(reader)
    assert download(client, "kept").tolist() == [1] * 4


def test_a_failure_that_was_seen_leaves_the_old_buffer_on_a_busy_connection(client):
    client.upload(np.ones(4, np.uint8), name="kept")
    too_short = {"in": [{"codec": "jpeg", "data": b"\xff\xd8"}], "out": {"to": "buffer", "name": "kept"}}
    for _ in range(300):
        replacement = client.send("submit", too_short)
        others = [client.send("submit", {"in": [SMALL]}) for _ in range(20)]
        with fails("bad_data"):
            client.wait(replacement)
        assert download(client, "kept").tolist() == [1] * 4
        assert all(client.wait(other)["data"] == SMALL["data"] for other in others)
