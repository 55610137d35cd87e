"""Running gpuctl as a user would."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

from support.daemon import program


class Gpuctl:
    """gpuctl("ops", "blur") runs it in `folder`, checks its exit status, and returns the finished process."""

    def __init__(self, env, folder):
        self.env = env
        self.folder = folder

    def start(self, *arguments, wrapper=(), **options):
        pipe = subprocess.PIPE
        defaults = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "env": self.env}
        command = [*wrapper, program("gpuctl"), *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, **defaults | options)

    def __call__(self, *arguments, status=0, input=None, binary=False, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate(input)
        stderr = (stderr or b"").decode()
        assert process.returncode == status, stderr
        stdout = stdout if binary else (stdout or b"").decode()
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def error(self, *arguments, status=1, **options):
        """The one line that a failure prints."""
        done = self(*arguments, status=status, **options)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    def on_terminal(self, *arguments, status=0, columns=80, watch=lambda shown: None):
        """All that it writes when stdout and stderr are a terminal. `watch` sees it grow."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        shown = b""
        with self.start(
            *arguments, stdout=theirs, stderr=theirs, env=self.env | {"TERM": "xterm"}
        ) as process:
            os.close(theirs)
            with contextlib.suppress(OSError):  # EIO, once the other end is closed
                while chunk := os.read(ours, 65536):
                    shown += chunk
                    watch(shown.decode(errors="replace"))
        os.close(ours)
        assert process.returncode == status, shown
        return shown.decode()

    def files(self, folder="."):
        """Every name in a folder, hidden ones too."""
        return sorted(os.listdir(self.folder / folder))
