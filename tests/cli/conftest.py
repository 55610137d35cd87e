import ctypes
import subprocess

import pytest

from support.gpuctl import Gpuctl


@pytest.fixture
def gpuctl(daemon, tmp_path, monkeypatch):
    """Talks to the shared daemon. The test and the program both work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Gpuctl(daemon.env, tmp_path)


@pytest.fixture
def unprivileged(tmp_path_factory):
    """Options that make a program obey files' modes and owners, even as root."""

    def drop():
        pr_capbset_drop, cap_chown, cap_dac_override, cap_fowner = 24, 0, 1, 3
        for capability in (cap_chown, cap_dac_override, cap_fowner):
            ctypes.CDLL(None).prctl(pr_capbset_drop, capability, 0, 0, 0)  # fails for others, harmlessly

    locked = tmp_path_factory.mktemp("locked")
    locked.chmod(0o555)
    if subprocess.run(["test", "-w", locked], preexec_fn=drop).returncode == 0:
        pytest.skip("this root cannot give up its right to write anywhere")
    return {"preexec_fn": drop}
