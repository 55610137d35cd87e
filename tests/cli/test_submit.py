"""What submit computes. The ops have tests of their own; these check that the right job reaches them."""

import io
import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.daemon import wait_until
from support.pictures import photo, read_picture, write_picture

BLUR = {"op": "blur"}


def test_a_raw_file_of_unknown_size_is_recognised_and_written_beside(gpuctl, client):
    pixels = photo(640, 480)
    pixels.tofile("img.raw")
    done = gpuctl("submit", "blur", "img.raw")
    assert done.stdout == "img.blur.raw\n"
    assert "640x480" in done.stderr and "--size" in done.stderr and done.stderr.count("\n") == 1
    assert Path("img.blur.raw").read_bytes() == client.run([BLUR], pixels).tobytes()


def test_a_raw_file_that_is_no_picture_gets_commands_that_run(gpuctl):
    np.random.default_rng(1).integers(0, 256, 640 * 480 * 3, np.uint8).tofile("it's noise.raw")
    lines = gpuctl(
        "submit", "blur", "--radius", 2, "it's noise.raw", "-o", "out.npy", status=2
    ).stderr.splitlines()
    wanted = (
        "  gpuctl submit blur --radius 2 --size 640x480 --format rgb24 'it'\\''s noise.raw' --output out.npy"
    )
    assert wanted in lines[1:]
    assert gpuctl.files() == ["it's noise.raw"]
    gpuctl(*shlex.split(wanted)[1:])
    assert np.load("out.npy").shape == (480, 640, 3)


def test_raw_layout_flags_are_undone_and_restored(gpuctl, client):
    pixels = photo(200, 150)
    rows = np.pad(pixels[..., ::-1].reshape(150, 600), ((0, 0), (0, 8)))
    Path("f.raw").write_bytes(b"header" + rows.tobytes())
    layout = ["--size", "200x150", "--format", "bgr24", "--offset", 6, "--stride", 608]
    gpuctl("submit", "blur", *layout, "f.raw")
    assert Path("f.blur.raw").read_bytes() == client.run([BLUR], pixels)[..., ::-1].tobytes()


def test_a_chain_over_photos_into_a_folder(gpuctl, client):
    Path("photos").mkdir()
    for seed in range(3):
        write_picture(f"photos/{seed}.jpg", photo(200, 150, seed))
    done = gpuctl(
        "submit", "greyscale", "--then", "blur", "--sigma", 2, *Path().glob("photos/*.jpg"), "-o", "out/"
    )
    assert (done.stdout, done.stderr) == ("", "")
    assert gpuctl.files("out") == ["0.jpg", "1.jpg", "2.jpg"]
    for name in gpuctl.files("out"):
        wanted = client.run([{"op": "greyscale"}, {"op": "blur", "sigma": 2}], read_picture(f"photos/{name}"))
        assert np.abs(read_picture(f"out/{name}").astype(int) - wanted).mean() < 1


def test_sharpening_is_stored_in_the_dtype_of_the_image(gpuctl, client):
    pixels = write_picture("a.png", photo(200, 150) // 64 * 85)
    done = gpuctl(
        "submit", "blur", "--sigma", 3, "--then", "map", "-e", "2*src - x", "a.png", "-o", "sharp.png"
    )
    exact = 2 * pixels.astype(int) - client.run([{"op": "blur", "sigma": 3}], pixels)
    assert exact.min() < 0 and exact.max() > 255
    assert_array_equal(read_picture("sharp.png"), exact.clip(0, 255))
    assert (done.stdout, done.stderr) == ("", "")


@pytest.mark.parametrize("length", [5, 100_000])
def test_a_dot_product_is_printed(gpuctl, length):
    a, b = np.arange(length), np.arange(length) % 7
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert gpuctl("submit", "reduce", "-e", "x*y", "a.npy", "--with", "b.npy").stdout == f"{a @ b}\n"


def test_with_gives_y_z_and_w_of_any_kind(gpuctl):
    np.save("x.npy", [1, 2])
    Path("y.csv").write_text("10\n20\n")
    gpuctl("upload", "with-z", "-", input=b"100\n200\n")
    further = ["--with", "y.csv", "--with", "@with-z", "--with", "-"]
    done = gpuctl(
        "submit", "map", "-e", "x - y + 2*z + w", "x.npy", *further, "--to", "txt", "-o", "-", input=b"3\n4"
    )
    assert done.stdout == "194\n386\n"
    gpuctl("free", "with-z")


def test_each_with_may_have_its_own_column(gpuctl):
    Path("a.csv").write_text("Open,High,Close\n1,20,300\n2,40,600\n")
    further = [
        "--with",
        "a.csv",
        "--with-column",
        "High",
        "--with",
        "a.csv",
        "--with",
        "a.csv",
        "--with-column",
        3,
    ]
    done = gpuctl("submit", "map", "-e", "x + y + 1000*z + w", "a.csv", *further, "--column", "Open")
    assert (done.stdout, done.stderr) == ("1321\n2642\n", "")

    done = gpuctl("submit", "reduce", "-e", "x - y", "a.csv", "--column", 1, "--with", "a.csv", "--column", 2)
    assert done.stdout == "0\n" and "--with-column" in done.stderr


def test_the_stock_span_of_a_column_is_printed(gpuctl):
    prices = [100, 80, 60, 70, 60, 75, 85]
    Path("oil.csv").write_text(
        "Day,Price\n" + "".join(f"{day},{price}\n" for day, price in enumerate(prices))
    )
    done = gpuctl("submit", "ansv", "--cmp", "gt", "--result", "distance", "--column", "Price", "oil.csv")
    assert done.stdout.split() == ["1", "1", "1", "2", "1", "4", "6"]
    assert gpuctl.files() == ["oil.csv"]


def test_known_answers_for_the_price_of_oil(gpuctl, data):
    def run(*words):
        return gpuctl("submit", *words, data / "series" / "wti-daily.csv").stdout

    assert run("reduce", "--fn", "min") == "-36.98\n"
    assert run("reduce", "--fn", "argmin") == "8643\n"
    assert run("find", "-e", "x > 100") == "5584\n"
    assert run("find", "-e", "x > 200") == "-1\n"
    left = [int(line) for line in run("ansv").splitlines()]
    assert (left.count(-1), sum(left)) == (23, 51_950_901)
    span = ["ansv", "--cmp", "gt", "--result", "distance", "--then", "reduce"]
    assert (run(*span, "--fn", "max"), run(*span)) == ("5679\n", "983120\n")


@pytest.mark.parametrize(
    "words",
    [
        ["reduce", "--fn", "min", "--skip-nan", "-e", "-x", "a.csv"],
        ["reduce", "--skip-nan", "a.csv", "--fn=min", "--expr=-x"],
        ["--label", "any", "reduce", "a.csv", "--skip_nan", "-e-x", "--fn", "max", "--fn", "min"],
        ["map", "-e", "-x", "a.csv", "--then=reduce", "--fn", "min", "--skip-nan"],
    ],
)
def test_flags_and_inputs_come_in_any_order(gpuctl, words):
    Path("a.csv").write_text("1.5\nNA\n2.5\n")
    assert gpuctl("submit", *words).stdout == "-2.5\n"


def test_a_parameter_goes_to_the_nearest_op_before_it(gpuctl, client):
    pixels = photo(40, 30)
    np.save("a.npy", pixels)
    words = ["blur", "--radius", 3, "--then", "blur", "a.npy", "--border", "zero", "--then", "grayscale"]
    assert gpuctl("submit", *words, "--weights", "0.5,0,.25").stdout == "a.grayscale.npy\n"
    steps = [BLUR | {"radius": 3}, BLUR | {"border": "zero"}, {"op": "greyscale", "weights": [0.5, 0, 0.25]}]
    assert_array_equal(np.load("a.grayscale.npy"), client.run(steps, pixels))


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535)])
def test_a_truth_value_is_black_or_white_in_an_image(gpuctl, dtype, white):
    write_picture("a.png", np.array([[0, 1], [100, 200]], dtype))
    assert gpuctl("submit", "map", "-e", "x > 50", "a.png").stdout == "a.map.png\n"
    assert read_picture("a.map.png").tolist() == [[0, 0], [white, white]]
    gpuctl("submit", "map", "-e", "x & 1", "a.png")
    assert read_picture("a.map.png").tolist() == [[0, 1], [0, 0]]


def test_white_is_the_maxval_of_a_pgm(gpuctl):
    Path("a.pgm").write_text("P2 2 1 1000 10 900\n")
    written = gpuctl("submit", "map", "-e", "x > 50", "a.pgm", "-o", "-", binary=True).stdout
    assert written.endswith(b"1000\n" + np.array([0, 1000], ">u2").tobytes())


def test_a_map_keeps_its_own_dtype_unless_an_image_comes_out(gpuctl):
    write_picture("a.png", np.array([[0, 1], [100, 200]], np.uint8))
    assert gpuctl("submit", "map", "-e", "x > 50", "--then", "reduce", "a.png").stdout == "2\n"
    gpuctl("submit", "map", "-e", "x * 2", "a.png", "-o", "wide.npy")
    assert np.load("wide.npy").tolist() == [[0, 2], [200, 400]]
    gpuctl("submit", "map", "-e", "x * 2", "--then", "scan", "a.png")
    assert np.load("a.scan.npy").tolist() == [0, 2, 202, 602]
    gpuctl("submit", "map", "-e", "x * 2", "--then", "blur", "--radius", 0, "a.png")
    assert read_picture("a.blur.png").tolist() == [[0, 2], [200, 255]]
    assert gpuctl("submit", "map", "-e", "x / 8", "--dtype", "f32", "a.png").stdout == "a.map.npy\n"


def test_a_result_larger_than_its_decoded_input(gpuctl):
    pixels = write_picture("a.png", photo(300, 200))
    done = gpuctl("submit", "scan", "a.png", "-o", "-", binary=True)
    assert_array_equal(np.load(io.BytesIO(done.stdout)), pixels.cumsum())
    assert "written as .npy" in done.stderr


def test_an_empty_array(gpuctl):
    np.save("a.npy", np.zeros((0, 3), np.float32))
    gpuctl("submit", "map", "-e", "x + 1", "a.npy")
    assert np.load("a.map.npy").shape == (0, 3)


def test_the_label_reaches_the_job_log(gpuctl, client):
    gpuctl(
        "submit",
        "reduce",
        "-",
        "--label",
        "cli-label",
        "--priority",
        "high",
        "--deadline-ms",
        60000,
        input=b"1\n2",
    )
    wait_until(lambda: "cli-label" in [row["label"] for row in client.call("jobs")])


def test_time_shows_each_stage_on_stderr(gpuctl):
    write_picture("a.png", photo(300, 200))
    done = gpuctl("submit", "blur", "a.png", "--time")
    assert done.stdout == "a.blur.png\n"
    stages = {line.split()[0]: float(line.split()[1]) for line in done.stderr.splitlines()[1:]}
    assert list(stages) == ["decode", "queue", "copies", "device", "encode"]
    assert stages["decode"] > 0 and stages["encode"] > 0
