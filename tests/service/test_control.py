"""Seeing and stopping what runs: gpuctl active, cancel, stop --drain, jobs JOB and buffers --all."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from support.daemon import Daemon, program, wait_until
from support.rig import MIB, NOBODY, Hold, big_job, fails, rigged, wait_for_jobs
from support.service import (
    HOSTILE,
    LONG_JOB,
    PIXELS,
    TINY_JOB,
    WAITS,
    connect_as,
    gpuctl,
    make_v1_log,
    run_jobs,
)
from support.wire import WireError


@pytest.fixture
def daemon():
    with rigged(streams=1, memory_limit="16M") as running:
        yield running


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def active_ids(client):
    return [job["job"] for job in client.call("active")]


def gpuctl_as(uid, daemon, *arguments):
    """The daemon's folder and socket must be open to all. Another user may not reach the build folder."""
    copy = shutil.copy(program("gpuctl"), daemon.folder)
    return subprocess.run([copy, *arguments], env=daemon.env, user=uid, capture_output=True, text=True)


def test_active_lists_the_running_and_then_the_queued(daemon, client):
    assert gpuctl(daemon, "active") == ""
    job = big_job(client)
    held = Hold(daemon, client, job)
    queued = client.send("submit", job | {"steps": [{"op": "blur"}, {"op": "blur"}], "label": HOSTILE})
    first, second = active_ids(client)

    header, running, waiting = squeezed(gpuctl(daemon, "active"))
    assert header == "JOB USER PID CLIENT STATE AGE STEP MEMORY OPS LABEL"
    assert re.match(rf"{first} \S+ {os.getpid()} \S+ running .* MiB submit hold ", running)
    assert re.match(rf"{second} .* queued: turn .* 0/2 .* blur\+blur x'\); DROP.*\\x1b\[2J", waiting)
    assert [job["job"] for job in json.loads(gpuctl(daemon, "active", "--json", "-n", "1"))] == [first]
    assert gpuctl(daemon, "active", "--user", "61001") == ""
    assert gpuctl(daemon, "--complete", "cancel", "").split() == [str(first), str(second)]
    assert re.search(
        rf"not ended:\n.*\n +{second} (.|\n)*Running now:\n.*\n +{first} ",
        gpuctl(daemon, "jobs", str(second)),
    )
    held.finish()
    client.wait(queued)


def test_cancel_goes_on_past_a_job_that_it_cannot_stop(daemon, client):
    (ended,) = run_jobs(daemon, 1)
    job = big_job(client)
    held = Hold(daemon, client, job)
    requests = [client.send("submit", job) for _ in range(3)]
    _, *queued = map(str, active_ids(client))

    assert '"4x"' in gpuctl(daemon, "cancel", queued[2], "4x", status=2)
    complaint = gpuctl(daemon, "cancel", queued[0], str(ended), queued[1], status=1)
    assert complaint.count("\n") == 1 and f"job {ended} was not cancelled" in complaint
    held.finish()
    for request in requests[:2]:
        with fails("cancelled"):
            client.wait(request)
    assert client.wait(requests[2])["job"] == int(queued[2])


def test_cancel_stops_a_running_job():
    with Daemon(backend="cpu") as daemon, daemon.connect() as client:
        request = client.send("submit", LONG_JOB)
        wait_for_jobs(client, running=1)
        (job,) = active_ids(client)
        assert gpuctl(daemon, "cancel", str(job)) == ""
        with fails("cancelled"):
            client.wait(request)
        assert "Status cancelled" in squeezed(gpuctl(daemon, "jobs", str(job)))


def test_a_user_can_neither_see_nor_stop_anothers_jobs(daemon, client):
    with connect_as(daemon, NOBODY):
        ended = str(run_jobs(daemon, 1)[0])
        job = big_job(client)
        held = Hold(daemon, client, job)
        request = client.send("submit", job)
        queued = str(active_ids(client)[1])
        assert gpuctl_as(NOBODY, daemon, "active").stdout == ""
        for arguments, complaint in [
            (["active", "--user", "root"], "uid 0"),
            (["cancel", queued], "not cancelled"),
            (["jobs", queued], "no job"),
            (["jobs", ended], "no job"),
            (["buffers", "--all"], "--all is for root"),
        ]:
            done = gpuctl_as(NOBODY, daemon, *arguments)
            assert (done.returncode, done.stdout) == (1, "") and complaint in done.stderr
        held.finish()
        client.wait(request)


def test_drain_finishes_the_queued_and_refuses_the_new(daemon, client):
    job = big_job(client)
    held = Hold(daemon, client, job)
    queued = client.send("submit", job)
    wait_for_jobs(client, queued=1)

    def refusal():
        try:
            client.call("submit", TINY_JOB)
        except WireError as error:
            return error.code

    def status():
        return subprocess.check_output([program("gpuctl"), "status"], env=daemon.env, text=True)

    assert "Stopping" not in status()
    with subprocess.Popen([program("gpuctl"), "stop", "--drain"], env=daemon.env) as stop:
        assert wait_until(refusal) == "shutting_down"
        assert "Stopping: it takes no new jobs" in status()
        assert stop.poll() is None
        held.finish()
        client.wait(queued)
        assert stop.wait(60) == 0
    assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("cause", ["turn", "memory", "buffer"])
def test_the_log_says_what_a_job_waited_for(cause):
    with (
        rigged(streams=1 if cause == "turn" else 2, memory_limit="16M") as daemon,
        daemon.connect() as client,
    ):
        first = second = big_job(client, 10 * MIB if cause == "memory" else 2 * MIB)
        if cause == "buffer":
            first = first | {"out": {"to": "buffer", "name": "made"}}
            second = {"in": [{"buffer": "made"}], "steps": [{"op": "blur"}], "out": second["out"]}
        held = Hold(daemon, client, first)
        request = client.send("submit", second)
        wait_until(lambda: client.call("active")[1]["age_us"] > 60_000)
        blocker, job = held.finish()["job"], client.wait(request)["job"]

        (row,) = client.call("jobs", {"id": job})
        assert row[f"wait_{cause}_us"] > 50_000
        assert row["queue_us"] - len(WAITS) <= sum(row[key] for key in WAITS) <= row["total_us"]
        page = gpuctl(daemon, "jobs", str(job))
        assert re.search(rf"^waiting for .*{cause} +[\d.]+ m?s +\d+%$", page, re.M)
        assert re.search(rf"^Ran meanwhile:\n.*\n *{blocker} ", page, re.M)


def test_one_job_in_full(tmp_path):
    with Daemon(db=make_v1_log(tmp_path / "jobs.db")) as daemon:
        daemon.env["TZ"] = "UTC"
        *page, _, other = squeezed(gpuctl(daemon, "jobs", "41"))
        assert page == [
            "Job 41, submitted 2023-11-14 22:13:20",
            "Client gpuctl, pid 501, user 61001",
            "Label holiday",
            "Ops greyscale+blur",
            'Steps [{"op":"greyscale"},{"op":"blur","sigma":2}]',
            "Input u8[100,100,3]",
            "Copied 29.3 KiB in, 9.77 KiB out",
            "Status ok",
            "",
            "SPENT TIME SHARE",
            "queued 5.00 us 17%",
            "uploading 4.00 us 13%",
            "running 10.0 us 33%",
            "downloading 6.00 us 20%",
            "in between 5.00 us 17%",
            "in all 30.0 us 100%",
            "",
            "Ran meanwhile:",
        ]
        assert other.startswith("42 ")
        failed = squeezed(gpuctl(daemon, "jobs", "43"))
        assert "Error radius is -1" in failed and failed[-1].startswith("No other job")
        assert json.loads(gpuctl(daemon, "jobs", "45", "--json"))["ops"] == "upload"
        assert gpuctl(daemon, "--complete", "jobs", "4").split() == ["45", "43", "42", "41"]
        assert "no job 44" in gpuctl(daemon, "jobs", "44", status=1)
        assert '"0"' in gpuctl(daemon, "jobs", "0", status=2)
        assert "--failed, not both" in gpuctl(daemon, "jobs", "41", "--failed", status=2)


def test_many_jobs_meanwhile_are_summed_and_one_still_running_is_named(daemon, client):
    held = Hold(daemon, client, big_job(client))
    small = run_jobs(daemon, 30, label=HOSTILE)[-1]
    (long,) = active_ids(client)
    page = gpuctl(daemon, "jobs", str(small))
    assert re.search(rf"still running:\n.*\n +{long} ", page) and "\x1b" not in page
    held.finish()
    assert re.search(rf"--during {long} lists:\n.*\nsubmit +\S+ +30 ", gpuctl(daemon, "jobs", str(long)))


def test_everyones_buffers(daemon, client):
    client.call("upload", TINY_JOB["in"][0] | {"name": "mine"})
    with connect_as(daemon, 61001) as other:
        other.call("upload", TINY_JOB["in"][0] | {"name": "theirs"})
        other.upload(np.zeros(1024, np.uint8))
        header, mine, theirs, unnamed = squeezed(gpuctl(daemon, "buffers", "--all"))
    assert header == "USER UID NAME DTYPE BYTES SHAPE"
    assert (mine, theirs) == (f"root 0 mine u8 {PIXELS.size} [4,4,3]", "61001 61001 theirs u8 48 [4,4,3]")
    assert re.fullmatch(rf"61001 61001 \(1 unnamed, of \S+, pid {os.getpid()}\) - 1024 -", unnamed)
    assert "not both" in gpuctl(daemon, "buffers", "--all", "--uid", "0", status=2)


@pytest.mark.parametrize("command", [["active"], ["cancel", "1"], ["stop", "--drain"]])
def test_without_a_daemon(daemon, tmp_path, command):
    assert str(tmp_path) in gpuctl(daemon, *command, "--socket", tmp_path / "sock", status=3)
