"""JPEG files as sources, against Pillow. tests/unit/test_jpeg_decode.c has sizes and mutations."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.pictures import jpeg_of, opened, photo
from support.rig import SMALL, fails, noise
from support.wire import WireError, inline, result_array

SOF0, SOF2, SOS, EOI = b"\xff\xc0", b"\xff\xc2", b"\xff\xda", b"\xff\xd9"


def pillows(file):
    picture = ImageOps.exif_transpose(opened(file))
    return np.asarray(picture if picture.mode == "L" else picture.convert("RGB"))


def assert_decodes(client, file, suits_gpu):
    before = client.call("status")
    np.testing.assert_array_equal(client.run([], inline(file)), pillows(file), strict=True)
    way = "gpu" if suits_gpu and before["backend"] == "cuda" else "host"
    assert client.call("status")["jpeg"] == {**before["jpeg"], way: before["jpeg"][way] + 1}


def test_public_files(client, data):
    paths = sorted((data / "jpeg").glob("*.jpg"))
    assert paths
    for path in paths:
        is_rare = any(kind in path.name for kind in ("progr", "cmyk", "non_interleaved"))
        assert_decodes(client, path.read_bytes(), not is_rare)


@pytest.mark.parametrize(
    ("mode", "options", "suits_gpu"),
    [
        ("L", {}, True),
        ("RGB", {"subsampling": "4:4:4", "quality": 100}, True),
        ("RGB", {"subsampling": "4:2:2", "optimize": True}, True),
        ("RGB", {"subsampling": "4:2:0", "restart_marker_rows": 1, "quality": 1}, True),
        ("RGB", {"icc_profile": bytes(3 << 20)}, True),
        ("RGB", {"progressive": True}, False),
        ("RGB", {"keep_rgb": True}, False),
        ("CMYK", {}, False),
    ],
    ids=["grey", "444", "422", "420", "long_header", "progressive", "rgb", "cmyk"],
)
def test_each_kind_goes_its_way(client, mode, options, suits_gpu):
    file = jpeg_of(Image.fromarray(photo(333, 217)).convert(mode), **options)
    assert_decodes(client, file, suits_gpu)
    np.testing.assert_array_equal(client.run([], inline(file[:-2], rgb=True)), opened(file).convert("RGB"))


@pytest.mark.parametrize("orientation", range(10))
def test_orientation(client, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    file = jpeg_of(photo(131, 70), exif=exif)
    assert_decodes(client, file, True)
    np.testing.assert_array_equal(client.run([], inline(file, orient=False)), opened(file))


def outcome(client, source):
    try:
        return client.submit([], source)["data"]
    except WireError as error:
        return error.code


def test_a_damaged_file_shows_nothing_of_the_picture_before_it(client):
    file = jpeg_of(photo(320, 240))
    half = len(file) // 2
    damaged = [file[:half], file[:half] + EOI, file[:half] + bytes(half), file[:half] + file[half + 99 :]]
    damaged += [file[:at] + bytes([file[at] ^ 4]) + file[at + 1 :] for at in range(half, half + 20)]
    outcomes = []
    for each in damaged:
        seen = set()
        for earlier in (np.full((240, 320, 3), (255, 0, 0), np.uint8), noise((240, 320, 3))):
            client.run([], inline(jpeg_of(earlier)))
            seen.add(outcome(client, inline(each)))
        (result,) = seen
        assert result == "bad_data" or result == pillows(each).tobytes()
        outcomes.append(result == "bad_data")
    assert outcomes[:2] == [True, True]
    assert not all(outcomes)


def test_a_region_may_change_under_its_jobs(client):
    files = [
        jpeg_of(photo(200, 150, 1)),
        jpeg_of(photo(200, 150, 2), optimize=True),
        jpeg_of(photo(900, 700)),
    ]
    files += [jpeg_of(photo(200, 150), progressive=True), noise(9000).tobytes()]
    region, memory = client.attach_memory(max(map(len, files)))
    item = {"codec": "jpeg", "region": region, "length": len(memory), "steps": [{"op": "reduce"}]}
    job = {"in": [{"batch": [item] * 4, "on_error": "zero"}]}
    for _ in range(10):
        requests = [client.send("submit", job) for _ in range(3)]
        for file in files * 50:
            memory[: len(file)] = np.frombuffer(file, np.uint8)
        memory[: len(files[0])] = np.frombuffer(files[0], np.uint8)
        for request in requests:
            try:
                assert client.wait(request)["shape"] == [4]
            except WireError as error:
                assert error.code in ("bad_data", "too_large")
    assert result_array(client.call("submit", job)).tolist() == [pillows(files[0]).sum()] * 4


def claiming(file, width, height):
    at = max(file.find(SOF0), file.find(SOF2)) + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


def hostile_files():
    plain, progressive = (jpeg_of(np.zeros((8, 8), np.uint8), progressive=each) for each in (False, True))
    last_scan = progressive[progressive.rindex(SOS) : -2]
    only_ends = b"\xff\xc4\0\x14\x10\1" + bytes(16)
    empty_scan = SOS + b"\0\x08\1\1\0\x3f\x3f\0\x7f"
    comment = b"\xff\xfe\0\2"
    return [
        (claiming(plain, 65500, 65500), "too_large"),
        (claiming(plain, 16384, 16384), "bad_data"),
        (claiming(progressive, 16384, 16384), "bad_data"),
        (claiming(plain, 4000, 4000)[:-2] + noise(100_000).clip(0, 254).tobytes(), "bad_data"),
        (progressive[:-2] + last_scan * 5000 + EOI, "bad_data"),
        (progressive[:-2] + only_ends + empty_scan * 5000 + EOI, "bad_data"),
        (plain[:2] + comment * 100_000 + plain[2:], bytes(64)),
        (plain[:2] + comment * 3_000_000 + plain[2:], "too_large"),
        (plain[:-2] + comment * 100_000 + EOI, bytes(64)),
        (plain[:-2] + b"\xff\xd0" * 100_000 + EOI, bytes(64)),
        (plain[:-2] + b"\xff" * 1_000_000 + EOI, bytes(64)),
    ]


def test_hostile_files_end_while_a_bystander_goes_on(daemon, client):
    file = jpeg_of(photo(64, 48))
    with daemon.connect() as bystander:
        for index, (hostile, expected) in enumerate(hostile_files()):
            request = client.send("submit", {"in": [inline(hostile)]})
            np.testing.assert_array_equal(bystander.run([], inline(file)), pillows(file))
            assert bystander.run([{"op": "reduce"}], SMALL) == sum(SMALL["data"])
            if isinstance(expected, str):
                with fails(expected, "JPEG"):
                    client.wait(request)
            else:
                assert client.wait(request)["data"] == expected, index
