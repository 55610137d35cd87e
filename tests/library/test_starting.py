"""Both clients start the user's daemon when none answers, by the same rules."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.daemon import CHOOSE_A_DAEMON, PYTHON_CLIENT, program, wait_until
from support.wire import Client

pytestmark = pytest.mark.skipif(
    os.path.exists("/run/gpujobd/gpujobd.sock"), reason="clients would use the system's daemon"
)

CLIENTS = {
    "c": [program("example_blur")],
    "python": [sys.executable, "-W", "error", "-c", "import gpujob; gpujob.connect().status()"],
}
each_client = pytest.mark.parametrize("command", CLIENTS.values(), ids=CLIENTS)


class Home:
    """A user's folders, with a gpujobd on PATH that records each start."""

    def __init__(self, folder):
        self.folder = folder
        self.socket = folder / "gpujobd" / "gpujobd.sock"
        self.starts = folder / "starts"
        self.starts.touch()
        self.settings = folder / "gpujobd.conf"
        self.settings.write_text("backend = cpu\n")
        self.wrapper = folder / "bin" / "gpujobd"
        self.wrapper.parent.mkdir()
        self.wrapper.write_text(f'#!/bin/sh\necho $$ "$@" >> {self.starts}\nexec {program("gpujobd")} "$@"\n')
        self.wrapper.chmod(0o755)
        self.env = {name: value for name, value in os.environ.items() if name not in CHOOSE_A_DAEMON}
        self.env |= {f"XDG_{kind}": str(folder) for kind in ("RUNTIME_DIR", "CONFIG_HOME", "STATE_HOME")}
        self.env |= {"PATH": str(self.wrapper.parent), **PYTHON_CLIENT}

    def run(self, command, **options):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, **options)

    def pids(self):
        return [int(line.split()[0]) for line in self.starts.read_text().splitlines()]

    def lock_is_free(self):
        with contextlib.suppress(BlockingIOError), open(f"{self.socket}.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True


@pytest.fixture
def home():
    made = Home(Path(tempfile.mkdtemp(prefix="gpujob-")))
    yield made
    if made.socket.exists():
        with Client(made.socket) as client:
            client.call("stop")
        wait_until(made.lock_is_free)
    shutil.rmtree(made.folder)


def test_racing_clients_start_one_daemon(home):
    commands = [CLIENTS["python"]] * 2 + [CLIENTS["c"]] * 30
    racers = [subprocess.Popen(command, env=home.env, stdout=subprocess.DEVNULL) for command in commands]
    assert [racer.wait() for racer in racers] == [0] * len(racers)
    assert home.starts.read_text().split()[1:] == [f"--socket={home.socket}", "--idle-exit=600"]


@each_client
def test_daemon_is_detached_and_replaced_after_a_crash(home, command):
    reader, writer = os.pipe()
    # That this returns shows that the daemon holds neither stdout nor stderr.
    assert home.run(command, pass_fds=[writer]).stderr == ""
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""
    (pid,) = home.pids()
    assert os.getsid(pid) != os.getsid(0)
    assert os.readlink(f"/proc/{pid}/cwd") == "/"

    os.kill(pid, signal.SIGKILL)
    wait_until(home.lock_is_free)
    assert home.run(command).returncode == 0
    assert len(home.pids()) == 2


@each_client
def test_failed_start_gives_the_daemons_reason(home, command):
    home.settings.write_text("stremas = 4\n")
    complaint = home.run(command).stderr
    assert "no_daemon: gpujobd did not start" in complaint
    assert "stremas" in complaint


@each_client
def test_missing_program_is_named(home, command):
    home.wrapper.unlink()
    assert "no gpujobd" in home.run(command).stderr


@each_client
def test_chosen_socket_starts_nothing(home, command):
    home.env["GPUJOB_SOCKET"] = str(home.folder / "chosen")
    assert f"no_daemon: no daemon answers at {home.folder}/chosen" in home.run(command).stderr
    assert home.pids() == []


@each_client
def test_folder_that_others_can_write_is_refused(home, command):
    home.socket.parent.mkdir()
    home.socket.parent.chmod(0o777)
    assert f"denied: {home.socket.parent} must be" in home.run(command).stderr
    assert home.pids() == []
