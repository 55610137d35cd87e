"""Files that hold another: gzip and .npz."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.pictures import photo, read_picture, write_picture


def packed(files, name, suffix=".gz"):
    return files.make(name + suffix, gzip.compress(Path(name).read_bytes(), 1))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm", "a.bmp", "a.npy", "a.npz", "a_300x200.raw"])
def test_gzip_around_any_format(files, noise, name):
    pixels = noise((200, 300, 3))
    save = {"npy": np.save, "npz": np.savez, "raw": lambda path, array: array.tofile(path)}
    save.get(name[-3:], write_picture)(name, pixels)
    files.check(packed(files, name), pixels)
    files.check(packed(files, name, suffix=""), pixels)


def test_gzip_members_and_flags(files):
    files.make("a.csv.gz", gzip.compress(b"x,y\n1,2\n") + gzip.compress(b"3,4\n") + bytes(9))
    files.check("a.csv.gz", np.array([2, 4]), "--column", "y")
    files.check(files.make("a.gz", gzip.compress(b"\1\0\2\0")), np.uint16([1, 2]), "--format", "u16")


def test_results_take_names_that_suit_them(files):
    pixels = write_picture("a.tif", photo(16, 8))
    write_picture("b.bmp", pixels)
    np.savez("c.npz", pixels)
    files.gpuctl(*files.UNCHANGED, packed(files, "a.tif"), "b.bmp", "c.npz", "-o", "out/")
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.tif", "b.png", "c.npy"]
    assert files.gpuctl(*files.UNCHANGED, "a.tif.gz").stdout == "a.map.tif\n"
    np.testing.assert_array_equal(read_picture("out/b.png"), pixels)
    assert "read but not written; use .png" in files.error("b.bmp", output="d.bmp", status=2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(files, noise, save):
    large, turned = noise((300, 400), "f4"), np.asfortranarray(noise((3, 5), "i2"))
    save("one.npz", large)
    files.check("one.npz", large)
    save("two.npz", turned=turned, large=large)
    files.check("two.npz", large, "--array", "large")
    files.check("two.npz", turned, "--array", "turned")
    assert files.note == ""
    assert "2 arrays ('turned', 'large'); choose with --array" in files.error("two.npz", status=2)
    assert "no array 'small'" in files.error("two.npz", "--array", "small", status=2)


def test_zip_of_other_files(files):
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "1")
    assert "no .npy file in it" in files.error("a.xlsx")


def contents(array):
    plain, stored, deflated = io.BytesIO(), io.BytesIO(), io.BytesIO()
    np.save(plain, array)
    np.savez(stored, array)
    np.savez_compressed(deflated, array)
    return {
        "a.gz": gzip.compress(plain.getvalue()),
        "stored.npz": stored.getvalue(),
        "a.npz": deflated.getvalue(),
    }


def test_damage(files, noise):
    for name, content in contents(noise(3000)).items():
        assert "truncated" in files.error(files.make(name, content[:-30]))
        assert "corrupt" in files.error(files.make(name, content[:1000] + b"oops" + content[1004:]))


def test_unpacked_size_is_limited(files):
    zeros = np.zeros(2_000_000, "u1")
    bombs = contents(zeros)
    del bombs["stored.npz"]
    bombs["members.gz"] = gzip.compress(zeros[:100_000].tobytes()) * 20
    for name, content in bombs.items():
        assert "unpacks to more than" in files.error(files.make(name, content), "--max-pixels", 100_000)
    files.check("a.gz", zeros, "--max-pixels", 500_000)
    files.check("a.npz", zeros, "--max-pixels", 500_000)
