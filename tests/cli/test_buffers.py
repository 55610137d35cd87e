"""upload, download, free, buffers and @NAME."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.daemon import Daemon
from support.gpuctl import Gpuctl
from support.pictures import photo, read_picture, write_picture


def test_the_life_of_a_buffer(tmp_path):
    (tmp_path / "a.csv").write_text("Day,Price\n1,5.5\n2,2\n3,7\n")
    with Daemon() as daemon:
        gpuctl = Gpuctl(daemon.env, tmp_path)
        assert gpuctl("buffers").stdout == ""
        assert gpuctl("upload", "prices", "a.csv", "--column", "Price").stdout == ""
        assert gpuctl("submit", "scan", "--fn", "min", "@prices", "-o", "@lows").stdout == ""
        listed = sorted(line.split() for line in gpuctl("buffers").stdout.splitlines()[1:])
        assert listed == [["lows", "f64", "24", "[3]"], ["prices", "f64", "24", "[3]"]]
        assert [float(line) for line in gpuctl("download", "lows").stdout.splitlines()] == [5.5, 2, 2]
        assert gpuctl("submit", "reduce", "@prices", "@lows").stdout == "@prices\t14.5\n@lows\t9.5\n"

        assert "missing" in gpuctl.error("free", "@prices", "missing", "lows")
        assert "lows" in gpuctl.error("download", "lows", "-o", "lows.npy")
        assert gpuctl("buffers").stdout == ""
        assert daemon.status()["memory"]["used"] == 0
        assert gpuctl.files() == ["a.csv"]


@pytest.mark.parametrize("source", ["a.png", "a.npy"])
def test_a_large_buffer_comes_back_unchanged(gpuctl, source):
    pixels = write_picture("a.png", photo(320, 240))
    np.save("a.npy", pixels)
    gpuctl("upload", "@cli.picture", source)
    gpuctl("download", "cli.picture", "-o", "b.png")
    gpuctl("download", "cli.picture", "-o", "out/")
    gpuctl("free", "cli.picture")
    assert_array_equal(read_picture("b.png"), pixels)
    assert_array_equal(np.load("out/cli.picture.npy"), pixels)


def test_a_bad_name_is_wrong_usage(gpuctl):
    Path("a.txt").write_text("1\n")
    assert "no/slash" in gpuctl.error("upload", "no/slash", "a.txt", status=2)
