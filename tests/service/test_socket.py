"""The socket's name, and the daemon behind it, outlast deletions, early signals and a lost device."""

import fcntl
import os
import signal
import subprocess

import pytest

from support.daemon import ROOT, Daemon, wait_until
from support.rig import SMALL, fails, rigged


def lose_device(daemon):
    starts = daemon.stderr().count("listening on")
    with daemon.connect() as client, fails("device_lost"):
        client.submit([], SMALL, label="fault")
    wait_until(lambda: daemon.stderr().count("listening on") > starts or daemon.process.poll() is not None)


@pytest.mark.parametrize("deleted", ["sock", "sock*"], ids=["socket", "lock too"])
def test_a_deleted_socket_is_made_again(deleted):
    with rigged(socket_mode="0660") as daemon:
        with daemon.connect() as client:
            client.call("upload", {**SMALL, "name": "kept"})
        for path in daemon.folder.glob(deleted):
            path.unlink()
        wait_until(lambda: "listening there again" in daemon.stderr())
        assert daemon.socket.stat().st_mode & 0o777 == 0o660
        with daemon.connect() as client:
            assert client.call("download", {"buffer": "kept"})["data"] == SMALL["data"]
        with open(f"{daemon.socket}.lock") as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        lose_device(daemon)
        daemon.stop()
        assert not daemon.socket.exists()


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "left alone"])
def test_a_daemon_that_was_replaced_ends_and_leaves_the_new_socket(stopped):
    with Daemon() as old:
        old.process.send_signal(signal.SIGSTOP)
        os.waitpid(old.process.pid, os.WUNTRACED)
        for path in old.folder.glob("sock*"):
            path.unlink()
        with Daemon(socket=old.socket) as new:
            if stopped:
                old.process.terminate()
            old.process.send_signal(signal.SIGCONT)
            assert old.process.wait(30) == 0
            assert new.status()["pid"] == new.process.pid


def test_a_reload_during_the_start_waits(tmp_path):
    with Daemon() as daemon:
        daemon.stop()
        os.mkfifo(config := tmp_path / "conf")
        daemon.process = subprocess.Popen([*daemon.command, f"--config={config}"], env=daemon.env)
        with open(config, "w") as first:  # the daemon is now reading its settings
            daemon.process.send_signal(signal.SIGHUP)
            (tmp_path / "next").write_text("memory-limit = 16M\n")
            (tmp_path / "next").replace(config)
            first.write("memory-limit = 32M\n")
        wait_until(lambda: (status := daemon._answers()) and status["memory"]["limit"] == 16 << 20)


def test_a_restart_keeps_the_settings_in_force_whatever_their_file_now_says(tmp_path):
    config = tmp_path / "conf"
    config.write_text("memory-limit = 32M\nstreams = 2\n")
    with rigged(config=config) as daemon:
        config.write_text("memory-limit = 16M\nstreams = 5\ndevice = 1000\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in daemon.stderr())
        config.write_text("half an edit")
        lose_device(daemon)
        status = daemon.status()
        assert (status["memory"]["limit"], len(status["streams"])) == (16 << 20, 2 + 1)


def test_the_system_socket_outlasts_a_failing_service():
    assert "\nRemoveOnStop" not in (ROOT / "systemd/gpujobd.socket").read_text()
