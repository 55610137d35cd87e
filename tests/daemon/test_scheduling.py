"""The order in which jobs start, and admission by memory."""

import contextlib

import numpy as np
import pytest

from support.daemon import Daemon
from support.rig import (
    MIB,
    NOBODY,
    SMALL,
    Hold,
    big_job,
    connect_as,
    fails,
    needs_root,
    rigged,
    wait_for_jobs,
)


@pytest.fixture
def daemon():
    """With one stream, big jobs finish in the order that they start."""
    with rigged(streams=1, socket_mode="0666") as running:
        yield running


def answered_order(client, count):
    replies = [client.receive() for _ in range(count)]
    assert not any(error for _, error, _ in replies)
    return [request for request, _, _ in replies]


def starting_order(client, count):
    """The labels of the last jobs, in the order that they started."""
    rows = client.call("jobs", {"limit": count})
    return [row["label"] for row in sorted(rows, key=lambda row: row["submitted_us"] + row["queue_us"])]


def take(client, mib):
    region, _ = client.attach_memory(mib * MIB)
    return client.call("upload", {"dtype": "u8", "shape": [mib * MIB], "region": region})


def test_priority_orders_a_user_s_jobs(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, job)
    low, normal, high, later = (
        client.send("submit", {**job, "priority": p}) for p in ("low", None, "high", "high")
    )
    wait_for_jobs(client, queued=4)
    blocker.release()
    assert answered_order(client, 5) == [blocker.request, high, later, normal, low]


def test_low_priority_does_not_starve(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, job)
    low = client.send("submit", {**job, "priority": "low"})
    for _ in range(100):
        client.send("submit", {**job, "priority": "high"})
    wait_for_jobs(client, queued=101)
    blocker.release()
    assert answered_order(client, 102).index(low) == 1 + 64


def test_a_small_job_overtakes_big_ones(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, job)
    client.send("submit", job)
    assert client.submit([], SMALL)["data"] == SMALL["data"]
    assert not client.early
    blocker.finish()


def test_cancel_stops_a_job_that_has_not_started(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, job)
    doomed, spared = client.send("submit", job), client.send("submit", job)
    assert client.call("cancel", {"request": doomed}) == {"cancelled": True}
    with fails("cancelled"):
        client.wait(doomed)
    for request in doomed, 999:
        assert client.call("cancel", {"request": request}) == {"cancelled": False}
    blocker.finish()
    client.wait(spared)
    wait_for_jobs(client, cancelled=1, done=2, failed=0)


def test_a_deadline_is_for_starting(daemon, client):
    job = big_job(client)
    blocker = Hold(daemon, client, {**job, "deadline_ms": 0})
    patient = client.send("submit", {**job, "deadline_ms": 2**64 - 1})
    with fails("deadline"):
        client.call("submit", {**job, "deadline_ms": 20})
    assert client.call("jobs", {"failed": True})[0]["total_us"] >= 20_000
    blocker.finish()
    client.wait(patient)


def queue_and_run(daemon, client, queues):
    """Queues (connection, label, count) behind a blocker, and gives the labels in the order that they ran."""
    jobs = [big_job(connection) for connection, _, _ in queues]
    blocker = Hold(daemon, client, big_job(client))
    for (connection, label, count), job in zip(queues, jobs, strict=True):
        for _ in range(count):
            connection.send("submit", {**job, "label": label})
    total = sum(count for _, _, count in queues)
    wait_for_jobs(client, queued=total)
    blocker.finish()
    wait_for_jobs(client, queued=0, running=0)
    return starting_order(client, total)


def test_a_user_s_connections_share_evenly(daemon, client):
    with daemon.connect() as deep, daemon.connect() as shallow:
        order = queue_and_run(daemon, client, [(deep, "deep", 60), (shallow, "shallow", 10)])
    assert order[:20].count("shallow") == 10


def test_a_stream_of_new_connections_does_not_starve_an_old_one(daemon, client):
    def newcomer(wait):
        connection = stack.enter_context(daemon.connect())
        return Hold(daemon, connection, big_job(connection), wait)

    job = big_job(client)
    client.call("submit", job)
    with contextlib.ExitStack() as stack:
        holds = [newcomer(wait=True), newcomer(wait=False)]
        wait_for_jobs(client, queued=1)
        request = client.send("submit", {**job, "label": "old"})
        wait_for_jobs(client, queued=2)
        for _ in range(12):
            holds.append(newcomer(wait=False))
            holds[-1].client.call("status")
            holds.pop(0).finish()
            holds[0].wait_until_running()
        holds[0].finish()
        holds[1].wait_until_running()
        holds[1].finish()
    client.wait(request)
    assert starting_order(client, 15).index("old") < 8


@needs_root
def test_more_connections_win_a_user_no_more(daemon, client):
    crowd = [connect_as(daemon, NOBODY) for _ in range(8)]
    with connect_as(daemon, NOBODY - 1) as single:
        order = queue_and_run(
            daemon, client, [*((each, "crowd", 10) for each in crowd), (single, "single", 20)]
        )
    for connection in crowd:
        connection.close()
    assert order[:40].count("single") == 20


@needs_root
def test_one_user_s_hung_files_leave_streams_for_others(tmp_path):
    with rigged(streams=4, socket_mode="0666") as daemon, daemon.connect() as client:
        with connect_as(daemon, NOBODY) as other, open(tmp_path / "file", "w+b") as file:
            regions = [each.call("attach", fds=[file.fileno()])["region"] for each in (other, client)]
            jobs = [{"in": [SMALL], "out": {"to": "region", "region": region}} for region in regions]
            hung = [Hold(daemon, other, jobs[0], wait=k < 2) for k in range(4)]
            wait_for_jobs(client, running=2, queued=2)
            client.call("submit", jobs[1])
            for k, hold in enumerate(hung):
                if k >= 2:
                    hold.wait_until_running()
                hold.finish()


def test_a_fragmented_pool_still_gives_all_its_memory():
    with Daemon(memory_limit="80M") as daemon, daemon.connect() as client:
        take(client, 10)
        client.call("free", {"buffer": take(client, 40)["buffer"]})
        for mib in 10, 10, 40:
            take(client, mib)
        with fails("no_memory", str(70 * MIB), "memory-limit"):
            take(client, 20)
        with fails("too_large", "memory-limit"):
            take(client, 81)
        take(client, 10)
        assert client.call("status")["memory"]["used"] == 80 * MIB


def test_the_cpu_back_end_takes_little_more_than_it_counts():
    with Daemon(backend="cpu") as daemon, daemon.connect() as client:
        client.upload(np.zeros(2 * MIB + 1, np.uint8))
        memory = client.call("status")["memory"]
        assert memory["used"] <= memory["reserved"] < 1.05 * memory["used"]


def test_a_job_waits_for_running_jobs_and_room_is_kept_for_it():
    with rigged(memory_limit="20M") as daemon, daemon.connect() as client, daemon.connect() as other:
        large, medium = big_job(client, 16 * MIB), big_job(other, 6 * MIB)
        running = Hold(daemon, client, big_job(client, 10 * MIB))
        waiter = client.send("submit", {**large, "label": "large"})
        wait_for_jobs(client, queued=1)
        later = other.send("submit", {**medium, "label": "medium", "priority": "high"})
        wait_for_jobs(client, queued=2)
        other.submit([], SMALL, label="small")
        running.finish()
        client.wait(waiter)
        other.wait(later)
        assert starting_order(client, 3) == ["small", "large", "medium"]


def test_a_job_waits_for_a_freed_buffer_that_a_running_job_holds():
    with rigged(memory_limit="20M") as daemon, daemon.connect() as client:
        job, buffer = big_job(client, 12 * MIB), {"buffer": take(client, 12)["buffer"]}
        reader = Hold(daemon, client, {"in": [buffer]})
        client.call("free", buffer)
        waiter = client.send("submit", job)
        wait_for_jobs(client, queued=1)
        reader.finish()
        client.wait(waiter)


@needs_root
def test_a_user_cannot_pass_its_quota():
    with Daemon(memory_limit="40M", user_memory_limit="50%", socket_mode="0666") as daemon:
        with (
            connect_as(daemon, NOBODY) as first,
            connect_as(daemon, NOBODY) as second,
            daemon.connect() as root,
        ):
            take(first, 15)
            with fails("no_memory", "user-memory-limit"):
                take(second, 6)
            with fails("too_large", "user-memory-limit"):
                take(second, 21)
            take(root, 20)


@needs_root
def test_many_users_jobs_pass_through_little_memory():
    with Daemon(memory_limit="24M", user_memory_limit="20M", socket_mode="0666") as daemon:
        clients, rng = [connect_as(daemon, NOBODY - k % 3) for k in range(6)], np.random.default_rng(5)
        sizes = 100, 2 * MIB, 7 * MIB, 19 * MIB
        jobs = {
            client: [{"in": big_job(client, size)["in"], "steps": [{"op": "find"}]} for size in sizes]
            for client in clients
        }
        for client in clients * 20:
            client.send(
                "submit", {**rng.choice(jobs[client]), "priority": str(rng.choice(["low", "normal", "high"]))}
            )
        for client in clients:
            with client:
                assert len(answered_order(client, 20)) == 20


def test_a_job_waits_for_a_freed_buffer_that_a_queued_job_holds():
    with rigged(memory_limit="20M", streams=1) as daemon, daemon.connect() as client:
        job, buffer = big_job(client, 12 * MIB), {"buffer": take(client, 12)["buffer"]}
        blocker = Hold(daemon, client, big_job(client))
        reader = client.send("submit", {"in": [buffer], "steps": [{"op": "find"}], "priority": "low"})
        client.call("free", buffer)
        waiter = client.send("submit", {**job, "priority": "high"})
        wait_for_jobs(client, queued=2)
        blocker.finish()
        assert answered_order(client, 2) == [reader, waiter]


def test_a_small_job_is_charged_only_for_what_it_keeps():
    with Daemon(memory_limit="20M") as daemon, daemon.connect() as client:
        take(client, 20)
        assert client.submit([{"op": "scan"}, {"op": "reduce"}], SMALL)["value"] == 680
        with fails("no_memory"):
            client.submit([], SMALL, out={"to": "buffer"})
