import pytest

from support.gpuctl import Gpuctl


@pytest.fixture
def gpuctl(daemon, tmp_path, monkeypatch):
    """Talks to the shared daemon. The test and the program both work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Gpuctl(daemon.env, tmp_path)
