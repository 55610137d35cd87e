"""What gpuctl does because an input is a picture: its dtype, its alpha and its geometry."""

import shlex

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from support.pictures import photo, read_picture, write_picture

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def submit(gpuctl, line, output="b.png"):
    """Returns the picture and the notes."""
    notes = gpuctl("submit", *shlex.split(line), "-o", output).stderr
    return np.load(output) if output.endswith("npy") else read_picture(output), notes


def test_rounding_before_a_later_step_is_noted_and_exact_avoids_it(gpuctl):
    write_picture("a.png", RAMP)
    line = "map -e 'x / 255' --then map -e 'x * 255' a.png"
    result, notes = submit(gpuctl, line)
    assert_array_equal(result, (RAMP > 127) * 255)
    assert "step 1's floats were rounded to u8" in notes and "--exact" in notes
    result, notes = submit(gpuctl, line + " --exact")
    assert_array_equal(result, RAMP, strict=True)
    assert notes == ""


def test_white_before_a_later_step_is_noted_and_exact_avoids_it(gpuctl):
    write_picture("a.png", RAMP)
    line = "map -e 'x > 100' --then map -e 'x * src' a.png"
    result, notes = submit(gpuctl, line)
    assert_array_equal(result, (RAMP > 100) * 255)
    assert "became 0 or 255" in notes and "--exact" in notes
    result, notes = submit(gpuctl, line + " --exact")
    assert_array_equal(result, (RAMP > 100) * RAMP)
    assert notes == ""
    assert_array_equal(
        submit(gpuctl, "map -e 'x / 2' --then map -e 'x > 50.2' a.png --exact")[0], (RAMP > 100) * 255
    )


@pytest.mark.parametrize(
    "line", ["map -e 'x / 2'", "map -e '255 - x' --then blur", "map -e 'x / 2' --dtype u8 --then blur"]
)
def test_no_note_where_nothing_is_rounded_early(gpuctl, line):
    write_picture("a.png", RAMP)
    assert submit(gpuctl, f"{line} a.png")[1] == ""


@pytest.mark.parametrize("exact", [[], ["--exact"]])
def test_a_picture_that_is_mapped_and_cropped_stays_a_picture(gpuctl, exact):
    write_picture("a.png", RAMP)
    done = gpuctl("submit", "map", "-e", "x * 2", "--then", "slice", "--index", "5:12, ::-1", "a.png", *exact)
    assert (done.stdout, done.stderr) == ("a.slice.png\n", "")
    assert_array_equal(read_picture("a.slice.png"), (RAMP[5:12, ::-1].astype(int) * 2).clip(0, 255))


def test_sums_of_columns_are_no_picture(gpuctl):
    write_picture("a.png", np.full((4, 5, 3), 200, np.uint8))
    gpuctl("submit", "map", "-e", "x * 2", "--then", "reduce", "--fn", "max", "--axis", 0, "a.png")
    assert np.load("a.reduce.npy").tolist() == [[400] * 3] * 5


def test_a_note_about_the_steps_is_given_once_for_a_batch(gpuctl):
    for name in "abc":
        write_picture(f"{name}.png", RAMP)
    assert gpuctl("submit", "map", "-e", "x / 2", "--then", "blur", ".").stderr.count("\n") == 1


@pytest.fixture
def rgba(gpuctl):
    return write_picture("a.png", np.dstack([photo(16, 16), RAMP]))


@pytest.mark.parametrize(
    ("line", "colours"),
    [
        ("map -e '255 - x'", lambda c: 255 - c),
        ("map -e 'x > 100'", lambda c: (c > 100) * 255),
        ("map -e 'x * [1, 0, 0, 0]'", lambda c: c * [1, 0, 0]),
        ("map -e 'x / 4' --then map -e 'x * 4' --exact", lambda c: c),
        ("reduce --fn max --as top --then map -e 'top - src'", lambda c: 255 - c),
        ("map -e '255 - x' --as n --then reduce --fn min --then map -e 'n // 2'", lambda c: (255 - c) // 2),
    ],
)
def test_alpha_is_carried_past_map_or_a_note_is_given(gpuctl, rgba, line, colours):
    result, notes = submit(gpuctl, f"{line} a.png --keep-alpha")
    assert_array_equal(result, np.dstack([colours(rgba[..., :3]), RAMP]))
    assert notes == ""
    assert "--keep-alpha" in submit(gpuctl, f"{line} a.png")[1]


def test_alpha_is_carried_past_greyscale_or_a_note_is_given(gpuctl, rgba):
    grey, notes = submit(gpuctl, "greyscale a.png")
    assert grey.shape == (16, 16) and "dropped alpha; --keep-alpha" in notes
    assert submit(gpuctl, "greyscale --alpha drop a.png")[1] == ""
    result, notes = submit(gpuctl, "greyscale --then map -e '255 - x' a.png --keep-alpha")
    assert_array_equal(result, np.dstack([255 - grey, RAMP]))
    assert notes == ""


@pytest.mark.parametrize(
    ("expression", "is_noted"),
    [
        ("where(ch == 3, x, (255 - x))", False),
        ("where(ch == 1, x, 0)", True),
        ("where(ch==3, x, 0) // (2)", True),
    ],
)
def test_an_expression_may_spare_alpha_itself(gpuctl, rgba, expression, is_noted):
    result, notes = submit(gpuctl, f"map -e '{expression}' a.png")
    assert ("alpha" in notes) == is_noted == (result[..., 3] != RAMP).any()


def test_a_crop_outside_the_picture_is_noted(gpuctl, rgba):
    assert (
        "empty, [0,16,4], from an input of [16,16,4]"
        in submit(gpuctl, "slice --index 20:30 a.png", "b.npy")[1]
    )


def test_kept_alpha_follows_a_crop(gpuctl, rgba):
    result, _ = submit(gpuctl, "slice --index '2:9, ::-1' --then map -e 0 a.png --keep-alpha")
    assert_array_equal(result, rgba[2:9, ::-1] * [0, 0, 0, 1])


def test_what_has_no_alpha_is_left_alone(gpuctl, rgba):
    write_picture("rgb.png", rgba[..., :3])
    for line in ["map -e '255 - x' rgb.png", "slice --index '..., :3' --then map -e '255 - x' a.png"]:
        for flag in ["", "--keep-alpha"]:
            result, notes = submit(gpuctl, f"{line} {flag}")
            assert_array_equal(result, 255 - rgba[..., :3])
            assert notes == ""


@pytest.mark.parametrize("source", ["a.npy", "@rgba"])
def test_keep_alpha_vouches_for_an_array(gpuctl, rgba, source):
    np.save("a.npy", rgba)
    gpuctl("upload", "rgba", "a.npy")
    assert submit(gpuctl, f"map -e '-x' {source}", "b.npy")[1] == ""
    result, _ = submit(gpuctl, f"map -e '-x' {source} --keep-alpha", "b.npy")
    assert_array_equal(result, rgba * [-1, -1, -1, 1])
    gpuctl("free", "rgba")


def test_other_changes_to_alpha_are_noted(gpuctl, rgba):
    assert "blur treats alpha like a colour" in submit(gpuctl, "blur a.png")[1]
    assert (
        "map dropped alpha" in submit(gpuctl, "map -e 'x[row, col, 0]' --shape 16,16 a.png --keep-alpha")[1]
    )
    assert "does not rescale" in submit(gpuctl, "map -e 'x * 257' --dtype u16 a.png --keep-alpha", "b.npy")[1]


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("blur", True),
        ("map -e 'x * [1, 0, 1]'", True),
        ("map -e '[9, 5][x > 100]'", True),
        ("slice --index '..., 0'", True),
        ("slice --index ':, :, ::-1'", True),
        ("slice --index '::-1'", False),
        ("slice --index '..., ::-1, :'", False),
        ("slice --index '..., 0' --then slice --index '..., ::-1'", False),
        ("transpose --axes 1,0,2", False),
        ("map -e 'x[col, row, ch]'", False),
    ],
)
def test_resolution_is_carried_only_while_the_pixels_stay_in_place(gpuctl, line, is_kept):
    Image.fromarray(photo(16, 16)).save("a.png", dpi=(254, 508))
    _, notes = submit(gpuctl, f"{line} a.png")
    with Image.open("b.png") as image:
        assert image.info.get("dpi") == ((254, 508) if is_kept else None)
    assert ("resolution" in notes) != is_kept


@pytest.mark.parametrize(
    ("second_dpi", "axis", "is_kept"), [(254, 0, True), (508, 0, False), (254, 1, False)]
)
def test_a_stack_keeps_the_resolution_that_its_layers_share(gpuctl, second_dpi, axis, is_kept):
    for name, dpi in {"0.png": 254, "1.png": second_dpi}.items():
        Image.new("L", (2, 2)).save(name, dpi=(dpi, dpi))
    _, notes = submit(gpuctl, f"reduce --fn max --axis {axis} --stack 0.png 1.png")
    with Image.open("b.png") as image:
        assert ("dpi" in image.info, "resolution" in notes) == (is_kept, not is_kept)
