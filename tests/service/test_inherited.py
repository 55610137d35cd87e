"""What a daemon inherits from whoever starts it: it undoes what it can, and tells of the rest."""

import os
import resource
import signal

import pytest

from support.daemon import Daemon, program, wait_until
from support.rig import MIB, SMALL, fails
from support.service import after_mounting, run_jobs, settled_log

SANITIZED = b"san_init" in program("gpujobd").read_bytes()
needs_address_space = pytest.mark.skipif(SANITIZED, reason="sanitizers reserve terabytes of address space")


def test_soft_limits_are_raised():
    with Daemon() as plain:
        expected = plain.status()["inherited"]
    soft = ["--fsize=4096:", "--cpu=1000:", "--nofile=64:", "--stack=262144:"]
    with Daemon(wrapper=["prlimit", *soft]) as daemon:
        assert daemon.status()["inherited"] == expected
        for limit in (resource.RLIMIT_FSIZE, resource.RLIMIT_CPU, resource.RLIMIT_NOFILE):
            assert resource.prlimit(daemon.process.pid, limit) == (resource.getrlimit(limit)[1],) * 2
        run_jobs(daemon, 5)
        assert settled_log(daemon)["written"] == 5


def test_a_hard_limit_on_files_shows_in_status_and_in_errors(tmp_path):
    blame = "inherited an RLIMIT_FSIZE of 8192"
    with Daemon(wrapper=["prlimit", "--fsize=8192", "--cpu=1000"]) as daemon, daemon.connect() as client:
        assert {"RLIMIT_FSIZE": 8192, "RLIMIT_CPU": 1000}.items() <= daemon.status()["inherited"].items()
        with open(tmp_path / "file", "wb") as file:
            region = client.call("attach", fds=[file.fileno()])["region"]
        with fails("io", blame):
            client.submit([], SMALL, out={"to": "region", "region": region, "offset": MIB})
        assert blame in settled_log(daemon)["error"]


@needs_address_space
def test_a_hard_limit_on_memory_shows_in_errors():
    with Daemon(backend="cpu", memory_limit="8G") as daemon, daemon.connect() as client:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (1 << 30, 1 << 30))
        assert client.call("status")["inherited"]["RLIMIT_AS"] == 1 << 30
        with fails("io", "inherited an RLIMIT_AS"):
            client.attach_memory(1 << 30)


def test_the_visible_gpus_show_in_status(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", os.fsdecode(b"2,\xff"))
    with Daemon(backend="cpu") as daemon:
        assert daemon.status()["inherited"]["CUDA_VISIBLE_DEVICES"] == "2,?"


def test_signals_that_the_starter_blocked_still_arrive():
    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGHUP})

    with Daemon(popen={"preexec_fn": block}) as daemon:
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in daemon.stderr())


@pytest.mark.parametrize(
    ("vendor", "kind", "backend", "is_gpu"),
    [
        ("0x10de", "0x030200", "auto", True),
        ("0x10de", "0x030000", "cpu", True),
        ("0x10de", "0x068000", "auto", False),  # a bridge
        ("0x8086", "0x030000", "auto", False),
    ],
)
def test_a_gpu_that_is_present_but_unused_is_explained(monkeypatch, vendor, kind, backend, is_gpu):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    card = "/sys/bus/pci/devices/0000:01:00.0"
    machine = after_mounting(
        f"mount -t tmpfs none /dev; mount -t tmpfs none /sys/bus; mkdir -p {card}; touch /dev/null\n"
        f"echo {vendor} > {card}/vendor; echo {kind} > {card}/class"
    )
    with Daemon(backend=backend, wrapper=machine) as daemon:
        why = daemon.status()["device"].get("gpu_unused")
        if not is_gpu:
            assert why is None
        elif backend == "cpu":
            assert why == "the backend setting is cpu"
        else:
            assert f"using the CPU: {why}\n" in daemon.stderr()
