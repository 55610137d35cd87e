"""Finding, starting and stopping the user's own daemon, in folders of the test's own."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.daemon import BACKEND, CHOOSE_A_DAEMON, LIGHT, Daemon
from support.gpuctl import Gpuctl
from support.service import after_mounting
from support.wire import Client

CROWD = 30 if LIGHT else 300
SUM = ["submit", "reduce", "a.txt"]


@pytest.fixture
def alone():
    """A gpuctl with no daemon yet. Whichever it starts is stopped afterwards."""
    if Path("/run/gpujobd/gpujobd.sock").exists():
        pytest.skip("a system daemon is installed, and gpuctl would prefer it")
    folder = Path(tempfile.mkdtemp(prefix="gpuctl-"))  # short enough for a socket
    env = {name: value for name, value in os.environ.items() if name not in CHOOSE_A_DAEMON}
    env |= {f"XDG_{name}": str(folder) for name in ("RUNTIME_DIR", "CONFIG_HOME", "STATE_HOME", "CACHE_HOME")}
    (folder / "gpujobd.conf").write_text(f"backend = {BACKEND}\n")
    (folder / "a.txt").write_text("20\n22\n")
    gpuctl = Gpuctl(env, folder)
    yield gpuctl
    gpuctl.start("stop").communicate()
    shutil.rmtree(folder)


def status_of(gpuctl):
    with Client(gpuctl.folder / "gpujobd" / "gpujobd.sock") as client:
        return client.call("status")


def run_together(gpuctl, count):
    """Each waits in a shell for its stdin to end, so that all start at once."""
    gate, key = os.pipe()
    wrapper = ["sh", "-c", 'read go; exec "$@"', "sh"]
    with open(gpuctl.folder / "output", "ab") as output:
        streams = {"stdin": gate, "stdout": output, "stderr": subprocess.STDOUT}
        processes = [gpuctl.start(*SUM, wrapper=wrapper, **streams) for _ in range(count)]
    os.close(gate)
    os.close(key)
    statuses = [process.wait() for process in processes]
    lines = (gpuctl.folder / "output").read_text().splitlines()
    assert [line for line in lines if "started a daemon on the CPU" not in line] == ["42"] * count
    assert statuses == [0] * count


def test_a_daemon_is_started_kept_and_stopped(alone):
    alone.error("stop", status=3)
    alone("upload", "kept", "a.txt")
    first = status_of(alone)["pid"]
    assert alone("submit", "reduce", "@kept").stdout == "42\n"
    assert alone("stop").stdout == ""
    alone.error("stop", status=3)
    assert alone(*SUM).stdout == "42\n"
    assert status_of(alone)["pid"] != first


def test_300_at_once_start_one_daemon(alone):
    run_together(alone, CROWD)
    assert status_of(alone)["jobs"]["done"] == CROWD


def test_300_at_once_share_a_running_daemon(tmp_path):
    (tmp_path / "a.txt").write_text("20\n22\n")
    with Daemon() as daemon:
        run_together(Gpuctl(daemon.env, tmp_path), CROWD)
        assert daemon.status()["jobs"]["done"] == CROWD


def test_none_is_started_on_a_named_socket(alone):
    assert "named.sock" in alone.error(*SUM, "--socket", "named.sock", status=3)
    assert "named.sock" in alone.error("ops", env=alone.env | {"GPUJOB_SOCKET": "named.sock"}, status=3)
    assert alone.files() == ["a.txt", "gpujobd.conf"]


def test_the_socket_flag_goes_anywhere_and_wins(alone, daemon):
    env = alone.env | {"GPUJOB_SOCKET": "nowhere"}
    assert alone("--socket", daemon.socket, *SUM, env=env).stdout == "42\n"
    assert alone(*SUM, f"--socket={daemon.socket}", env=env).stdout == "42\n"


def test_a_daemon_that_cannot_start_is_explained(alone):
    (alone.folder / "gpujobd.conf").write_text("streems = 4\n")
    assert "streems" in alone.error(*SUM, status=3)


def test_an_unused_gpu_is_explained_by_whoever_starts_the_daemon(alone):
    (alone.folder / "gpujobd.conf").write_text("backend = cpu\n")
    machine = after_mounting("mount -t tmpfs none /dev; touch /dev/null /dev/nvidia0")
    assert "this machine has a GPU: the backend setting is cpu" in alone(*SUM, wrapper=machine).stderr
    assert alone(*SUM).stderr == ""
    assert "present but unused: the backend setting is cpu" in alone("status").stdout


def test_status_shows_what_the_daemon_inherited(alone):
    alone(*SUM, wrapper=["prlimit", "--fsize=900000000"])
    assert re.search(r"^Inherits .*RLIMIT_FSIZE=900000000", alone("status").stdout, re.MULTILINE)


def test_a_folder_open_to_others_is_refused(alone):
    (alone.folder / "gpujobd").mkdir()
    (alone.folder / "gpujobd").chmod(0o777)
    assert "no one else can write" in alone.error(*SUM, status=3)
