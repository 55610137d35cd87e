"""The last release, built from git history, beside today's daemon."""

import fcntl
import os
import shutil
import subprocess

import pytest

from support.daemon import BUILD, LIGHT, ROOT, Daemon

RELEASE = "febb18847755bceef367476460811198c7f6253c"  # 1.0.0
TARGETS = ["gpujobd", "gpuctl", "gpujob"]


def build_release(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # The release's own way of finding msgpack fails on Debian 13.
    shutil.copy(ROOT / "protocol/CMakeLists.txt", folder / "protocol")
    options = ["-DGPUJOB_CUDA=OFF", "-DGPUJOB_TESTS=OFF", "-DCMAKE_BUILD_TYPE=None"]  # None: not optimised
    subprocess.run(["cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options], check=True)
    jobs = str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", folder / "build", "-j", jobs, "--target", *TARGETS], check=True)


@pytest.fixture(scope="session")
def release():
    """The release's source folder, with its programs in build/bin. It is kept for later runs."""
    if LIGHT:
        pytest.skip("the release is not built for runs under checking tools")
    find_commit = ["git", "-C", ROOT, "cat-file", "-e", RELEASE]
    if not shutil.which("git") or subprocess.run(find_commit, capture_output=True).returncode != 0:
        pytest.skip(f"no git history that holds the release, {RELEASE[:7]}")
    folder = BUILD / f"release-{RELEASE[:7]}"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # against pytest's other workers
        if not (folder / "built").exists():
            build_release(folder)
            (folder / "built").touch()
    return folder


@pytest.fixture(scope="session")
def daemons(release):
    """The released daemon and today's. Both use the CPU, so that even floats must agree in every bit."""
    with Daemon(release / "build/bin/gpujobd", backend="cpu") as old, Daemon(backend="cpu") as new:
        yield old, new
