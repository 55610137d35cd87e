"""Finding the daemon, connecting to it, and starting one for the user. libgpujob takes the same locks."""

from __future__ import annotations

import _socket as socket  # `socket` would be a third of this package's import time
import fcntl
import os
import stat
import struct
import time
from typing import TYPE_CHECKING, NamedTuple

from gpujob._error import Error, refusal

if TYPE_CHECKING:
    import subprocess

SYSTEM_SOCKET = "/run/gpujobd/gpujobd.sock"
MAX_PATH_BYTES = 107
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SLURM_JOB_ID", "SLURM_STEP_ID")
MAX_GPU_NODES = 32
START_TIMEOUT = 60  # a driver that is not loaded yet can take many seconds


class Target(NamedTuple):
    path: str
    per_user: bool  # its folder and its peer must be the user's own
    may_start: bool


def find_target(path: str | os.PathLike[str] | None, start: bool) -> Target:
    if path is None:
        path = os.environ.get("GPUJOB_SOCKET") or (SYSTEM_SOCKET if os.path.exists(SYSTEM_SOCKET) else None)
    target = Target(_user_socket(), True, start) if path is None else Target(os.fspath(path), False, False)
    size = len(os.fsencode(target.path))
    if not 0 < size <= MAX_PATH_BYTES:
        raise refusal(f"the socket path {target.path!r} has {size} bytes; it needs 1 to {MAX_PATH_BYTES}")
    return target


def _user_socket() -> str:
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        folder = f"{runtime}/gpujobd"
    else:
        folder = f"{os.environ.get('TMPDIR') or '/tmp'}/gpujobd-{os.geteuid()}"
    return os.path.abspath(f"{folder}/{_socket_name()}")


def _socket_name() -> str:
    """One for each set of visible GPUs, as address_of_visible_gpus in protocol/address.c names it."""
    in_slurm = "SLURM_JOB_ID" in os.environ
    if not in_slurm and "CUDA_VISIBLE_DEVICES" not in os.environ:
        return "gpujobd.sock"
    words = [word for name in GPU_VARIABLES if name in os.environ for word in (name, os.environ[name])]
    if in_slurm:
        words += [node for i in range(MAX_GPU_NODES) if os.access(node := f"/dev/nvidia{i}", os.R_OK)]
    digest = 0xCBF29CE484222325  # 64-bit FNV-1a
    for byte in os.fsencode("".join(f"{word}\0" for word in words)):
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"gpus-{digest:016x}.sock"


def dial(target: Target) -> socket.socket:
    try:
        try:
            return _connect(target)
        except (FileNotFoundError, ConnectionRefusedError):
            if not target.may_start:
                raise
        return _start_and_connect(target)
    except PermissionError as error:
        message = f"uid {os.geteuid()} may not connect to {target.path}; see its mode and group"
        raise refusal(message, "denied") from error
    except OSError as error:
        reason = error.strerror
        if isinstance(error, ConnectionRefusedError) and target.path == SYSTEM_SOCKET:
            reason = "the system's service is down; see `systemctl status gpujobd`"
        raise Error("no_daemon", f"no daemon answers at {target.path}: {reason}") from None


def _check_folder(target: Target) -> None:
    folder = os.path.dirname(target.path)
    if target.may_start and not os.path.lexists(folder):
        os.makedirs(folder, 0o700, exist_ok=True)
    info = os.lstat(folder)
    if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.geteuid() or info.st_mode & 0o022:
        message = f"{folder} must be a folder of uid {os.geteuid()} that no one else can write to"
        raise refusal(message, "denied")


def _check_peer(connected: socket.socket, path: str) -> None:
    _, uid, _ = struct.unpack("iII", connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid != os.geteuid():
        raise refusal(f"uid {uid} listens at {path}, which is for a daemon of uid {os.geteuid()}", "denied")


def _connect(target: Target) -> socket.socket:
    if target.per_user:
        _check_folder(target)
    opened = socket.socket(socket.AF_UNIX)
    try:
        opened.setblocking(True)  # whatever the default timeout, so that a full backlog is waited out
        opened.connect(target.path)
        if target.per_user:
            _check_peer(opened, target.path)
    except BaseException:
        opened.close()
        raise
    return opened


def _try_lock(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _unlock_and_close(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)  # a fork on another thread may have copied the descriptor
    os.close(fd)


def _daemon_holds_lock(path: str) -> bool:
    """True while a daemon lives, even one that is still starting or already stopping."""
    try:
        fd = os.open(f"{path}.lock", os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return False
    try:
        return not _try_lock(fd, fcntl.LOCK_SH)
    finally:
        _unlock_and_close(fd)


def _start_and_connect(target: Target) -> socket.socket:
    """Of the clients that race here, the one that locks `turn` launches a daemon; the others only wait."""
    path = target.path
    turn = os.open(f"{path}.start", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    watcher = None
    give_up = time.monotonic() + START_TIMEOUT
    try:
        while time.monotonic() < give_up:
            my_turn = _try_lock(turn, fcntl.LOCK_EX)
            try:
                return _connect(target)
            except (FileNotFoundError, ConnectionRefusedError):
                pass
            if my_turn and (watcher is None or watcher.poll() is not None):
                if _daemon_holds_lock(path):
                    watcher = None
                elif watcher is None:
                    watcher = _launch(path)
                else:
                    break
            time.sleep(0.004)
        else:
            raise Error("no_daemon", f"gpujobd is starting but has not answered in time; see {path}.log")
    finally:
        if watcher is not None:
            watcher.kill()
            watcher.wait()
        _unlock_and_close(turn)
    with open(f"{path}.log", errors="replace") as log:
        reason = log.read().strip().rpartition("\n")[2] or f"it left no reason in {path}.log"
    raise Error("no_daemon", f"gpujobd did not start: {reason}")


def _launch(path: str) -> subprocess.Popen[bytes]:
    """Starts the daemon under a shell, which shows an early exit and, once killed, leaves nothing to reap."""
    import shutil
    import subprocess

    gpuctl = shutil.which("gpuctl")
    beside = gpuctl and shutil.which("gpujobd", path=os.path.dirname(os.path.realpath(gpuctl)))
    program = beside or shutil.which("gpujobd")
    if not program:
        raise Error("no_daemon", f"no daemon answers at {path}, and there is no gpujobd on PATH")
    command = [os.path.abspath(program), f"--socket={path}", "--idle-exit=600"]
    # With NOTIFY_SOCKET the daemon would report to systemd as if it were the calling service.
    environment = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    with open(f"{path}.log", "wb") as log:
        return subprocess.Popen(
            ["/bin/sh", "-c", '"$@"; exit', "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
