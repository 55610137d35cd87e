"""Clients that vanish, stall or flood, beside one whose results must stay right."""

import contextlib
import ctypes
import io
import os
import resource
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
from PIL import Image

from support.daemon import LIGHT, Daemon, wait_until
from support.rig import (
    KIB,
    MIB,
    NOBODY,
    SMALL,
    Hold,
    big_job,
    bystander,
    connect_as,
    descriptors,
    fails,
    is_sanitized,
    memfd_mappings,
    needs_root,
    noise,
    request_bytes,
    resident_bytes,
    rigged,
    wait_for_jobs,
    wait_for_memory,
)
from support.wire import WireError, result_array, sealed_memfd, source, type_of

SOAK_SECONDS = float(os.environ.get("GPUJOB_SOAK_SECONDS", 5))


def assert_growth_below(daemon, before, limit, field="VmRSS"):
    if is_sanitized(daemon):
        pytest.skip("all but the bound on memory was checked: sanitizers keep freed memory")
    assert resident_bytes(daemon, field) - before < limit


def send_what_fits(client, message):
    """Sends until the daemon stops reading, and returns how much that was."""
    client.socket.settimeout(0.1)
    view, sent = memoryview(message), 0
    with contextlib.suppress(TimeoutError, ConnectionError):
        while sent < len(view):
            sent += client.socket.send(view[sent:])
    client.socket.settimeout(120)
    return sent


def test_a_client_that_vanishes_mid_upload_leaves_nothing():
    with Daemon() as daemon, bystander(daemon), daemon.connect() as client:
        message = client.pack("upload", {**source(noise(8 * MIB)), "name": "half"})
        client.socket.sendall(message[: 4 * MIB])
        wait_until(lambda: request_bytes(daemon) >= 4 * MIB)
        client.close()
        wait_until(lambda: request_bytes(daemon) == 0)
        wait_for_memory(daemon, 0)


def test_a_waiting_job_s_expressions_are_charged_to_its_user():
    terms = " + ".join(f"x * {k}" for k in range(300))
    with rigged(streams=1) as daemon, daemon.connect() as client:
        blocker = Hold(daemon, client, {**big_job(client), "out": {"to": "buffer", "name": "late"}})
        before = request_bytes(daemon)
        request = client.send("submit", {"in": [{"buffer": "late"}], "steps": [{"op": "map", "expr": terms}]})
        wait_for_jobs(client, queued=1)
        assert request_bytes(daemon) - before > 600 * 8  # its instructions, beyond its text
        client.call("cancel", {"request": request})
        blocker.finish()
        wait_until(lambda: request_bytes(daemon) == 0)  # on a GPU, once its compile has ended


@pytest.mark.skipif(LIGHT, reason="takes over 512 MiB")
def test_short_requests_with_large_plans_hold_bounded_memory_on_any_number_of_connections():
    job = {"in": [{"batch": [{"buffer": "a"}] * 1600}]}
    with rigged(streams=1) as daemon, daemon.connect() as client, contextlib.ExitStack() as stack:
        client.upload(noise(1), name="a")
        blocker = Hold(daemon, client, big_job(client))
        others = [stack.enter_context(daemon.connect()) for _ in range(240)]
        requests = [other.send("submit", job) for other in others]
        wait_until(lambda: request_bytes(daemon) > 500 * MIB)
        with daemon.connect() as bystanding:
            assert bystanding.submit([], SMALL)["data"] == SMALL["data"]
        for _ in others:
            assert request_bytes(daemon) < 560 * MIB
        blocker.finish()
        for other, request in zip(others, requests, strict=True):
            assert other.wait(request)["shape"] == [1600, 1]


def test_thousands_of_busy_connections_are_all_served_and_may_leave_at_once():
    count, (_, most) = 300 if LIGHT else 2500, resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count + 100:
        pytest.skip(f"needs {count} descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Daemon() as daemon:
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(count)]
            message = msgpack.packb([0, 1, "submit", [{"in": [SMALL]}]])
            for client in clients:
                client.connect(str(daemon.socket))
                client.settimeout(60)
            for client in clients:
                client.sendall(message)
            for client in clients:
                assert msgpack.unpackb(client.recv(4096))[3]["data"] == SMALL["data"]
                client.sendall(message)  # so that some go while their requests are being read
        wait_until(lambda: daemon.status()["connections"] == 1)


@pytest.mark.parametrize(
    ("queued", "half_closed_first"), [(0, False), (500, False), (500, True), (1100, True)]
)
def test_a_client_that_vanishes_has_its_work_dropped(queued, half_closed_first):
    with rigged(streams=1) as daemon, daemon.connect() as watcher, daemon.connect() as client:
        with bystander(daemon):
            client.upload(noise(MIB))
            job = {**big_job(client), "out": {"to": "buffer", "name": "result"}}
            running = Hold(daemon, client, job)
            client.socket.sendall(b"".join(client.pack("submit", job) for _ in range(queued)))
            accepted = min(queued, 1023)
            wait_for_jobs(watcher, queued=accepted)
            if half_closed_first:
                client.socket.shutdown(socket.SHUT_WR)
                watcher.call("status")
            client.close()
            wait_until(lambda: watcher.call("status")["connections"] == 2)
            running.release()
            wait_for_jobs(watcher, cancelled=accepted + 1)
        assert watcher.call("status")["memory"]["used"] == 0
        assert watcher.call("buffers") == []
        wait_until(lambda: memfd_mappings(daemon) == 0)


def test_a_client_that_does_not_read_is_not_read_from_and_loses_nothing():
    with Daemon() as daemon, bystander(daemon), daemon.connect() as client:
        array = noise(4 * MIB)
        buffer = client.upload(array)
        before = resident_bytes(daemon)
        requests = [client.send("download", buffer) for _ in range(60)]
        flood = b"\x94\x00\x00\xa3ops\x90" * 500_000
        assert send_what_fits(client, flood) < len(flood)
        while requests:
            request, _, result = client.receive()
            if request:
                requests.remove(request)
                assert result["data"] == array.tobytes()
        assert_growth_below(daemon, before, 150 * MIB, "VmHWM")


def test_many_clients_that_never_read_hold_bounded_memory_and_are_dropped():
    with Daemon() as daemon, daemon.connect() as client:
        array = noise(16 * MIB)
        buffer = client.upload(array, name="large")
        before = resident_bytes(daemon)
        with bystander(daemon), contextlib.ExitStack() as stack:
            for _ in range(24):
                hog = stack.enter_context(daemon.connect())
                for _ in range(20):
                    hog.send("download", buffer)
            wait_until(lambda: "did not read its replies" in daemon.stderr())
        assert client.call("download", buffer)["data"] == array.tobytes()
        assert_growth_below(daemon, before, 600 * MIB, "VmHWM")


def test_many_half_sent_messages_hold_bounded_memory_and_are_dropped():
    with Daemon() as daemon, daemon.connect() as client:
        before = resident_bytes(daemon)
        message = client.pack("upload", source(noise(60 * MIB)))
        with bystander(daemon), contextlib.ExitStack() as stack:
            for _ in range(14):
                send_what_fits(stack.enter_context(daemon.connect()), message[:-1])
            wait_until(lambda: "did not finish its message" in daemon.stderr())
        client.socket.sendall(message)
        assert client.wait(1)["shape"] == [60 * MIB]
        assert_growth_below(daemon, before, 660 * MIB, "VmHWM")


@needs_root
def test_a_user_gets_half_the_connections():
    with Daemon(max_clients=6, socket_mode="0666") as daemon, contextlib.ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(connect_as(daemon, NOBODY)).call("status")
        with connect_as(daemon, NOBODY) as extra, fails("no_memory", "3 connections"):
            extra.wait(0)
        assert daemon.status()["connections"] == 4


def admitted(daemon):
    """A connection that has been served, or None."""
    client = daemon.connect(timeout=20)
    with contextlib.suppress(OSError, EOFError):
        client.call("status")
        return client
    client.close()


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"max_clients": 20}, "max-clients"), ({"popen": {"preexec_fn": few_descriptors}}, "RLIMIT_NOFILE")],
)
def test_clients_past_a_limit_get_a_clear_refusal(settings, remedy):
    with Daemon(**settings) as daemon, bystander(daemon):
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(daemon.connect()) for _ in range(250)]
            with fails("no_memory", remedy):
                clients[-1].wait(0)
            assert clients[0].call("status")["connections"] < 200

        wait_until(lambda: admitted(daemon)).close()


def test_descriptors_that_run_out_unforeseen_get_a_refusal_too():
    with Daemon() as daemon, daemon.connect() as client:
        client.call("status")
        pid = daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (descriptors(daemon) + 5, limits[1]))
        with contextlib.ExitStack() as stack:
            last = [stack.enter_context(daemon.connect()) for _ in range(30)][-1]
            with fails("no_memory", "RLIMIT_NOFILE"):
                last.wait(0)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert client.submit([], SMALL)["data"] == SMALL["data"]


def test_cycles_of_attach_submit_and_detach_leave_nothing():
    def cycle(fd):
        region = client.call("attach", fds=[fd])["region"]
        job = {"in": [{**type_of(array), "region": region}], "out": {"to": "region", "region": region}}
        submitted = client.send("submit", job)
        client.call("detach", {"region": region})
        client.wait(submitted)

    array = noise(4 * KIB)
    pinned, mapped, plain = sealed_memfd(2 * MIB), sealed_memfd(4 * KIB), os.memfd_create("unsealed")
    os.ftruncate(plain, 4 * KIB)
    fds = [pinned] * 2 + [mapped, plain] * 49
    with Daemon() as daemon, daemon.connect() as client:
        for fd in fds * 2:
            cycle(fd)
        open_before, memory_before = descriptors(daemon), resident_bytes(daemon)
        for fd in fds * (10 if LIGHT else 100):
            cycle(fd)
        for fd in set(fds):
            os.close(fd)
        wait_until(lambda: descriptors(daemon) <= open_before and memfd_mappings(daemon) == 0)
        assert_growth_below(daemon, memory_before, 16 * MIB)


def soak_pictures(image, sources, rng):
    """Sources that are planned late: a file, whole or not, and a batch of it and `sources`."""
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", progressive=rng.random() < 0.3)
    whole = {"codec": "jpeg", "data": file.getvalue()}
    cut = {**whole, "data": whole["data"][:-20]}
    steps = [{"op": "resize", "width": int(rng.integers(1, 50)), "height": 9}]
    items = [{**each, "steps": steps} for each in rng.choice([whole, cut, *sources], rng.integers(1, 6))]
    return [whole, cut, {"batch": items, "on_error": ["fail", "zero"][rng.integers(2)]}]


def soak_round(daemon, rng):
    """One client's life: a random mix of work, and an exit that may leave some of it unanswered."""
    image = noise((rng.integers(1, 900), rng.integers(1, 900), 3), seed=rng.integers(100))
    with daemon.connect() as client:
        region, memory = client.attach_memory(image.nbytes)
        memory[:] = image.ravel()
        sources = [source(image), {**type_of(image), "region": region}, client.upload(image, name="soak")]
        sources += [*soak_pictures(image, sources, rng), {"buffer": "result"}]
        outs = [None, {"to": "buffer"}, {"to": "buffer", "name": "result"}, {"codec": "jpeg"}]
        chains = [[{"op": "greyscale"}], [{"op": "blur"}], [{"op": "reduce"}], [{"op": "blur", "radius": -1}]]
        chains += [[], [{"op": "select", "where": "x > 200"}]]
        requests = []
        for _ in range(rng.integers(1, 12)):
            job = {"in": [rng.choice(sources)], "steps": chains[rng.integers(6)], "out": rng.choice(outs)}
            requests.append(client.send("submit", {**job, "deadline_ms": rng.choice([None, 0, 1000])}))
            if rng.random() < 0.2:
                client.send("cancel", {"request": requests[-1]})
        if rng.random() < 0.5:
            return
        for request in requests:
            try:
                client.wait(request)
            except WireError as error:
                assert error.code in ("cancelled", "deadline", "bad_op", "bad_data", "not_found")
        np.testing.assert_array_equal(result_array(client.call("download", {"buffer": "soak"})), image)


def forgo_huge_pages():
    """Which would round each thread's stack and heap up to 2 MiB."""
    set_thp_disable = 41
    ctypes.CDLL(None).prctl(set_thp_disable, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@pytest.mark.timeout(SOAK_SECONDS + 300)
def test_a_mixed_soak_leaves_the_daemon_as_it_was():
    def soak(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            soak_round(daemon, rng)
        wait_until(lambda: memfd_mappings(daemon) == 0)

    rng = np.random.default_rng(7)
    with Daemon(popen={"preexec_fn": forgo_huge_pages}) as daemon, daemon.connect() as client:
        heap_at_start = resident_bytes(daemon, "RssAnon")
        with bystander(daemon):
            soak(SOAK_SECONDS / 5)
            open_before, memory_before = descriptors(daemon), resident_bytes(daemon)
            soak(SOAK_SECONDS * 4 / 5)
        wait_for_jobs(client, queued=0, running=0)
        for entry in client.call("buffers"):
            client.call("free", {"buffer": entry["buffer"]})
        assert client.call("status")["memory"]["used"] == 0
        wait_until(lambda: descriptors(daemon) <= open_before)
        # The CPU back end's pool is part of the process until it has been idle for a while.
        wait_until(lambda: client.call("status")["memory"]["reserved"] == 0)
        assert_growth_below(daemon, memory_before, 100 * MIB)
        if client.call("status")["backend"] == "cpu":  # CUDA's compiler keeps tens of MiB once it has run
            allowed = (10 + os.cpu_count()) * MIB  # each core's worker has a stack
            wait_until(lambda: resident_bytes(daemon, "RssAnon") - heap_at_start < allowed)


def test_clients_that_never_read_cannot_keep_the_room_for_requests():
    with Daemon() as daemon, daemon.connect() as client, contextlib.ExitStack() as stack:
        first, second = (client.pack("submit", {"in": [source(noise(mib * MIB))]}) for mib in (33, 64))
        for count in range(1, 5):
            hog = stack.enter_context(daemon.connect())
            hog.socket.sendall(first)
            wait_for_jobs(client, done=count)
            hog.socket.sendall(second)
        array = noise(40 * KIB)
        assert client.submit([], array)["data"] == array.tobytes()
        assert "did not read its replies" in daemon.stderr()


def test_a_descriptor_that_is_slow_to_close_holds_up_no_one_when_its_sender_is_refused():
    with Daemon(max_clients=1) as daemon, socket.create_server(("127.0.0.1", 0)) as sink:
        client = wait_until(lambda: admitted(daemon))
        lingering = socket.create_connection(sink.getsockname())
        lingering.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while lingering.send(bytes(MIB)):
                continue
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))

        daemon.process.send_signal(signal.SIGSTOP)
        refused = daemon.connect()
        refused.send("status", fds=[lingering.fileno()])
        lingering.close()
        daemon.process.send_signal(signal.SIGCONT)
        with refused, fails("no_memory"):
            refused.wait(0)
        with client:
            assert client.submit([], SMALL)["data"] == SMALL["data"]


def test_connections_that_flood_do_not_shut_out_their_user_s_others():
    """Each request is slow to decode and a read holds few, so their jobs end while a courier reads."""

    def flood(client):
        job = {"in": [{"dtype": "u8", "values": [1] * 16000}], "steps": [{"op": "reduce"}]}
        requests = client.pack("submit", job) * 64
        with contextlib.suppress(OSError):
            while True:
                client.socket.sendall(requests)

    with Daemon() as daemon, daemon.connect() as watcher, ThreadPoolExecutor(16) as threads:
        with contextlib.ExitStack() as stack:
            for _ in range(16):
                client = stack.enter_context(daemon.connect())
                stack.callback(client.socket.shutdown, socket.SHUT_RDWR)
                threads.submit(flood, client)
            done = [0]
            while done[-1] < (600 if LIGHT else 6000):
                done.append(watcher.call("status")["jobs"]["done"])
    assert max(np.diff(done)) < 3000
