"""Framing, requests and errors."""

import json
import shutil
import socket
import struct
import subprocess

import msgpack
import numpy as np
import pytest

from support.rig import MIB, SMALL, fails, noise
from support.wire import DTYPES, result_array, source

HEAD = b"\x94\x00\x07\xa6submit"


def assert_closed(client):
    with pytest.raises((EOFError, ConnectionResetError)):
        client.receive()


@pytest.mark.parametrize("params", [[], [[]], [{}], [None]])
def test_no_params_may_be_spelt_in_several_ways(client, params):
    client.socket.sendall(msgpack.packb([0, 5, "status", params]))
    assert client.wait(5)["protocol"] == 1


def test_str_and_bin_stand_for_each_other_and_nil_is_absent(client):
    params = {
        b"in": [{"dtype": b"u8", b"shape": [3], "data": "abc", "region": None}],
        "steps": [{b"op": b"blur", "sigma": None, "radius": 0}],
        "out": {"to": "data", "name": None, "region": None},
        "priority": None,
    }
    assert client.call(b"submit", params)["data"] == b"abc"


def test_notifications_are_ignored(client):
    client.socket.sendall(msgpack.packb([2, "stop", []]))
    assert client.submit([], SMALL)["data"] == SMALL["data"]
    assert not client.early


def test_a_request_may_come_a_byte_at_a_time(client, daemon):
    message = client.pack("submit", {"in": [SMALL], "label": "x" * 40})
    for byte in message:
        client.socket.send(bytes([byte]))
        daemon.status()
    assert client.wait(client.last_id)["data"] == SMALL["data"]


def test_the_head_may_use_wide_encodings(client):
    client.socket.sendall(b"\xdc\x00\x04\xd0\x00\xce\xff\xff\xff\xff\xa3ops\x90")
    assert client.wait(2**32 - 1)


@pytest.mark.parametrize("sizes", [range(16_250, 16_400), range(32_640, 32_790), [300_000, 5 * MIB]])
def test_messages_of_any_size_may_follow_each_other(client, sizes):
    for size in sizes:
        arrays = [noise(size), noise(3), noise(size + 1, seed=1), noise(size // 2, seed=2)]
        client.socket.sendall(b"".join(client.pack("submit", {"in": [source(a), SMALL]}) for a in arrays))
        for request, array in enumerate(arrays, client.last_id - 3):
            assert client.wait(request)["data"] == array.tobytes()


def test_the_largest_data_goes_both_ways(client):
    array = noise(64 * MIB)
    assert client.submit([], array)["data"] == array.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_keep_the_ends_of_their_range(client, dtype):
    info = (np.finfo if dtype[0] == "f" else np.iinfo)(DTYPES[dtype])
    values = np.array([info.min, 0, 1, info.max], DTYPES[dtype]).tolist()
    reply = client.submit([], {"dtype": dtype, "values": values, "shape": [2, 2]}, out={"to": "values"})
    assert (reply["dtype"], reply["shape"], reply["values"]) == (dtype, [2, 2], values)


def test_a_long_list_of_values_is_read_whole(client):
    values = np.random.default_rng(1).random(250_000)
    np.testing.assert_array_equal(client.run([], {"dtype": "f64", "values": values.tolist()}), values)


@pytest.mark.parametrize("to", ["data", "values", "buffer"])
def test_a_rank_0_result_has_a_value(client, to):
    reply = client.submit([], np.array(-7, np.int16), out={"to": to})
    assert (reply["value"], reply["shape"]) == (-7, [])
    assert to in reply


@pytest.mark.parametrize("shape", [[0], [0, 5], [4, 0, 3]])
def test_empty_arrays_pass_through(client, shape):
    empty = client.upload(np.zeros(shape, np.uint8))
    assert list(result_array(client.submit([{"op": "blur"}], empty)).shape) == shape
    assert client.submit([{"op": "reduce"}], empty)["value"] == 0


def test_plan_runs_nothing_and_checks_no_quota(client):
    before = client.call("status")["jobs"]["done"]
    huge = {"dtype": "u16", "shape": [10**6, 10**6, 3]}
    plan = client.call("plan", {"in": [huge], "steps": [{"op": "grayscale"}]})
    grey = {"dtype": "u16", "shape": [10**6, 10**6]}
    assert plan == {**grey, "steps": [grey]}
    assert client.call("status")["jobs"]["done"] == before


def with_source(**keys):
    return {"in": [keys]}


def with_step(**keys):
    return {"in": [SMALL], "steps": [keys]}


@pytest.mark.parametrize(
    ("method", "params", "code", "fragment"),
    [
        ("blur", None, "bad_request", "submit"),
        (7, None, "bad_request", "method is 7"),
        ("status", {"verbose": True}, "bad_request", "verbose"),
        ("status", 3, "bad_request", "a map"),
        ("submit", None, "bad_request", "in is missing"),
        ("submit", {"in": []}, "bad_request", "1 to 4"),
        ("submit", {"in": [SMALL] * 5}, "bad_request", "1 to 4"),
        ("submit", {"in": [None]}, "bad_request", "a map"),
        ("submit", {"in": [SMALL], 3: 4}, "bad_request", "a key is 3"),
        ("submit", {"in": [SMALL], b"\xff\x00": 4}, "bad_request", "no key"),
        ("submit", {"in": [SMALL], "steps": [{"op": "blur"}] * 65}, "too_large", "0 to 64"),
        ("submit", {"in": [SMALL], "steps": [{"op": "blur"}] * 65}, "too_large", "0 to 64"),
        ("submit", {"in": [SMALL], "priority": "urgent"}, "bad_request", "low, normal, high"),
        ("submit", {"in": [SMALL], "deadline_ms": float("nan")}, "bad_request", "deadline_ms"),
        ("submit", {"in": [SMALL], "label": "x" * 257}, "bad_request", "256"),
        ("submit", {"in": [SMALL], "out": {"to": "disk"}}, "bad_request", "disk"),
        ("submit", {"in": [SMALL], "out": {"name": "a"}}, "bad_request", "name"),
        ("submit", {"in": [SMALL], "out": {"to": "buffer", "name": "a/b"}}, "bad_request", "a/b"),
        ("submit", {"in": [SMALL], "out": {"to": "buffer", "name": "a\0b"}}, "bad_request", "letters"),
        ("submit", {"in": [SMALL], "out": {"to": "region", "region": 1}}, "not_found", "region 1"),
        ("submit", {"in": [source(noise(65_537))], "out": {"to": "values"}}, "too_large", "65536"),
        ("submit", with_source(dtype="u8", shape=[3]), "bad_request", "needs one"),
        ("submit", with_source(dtype="u8", shape=[3], data=b"ab"), "bad_request", "2 bytes"),
        ("submit", with_source(dtype="u8", shape=[1], data=b"a", values=[1]), "bad_request", "needs one"),
        ("submit", with_source(dtype="u8", shape=[1], data=b"a", offset=0), "bad_request", "offset"),
        ("submit", with_source(dtype="f8", shape=[], data=b"a"), "bad_request", "f8"),
        ("submit", with_source(dtype="u8", shape=[-1], data=b""), "bad_request", "-1"),
        ("submit", with_source(dtype="u8", shape=[1] * 9, data=b"a"), "bad_request", "0 to 8"),
        ("submit", with_source(dtype="u8", shape=[2**32, 2**32], data=b""), "too_large", "4294967296"),
        ("submit", with_source(dtype="f64", shape=[2**61], data=b""), "too_large", "f64"),
        ("submit", with_source(dtype="u8", shape=[0, 2**63, 2**63], data=b""), "too_large", "2^52"),
        ("submit", with_source(dtype="u8", values=[1, 256]), "bad_request", "values[1] is 256"),
        ("submit", with_source(dtype="u64", values=[-1]), "bad_request", "-1"),
        ("submit", with_source(dtype="i64", values=[2**63]), "bad_request", "i64"),
        ("submit", with_source(dtype="i32", values=[1.5]), "bad_request", "1.5"),
        ("submit", with_source(dtype="i32", values=[float("nan")]), "bad_request", "nan"),
        ("submit", with_source(dtype="f32", values=[1e39]), "bad_request", "f32"),
        ("submit", with_source(dtype="f32", values=[[1]]), "bad_request", "a list"),
        ("submit", with_source(dtype="u8", values=[1], shape=[2]), "bad_request", "[2]"),
        ("submit", with_source(buffer="nothing"), "not_found", "nothing"),
        ("submit", with_source(buffer=0), "not_found", "0"),
        ("submit", with_source(buffer=1.5), "bad_request", "an id or a name"),
        ("submit", with_source(buffer="a", dtype="u8"), "bad_request", "its own dtype"),
        ("submit", {"in": [SMALL], "steps": ["blur"]}, "bad_op", "a map"),
        ("submit", with_step(op="sharpen"), "bad_op", "greyscale"),
        ("submit", with_step(op="blur", size=3), "bad_op", "radius"),
        ("submit", with_step(op="blur", radius=1025), "bad_op", "1024"),
        ("submit", with_step(op="blur", radius=1.5), "bad_op", "an integer"),
        ("submit", with_step(op="blur", sigma=0), "bad_op", "above 0"),
        ("submit", with_step(op="blur", sigma=float("nan")), "bad_op", "sigma"),
        ("submit", with_step(op="blur", border="mirror"), "bad_op", "reflect101"),
        ("upload", {**SMALL, "name": ""}, "bad_request", "1 to 64"),
        ("upload", {**SMALL, "name": "n" * 65}, "bad_request", "1 to 64"),
        ("download", None, "bad_request", "buffer is missing"),
        ("free", {"buffer": "nothing"}, "not_found", "nothing"),
        ("attach", None, "bad_request", "SCM_RIGHTS"),
        ("detach", {"region": 4}, "not_found", "4"),
        ("cancel", {"request": "x"}, "bad_request", "request"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_named_and_the_connection_goes_on(client, method, params, code, fragment):
    with fails(code, fragment):
        client.call(method, params)
    assert client.submit([], SMALL)["data"] == SMALL["data"]


@pytest.mark.parametrize(
    ("start", "code"),
    [
        (HEAD + b"\x91\xc6\xff\xff\xff\xff", "too_large"),
        (HEAD + b"\x91\xc6" + struct.pack(">I", 65 * MIB), "too_large"),
        (HEAD + b"\xdd\xff\xff\xff\xff", "too_large"),
        (HEAD + b"\x91\xdf" + struct.pack(">I", 150_000), "too_large"),
        (HEAD + b"\x91" * 16, "too_large"),
        (HEAD + b"\xc1", "bad_request"),
        (b"\x93\x00\x07", "bad_request"),
    ],
)
def test_a_header_past_a_limit_is_refused_at_once(client, start, code):
    earlier = client.pack("submit", {"in": [SMALL]})
    client.socket.sendall(earlier + start)
    with fails(code):
        client.wait(7)
    assert client.wait(1)["data"] == SMALL["data"]
    assert_closed(client)


@pytest.mark.parametrize(
    "garbage", [b"GET / HTTP/1.1\r\n", b"\xdd\xff\xff\xff\xff", b"\x94\x01", b"\x94\x00\xff"]
)
def test_bytes_that_are_no_request_close_the_connection(client, garbage):
    client.socket.sendall(garbage)
    assert_closed(client)


def test_a_client_that_half_closes_gets_its_replies(client):
    array = noise(3 * MIB)
    requests = [client.send("submit", {"in": [source(array)]}) for _ in range(4)]
    client.socket.shutdown(socket.SHUT_WR)
    assert all(client.wait(request)["data"] == array.tobytes() for request in requests)
    assert_closed(client)


def test_no_op_takes_a_name_that_clients_keep_for_their_options(client):
    reserved = {"size", "format", "offset", "stride", "column", "with", "to", "quality", "time", "out"}
    reserved |= {"keep", "name", "label", "priority", "op"}
    params = [param for op in client.call("ops") for param in op["params"]]
    assert params
    for param in params:
        assert param["name"] not in reserved
        assert {"type", "default", "choices", "summary"} <= param.keys()


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_neovim_is_a_client(daemon, tmp_path):
    (tmp_path / "client.vim").write_text(f"""
        let gpu = sockconnect('pipe', '{daemon.socket}', {{'rpc': v:true}})
        let job = {{'in': [{{'dtype': 'u8', 'values': [0, 30, 240]}}], 'out': {{'to': 'values'}}}}
        let job.steps = [{{'op': 'blur', 'radius': 4, 'border': 'reflect'}}]
        let seen = [rpcrequest(gpu, 'submit', job).values, rpcrequest(gpu, 'status').protocol]
        try
            call rpcrequest(gpu, 'free', {{'buffer': 'nothing'}})
        catch
            call add(seen, v:exception)
        endtry
        call writefile([json_encode(seen)], 'seen.json')
    """)
    command = ["nvim", "--clean", "--headless", "-S", "client.vim", "+qa!"]
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True, timeout=60)
    values, protocol, error = json.loads((tmp_path / "seen.json").read_text())
    assert (values, protocol) == ([117, 90, 63], 1)
    assert 'not_found: no buffer is named "nothing"' in error
