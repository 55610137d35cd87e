"""What becomes of a file, a link or a device that is already where an output goes."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
OLD = "old " * 100_000


@pytest.fixture(params=["submit", "trace"])
def write(request, gpuctl):
    """write(path) runs a command with that as its -o; write.check(path) finds its output there, whole."""
    np.save("a.npy", np.arange(20_000))
    is_trace = request.param == "trace"
    words = ["trace", "-n", 1] if is_trace else ["submit", "map", "-e", "x", "a.npy", "--to", "npy"]
    gpuctl("submit", "reduce", "a.npy")

    def run(path, **options):
        return gpuctl(*words, "-o", path, **options)

    def check(path):
        if is_trace:
            assert "traceEvents" in json.loads(Path(path).read_text())
        else:
            assert np.load(path).tolist() == list(range(20_000))
            assert os.path.getsize(path) < 161_000

    run.check = check
    return run


def set_acl(path, name):
    """The owner and user 12345 may read and write, and the group nothing, though the mode shows rw for it."""
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = [(owner, 7, -1), (user, 6, 12345), (group, 0, -1), (mask, 6, -1), (others, 0, -1)]
    try:
        os.setxattr(path, name, struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))
    except OSError:
        pytest.skip("this file system has no ACLs")


def attributes_of(path):
    return os.stat(path).st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_an_acl_and_attributes_are_kept(write):
    Path("out").write_text(OLD)
    set_acl("out", ACL)
    os.setxattr("out", "user.note", b"mine")
    before = attributes_of("out")
    write("out")
    write.check("out")
    assert attributes_of("out") == before


def test_a_folders_default_acl_does_not_open_an_old_file(write):
    os.mkdir("shared")
    Path("shared/out").touch(0o640)
    set_acl("shared", DEFAULT_ACL)
    before = attributes_of("shared/out")
    write("shared/out")
    write("shared/new")
    assert attributes_of("shared/out") == before
    assert ACL in os.listxattr("shared/new")


@pytest.mark.parametrize("exists", [True, False])
def test_a_named_link_is_written_through(write, exists):
    os.mkdir("sub")
    os.symlink("sub/second", "first")
    os.symlink("target", "sub/second")
    if exists:
        Path("sub/target").write_text(OLD)
    write("first")
    write.check("sub/target")
    assert Path("first").is_symlink() and Path("sub/second").is_symlink()


def test_links_that_lead_nowhere_stay(write):
    os.symlink("loop", "loop")
    os.symlink("no/folder", "lost")
    assert "Too many levels" in write("loop", status=1).stderr
    assert "No such file" in write("lost", status=1).stderr
    assert Path("loop").is_symlink() and Path("lost").is_symlink()


def test_a_link_at_a_chosen_name_is_replaced_with_a_note(gpuctl):
    np.save("a.npy", [1, 2])
    Path("precious").write_text("kept")
    os.symlink("precious", "a.scan.npy")
    assert "a.scan.npy: it was a symbolic link" in gpuctl("submit", "scan", "a.npy").stderr
    assert Path("precious").read_text() == "kept" and np.load("a.scan.npy").tolist() == [1, 3]


def test_an_open_descriptor_gets_the_output(write):
    with open("out", "w") as file:
        write(f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
        assert os.path.samestat(os.fstat(file.fileno()), os.stat("out"))
    write.check("out")


def test_a_link_to_stdout_is_stdout(write):
    os.symlink("/proc/self/fd/1", "stdout")
    Path("log").write_bytes(b"before")
    with open("log", "ab") as log:
        write("stdout", stdout=log)
    assert Path("stdout").is_symlink() and Path("log").read_bytes().startswith(b"before")
    Path("rest").write_bytes(Path("log").read_bytes().removeprefix(b"before"))
    write.check("rest")


def test_splitting_hard_links_is_said(write):
    Path("out").write_text(OLD)
    os.link("out", "snapshot")
    assert "out: its other hard links keep the old content" in write("out").stderr
    write.check("out")
    assert Path("snapshot").read_text() == OLD


def test_a_writable_file_in_a_read_only_folder(write, unprivileged):
    os.mkdir("locked")
    Path("locked/out").write_text(OLD)
    os.chmod("locked", 0o555)
    write("locked/out", **unprivileged)
    write.check("locked/out")


def test_a_read_only_folder_as_the_output(gpuctl, unprivileged):
    os.mkdir("locked")
    np.save("a.npy", [1, 2])
    Path("b.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    for name in ("a.npy", "b.npy"):
        Path("locked", name).write_text("old")
    os.chmod("locked", 0o555)
    gpuctl("submit", "scan", "a.npy", "b.npy", "-o", "locked/", status=1, **unprivileged)
    assert np.load("locked/a.npy").tolist() == [1, 3] and Path("locked/b.npy").read_text() == "old"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_another_users_file_stays_theirs(write, unprivileged):
    Path("out").write_text(OLD)
    os.chmod("out", 0o666)
    os.chown("out", 12345, 12345)
    write("out", **unprivileged)
    write.check("out")
    assert (os.stat("out").st_uid, os.stat("out").st_gid) == (12345, 12345)


def in_own_mounts(script):
    """A wrapper that runs a shell script, in which "$@" is the command, with mounts of its own."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*wrapper, "mount --bind . ."], capture_output=True).returncode
    ):
        pytest.skip("no mount namespace")
    return [*wrapper, script, "sh"]


def test_a_file_that_is_a_mount_point(write):
    Path("host").write_text(OLD)
    Path("out").touch()
    write("out", wrapper=in_own_mounts('mount --bind host out && "$@"'))
    write.check("host")


def test_a_full_disk_leaves_a_file_that_would_be_overwritten(gpuctl):
    np.save("a.npy", np.arange(20_000))
    os.mkdir("small")
    Path("out.npy").touch()
    setup = (
        "mount -t tmpfs -o size=16k none small && echo old > small/host && mount --bind small/host out.npy"
    )
    wrapper = in_own_mounts(f'{setup} && "$@"; cat out.npy')
    done = gpuctl("submit", "scan", "a.npy", "-o", "out.npy", wrapper=wrapper)
    assert done.stdout == "old\n" and "No space left" in done.stderr
