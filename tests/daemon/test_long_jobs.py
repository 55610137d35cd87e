"""Jobs that take many slices: sharing the device with them, seeing them, and stopping them."""

import signal
import time

import numpy as np
import pytest

from support.daemon import LIGHT, Daemon, wait_until
from support.rig import (
    MIB,
    NOBODY,
    SMALL,
    Hold,
    big_job,
    bystander,
    connect_as,
    fails,
    needs_root,
    noise,
    rigged,
    wait_for_jobs,
    wait_for_memory,
)
from support.wire import result_array


@pytest.fixture
def daemon():
    with rigged(streams=1, socket_mode="0666") as running:
        yield running


def endless_job(client, **options):
    """Takes far longer than any test waits, on either back end."""
    side = 16384 if client.call("status")["backend"] == "cuda" else 4096
    column, row = np.ones((side, 1)), np.ones(side // 2)
    made = client.submit([{"op": "map", "expr": "x * y"}], column, row, out={"to": "buffer"})
    steps = [{"op": "blur", "sigma": 256}] * 64
    return {"in": [{"buffer": made["buffer"]}], "steps": steps, "out": {"to": "buffer"}, **options}


def start(client, job, watcher=None):
    """Gives the request and the job's id, once it is running."""
    request = client.send("submit", job)
    wait_for_jobs(watcher or client, running=1)
    return request, (watcher or client).call("active")[0]["job"]


def memory_used(client):
    return client.call("status")["memory"]["used"]


def test_a_long_job_lets_a_big_one_have_its_stream(daemon, client):
    job = big_job(client)
    _, long_id = start(client, endless_job(client))
    for _ in range(3):
        client.call("submit", job)
    assert [row["job"] for row in client.call("active")] == [long_id]
    assert client.call("cancel", {"job": long_id}) == {"cancelled": True}


def test_a_job_that_paused_gives_what_its_steps_give_apart(daemon, client):
    side = 16384 if client.call("status")["backend"] == "cuda" else 2048
    steps = [{"op": "scan"}, {"op": "map", "expr": "x % 1001"}] * 4 + [{"op": "reduce"}]
    array = noise(side * side // 2, np.int64)
    source = client.upload(array)
    with daemon.connect() as other:
        job, request = big_job(other), client.send("submit", {"in": [source], "steps": steps})
        while any(row["steps"] for row in other.call("active")):
            other.call("submit", job)
    for _ in range(4):
        array = np.cumsum(array) % 1001
    assert result_array(client.wait(request)) == array.sum()


@pytest.mark.parametrize("by", ["request", "job"])
def test_a_cancelled_job_leaves_no_memory_and_no_buffer(daemon, client, by):
    job = endless_job(client, out={"to": "buffer", "name": "result"})
    before, buffers = memory_used(client), client.call("buffers")
    with bystander(daemon):
        request = client.send("submit", job)
        (row,) = wait_until(
            lambda: [row for row in client.call("active") if row["steps"] == 64 and row["step"]]
        )
        reader = client.send("submit", {"in": [{"buffer": "result"}], "steps": [{"op": "reduce"}]})
        assert client.call("cancel", {by: request if by == "request" else row["job"]}) == {"cancelled": True}
        with fails("cancelled"):
            client.wait(request)
        with fails("not_found"):
            client.wait(reader)
    assert client.call("cancel", {"job": row["job"]}) == {"cancelled": False}
    assert client.call("buffers") == buffers
    wait_for_memory(daemon, before)


def test_a_cancelled_job_has_written_nothing_to_its_region(daemon, client):
    region, memory = client.attach_memory(MIB)
    job = endless_job(client, out={"to": "region", "region": region})
    job["steps"][-1] = {"op": "slice", "index": ":64, :64"}
    request, job_id = start(client, job)
    client.call("cancel", {"job": job_id})
    with fails("cancelled"):
        client.wait(request)
    assert not memory.any()


def test_the_jobs_of_a_client_that_dies_are_stopped(daemon, client):
    with daemon.connect() as doomed:
        job = endless_job(doomed)
        doomed.send("submit", job)
        doomed.send("submit", job)
        wait_for_jobs(client, running=1, queued=1)  # or the second might never be read
    wait_for_jobs(client, running=0, queued=0, cancelled=2)
    wait_for_memory(daemon, 0)


def test_cancelling_small_jobs_spoils_none_that_share_their_launch(daemon, client):
    blocker = Hold(daemon, client, {"in": [SMALL]})
    arrays = [noise(1000, np.float32, seed) for seed in range(24)]
    steps = [{"op": "map", "expr": "x * 2"}]
    sources = [{"dtype": "f32", "shape": [1000], "data": array.tobytes()} for array in arrays]
    requests = [client.send("submit", {"in": [source], "steps": steps}) for source in sources]
    for request in requests[::3]:
        assert client.call("cancel", {"request": request}) == {"cancelled": True}
    blocker.finish()
    for k, (request, array) in enumerate(zip(requests, arrays, strict=True)):
        if k % 3:
            np.testing.assert_array_equal(result_array(client.wait(request)), array * 2)
        else:
            with fails("cancelled"):
                client.wait(request)
    wait_for_memory(daemon, 0)


def test_active_lists_the_running_and_then_the_queued(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, {**job, "out": {"to": "buffer", "name": "first"}})
    client.send("submit", {"in": [{"buffer": "first"}], "steps": [{"op": "scan"}, {"op": "reduce"}]})
    client.send("submit", {**job, "label": "last"})
    running, reader, last = client.call("active")
    assert (running["state"], running["waiting_for"], running["bytes"]) == ("running", None, 2 * MIB)
    assert (reader["state"], reader["waiting_for"]) == ("queued", "buffer")
    assert (reader["ops"], reader["step"], reader["steps"]) == ("scan+reduce", 0, 2)
    assert (last["waiting_for"], last["label"]) == ("turn", "last")
    assert running["age_us"] >= reader["age_us"] >= last["age_us"]
    assert len(client.call("active", {"limit": 2})) == 2
    blocker.finish()


@needs_root
def test_a_user_can_neither_see_nor_cancel_another_s_job(daemon, client):
    with connect_as(daemon, NOBODY) as owner, connect_as(daemon, NOBODY - 1) as stranger:
        request, job_id = start(owner, endless_job(owner))
        assert stranger.call("active") == []
        with fails("denied"):
            stranger.call("active", {"uid": NOBODY})
        for params in {"job": job_id}, {"request": request}:
            assert stranger.call("cancel", params) == {"cancelled": False}
        assert client.call("active", {"uid": NOBODY - 1}) == []
        assert [(row["job"], row["uid"]) for row in client.call("active")] == [(job_id, NOBODY)]
        assert client.call("cancel", {"job": job_id}) == {"cancelled": True}
        with fails("cancelled", "operator"):
            owner.wait(request)


def packed_jobs(client, array, steps, count):
    """Requests to send in one write. Each result replaces the last."""
    job = {"in": [client.upload(array)], "steps": steps, "out": {"to": "buffer", "name": "result"}}
    return b"".join(client.pack("submit", job) for _ in range(count))


@needs_root
@pytest.mark.skipif(LIGHT, reason="its 2,000 steps take minutes under a sanitizer")
@pytest.mark.parametrize("streams", [1, 4])
def test_users_share_evenly_whatever_the_length_of_their_jobs(streams):
    """Both run the same step, so the steps that each gets done are its share."""
    with Daemon(streams=streams, socket_mode="0666") as daemon, daemon.connect() as watcher:
        array = np.ones(32 * MIB if watcher.call("status")["backend"] == "cuda" else MIB // 2)
        with connect_as(daemon, NOBODY) as long, connect_as(daemon, NOBODY - 1) as short:
            batches = [
                packed_jobs(client, array, [{"op": "scan"}] * steps, count)
                for client, steps, count in ((short, 1, 1000), (long, 64, 16))
            ]
            short.socket.sendall(batches[0])
            long.socket.sendall(batches[1])
            for client, count in (short, 1000), (long, 16):
                assert not any(client.receive()[1] for _ in range(count))
        rows = [row for row in watcher.call("jobs", {"limit": 2000}) if "scan" in row["ops"]]
    long_ends, short_ends = (
        np.sort([row["submitted_us"] + row["total_us"] for row in rows if row["uid"] == uid])
        for uid in (NOBODY, NOBODY - 1)
    )
    # Long jobs on several streams end together, so the span is from one such moment to another.
    first, last = long_ends[streams - 1], long_ends[streams + 7]
    shorts = np.count_nonzero((short_ends > first) & (short_ends <= last))
    assert 0.4 <= shorts / (shorts + 8 * 64) <= 0.6


@needs_root
@pytest.mark.skipif(LIGHT, reason="it takes a minute under a sanitizer")
def test_users_share_the_cpu_evenly_whatever_their_steps():
    """A wide Gaussian takes a CPU far longer than its cost says, and uses more cores from one stream than a
    narrow one does. So a share is the CPU time that a user's jobs take when they are alone."""
    with Daemon(backend="cpu", socket_mode="0666") as daemon, daemon.connect() as watcher:

        def cpu_seconds_of(client, requests, count):
            start = daemon.cpu_seconds()
            client.socket.sendall(requests)
            assert not any(client.receive()[1] for _ in range(count))
            return daemon.cpu_seconds() - start

        def narrow_jobs():
            return next(each["jobs"] for each in watcher.call("status")["usage"] if each["uid"] == NOBODY - 1)

        with connect_as(daemon, NOBODY) as wide, connect_as(daemon, NOBODY - 1) as narrow:
            array, blur = np.ones((1024, 1024)), {"op": "blur", "sigma": 4}
            wides = packed_jobs(wide, array, [blur | {"sigma": 64}] * 4, 2)
            narrows, backlog = (packed_jobs(narrow, array, [blur], count) for count in (200, 1000))
            # Timed twice, since a machine's speed drifts; and last, or they would come back with credit.
            wide_seconds = cpu_seconds_of(wide, wides, 2)
            narrow_job_seconds = cpu_seconds_of(narrow, narrows, 200) / 200
            wide_seconds += cpu_seconds_of(wide, wides, 2)
            narrow.socket.sendall(backlog)
            earlier = narrow_jobs()
            cpu_seconds_of(wide, wides * 2, 4)
            narrow_seconds = (narrow_jobs() - earlier) * narrow_job_seconds
    assert 0.4 <= narrow_seconds / (narrow_seconds + wide_seconds) <= 0.6


@needs_root
def test_no_user_pays_for_a_stall_of_the_machine():
    with Daemon(backend="cpu", streams=1, socket_mode="0666") as daemon, daemon.connect() as watcher:
        with connect_as(daemon, NOBODY) as one, connect_as(daemon, NOBODY - 1) as other:
            scans = [{"op": "scan"}] * 2
            batches = [packed_jobs(client, np.ones(MIB // 2), scans, 300) for client in (one, other)]
            one.socket.sendall(batches[0])
            other.socket.sendall(batches[1])
            assert not any(client.receive()[1] for client in (one, other))
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(1)
            daemon.process.send_signal(signal.SIGCONT)
            assert not any(client.receive()[1] for client in (one, other) for _ in range(299))
        rows = [row for row in watcher.call("jobs", {"limit": 1000}) if "scan" in row["ops"]]
    earliest = sorted(rows, key=lambda row: row["submitted_us"] + row["total_us"])[:300]
    assert 0.4 <= np.mean([row["uid"] == NOBODY for row in earliest]) <= 0.6


def test_a_draining_daemon_finishes_what_is_queued_and_takes_no_more(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, job)
    queued = [client.send("submit", job) for _ in range(3)]
    client.call("stop", {"drain": True})
    with fails("shutting_down"):
        client.call("submit", job)
    assert len(client.call("active")) == 4
    blocker.finish()
    for request in queued:
        client.wait(request)
    assert daemon.process.wait(30) == 0


def test_a_hung_device_is_given_up_on_and_the_daemon_starts_again(daemon, client):
    job = big_job(client)
    stuck = Hold(daemon, client, job, how="stuck")
    queued = client.send("submit", job)
    for request in stuck.request, queued:
        with fails("device_lost"):
            client.wait(request)
    with pytest.raises(EOFError):
        client.receive()
    stuck.release()
    with daemon.connect() as again:
        assert again.submit([], SMALL)["data"] == SMALL["data"]
