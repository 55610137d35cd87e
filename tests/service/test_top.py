"""gpuctl top, on a pseudo-terminal."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios

import pytest

from support.daemon import Daemon, program, wait_until
from support.service import LONG_JOB, gpuctl, run_jobs

ENTER, LEAVE, HOME = b"\x1b[?1049h\x1b[?25l", b"\x1b[?25h\x1b[?1049l", b"\x1b[H"


class Top:
    def __init__(self, daemon, interval="0.05", locale="C.UTF-8"):
        self.keyboard, self.terminal = os.openpty()
        self.mode = termios.tcgetattr(self.terminal)
        self.set_size(100, 40)
        self.output = b""
        self.process = subprocess.Popen(
            [program("gpuctl"), "top", "--interval", interval],
            env=daemon.env | {"LC_ALL": locale},
            stdin=self.terminal,
            stdout=self.terminal,
            preexec_fn=self.become_a_job,
        )

    @staticmethod
    def become_a_job():
        os.setpgid(0, 0)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.terminal)

    def set_size(self, columns, rows):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.output += os.read(self.keyboard, 1 << 16)
        return self.output

    def lines(self):
        """What the latest frame, which may be half drawn, shows."""
        frame = self.read().rpartition(HOME)[2].decode(errors="ignore")
        return frame.replace("\x1b[K", "").replace("\r", "").split("\n")

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, "\n".join(self.lines()), re.M))

    def is_restored(self):
        return self.read().endswith(LEAVE) and termios.tcgetattr(self.terminal) == self.mode


@pytest.mark.parametrize(("locale", "peak"), [("C.UTF-8", "█"), ("C", "#")])
def test_jobs_show_as_they_run(locale, peak):
    with Daemon() as daemon, Top(daemon, locale=locale) as top:
        top.wait_for(r"^Rate +0/s")
        run_jobs(daemon, 30)
        top.wait_for(rf"30 done(.|\n)*^Rate .*{peak}(.|\n)*^submit +30 ")


def test_a_long_job_is_listed_and_keeps_the_daemon_busy():
    with Daemon(backend="cpu") as daemon, daemon.connect() as client, Top(daemon, interval="0.2") as top:
        client.send("submit", LONG_JOB | {"label": "slow"})
        busy = r"(?:[5-9]\d|1\d\d)%"
        top.wait_for(rf"^Busy +{busy}(.|\n)* running.* reduce +slow$(.|\n)*^ *{os.getpid()} .* {busy}$")
        assert daemon.status()["jobs"]["done"] == 0


def test_clients_that_come_and_go_between_two_refreshes_are_shown():
    with Daemon(backend="cpu") as daemon, Top(daemon) as top:
        top.wait_for(r"^Rate +0/s")
        top.process.send_signal(signal.SIGSTOP)
        for _ in range(3):
            gpuctl(
                daemon,
                "submit",
                "map",
                "-e",
                "sin(i)",
                "--shape",
                "1000000",
                "--then",
                "reduce",
                "-",
                input="1",
            )
        top.process.send_signal(signal.SIGCONT)
        row = rb"gone +\S+ +gpuctl +3 .* [1-9]\d*%"
        wait_until(lambda: re.search(row, top.read()))
        top.wait_for(r"gone +\S+ +gpuctl +3 .* 0%$")


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_any_exit_restores_the_terminal(daemon, ending):
    with Top(daemon) as top:
        top.wait_for("^Memory")
        assert top.output.startswith(ENTER) and termios.tcgetattr(top.terminal) != top.mode
        if ending == "q":
            os.write(top.keyboard, b"xq")
        else:
            top.process.send_signal(ending)
        wait_until(top.is_restored)
        assert top.process.wait(30) == (0 if ending == "q" else -ending)


def test_suspending_restores_the_terminal_for_the_while(daemon):
    with Top(daemon, interval="3600") as top:
        top.wait_for("^Memory")
        top.process.send_signal(signal.SIGTSTP)
        os.waitid(os.P_PID, top.process.pid, os.WSTOPPED)
        wait_until(top.is_restored)
        top.output = b""
        top.process.send_signal(signal.SIGCONT)
        top.wait_for("^Memory")
        assert top.output.startswith(ENTER)


@pytest.mark.parametrize(("columns", "rows"), [(30, 5), (1, 1)])
def test_a_resize_redraws_at_once(daemon, columns, rows):
    with Top(daemon, interval="3600") as top:
        wait_until(lambda: len(top.lines()) == 40)
        top.set_size(columns, rows)
        top.process.send_signal(signal.SIGWINCH)
        wait_until(lambda: len(lines := top.lines()) == rows and max(map(len, lines)) == columns)


def test_it_outlasts_a_restart():
    with Daemon() as daemon, Top(daemon) as top:
        top.wait_for(f"pid {daemon.process.pid},")
        daemon.kill()
        top.wait_for("^Waiting for the daemon")
        daemon.start()
        top.wait_for(f"pid {daemon.process.pid},")


def test_wrong_usage(daemon):
    assert "needs a terminal" in gpuctl(daemon, "top", status=2)
    assert '"0"' in gpuctl(daemon, "top", "--interval", "0", status=2)
