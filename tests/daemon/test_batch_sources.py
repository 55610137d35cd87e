"""Batches and files as sources: what they give, how they fail, and what they hold meanwhile."""

import os
import signal

import numpy as np
import pytest

from support.daemon import Daemon, wait_until
from support.pictures import jpeg_of, opened, photo
from support.rig import MIB, SMALL, Hold, big_job, fails, noise, rigged, wait_for_memory
from support.wire import WireError, inline, result_array, source, type_of


def decoded(data):
    return np.asarray(opened(data))


FILE = jpeg_of(photo(45, 31))
CUT = FILE[: len(FILE) * 3 // 4]
NO_JPEG = b"not a picture"
HUGE = FILE.replace(b"\x08\x00\x1f\x00\x2d", b"\x08\xf0\x00\xf0\x00", 1)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (5, 7), (256,), (600, 700)])
def test_items_of_every_source_are_stacked(client, tmp_path, shape):
    arrays = [noise(shape, np.int16, seed) for seed in range(9)]
    size = arrays[0].nbytes
    region, memory = client.attach_memory(3 * size + 200_000)
    offsets = [size + 100_001, 1, size + 1]
    for array, offset in zip(arrays, offsets, strict=False):
        memory[offset : offset + size] = np.frombuffer(array.tobytes(), np.uint8)
    arrays[0], arrays[2] = (memory[at : at + size].view(np.int16).reshape(shape) for at in offsets[::2])
    (tmp_path / "file").write_bytes(b"?" + arrays[3].tobytes() + arrays[4].tobytes())
    with open(tmp_path / "file", "rb") as file:
        plain = client.call("attach", fds=[file.fileno()])["region"]
    kind = type_of(arrays[0])
    items = [{**kind, "region": region, "offset": offset} for offset in offsets]
    items += [{**kind, "region": plain, "offset": offset} for offset in (1, 1 + size)]
    items += [source(arrays[5]), source(arrays[6]), client.upload(arrays[7])]
    items += [{**kind, "values": arrays[8].ravel().tolist()} if size < 1000 else source(arrays[8])]
    np.testing.assert_array_equal(client.run([], {"batch": items}), np.stack(arrays), strict=True)

    steps = [[{"op": "map", "expr": f"x + {i}", "dtype": "i16"}] if i % 3 else [] for i in range(9)]
    batch = {"batch": [{**item, "steps": own} for item, own in zip(items, steps, strict=True)]}
    wanted = np.stack([array + (i if i % 3 else 0) for i, array in enumerate(arrays)])
    np.testing.assert_array_equal(
        client.run([{"op": "map", "expr": "x - y"}], batch, {"batch": items}), wanted - arrays
    )


def test_each_picture_has_steps_of_its_own(client):
    random = np.random.default_rng(1)
    items, wanted = [], []
    for i in range(70):
        width, height = random.integers(20, 90, 2).tolist()
        pixels = photo(width, height, i)
        data = jpeg_of(pixels[..., 0] if i % 9 == 0 else pixels, progressive=i % 7 == 0)
        left, top = random.integers(0, 10, 2).tolist()
        steps = [{"op": "slice", "index": f"{top}:, {left}:"}, {"op": "resize", "width": 21, "height": 17}]
        steps += [{"op": "slice", "index": ":, ::-1"}] * (i % 2)
        items.append(inline(data, rgb=True, steps=steps))
        wanted.append(client.run(steps, np.asarray(opened(data).convert("RGB"))))
    before = client.call("status")["jpeg"]
    result = client.run([{"op": "transpose", "axes": [0, 3, 1, 2]}], {"batch": items})
    np.testing.assert_array_equal(result, np.stack(wanted).transpose(0, 3, 1, 2), strict=True)
    status = client.call("status")
    by_gpu = 60 if status["backend"] == "cuda" else 0
    assert status["jpeg"] == {"gpu": before["gpu"] + by_gpu, "host": before["host"] + 70 - by_gpu}


def test_an_item_has_names_of_its_own_and_whole_array_steps(client):
    arrays = [noise(50 + i, np.float64, i) for i in range(40)]
    steps = [{"op": "reduce", "fn": "max", "as": "top"}, {"op": "reduce", "of": "src", "expr": "x - top"}]
    result = client.run([], {"batch": [{**source(array), "steps": steps} for array in arrays]})
    assert result.tolist() == [(array - array.max()).sum() for array in arrays]
    with fails("bad_op", "item 0", "y"):
        client.run([], {"batch": [{**SMALL, "steps": [{"op": "map", "expr": "y"}]}]}, SMALL)


def test_a_batch_goes_through_in_parts():
    files = [jpeg_of(photo(640, 480, seed), progressive=seed == 2) for seed in range(3)]
    corner = [{"op": "slice", "index": "-9:, -9:"}]
    with Daemon(memory_limit="16M") as daemon, daemon.connect() as client:
        items = [inline(files[i % 3], steps=corner) for i in range(60)]
        items[41] = inline(files[0][:9000], steps=corner)
        reply = client.submit([], {"batch": items, "on_error": "zero"})
        wanted = np.stack([decoded(file)[-9:, -9:] for file in files] * 20)
        wanted[41] = 0
        np.testing.assert_array_equal(result_array(reply), wanted)
        assert [failure["item"] for failure in reply["failed"]] == [41]
        with fails("too_large", "memory-limit"):
            client.run([], {"batch": [inline(files[0])] * 60})
        with fails("too_large", "memory-limit"):
            client.run(corner, inline(jpeg_of(np.zeros((4000, 4000), np.uint8))))
        wait_for_memory(daemon, 0)


@pytest.mark.parametrize(
    ("bad", "code"),
    [(CUT, "bad_data"), (NO_JPEG, "bad_data"), (b"", "bad_data"), (HUGE, "too_large")],
    ids=["cut", "no_jpeg", "empty", "huge"],
)
def test_a_bad_file_fails_its_batch_or_gives_zeros(client, bad, code):
    items = [inline(data) for data in (FILE, bad, FILE, bad)]
    with fails(code):
        client.run([], inline(bad))
    with fails(code, "input 1: item 1: " if bad != CUT else "item 1: "):
        client.run([], SMALL, {"batch": items})
    with fails(code, "every item failed"):
        client.run([], {"batch": items[1::2], "on_error": "zero"})

    reply = client.submit(
        [{"op": "reshape", "of": "y", "shape": [4, -1]}], SMALL, {"batch": items[::-1], "on_error": "zero"}
    )
    assert [(row["input"], row["item"], row["error"].split(":")[0]) for row in reply["failed"]] == [
        (1, 0, code),
        (1, 2, code),
    ]
    np.testing.assert_array_equal(result_array(reply), np.outer([0, 1, 0, 1], decoded(FILE)))


def test_failed_is_there_only_when_asked_for(client):
    assert client.submit([], {"batch": [inline(FILE)], "on_error": "zero"})["failed"] == []
    assert "failed" not in client.submit([], {"batch": [inline(FILE)]})


def mapped(expr):
    return {**SMALL, "steps": [{"op": "map", "expr": expr, "dtype": "u8"}]}


COPY = {"op": "reshape", "shape": [-1]}
BAD_SOURCES = [
    ({"batch": []}, "bad_request", "1 to 4096"),
    ({"batch": 3}, "bad_request", "1 to 4096"),
    ({"batch": [SMALL] * 4097}, "too_large", "1 to 4096"),
    ({"batch": [SMALL], "on_error": "skip"}, "bad_request", "zero"),
    ({"batch": [SMALL], "dtype": "u8"}, "bad_request", "dtype"),
    ({"batch": [SMALL, {"batch": [SMALL]}]}, "bad_request", "item 1: an item may not be a batch"),
    ({"batch": [SMALL, 7]}, "bad_request", "item 1"),
    ({"batch": [SMALL, {"buffer": "absent"}]}, "not_found", "item 1"),
    (
        {"batch": [SMALL, source(np.ones(15, np.uint8))]},
        "bad_request",
        "item 1 gives u8 [15], but item 0 gives u8 [16]",
    ),
    ({"batch": [SMALL, source(np.ones(16, np.int8))]}, "bad_request", "item 1 gives i8"),
    ({"batch": [source(np.ones((1,) * 8))]}, "bad_request", "8 axes"),
    ({"batch": [SMALL, mapped("x +")], "on_error": "zero"}, "bad_op", "item 1: map"),
    ({"batch": [{**SMALL, "steps": [{"op": "blur", "sigma": "a"}]}]}, "bad_op", "item 0: blur: sigma"),
    ({"batch": [{**SMALL, "steps": {}}]}, "bad_request", "steps"),
    ({"batch": [{**SMALL, "steps": [COPY] * 65}]}, "too_large", "64 steps"),
    ({"batch": [{**SMALL, "steps": [COPY] * 5}] * 3277}, "too_large", "16384 steps"),
    ({"batch": [mapped("x" + " " * 4000)] * 525, "on_error": "zero"}, "too_large", "2 MiB"),
    (
        {"batch": [mapped("x" + "+x" * i) for i in range(65)], "on_error": "zero"},
        "too_large",
        "64 expressions",
    ),
    ({**SMALL, "steps": []}, "bad_request", "steps"),
    ({"codec": "png", "data": FILE}, "bad_request", "jpeg"),
    ({"codec": "jpeg"}, "bad_request", "data"),
    ({"codec": "jpeg", "region": 1}, "bad_request", "length"),
    ({"codec": "jpeg", "region": 1, "length": 9}, "not_found", "region"),
    (inline(FILE, length=5), "bad_request", "length"),
    (inline(FILE, shape=[31, 45, 3]), "bad_request", "shape"),
    (inline(FILE, rgb=1), "bad_request", "rgb"),
]


@pytest.mark.parametrize(("bad", "code", "fragment"), BAD_SOURCES, ids=range(len(BAD_SOURCES)))
def test_bad_sources(client, bad, code, fragment):
    for method in ("plan", "submit"):
        with fails(code, fragment):
            client.call(method, {"in": [bad]})


def test_expressions_that_differ_only_in_numbers_count_as_one(client):
    numbers = ["1", "-2", " 0.5", "1e-3", "2.5E+2", ".25"]
    signed = [f"x*{a} + {b} - {c}" for a in numbers for b in numbers for c in numbers]
    items = [mapped(expr) for expr in signed] + [mapped("x" + "+x" * i) for i in range(63)]
    assert client.call("plan", {"in": [{"batch": items}]})["shape"] == [len(items), 16]


def test_a_file_must_lie_within_its_region(client, tmp_path):
    region, memory = client.attach_memory(len(FILE) + 3)
    memory[3:] = np.frombuffer(FILE, np.uint8)
    (tmp_path / "a.jpg").write_bytes(memory.tobytes())
    with open(tmp_path / "a.jpg", "rb") as file:
        plain = client.call("attach", fds=[file.fileno()])["region"]
    for each in (region, plain):
        place = {"codec": "jpeg", "region": each, "length": len(FILE)}
        np.testing.assert_array_equal(client.run([], {**place, "offset": 3}), decoded(FILE))
        with fails("bad_request", "ends at byte"):
            client.run([], {**place, "offset": 4})


def test_a_file_of_no_possible_length_is_refused(client):
    with open(os.memfd_create("sparse"), "r+b", buffering=0) as file:
        file.write(FILE)
        file.truncate(1 << 52)
        place = {"codec": "jpeg", "region": client.call("attach", fds=[file.fileno()])["region"]}
    np.testing.assert_array_equal(client.run([], {**place, "length": 1 << 32}), decoded(FILE))
    with fails("too_large", "4 GiB"):
        client.run([], {**place, "length": 1 << 52})


def test_plan_and_upload_take_them_and_later_jobs_wait(client):
    typed = {"dtype": "u8", "shape": [31, 45, 3]}
    plan = client.call("plan", {"in": [{"batch": [inline(FILE), typed]}], "steps": [{"op": "greyscale"}]})
    assert plan["shape"][:3] == [2, 31, 45]
    picture = {"buffer": "late_picture"}
    requests = [
        client.send("upload", inline(FILE, name="late_picture")),
        client.send("plan", {"in": [picture]}),
        client.send(
            "submit", {"in": [{"batch": [picture] * 3}], "out": {"to": "buffer", "name": "late_picture"}}
        ),
        client.send("download", picture),
    ]
    assert client.wait(requests[1])["shape"] == [31, 45, 3]
    np.testing.assert_array_equal(result_array(client.wait(requests[3])), [decoded(FILE)] * 3)
    with fails("bad_data"):
        client.call("upload", inline(CUT, name="late_picture"))
    assert client.call("download", picture)["shape"] == [3, 31, 45, 3]
    client.call("free", picture)


def test_a_job_behind_a_damaged_file_fails_too():
    with rigged() as daemon, daemon.connect() as client:
        held = Hold(daemon, client, {"in": [inline(CUT)], "out": {"to": "buffer", "name": "p"}})
        reader = client.send("download", {"buffer": "p"})
        client.call("status")
        with fails("bad_data"):
            held.finish()
        with fails("not_found", "failed"):
            client.wait(reader)


def test_a_job_that_is_not_planned_yet_can_be_seen_and_stopped():
    with rigged() as daemon, daemon.connect() as client, daemon.connect() as leaver:
        held = Hold(daemon, client, {"in": [inline(FILE)], "out": {"to": "buffer", "name": "p"}})
        late = {"in": [{"buffer": "p"}], "steps": [{"op": "greyscale"}]}
        planning, cancelled = client.send("plan", late), client.send("submit", late)
        expired, kept = client.send("submit", {**late, "deadline_ms": 1}), client.send("submit", late)
        with fails("deadline"):
            client.wait(expired)
        rows = client.call("active")[1:]
        assert [(row["ops"], row["waiting_for"], row["steps"]) for row in rows] == [
            ("greyscale", "buffer", 1)
        ] * 2
        assert client.call("cancel", {"request": cancelled}) == {"cancelled": True}
        for _ in range(20):
            leaver.send("submit", {"in": [{"batch": [inline(FILE)] * 10}]})
        leaver.close()
        held.finish()
        assert client.wait(planning)["shape"] == client.wait(kept)["shape"]
        client.call("free", {"buffer": "p"})
        wait_for_memory(daemon, 0)
        wait_until(lambda: client.call("status")["users"][0]["request_bytes"] == 0)


def test_a_draining_daemon_finishes_late_jobs_and_takes_no_late_plans():
    with rigged() as daemon, daemon.connect() as client:
        held = Hold(daemon, client, {"in": [inline(FILE)], "out": {"to": "buffer", "name": "p"}})
        late = client.send("submit", {"in": [{"batch": [{"buffer": "p"}, inline(FILE)]}]})
        client.call("stop", {"drain": True})
        assert client.call("plan", {"in": [SMALL]})["shape"] == [16]
        with fails("shutting_down"):
            client.call("plan", {"in": [inline(FILE)]})
        held.finish()
        np.testing.assert_array_equal(result_array(client.wait(late)), [decoded(FILE)] * 2)
        assert daemon.process.wait(30) == 0


@pytest.mark.parametrize("code", ["shutting_down", "device_lost"])
def test_jobs_at_every_stage_are_answered_when_the_daemon_ends(code):
    batch = {"batch": [inline(jpeg_of(noise((200, 200)), progressive=True))] * 12}
    jobs = [{"in": [batch], "out": {"to": "buffer", "name": "p"}}, {"in": [{"buffer": "p"}]}] * 20
    with rigged(streams=2) as daemon, daemon.connect() as client, daemon.connect() as other:
        requests = [client.send("submit", {**job, "steps": [{"op": "reduce"}]}) for job in jobs]
        client.call("status")
        other.send(*(("stop",) if code == "shutting_down" else ("submit", {"in": [SMALL], "label": "fault"})))
        for request in requests:
            try:
                assert client.wait(request)["shape"] == []
            except WireError as error:
                assert error.code == code
        with pytest.raises((EOFError, ConnectionError)):
            client.receive()
        if code == "device_lost":
            daemon.process.terminate()  # which must not be lost in the restart
        assert daemon.process.wait(30) in (0, -signal.SIGTERM)


def test_a_job_whose_input_was_lost_with_the_device_is_not_blamed():
    with rigged(streams=1) as daemon, daemon.connect() as client:
        held = Hold(daemon, client, big_job(client))
        maker = client.send(
            "submit", {**big_job(client), "out": {"to": "buffer", "name": "p"}, "label": "fault"}
        )
        reader = client.send("submit", {"in": [{"buffer": "p"}]})
        client.call("status")
        held.finish()
        for request in maker, reader:
            with fails("device_lost"):
                client.wait(request)
        daemon.kill()


def test_decoding_on_the_host_holds_no_stream_and_can_be_stopped():
    slow = jpeg_of(noise((1500, 1500)), progressive=True)
    with Daemon(streams=1) as daemon, daemon.connect() as client, daemon.connect() as other:
        region, memory = client.attach_memory(len(slow))
        memory[:] = np.frombuffer(slow, np.uint8)
        item = {"codec": "jpeg", "region": region, "length": len(slow), "steps": [{"op": "reduce"}]}
        requests = [client.send("submit", {"in": [{"batch": [item] * 4096}]}) for _ in range(3)]
        wait_until(lambda: other.call("status")["jobs"]["running"] > 0)
        other.call("submit", big_job(other, 2 * MIB))
        assert len(other.call("active")) == 3
        for request in reversed(requests):
            assert client.call("cancel", {"request": request}) == {"cancelled": True}
            with fails("cancelled"):
                client.wait(request)
        wait_for_memory(daemon, 0)
        assert client.submit([], {"batch": [item]})["shape"] == [1]


def test_the_setting_jpeg_turns_both_ways_off(client):
    assert "jpeg" in client.call("status")["features"]
    with Daemon(jpeg="off") as daemon, daemon.connect() as refused:
        assert "jpeg" not in refused.call("status")["features"]
        for each in (inline(FILE), {"batch": [inline(FILE)], "on_error": "zero"}):
            with fails("denied", "jpeg"):
                refused.run([], each)
        with fails("denied", "jpeg"):
            refused.submit([], decoded(FILE), out={"codec": "jpeg"})
        assert refused.run([], {"batch": [SMALL]}).shape == (1, 16)
