"""A real daemon on a private socket."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from support.wire import Client

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUJOB_BUILD", ROOT / "build")).resolve()
BACKEND = os.environ.get("GPUJOB_TEST_BACKEND", "auto")
# Set for slow checking tools, under which the longest tests do a tenth of their rounds.
LIGHT = "GPUJOB_TEST_LIGHT" in os.environ
# Public sample files, which are no part of the project. Tests that need them skip without them.
DATA = Path(os.environ.get("GPUJOB_TEST_DATA", ROOT.parent / "shared" / "data"))
# The variables that lead clients away from the user's plain socket.
CHOOSE_A_DAEMON = ("GPUJOB_SOCKET", "CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID")
# The environment in which a new Python finds gpujob, and all that this one does.
PYTHON_CLIENT = {
    "PYTHONPATH": os.pathsep.join([str(ROOT / "client" / "python"), os.environ.get("PYTHONPATH", "")]).rstrip(
        os.pathsep
    )
}


def program(name):
    """The path of a built program, shipped or for tests."""
    shipped = BUILD / "bin" / name
    return shipped if shipped.exists() else BUILD / "tests" / name


def wait_until(condition, timeout=30):
    """Polls until `condition` gives a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


class Daemon:
    """Settings are keywords: Daemon(memory_limit="80M"). Leaving the `with` block checks for a clean exit."""

    def __init__(self, executable="gpujobd", popen=None, wrapper=(), **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="gpujobd-"))
        self.socket = Path(settings.setdefault("socket", self.folder / "sock"))
        self.db = Path(settings.setdefault("db", self.folder / "jobs.db"))
        settings.setdefault("backend", BACKEND)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        self.command = [*wrapper, program(executable), *flags]
        self.popen = popen or {}
        # For the daemon and for its clients.
        self.env = os.environ | {"GPUJOB_SOCKET": str(self.socket), "XDG_CONFIG_HOME": str(self.folder)}
        self.env.setdefault("XDG_CACHE_HOME", str(BUILD / "cache"))
        self.start()

    def start(self):
        with open(self.folder / "stderr", "ab") as log:
            self.process = subprocess.Popen(self.command, env=self.env, stderr=log, **self.popen)
        wait_until(self._answers, timeout=60)

    def _answers(self):
        assert self.process.poll() is None, self.stderr()
        with contextlib.suppress(OSError, EOFError):
            return self.status()

    def connect(self, **options):
        return Client(self.socket, **options)

    def status(self):
        with self.connect() as client:
            return client.call("status")

    def cpu_seconds(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def stderr(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(60) == 0, self.stderr()
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.process.returncode is None:
                self.stop()
        finally:
            shutil.rmtree(self.folder)
