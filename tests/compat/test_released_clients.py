"""The released clients get from today's daemon what they get from their own."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.daemon import BUILD

# Each with its exit status. They run in order, in one folder.
COMMANDS = [
    (0, "submit greyscale --then blur --sigma 2 photo.ppm -o soft.png"),
    (0, "submit blur --radius 3 --border wrap photo.ppm"),
    (0, "submit blur --sigma 3 --then map -e '2*src - x' photo.ppm -o sharp.tif"),
    (0, "submit greyscale --weights 0.5,0.5,0 photo.ppm sharp.tif -o grey/"),
    (0, "submit map -e 'x > 128' soft.png -o mask.png"),
    (0, "submit map -e 'x / 3' --then map -e 'x * 3' soft.png -o coarse.png"),
    (0, "submit map -e 'x > 128' --then reduce soft.png"),
    (0, "submit map -e 'x * 1.5' soft.png -o wide.npy"),
    (0, "submit map -e 'x - y' --dtype i16 photo.ppm --with sharp.tif -o change.npy"),
    (0, "submit reduce -e 'x*y' table.npy --with table.npy"),
    (0, "submit reduce --fn mean --axis 0 table.npy -o -  --to csv"),
    (0, "submit reduce --fn max --skip-nan --column Price prices.csv"),
    (0, "submit find -e 'x > 32' --column Price prices.csv"),
    (0, "submit ansv --cmp gt --result distance --column Price prices.csv"),
    (0, "upload prices --column Price prices.csv"),
    (0, "submit scan --fn min @prices -o @lows --label lows --priority high"),
    (0, "submit reduce --fn max -e 'x - y' @prices --with @lows"),
    (0, "download lows -o lows.npy"),
    (0, "free prices lows"),
    (1, "download lows"),
    (2, "submit map -e 'x +' table.npy"),
    (2, "submit map -e 'x + q' table.npy"),
    (2, "submit map -e 'x + y' table.npy"),
    (2, "submit blur --radius -1 photo.ppm"),
    (2, "submit blur --border mirror photo.ppm"),
    (2, "submit greyscale table.npy"),
    (2, "submit sharpen photo.ppm"),
]


def write_inputs(folder):
    folder.mkdir()
    random = np.random.default_rng(1)
    (folder / "photo.ppm").write_bytes(b"P6 170 190 255\n" + random.bytes(170 * 190 * 3))
    (folder / "prices.csv").write_text("Day,Price\n1,31.5\n2,29.25\n3,33\n4,30.25\n")
    np.save(folder / "table.npy", random.integers(0, 100, (23, 17)))


def released_gpuctl(release, daemon, command, status=0, folder=None):
    words = [release / "build/bin/gpuctl", *shlex.split(command)]
    done = subprocess.run(words, cwd=folder, env=daemon.env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == status, (command, done.stderr)
    return done.stdout


def test_gpuctl_prints_and_writes_the_same(release, daemons, tmp_path):
    def outcome(daemon, folder):
        write_inputs(folder)
        printed = {line: released_gpuctl(release, daemon, line, status, folder) for status, line in COMMANDS}
        files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return printed | files

    old, new = outcome(daemons[0], tmp_path / "old"), outcome(daemons[1], tmp_path / "new")
    assert old.keys() == new.keys()
    assert [key for key in old if old[key] != new[key]] == []


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("ops", b"greyscale"),
        ("ops map", b"--dtype"),
        ("status", b"cpu"),
        ("status --prometheus", b"gpujobd_"),
        ("jobs", b"reduce"),
        ("stats", b"reduce"),
    ],
)
def test_gpuctl_reads_the_daemons_reports(release, daemons, command, shown):
    with daemons[1].connect() as client:
        client.run([{"op": "reduce"}], np.arange(3))
    assert shown in released_gpuctl(release, daemons[1], command)


def test_python_and_dask_give_the_same(release, daemons, tmp_path):
    pytest.importorskip("dask.array")

    def results(daemon, path):
        env = daemon.env | {"PYTHONPATH": str(release / "client/python")}
        program = Path(__file__).with_name("released_program.py")
        subprocess.run([sys.executable, program, path], env=env, check=True)
        with np.load(path) as saved:
            assert saved["version"] == "1.0.0"
            return {name: (array.dtype, array.shape, array.tobytes()) for name, array in saved.items()}

    old, new = results(daemons[0], tmp_path / "old.npz"), results(daemons[1], tmp_path / "new.npz")
    assert [name for name in old if old[name] != new[name]] == []


@pytest.mark.parametrize("name", ["blur", "buffers", "stream"])
def test_c_example_runs_with_todays_library(release, daemons, tmp_path, name):
    old_library = release / "build/lib"
    source, example = release / f"client/examples/{name}.c", tmp_path / name
    compiler = [os.environ.get("CC", "cc"), "-I", release / "client", "-L", old_library]
    subprocess.run([*compiler, source, "-lgpujob", "-o", example], check=True)

    def output(daemon, library):
        return subprocess.check_output([example], env=daemon.env | {"LD_LIBRARY_PATH": str(library)})

    old, new = daemons
    assert (BUILD / "lib/libgpujob.so.1").exists()  # or an installed copy would stand in for it
    assert output(old, old_library) == output(new, old_library) == output(new, BUILD / "lib") != b""
