"""Many inputs at once."""

import contextlib
import gzip
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.daemon import Daemon, wait_until
from support.gpuctl import Gpuctl
from support.pictures import photo, read_picture, write_picture

INVERT = ["submit", "map", "-e", "255 - x"]


def fill_folder(folder, count, extension="png"):
    """Pictures whose sizes rise and fall across the limits for sharing memory and attaching files."""
    os.mkdir(folder)
    sizes = [(30, 20), (200, 150), (310, 220), (160, 160)]
    names = [f"{i}.{extension}" for i in range(count)]
    return {name: write_picture(f"{folder}/{name}", photo(*sizes[i % 4], i)) for i, name in enumerate(names)}


@pytest.mark.parametrize(("threads", "extension"), [(1, "png"), (3, "png"), (3, "ppm")])
def test_each_file_of_a_folder_gets_its_own_result(gpuctl, threads, extension):
    pictures = fill_folder("in", 12, extension)
    os.mkdir("in/inner")
    Path("in/.hidden").touch()
    done = gpuctl(*INVERT, "in", "-o", "out/", "-j", threads)
    assert (done.stdout, done.stderr) == ("", "")
    assert gpuctl.files("out") == sorted(pictures)
    for name, pixels in pictures.items():
        assert_array_equal(read_picture(f"out/{name}"), 255 - pixels)


def test_results_are_printed_in_the_order_of_the_inputs(gpuctl):
    pictures = fill_folder("in", 12)
    printed = gpuctl("submit", "reduce", "in/", "-j", 4).stdout
    assert printed == "".join(f"in/{name}\t{pixels.sum()}\n" for name, pixels in pictures.items())

    os.mkdir("text")
    for i in range(12):
        np.savetxt(f"text/{i}.txt", np.full(3000 if i % 3 == 0 else 2, i), "%d")
    rows = gpuctl("submit", "scan", "--fn", "max", "text", "-j", 4).stdout.splitlines()
    assert rows == [f"text/{i}.txt\t{i}" for i in range(12) for _ in range(3000 if i % 3 == 0 else 2)]


@pytest.mark.parametrize("mask", ["mask.png", "mask.npy"])
def test_every_job_gets_the_further_input(gpuctl, mask):
    np.save("mask.npy", write_picture("mask.png", photo(300, 200, 9)))
    pictures = [write_picture(f"{i}.png", photo(300, 200, i)) for i in range(4)]
    gpuctl("submit", "map", "-e", "min(x, y)", *(f"{i}.png" for i in range(4)), "--with", mask, "-j", 3)
    for i, pixels in enumerate(pictures):
        assert_array_equal(read_picture(f"{i}.map.png"), np.minimum(pixels, np.load("mask.npy")))


def test_a_bad_file_is_reported_and_the_rest_go_on(gpuctl):
    fill_folder("in", 4)
    Path("in/1.png").write_bytes(Path("in/1.png").read_bytes()[:999])
    np.save("in/wide.npy", np.zeros((4, 4), np.int64))
    lines = gpuctl("submit", "blur", "in", "gone.png", "-o", "out/", status=1).stderr.splitlines()
    assert sorted(line.split(": ")[1] for line in lines[:-1]) == ["gone.png", "in/1.png", "in/wide.npy"]
    assert lines[-1] == "gpuctl: 3 of 6 failed: in/1.png, in/wide.npy, gone.png"
    assert gpuctl.files("out") == ["0.png", "2.png", "3.png"]


def test_an_empty_folder_is_a_failure(gpuctl):
    os.mkdir("empty")
    assert "empty: the folder has no files" in gpuctl.error("submit", "blur", "empty")


def test_earlier_results_are_not_inputs(gpuctl):
    fill_folder("in", 2)
    assert gpuctl("submit", "blur", "in").stdout == "in/0.blur.png\nin/1.blur.png\n"
    done = gpuctl("submit", "greyscale", "in")
    assert done.stdout == "in/0.greyscale.png\nin/1.greyscale.png\n"
    assert "skipped 2 earlier results (0.blur.png, 1.blur.png)" in done.stderr


def test_the_result_of_a_compressed_file_is_not_an_input(gpuctl):
    Path("a.pgm.gz").write_bytes(gzip.compress(b"P2 2 1 255 3 4\n"))
    assert gpuctl("submit", "blur", ".").stdout == "./a.blur.pgm\n"
    assert gpuctl("submit", "reduce", ".").stdout == "7\n"


def test_a_name_that_only_looks_like_a_result_is_an_input(gpuctl):
    os.mkdir("in")
    names = ["ct.scan", "invoice.scan.png", "invoices.png"]
    for name in names:
        write_picture("a.png", np.ones((2, 2), np.uint8))
        os.rename("a.png", f"in/{name}")
    done = gpuctl("submit", "reduce", "in")
    assert (done.stdout, done.stderr) == ("".join(f"in/{name}\t4\n" for name in names), "")


@pytest.mark.parametrize("extension", ["txt", "png"])
def test_an_input_that_shrinks_fails_alone(gpuctl, extension):
    values = np.random.default_rng(1).integers(0, 256, (300 if extension == "txt" else 1500, 1000), np.uint8)
    original = Path(f"original.{extension}")
    if extension == "txt":
        original.write_text("\n".join(map(str, values.flat)))
    else:
        write_picture(original, values)
    names = [f"{i}.{extension}" for i in range(40)]
    for name in names:
        shutil.copy(original, name)

    # One may be cut just after its last read, so several are.
    cut = set()
    with gpuctl.start("submit", "reduce", *names, "-j", 1, preexec_fn=lambda: os.nice(19)) as process:
        while len(cut) < 8:
            process.send_signal(signal.SIGSTOP)
            assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED
            for name in re.findall(rf"/(\d+\.{extension})\n", Path(f"/proc/{process.pid}/maps").read_text()):
                os.truncate(name, 5000)
                cut.add(name)
            process.send_signal(signal.SIGCONT)
        stdout, stderr = (text.decode() for text in process.communicate())
    failed = set(re.findall(r"gpuctl: (\S+): it shrank", stderr))
    assert process.returncode == 1 and failed and failed <= cut
    assert stdout == "".join(f"{name}\t{values.sum()}\n" for name in names if name not in failed)


def test_a_further_input_that_shrinks_is_named(gpuctl):
    np.save("y.npy", np.ones(100_000))
    os.mkfifo("x.txt")
    with gpuctl.start("submit", "reduce", "-e", "x * y", "x.txt", "--with", "y.npy") as process:
        with open("x.txt", "w") as pipe:
            os.truncate("y.npy", 5000)
            pipe.write("1\n" * 100_000)
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (1, b"") and stderr.startswith(b"gpuctl: y.npy: it shrank")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["blur", "a/0.png", "b/0.png", "-o", "out/"],
            "a/0.png and b/0.png would both be written to out/0.png",
        ),
        (["blur", "a", "--to", "jpg", "-o", "out/"], "would both be written to out/0.jpg"),
        (["blur", "b", "b/../b/1.png"], "would both be written to b/1.blur.png"),
        (["scan", "a"], "a/0.png and a/0.tif would both be written to a/0.scan.npy"),
        (["blur", "b", "-o", "one.png"], "2 inputs would all be written to one.png"),
        (["blur", "b", "-o", "@one"], "2 inputs would all be written to @one"),
        (["blur", "b", "-o", "b/"], "would replace this input"),
        (["blur", "b/1.png", "a/0.png", "a/0.blur.png"], "a/0.blur.png: a result would replace this input"),
    ],
)
def test_colliding_outputs_are_refused_before_any_work(gpuctl, words, message):
    pixels = fill_folder("a", 2)["0.png"]
    fill_folder("b", 2)
    write_picture("a/0.tif", pixels)
    write_picture("a/0.blur.png", pixels)
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    assert message in gpuctl("submit", *words, status=2).stderr
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_like_names_are_fine_when_the_results_differ(gpuctl):
    write_picture("a.tif", write_picture("a.png", np.full((2, 2), 3, np.uint8)))
    assert gpuctl("submit", "blur", "a.png", "a.tif").stdout == "a.blur.png\na.blur.tif\n"
    assert gpuctl("submit", "reduce", "a.png", "a.png").stdout == "a.png\t12\n" * 2


def test_descriptors_and_regions_do_not_pile_up(gpuctl):
    """More files than a user may have regions, under a low limit on descriptors."""
    os.mkdir("in")
    np.save("one.npy", np.ones(140_000, np.uint8))
    for i in range(1100):
        os.link("one.npy", f"in/{i}.npy")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    printed = gpuctl("submit", "reduce", "in", "-j", 2, preexec_fn=limit).stdout
    assert printed == "".join(f"in/{i}.npy\t140000\n" for i in range(1100))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_partial_file(gpuctl, tmp_path, number):
    pixels = write_picture(tmp_path / "0.png", photo(400, 300))
    for i in range(1, 500):
        os.link(tmp_path / "0.png", tmp_path / f"{i}.png")
    out = tmp_path / "out"

    def holds_unfinished_file(process):
        """Stops the process, and leaves it so if it is between opening a result and naming it."""
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        targets = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
        if any(target.startswith(f"{out}/") for target in targets) and list(out.glob("[0-9]*")):
            return True
        process.send_signal(signal.SIGCONT)

    def allow_interrupt():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with gpuctl.start(*INVERT, ".", "-o", "out/", preexec_fn=allow_interrupt) as process:
        wait_until(lambda: holds_unfinished_file(process))
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == -number
    assert 0 < len(gpuctl.files("out")) < 500
    for name in gpuctl.files("out"):
        if not (number == signal.SIGKILL and name.startswith(".")):  # where files cannot be nameless
            assert re.fullmatch(r"\d+\.png", name)
            assert_array_equal(read_picture(out / name), 255 - pixels)


def open_if_read(fifo):
    """A descriptor to write to, if the pipe has a reader yet."""
    with contextlib.suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


def test_a_batch_ends_when_the_daemon_is_gone(tmp_path):
    os.mkfifo(tmp_path / "slow.txt")
    (tmp_path / "next.txt").write_text("1\n")
    with Daemon() as daemon:
        gpuctl = Gpuctl(daemon.env, tmp_path)
        with gpuctl.start("submit", "reduce", "slow.txt", "next.txt", "-j", 1) as process:
            with open(wait_until(lambda: open_if_read(tmp_path / "slow.txt")), "w") as pipe:
                daemon.stop()
                pipe.write("1\n")
            stderr = process.communicate()[1].decode()
    assert process.returncode == 3
    assert "1 more were not tried" in stderr


def test_a_batch_makes_do_with_the_connections_that_it_gets(tmp_path):
    for i in range(8):
        (tmp_path / f"{i}.txt").write_text(f"{i}\n")
    with Daemon(max_clients=3) as daemon:
        printed = Gpuctl(daemon.env, tmp_path)("submit", "reduce", ".", "-j", 8).stdout
    assert printed == "".join(f"./{i}.txt\t{i}\n" for i in range(8))


@pytest.mark.parametrize("columns", [80, 20])
def test_a_terminal_gets_a_bar_that_fits_and_is_erased(gpuctl, columns):
    os.mkfifo("slow.txt")
    Path("quick.txt").write_text("1\n")

    def release_once_drawn(shown):
        if "1/2  " in shown and Path("slow.txt").exists():
            Path("slow.txt").write_text("2\n")
            os.remove("slow.txt")

    words = ["submit", "reduce", "quick.txt", "slow.txt"]
    shown = gpuctl.on_terminal(*words, columns=columns, watch=release_once_drawn)
    bars = [piece for piece in shown.split("\r\033[K") if "/2" in piece and "\n" not in piece]
    assert all(len(bar) < columns for bar in bars)
    assert columns == 20 or any(
        re.fullmatch(r"\[#+-+\] 1/2  [\d.]+ files/s  \d+:\d\d left", bar) for bar in bars
    )
    assert [line.split("\033[K")[-1] for line in shown.split("\r\n")] == ["quick.txt\t1", "slow.txt\t2", ""]
