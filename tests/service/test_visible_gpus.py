"""A user has a private daemon for each set of visible GPUs, and both clients find the same one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.daemon import CHOOSE_A_DAEMON, PYTHON_CLIENT, program, wait_until
from support.service import after_mounting

pytestmark = pytest.mark.skipif(
    os.path.exists("/run/gpujobd/gpujobd.sock"), reason="clients would use the system's daemon"
)

C = [program("gpuctl"), "status", "--json"]
PYTHON = [sys.executable, "-c", "import gpujob, json; print(json.dumps(gpujob.connect().status()))"]


class User:
    def __init__(self, folder):
        self.folder = folder
        (folder / "gpujobd.conf").write_text("backend = cpu\n")
        self.env = {name: value for name, value in os.environ.items() if name not in CHOOSE_A_DAEMON}
        self.env |= {f"XDG_{kind}": str(folder) for kind in ("RUNTIME_DIR", "CONFIG_HOME", "STATE_HOME")}
        self.env |= {"PATH": f"{program('gpujobd').parent}:{os.environ['PATH']}", **PYTHON_CLIENT}

    def run(self, command, **variables):
        done = subprocess.run(command, env=self.env | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status(self, client, wrapper=(), **variables):
        """Of the daemon that the client finds, once gpuctl has started one if need be."""
        self.run([*wrapper, program("gpuctl"), "ops"], **variables)
        return json.loads(self.run([*wrapper, *client], **variables))

    def sockets(self):
        return list(self.folder.glob("gpujobd/*.sock"))


@pytest.fixture
def user():
    made = User(Path(tempfile.mkdtemp(prefix="gpujob-")))  # short enough for a socket
    yield made
    for path in made.sockets():
        subprocess.run([program("gpuctl"), "stop", f"--socket={path}"], capture_output=True)
    shutil.rmtree(made.folder)


def test_each_set_has_a_daemon_that_both_clients_find(user):
    views = [
        {"CUDA_VISIBLE_DEVICES": ""},
        {},
        {"CUDA_VISIBLE_DEVICES": "0"},
        {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"},
        {"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "7"},
        {"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "1"},
        {"SLURM_JOB_ID": "8"},
    ]
    pids = set()
    for view in views:
        status = user.status(C, **view)
        assert status["inherited"].get("CUDA_VISIBLE_DEVICES") == view.get("CUDA_VISIBLE_DEVICES")
        assert user.status(PYTHON, **view)["pid"] == status["pid"]
        pids.add(status["pid"])
    assert len(pids) == len(user.sockets()) == len(views)


def test_tasks_that_each_call_their_own_gpu_0_are_kept_apart(user):
    view = {"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "7"}
    pids = []
    for gpu in (2, 3):
        task = after_mounting(f"mount -t tmpfs none /dev; touch /dev/null /dev/nvidia{gpu}")
        pids.append({user.status(client, task, **view)["pid"] for client in (C, PYTHON)})
    assert len(pids[0]) == len(pids[1]) == 1 and pids[0] != pids[1]


def test_a_daemon_started_by_hand_serves_those_who_choose_no_gpu_or_the_same(user):
    with subprocess.Popen([program("gpujobd")], env=user.env | {"CUDA_VISIBLE_DEVICES": "1"}) as daemon:
        try:
            wait_until(lambda: len(user.sockets()) == 2)
            assert user.status(C)["pid"] == user.status(C, CUDA_VISIBLE_DEVICES="1")["pid"] == daemon.pid
            assert user.status(C, CUDA_VISIBLE_DEVICES="0")["pid"] != daemon.pid
        finally:
            daemon.terminate()
    assert len(user.sockets()) == 1


@pytest.mark.parametrize("client", [C, PYTHON], ids=["c", "python"])
def test_no_private_daemon_stands_in_for_a_system_service_that_is_down(user, client):
    leave_socket = "import socket; socket.socket(socket.AF_UNIX).bind('/run/gpujobd/gpujobd.sock')"
    down = after_mounting(
        f'mount -t tmpfs none /run; mkdir /run/gpujobd; {sys.executable} -c "{leave_socket}"'
    )
    done = subprocess.run([*down, *client], env=user.env, capture_output=True, text=True)
    assert done.returncode != 0 and "the system's service is down" in done.stderr
    assert user.sockets() == []
