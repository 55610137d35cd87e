"""The daemon's side of systemd's protocols, with the manager played by the test."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import pytest

from support.daemon import BACKEND, Daemon, program, wait_until
from support.rig import Hold, rigged
from support.service import PIXELS, TINY_JOB, need
from support.wire import Client


class Manager:
    """A notify socket."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0", 1) if address.startswith("@") else address)
        self.socket.settimeout(60)
        self.address = address

    def expect(self, wanted):
        """Reads up to a line, and returns those before it."""
        lines = []
        while wanted not in lines:
            lines += self.socket.recv(4096).decode().splitlines()
        return lines[: lines.index(wanted)]

    def drain(self):
        self.socket.setblocking(False)
        lines = []
        with contextlib.suppress(BlockingIOError):
            while True:
                lines += self.socket.recv(4096).decode().splitlines()
        self.socket.settimeout(60)
        return lines


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path, monkeypatch):
    listening = Manager(str(tmp_path / "notify") if request.param == "path" else f"@{tmp_path}")
    monkeypatch.setenv("NOTIFY_SOCKET", listening.address)
    with listening.socket:
        yield listening


def test_each_change_of_state_is_announced(manager):
    with Daemon() as daemon:
        manager.expect("READY=1")
        daemon.process.send_signal(signal.SIGHUP)
        manager.expect("RELOADING=1")
        manager.expect("READY=1")
        daemon.process.terminate()
        assert "WATCHDOG=1" not in manager.expect("STOPPING=1")
        assert daemon.process.wait(60) == 0


def test_the_watchdog_is_fed_idle_or_busy(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    with Daemon() as daemon, daemon.connect() as client:
        for _ in range(3):
            manager.expect("WATCHDOG=1")
        manager.drain()
        wait_until(lambda: client.submit([{"op": "blur"}], PIXELS) and "WATCHDOG=1" in manager.drain())


def test_the_watchdog_goes_unfed_while_the_device_is_stuck(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "20000")
    with rigged() as daemon, daemon.connect() as client:
        stuck = Hold(daemon, client, TINY_JOB, how="stuck")
        daemon.status()  # any feeding that began earlier is over
        manager.drain()
        time.sleep(0.2)  # ten periods, in which nothing must come
        daemon.status()
        fed = manager.drain()
        stuck.finish()
        assert fed == []
        manager.expect("WATCHDOG=1")


def test_a_manager_that_does_not_listen_holds_nothing_up(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "nobody"))
    with Daemon() as daemon:
        assert daemon.status()["pid"] == daemon.process.pid


def flags(folder):
    return [
        f"--db={folder}/jobs.db",
        f"--backend={BACKEND}",
        f"--socket={folder}/unused",
        "--config=/dev/null",
    ]


def test_the_first_connection_starts_the_daemon_and_is_served(tmp_path):
    path, notify = tmp_path / "sock", Manager(str(tmp_path / "notify"))
    passed = [
        f"--setenv={name}" for name in ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES") if name in os.environ
    ]
    command = [
        need("systemd-socket-activate"),
        f"--listen={path}",
        f"--setenv=NOTIFY_SOCKET={notify.address}",
    ]
    with (
        notify.socket,
        subprocess.Popen([*command, *passed, program("gpujobd"), *flags(tmp_path)]) as process,
    ):
        try:
            with wait_until(lambda: connect_if_listening(path)) as client:
                assert client.call("status")["pid"] == process.pid
                assert client.call("submit", TINY_JOB)["job"] == 1
                notify.expect("READY=1")
                client.call("stop")
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert path.is_socket() and not (tmp_path / "unused").exists()


def connect_if_listening(path):
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
        return Client(path)


def test_a_request_sent_between_two_daemons_waits_for_the_second(tmp_path):
    pass_socket = 'exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"'
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "sock"))
        listener.listen()
        for expected_job in (1, 2):
            with Client(tmp_path / "sock") as client:
                request = client.send("submit", TINY_JOB)
                command = ["sh", "-c", pass_socket, "sh", program("gpujobd"), *flags(tmp_path)]
                with subprocess.Popen(command, stdin=listener) as process:
                    try:
                        assert client.wait(request)["job"] == expected_job
                    finally:
                        process.terminate()
                assert process.returncode == 0
