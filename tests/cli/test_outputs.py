"""Where results go, and that a file appears whole or not at all."""

import csv
import io
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from support.pictures import photo, read_picture, write_picture

COPY = ["submit", "blur", "--radius", 0]


@pytest.fixture
def pixels(gpuctl):
    """In a.png and a.npy; large enough to travel by region."""
    pixels = write_picture("a.png", photo(320, 240))
    np.save("a.npy", pixels)
    return pixels


@pytest.mark.parametrize("source", ["a.png", "a.npy"])
@pytest.mark.parametrize("extension", ["png", "PNG", "tif", "ppm"])
def test_the_extension_gives_the_format(gpuctl, pixels, source, extension):
    done = gpuctl(*COPY, source, "-o", f"b.{extension}")
    assert (done.stdout, done.stderr) == ("", "")
    with Image.open(f"b.{extension}") as image:
        assert image.format == Image.registered_extensions()[f".{extension.lower()}"]
        assert_array_equal(image, pixels)


def test_quality_changes_a_jpeg(gpuctl, pixels):
    gpuctl(*COPY, "a.png", "-o", "low.jpg", "--quality", 10)
    gpuctl(*COPY, "a.png", "-o", "high.jpg", "--quality", 95)
    assert 2 * os.path.getsize("low.jpg") < os.path.getsize("high.jpg")


def test_a_loss_is_said_in_one_line(gpuctl):
    write_picture("a.png", np.full((8, 8), 65535, np.uint16))
    done = gpuctl(*COPY, "a.png", "-o", "b.jpg")
    assert done.stderr.count("\n") == 1 and "8" in done.stderr
    assert read_picture("b.jpg").min() == 255


@pytest.mark.parametrize(
    ("name", "chosen", "kind"),
    [
        ("café au lait.PNG", "café au lait.blur.PNG", "PNG"),
        ("-dash.png", "-dash.blur.png", "PNG"),
        ("v1.2.png", "v1.2.blur.png", "PNG"),
        ("bare", "bare.blur.png", "PNG"),
        ("odd.xyz", "odd.blur.xyz", "PNG"),
        ("misnamed.tif", "misnamed.blur.tif", "TIFF"),
    ],
)
def test_chosen_names(gpuctl, pixels, name, chosen, kind):
    shutil.copy("a.png", name)
    assert gpuctl(*COPY, "--", name).stdout == f"{chosen}\n"
    with Image.open(chosen) as image:
        assert image.format == kind


def test_to_picks_the_format_of_a_chosen_name(gpuctl, pixels):
    assert gpuctl(*COPY, "a.png", "--to", "npy").stdout == "a.blur.npy\n"
    gpuctl(*COPY, "a.png", "--to", "tiff", "-o", "new/deep/")
    assert_array_equal(read_picture("new/deep/a.tiff"), np.load("a.blur.npy"))


def test_an_extension_shared_with_the_input_keeps_its_format(gpuctl, pixels):
    pixels.tofile("a_320x240.cam")
    gpuctl(*COPY, "a_320x240.cam", "-o", "b.cam")
    assert Path("b.cam").read_bytes() == pixels.tobytes()


def test_rows_are_printed_exactly_and_after_their_names(gpuctl):
    Path("a.csv").write_text("0.1,9007199254740992\n1e-7,3\n")
    Path("b.csv").write_text("9007199254740993,2\n")
    printed = gpuctl("submit", "map", "-e", "x", "--column", "1,2", "a.csv", "b.csv").stdout
    rows = [line.split() for line in printed.splitlines()]
    assert [row[0] for row in rows] == ["a.csv", "a.csv", "b.csv"]
    assert [rows[0][1], float(rows[1][1]), rows[2][1]] == ["0.1", 1e-7, "9007199254740993"]


@pytest.mark.parametrize("op", ["reduce", "scan"])
@pytest.mark.parametrize(("extension", "separator"), [("csv", ","), ("tsv", "\t")])
def test_names_in_a_printed_table_are_cells(gpuctl, op, extension, separator):
    names = ["plain.txt", "a,b.txt", '"c" d.txt', "e\tf.txt", "g\nh.txt"]
    for name in names:
        Path(name).write_text("7\n")
    printed = gpuctl("submit", op, *names, "--to", extension).stdout
    assert printed.startswith("plain.txt")
    assert list(csv.reader(io.StringIO(printed), delimiter=separator)) == [[name, "7"] for name in names]


def test_a_pipeline(gpuctl, pixels):
    with open("a.png", "rb") as file, gpuctl.start(*COPY, "-", stdin=file) as first:
        done = gpuctl("submit", "map", "-e", "255 - x", "-", "--to", "npy", stdin=first.stdout, binary=True)
    assert first.returncode == 0
    assert_array_equal(np.load(io.BytesIO(done.stdout)), 255 - pixels)
    assert gpuctl.files() == ["a.npy", "a.png"]


def test_stdin_is_read_from_where_it_stands(gpuctl, pixels):
    Path("joined").write_bytes(b"skip" + Path("a.npy").read_bytes())
    with open("joined", "rb", buffering=0) as file:
        file.seek(4)
        assert gpuctl("submit", "reduce", "-", stdin=file).stdout == f"{pixels.sum()}\n"


def test_devices_and_pipes_are_written_to_and_not_replaced(gpuctl, pixels):
    os.mkfifo("pipe.npy")
    with gpuctl.start(*COPY, "a.png", "-o", "pipe.npy") as process:
        assert_array_equal(np.load(io.BytesIO(Path("pipe.npy").read_bytes())), pixels)
    assert process.returncode == 0 and Path("pipe.npy").is_fifo()

    Path("log").write_text("before\n")
    with open("log", "a") as log:
        gpuctl("submit", "reduce", "a.npy", "-o", "/dev/stdout", stdout=log)
    assert Path("log").read_text() == f"before\n{pixels.sum()}\n"


def test_a_terminal_is_spared_binary_data(gpuctl, pixels):
    assert "stdout is a terminal" in gpuctl.on_terminal(*COPY, "a.png", "-o", "-", status=2)


@pytest.mark.parametrize(
    "words", [[*COPY, "a.npy", "-o", "-"], ["submit", "reduce", "a.npy", "a.png"], ["--help"]]
)
def test_a_closed_pipe_ends_quietly(gpuctl, pixels, words):
    reader, writer = os.pipe()
    os.close(reader)
    assert gpuctl(*words, stdout=writer, status=-signal.SIGPIPE, restore_signals=False).stderr == ""
    os.close(writer)


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_an_input_is_replaced_only_by_name(gpuctl, pixels, name):
    os.chmod(name, 0o640)
    os.mkdir("links")
    os.symlink(f"../{name}", f"links/{name}")
    before = Path(name).read_bytes()
    invert = ["submit", "map", "-e", "255 - x", "--dtype", "u8"]
    assert "would replace this input" in gpuctl.error(*invert, name, "-o", "./", status=2)
    assert "would replace this input" in gpuctl.error(*invert, f"links/{name}", "-o", ".", status=2)
    assert Path(name).read_bytes() == before

    gpuctl(*invert, name, "-o", f"links/{name}")
    assert_array_equal(np.load(name) if name == "a.npy" else read_picture(name), 255 - pixels)
    assert Path("links", name).is_symlink() and os.stat(name).st_mode & 0o777 == 0o640
    assert gpuctl.files() == ["a.npy", "a.png", "links"]


def test_a_bad_input_leaves_the_old_output(gpuctl, pixels):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:5000])
    Path("b.png").write_text("old")
    assert gpuctl.error(*COPY, "cut.png", "-o", "b.png").startswith("gpuctl: cut.png: ")
    assert gpuctl.error(*COPY, "gone.png") == "gpuctl: gone.png: cannot open: No such file or directory\n"
    assert "--max-pixels" in gpuctl.error(*COPY, "a.png", "--max-pixels", 1000, "-o", "b.png")
    assert Path("b.png").read_text() == "old"
    assert gpuctl.files() == ["a.npy", "a.png", "b.png", "cut.png"]


@pytest.mark.parametrize("output", ["locked/b.png", "locked/b.npy", "locked/", "locked/new/", "kept.png"])
def test_an_unwritable_place(gpuctl, pixels, unprivileged, output):
    os.mkdir("locked", 0o555)
    Path("kept.png").touch(0o444)
    line = gpuctl.error(*COPY, "a.png", "-o", output, **unprivileged)
    assert output.rstrip("/") in line and "Permission denied" in line
    assert gpuctl.files("locked") == [] and os.path.getsize("kept.png") == 0


def test_a_missing_folder(gpuctl, pixels):
    assert "no/b.png: cannot write: No such file" in gpuctl.error(*COPY, "a.png", "-o", "no/b.png")


@pytest.mark.parametrize("output", ["small/b.png", "small/b.npy"])
def test_a_full_disk(gpuctl, pixels, output):
    os.mkdir("small")
    script = 'mount -t tmpfs -o size=16k none small && { "$@"; status=$?; ls -A small; exit $status; }'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace to put a small file system in")
    line = gpuctl.error(*COPY, "a.png", "-o", output, wrapper=wrapper)
    assert output in line and "No space left" in line


@pytest.mark.parametrize("output", ["b.png", "b.npy"])
def test_a_file_size_limit(gpuctl, pixels, output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    line = gpuctl.error(*COPY, "a.png", "-o", output, preexec_fn=limit)
    assert output in line and "File too large" in line
    assert gpuctl.files() == ["a.npy", "a.png"]


@pytest.mark.parametrize("words", [[*COPY, "a.png", "-o", "-"], ["submit", "reduce", "a.png"], ["ops"]])
def test_a_stdout_that_cannot_be_written(gpuctl, pixels, words):
    with open("/dev/full", "w") as full:
        line = gpuctl.error(*words, stdout=full)
    assert "stdout" in line and "No space left" in line
    assert "stdout" in gpuctl.error(*words, preexec_fn=lambda: os.close(1))
