"""Regions: mapped memory, plain files, and descriptors that are neither."""

import fcntl
import os
import resource
import socket

import numpy as np
import pytest

from support.daemon import Daemon, wait_until
from support.rig import (
    MIB,
    SMALL,
    Hold,
    bystander,
    descriptors_on,
    fails,
    memfd_mappings,
    noise,
    rigged,
)
from support.wire import WireError, sealed_memfd, type_of

BLUR = [{"op": "blur", "radius": 2}]


def attach(client, fd):
    try:
        return client.call("attach", fds=[fd])
    finally:
        os.close(fd)


def into(region, offset=None):
    return {"to": "region", "region": region, "offset": offset}


@pytest.mark.parametrize("count", [5, 100_000, 10_000_001])
def test_a_mapped_region_needs_no_alignment_and_may_be_overwritten(client, count):
    array, start = noise(count, np.float32), 4 * MIB - 7
    region, memory = client.attach_memory(start + array.nbytes + 9)
    memory[:] = 0xEE
    memory[start:-9] = array.view(np.uint8)
    client.submit(BLUR, {**type_of(array), "region": region, "offset": start}, out=into(region, start))
    assert memory[start:-9].tobytes() == client.submit(BLUR, array)["data"]
    assert (memory[:start] == 0xEE).all() and (memory[-9:] == 0xEE).all()


@pytest.mark.parametrize("count", [5, 9 * MIB + 1])
def test_a_file_is_read_by_offset_and_grows_for_a_result(client, tmp_path, count):
    array, path = noise(count), tmp_path / "file"
    path.write_bytes(b"abc" + array.tobytes())
    attached = attach(client, os.open(path, os.O_RDWR))
    assert (attached["size"], attached["mapped"]) == (count + 3, False)
    region = attached["region"]
    client.submit(BLUR, {**type_of(array), "region": region, "offset": 3}, out=into(region, count + 3))
    blurred = client.submit(BLUR, array)["data"]
    assert path.read_bytes() == b"abc" + array.tobytes() + blurred
    assert client.submit([], {**type_of(array), "region": region, "offset": count + 3})["data"] == blurred


def test_a_scalar_goes_to_a_region_too(client):
    region, memory = client.attach_memory(16)
    ones = client.upload(np.ones(300, np.uint8))
    assert client.submit([{"op": "reduce"}], ones, out=into(region, 3))["value"] == 300
    assert memory.tobytes() == bytes(3) + (300).to_bytes(8, "little") + bytes(5)


def test_only_a_sealed_memfd_is_mapped(client):
    assert attach(client, sealed_memfd(10))["mapped"]
    assert attach(client, sealed_memfd(0))["size"] == 0
    assert not attach(client, os.memfd_create("unsealed"))["mapped"]


def test_a_memfd_sealed_against_writing_is_an_input_only(client):
    array, fd = noise(3 * MIB), sealed_memfd(3 * MIB)
    os.pwrite(fd, array, 0)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
    region = attach(client, fd)["region"]
    np.testing.assert_array_equal(client.run([], {**type_of(array), "region": region}), array)
    with fails("bad_request", "read-only"):
        client.submit([], SMALL, out=into(region))


def test_a_range_past_the_end_is_refused(client, tmp_path):
    (tmp_path / "file").write_bytes(bytes(16))
    mapped, _ = client.attach_memory(16)
    for region in mapped, attach(client, os.open(tmp_path / "file", os.O_RDONLY))["region"]:
        for offset in 1, 2**62, 2**64 - 8:
            with fails("bad_request"):
                client.submit([], {"dtype": "u8", "shape": [16], "region": region, "offset": offset})
    with fails("bad_request", "ends at byte 17"):
        client.submit([], SMALL, out=into(mapped, 1))


def test_a_result_larger_than_its_room_is_refused_unwritten(client):
    region, memory = client.attach_memory(64)
    with fails("too_large", "16 bytes", "room for 15"):
        client.submit([], SMALL, out={**into(region), "room": 15})
    with fails("bad_request", "room"):
        client.submit([], SMALL, out={**into(region), "room": -1})
    assert not memory.any()
    client.submit([], SMALL, out={**into(region), "room": 16})
    assert memory[:16].tobytes() == SMALL["data"]


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_RDWR | os.O_APPEND])
def test_an_output_that_cannot_be_written_in_place_is_refused(client, tmp_path, flags):
    region = attach(client, os.open(tmp_path / "file", flags | os.O_CREAT))["region"]
    with fails("bad_request", "O_RDWR"):
        client.submit([], SMALL, out=into(region))
    assert (tmp_path / "file").read_bytes() == b""


def test_other_descriptors_are_refused_and_closed(daemon, client, tmp_path):
    (tmp_path / "file").touch()
    reading, writing = os.pipe()
    with bystander(daemon):
        for fd, kind in [
            (writing, "a pipe"),
            (os.open(tmp_path, os.O_RDONLY), "a folder"),
            (socket.socket(socket.AF_UNIX).detach(), "a socket"),
            (os.open("/dev/null", os.O_RDWR), "a device"),
            (os.open("/proc/self/status", os.O_RDONLY), "the kernel makes up"),
            (os.open("/sys/devices/system/cpu/online", os.O_RDONLY), "the kernel makes up"),
            (os.open(tmp_path / "file", os.O_PATH), "O_PATH"),
        ]:
            with fails("bad_request", kind):
                attach(client, fd)
    assert os.read(reading, 1) == b""
    os.close(reading)


def test_descriptors_queue_for_attach(client):
    fds = [sealed_memfd(size) for size in (1, 2, 3)]
    client.call("status", fds=fds)
    assert client.call("attach")["size"] == 1
    with fails("bad_request", "oops"):
        client.call("attach", {"oops": 1})
    assert client.call("attach")["size"] == 3
    for fd in fds:
        os.close(fd)


def test_descriptors_without_an_attach_do_not_pile_up(daemon, client):
    reading, writing = os.pipe()
    with bystander(daemon):
        client.call("status", fds=[writing] * 60)
        client.send("status", fds=[writing] * 200)
        with fails("too_large", "descriptors"):
            client.wait(0)
    os.close(writing)
    assert os.read(reading, 1) == b""
    os.close(reading)


def test_a_region_belongs_to_its_connection(daemon, client):
    region, _ = client.attach_memory(16)
    with daemon.connect() as other, fails("not_found"):
        other.submit([], SMALL, out=into(region))


def test_a_region_detached_under_a_job_is_still_written():
    with rigged() as daemon, daemon.connect() as client:
        array = noise(2 * MIB)
        region, memory = client.attach_memory(array.nbytes)
        job = Hold(daemon, client, {"in": [client.upload(array)], "out": into(region)})
        client.call("detach", {"region": region})
        assert memfd_mappings(daemon) == 1
        job.finish()
        np.testing.assert_array_equal(memory, array)
        wait_until(lambda: memfd_mappings(daemon) == 0)


def test_a_file_that_is_cut_while_it_is_read_gives_its_bytes_or_io(daemon, client, tmp_path):
    array, outcomes = noise(24 * MIB), set()
    with open(tmp_path / "file", "w+b", buffering=0) as file, bystander(daemon):
        file.write(array)
        region = client.call("attach", fds=[file.fileno()])["region"]
        for _ in range(6):
            os.pwrite(file.fileno(), array, 0)
            request = client.send("submit", {"in": [{**type_of(array), "region": region}]})
            client.call("status")
            file.truncate(MIB)
            try:
                outcomes.add(client.wait(request)["data"] == array.tobytes())
            except WireError as error:
                outcomes.add(error.code)
    assert outcomes <= {"io", True}


def test_a_file_that_cannot_grow_gives_io(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 * MIB, 64 * MIB))

    with Daemon(popen={"preexec_fn": limit_file_size}) as daemon, daemon.connect() as client:
        region = attach(client, os.open(tmp_path / "file", os.O_WRONLY | os.O_CREAT))["region"]
        with fails("io", "too large"):
            client.submit([], SMALL, out=into(region, 64 * MIB))


def test_mapped_bytes_and_regions_are_capped():
    with Daemon() as daemon, daemon.connect() as client:
        with fails("too_large", "mapped regions"):
            attach(client, sealed_memfd(1 << 45))
        fd = os.memfd_create("unsealed")
        for _ in range(1024):
            client.call("attach", fds=[fd])
        with fails("no_memory", "1024", "detach"):
            attach(client, fd)
        assert descriptors_on(daemon, "/memfd:unsealed") >= 1024
        client.close()
        wait_until(lambda: descriptors_on(daemon, "/memfd:unsealed") == 0)


def test_room_for_a_mapping_is_there_as_soon_as_detach_is_answered():
    with Daemon(backend="cpu", memory_limit="100%") as daemon, daemon.connect() as client:
        ram = client.call("status")["memory"]["limit"]
        for _ in range(10):
            client.call("detach", {"region": attach(client, sealed_memfd(ram // 6))["region"]})
        attach(client, sealed_memfd(ram // 6))
        with fails("no_memory", "mapped regions"):
            attach(client, sealed_memfd(ram // 6))
