"""Starting, stopping, and coming back from a lost device."""

import contextlib
import os
import sqlite3
import stat
import subprocess

import pytest

from support.daemon import Daemon, program, wait_until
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


def logged(daemon):
    with contextlib.closing(sqlite3.connect(daemon.db)) as db:
        return [status for (status,) in db.execute("SELECT status FROM jobs ORDER BY id")]


def start_and_fail(tmp_path, *flags, **env):
    command = [program("gpujobd"), f"--db={tmp_path}/db", *flags]
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), **env}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    return done.stderr


def test_the_socket_is_private_by_default(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600


def test_a_second_daemon_leaves_the_first_alone(daemon, tmp_path):
    assert "already listening" in start_and_fail(tmp_path, f"--socket={daemon.socket}")
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_path_that_cannot_be_the_socket_is_refused(tmp_path):
    (tmp_path / "precious").write_text("keep me")
    assert "not a socket" in start_and_fail(tmp_path, f"--socket={tmp_path}/precious")
    assert (tmp_path / "precious").read_text() == "keep me"
    assert "107" in start_and_fail(tmp_path, f"--socket={tmp_path}/{'x' * 108}")


def test_the_user_s_folder_must_be_private(tmp_path):
    (tmp_path / "gpujobd").mkdir()
    (tmp_path / "gpujobd").chmod(0o777)
    assert "no one else can write" in start_and_fail(tmp_path, XDG_RUNTIME_DIR=str(tmp_path))


@needs_root
def test_the_user_s_socket_refuses_other_users():
    with Daemon(socket_mode="0666") as daemon:
        daemon.stop()
        daemon.env["XDG_RUNTIME_DIR"] = str(daemon.folder)
        daemon.socket = daemon.folder / "gpujobd" / "gpujobd.sock"
        daemon.command.append(f"--socket={daemon.socket}")
        daemon.start()
        daemon.socket.parent.chmod(0o755)
        with connect_as(daemon, NOBODY) as other, fails("denied", "uid 0"):
            other.wait(0)


def test_cuda_never_falls_back_and_auto_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cannot open the device" in start_and_fail(tmp_path, f"--socket={tmp_path}/sock", "--backend=cuda")
    assert not (tmp_path / "sock").exists()
    with Daemon(backend="auto") as daemon:
        assert daemon.status()["backend"] == "cpu"
        assert "using the CPU: " in daemon.stderr()


@pytest.mark.parametrize("how", ["signal", "method"])
def test_stopping_finishes_running_jobs_refuses_queued_ones_and_flushes_the_log(how):
    with rigged(streams=1) as daemon, daemon.connect() as client:
        job = big_job(client)
        running = Hold(daemon, client, job)
        queued = client.send("submit", job)
        wait_for_jobs(client, queued=1)
        if how == "signal":
            daemon.process.terminate()
        else:
            assert client.call("stop") == {}
        with fails("shutting_down"):
            client.wait(queued)
        with fails("shutting_down"):
            client.submit([], SMALL)
        assert running.finish()["shape"] == [2 * MIB]
        assert daemon.process.wait(60) == 0
        assert logged(daemon) == ["ok", "shutting_down", "shutting_down"]
        assert not daemon.socket.exists()


def test_stopping_answers_requests_that_were_not_yet_read():
    with rigged(streams=1) as daemon, daemon.connect() as client:
        job = big_job(client)
        running = Hold(daemon, client, job)
        client.socket.sendall(b"".join(client.pack("submit", job) for _ in range(2000)))
        wait_until(lambda: daemon.status()["jobs"]["queued"] == 1023)
        daemon.process.terminate()
        running.release()
        assert len({client.receive()[0] for _ in range(2001)}) == 2001
        assert daemon.process.wait(60) == 0


def test_a_second_signal_does_not_wait_for_a_hung_job():
    with rigged() as daemon, daemon.connect() as client:
        hung = Hold(daemon, client, big_job(client))
        daemon.process.terminate()
        wait_until(lambda: not daemon.socket.exists())
        daemon.stop()
        hung.release()


def test_the_next_start_works_after_a_kill():
    with Daemon() as daemon:
        daemon.kill()
        assert daemon.socket.exists()
        daemon.start()
        with daemon.connect() as client:
            assert client.submit([], SMALL)["data"] == SMALL["data"]


def test_it_exits_when_idle_but_not_while_it_holds_a_named_buffer():
    with Daemon(idle_exit=2) as daemon:
        with daemon.connect() as client:
            client.call("upload", {**SMALL, "name": "kept"})
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(3.5)
        with daemon.connect() as client:
            client.call("free", {"buffer": "kept"})
        assert daemon.process.wait(60) == 0


def test_after_a_lost_device_it_executes_itself_again_on_the_same_socket():
    with rigged(streams=1) as daemon:
        before, inode = daemon.status(), daemon.socket.stat().st_ino
        with daemon.connect() as client:
            job = big_job(client)
            client.call("upload", {**SMALL, "name": "old"})
            blocker = Hold(daemon, client, job)
            doomed = [client.send("submit", {**job, "label": label}) for label in ("fault", None)]
            wait_for_jobs(client, queued=2)
            blocker.finish()
            for request in doomed:
                with fails("device_lost"):
                    client.wait(request)
            with pytest.raises(EOFError):
                client.receive()

        with daemon.connect() as client:
            after = client.call("status")
            assert (after["pid"], after["backend"]) == (before["pid"], before["backend"])
            assert daemon.socket.stat().st_ino == inode
            assert logged(daemon) == ["ok", "ok", "device_lost", "device_lost"]
            for method, params in ("download", {"buffer": "old"}), ("submit", job):
                with fails("not_found"):
                    client.call(method, params)
            assert client.submit([{"op": "reduce"}], SMALL)["value"] == 120
            with fails("device_lost"):
                client.submit([], SMALL, label="fault")
        wait_until(lambda: "lost 2 times running; waiting 1 s" in daemon.stderr())
        assert daemon.status()["pid"] == before["pid"]
        daemon.stop()
        assert not daemon.socket.exists()


def test_a_job_gets_no_memory_while_another_program_holds_the_gpu_s():
    if not os.environ.get("GPUJOB_TEST_ALONE"):
        pytest.skip("takes all the GPU's memory; set GPUJOB_TEST_ALONE where nothing else is using it")
    with Daemon(memory_limit="100%") as daemon, daemon.connect() as client:
        if client.call("status")["backend"] != "cuda":
            pytest.skip("needs a GPU")
        job = big_job(client, 512 * MIB)
        pipe = subprocess.PIPE
        with subprocess.Popen([program("peer_context"), "hog"], stdin=pipe, stdout=pipe) as hog:
            assert hog.stdout.readline() == b"ready\n"
            with fails("no_memory", "another program"):
                client.call("submit", job)
            assert client.submit([], SMALL)["data"] == SMALL["data"]
        client.call("submit", job)
        assert client.call("status")["memory"]["used"] == 0
