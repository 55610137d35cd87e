import io
from pathlib import Path

import numpy as np
import pytest

from support.gpuctl import Gpuctl


class Files:
    """Takes files through a job that changes nothing. `note` is what the last one said on stderr."""

    UNCHANGED = ("submit", "map", "-e", "x")

    def __init__(self, gpuctl):
        self.gpuctl = gpuctl
        self.note = ""

    def make(self, name, content):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def read(self, source, *flags):
        done = self.gpuctl(*self.UNCHANGED, source, *flags, "-o", "-", "--to", "npy", binary=True)
        self.note = done.stderr
        return np.load(io.BytesIO(done.stdout))

    def convert(self, source, output, *flags):
        self.note = self.gpuctl(*self.UNCHANGED, source, *flags, "-o", output).stderr
        return Path(output)

    def write(self, array, output, *flags):
        np.save("source.npy", array)
        return self.convert("source.npy", output, *flags)

    def error(self, source, *flags, status=1, output="refused.npy"):
        """The one line of a failure, which names the file and leaves no other."""
        before = self.gpuctl.files()
        line = self.gpuctl.error(*self.UNCHANGED, source, *flags, "-o", output, status=status)
        assert Path(source).name in line
        assert self.gpuctl.files() == before
        return line

    def read_all(self, names, *flags):
        """Many files for the price of one process."""
        self.gpuctl(*self.UNCHANGED, *names, *flags, "-o", "out/", "--to", "npy")
        return [np.load(f"out/{Path(name).stem}.npy") for name in names]

    def check(self, source, expected, *flags):
        np.testing.assert_array_equal(self.read(source, *flags), expected, strict=True)


@pytest.fixture
def files(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Files(Gpuctl(daemon.env, tmp_path))


@pytest.fixture
def noise():
    """noise(shape, dtype) is seeded, and covers an integer dtype's whole range."""
    random = np.random.default_rng(7)

    def make(shape, dtype="uint8"):
        if np.dtype(dtype).kind == "f":
            return (1000 * random.standard_normal(shape)).astype(dtype)
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return make
