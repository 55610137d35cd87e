"""Settings: their file, their flags, --check and reloading."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest

from support.daemon import ROOT, Daemon, program, wait_until
from support.service import run_jobs
from support.wire import WireError

SHIPPED = ROOT / "conf" / "gpujobd.conf"


@pytest.fixture
def gpujobd(tmp_path):
    def run(*arguments):
        env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        env |= {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
        command = [program("gpujobd"), *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def defaults(gpujobd):
    """From --help, which prints the table that the daemon takes its defaults from."""
    listing = gpujobd("--help").stdout.partition("\nSettings")[2]
    found = dict(re.findall(r"^  --([a-z-]+) .*?(?:\(default (.*)\))?$", listing, re.M))
    assert found["streams"] == "8"
    return found


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        (SHIPPED, r"^#([a-z-]+) = ?(.*)$"),
        (ROOT / "conf" / "gpujobd.conf.5", r"^\.TP\n\.B ([a-z-]+) = ?(.*)$"),
        (ROOT / "docs" / "settings.md", r"^\| `([a-z-]+)` \| (?:`([^`]*)`|empty) \|"),
    ],
    ids=["file", "manual", "docs"],
)
def test_every_setting_is_listed_with_its_default(defaults, path, pattern):
    assert dict(re.findall(pattern, path.read_text().replace("\\-", "-"), re.M)) == defaults


def test_the_shipped_file_passes_with_every_line_in_force(gpujobd, tmp_path):
    assert re.findall(r"^[a-z].*", SHIPPED.read_text(), re.M) == ["user-memory-limit = 50%"]
    (tmp_path / "all").write_text(re.sub(r"^#(?=[a-z])", "", SHIPPED.read_text(), flags=re.M))
    for config in (SHIPPED, tmp_path / "all"):
        assert gpujobd("--check", "--config", config).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["all"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("stream = 4", 'no setting "stream"; there are socket,'),
        ("streams = 0", 'streams is "0"; it must be a whole number from 1 to 64'),
        ("streams = 4 # four", 'streams is "4 # four"'),
        ("streams =", 'streams is ""'),
        ("device = -1", 'device is "-1"'),
        ("history-limit = 18446744073709551617", "history-limit is"),
        ("backend = opencl", "auto, cuda or cpu"),
        ("socket-mode = 0999", "octal"),
        ("socket = /" + "s" * 107, "108 bytes"),
        *(
            (f"memory-limit = {size}", f'"{size}"')
            for size in ["101%", "0", "0%", "G", "1GB", "nan", "1e3", "0x1"]
        ),
        ("streams", "NAME = VALUE"),
        ("[open", "NAME = VALUE"),
        ("db = /" + "d" * 5000, "at most"),
        ("db = a\0b", "must be text"),
    ],
    ids=lambda text: text[:24].replace("\0", ""),
)
def test_check_names_the_first_bad_line(gpujobd, tmp_path, line, complaint):
    config = tmp_path / "conf"
    config.write_text(f"# {'long ' * 100}\n[any]\ndevice = 0\n\n  {line}\nalso = bad\n")
    done = gpujobd("--config", config, "--check")
    assert done.returncode == 2
    assert f"{config}:5: " in done.stderr and complaint in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--streams=65"], '"65"'),
        (["--streams"], "needs a value"),
        (["--stream=1"], "no option"),
        (["extra"], "no option"),
        (["--config", "/"], "Is a directory"),
        (["--config", "/no/such/file"], "No such file"),
    ],
)
def test_a_bad_flag_stops_the_start(gpujobd, arguments, complaint):
    done = gpujobd(*arguments)
    assert done.returncode == 2 and complaint in done.stderr


def test_the_users_own_file_is_read_unless_another_is_named(gpujobd, tmp_path):
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config" / "gpujobd.conf").write_text("streams = many\n")
    assert ".config/gpujobd.conf:1: " in gpujobd("--check").stderr
    assert gpujobd("--check", "--config", "/dev/null").returncode == 0


def test_flags_win_over_the_file(tmp_path):
    config = tmp_path / "conf"
    config.write_bytes(b"\xef\xbb\xbf[a]\r\nstreams = 5\r\n\tmemory-limit=1.5m ; why\r\nsocket-mode = 660")
    with Daemon(config=config, streams=2) as daemon:
        status = daemon.status()
        assert (len(status["streams"]), status["memory"]["limit"]) == (2 + 1, 1536 * 1024)
        assert daemon.socket.stat().st_mode & 0o777 == 0o660


@pytest.fixture
def reloading(tmp_path):
    """A daemon, and a function that reloads it with new lines and a memory limit that shows when it has."""
    config = tmp_path / "conf"
    config.write_text("memory-limit = 64M\n")

    def reload(lines, mebibytes):
        config.write_text(f"{lines}\nmemory-limit = {mebibytes}M\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: client.call("status")["memory"]["limit"] == mebibytes << 20)

    with Daemon(config=config) as daemon, daemon.connect() as client:
        yield daemon, client, reload


def test_reloading_the_memory_limits(reloading):
    _, client, reload = reloading
    array = np.ones(3 << 20, np.uint8)
    held = client.upload(array)
    reload("user-memory-limit = 25%", 8)
    with pytest.raises(WireError, match="too_large"):
        client.upload(array)
    reload("", 16)
    client.upload(array)
    assert np.array_equal(client.run([], held), array)


def test_reloading_max_clients(reloading):
    daemon, _, reload = reloading
    reload("max-clients = 1", 32)
    with pytest.raises((WireError, EOFError, ConnectionError)):
        daemon.status()
    reload("", 16)
    assert daemon.status()


def test_reloading_idle_exit(reloading):
    daemon, client, reload = reloading
    reload("idle-exit = 1", 32)
    client.close()
    assert daemon.process.wait(30) == 0


def test_a_bad_reload_changes_nothing(reloading, tmp_path):
    daemon, _, _ = reloading
    (tmp_path / "conf").write_text("memory-limit = 32M\nmax-clients = lots\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "conf:2: " in daemon.stderr())
    assert daemon.status()["memory"]["limit"] == 64 << 20
    assert run_jobs(daemon, 1)
