"""What goes in, what comes out, and where it lives."""

import gc
import os
import pickle
import weakref

import numpy as np
import pytest

import gpujob
from support.daemon import wait_until
from support.strategies import assert_same

SMALL, LARGE, THREADED = (6, 10), (300, 400), (1100, 1000)


def numbers(shape, dtype=np.int32, start=0):
    return np.arange(start, start + np.prod(shape)).reshape(shape).astype(dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "plain": lambda a: a,
    "strided": lambda a: np.repeat(a, 2, axis=1)[::-1, ::2],
    "fortran": np.asfortranarray,
    "big-endian": lambda a: a.astype(">i4"),
    "read-only": read_only,
    "unaligned": unaligned,
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
}


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("shape", [SMALL, LARGE, THREADED], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_goes_in(gpu, layout, shape):
    array = LAYOUTS[layout](numbers(shape))
    result = gpu.run([], array)
    assert_same(result, array.astype(np.int32))
    assert result.flags.writeable and result.flags.aligned and result.flags.c_contiguous


@pytest.mark.parametrize("shape", [SMALL, LARGE], ids=str)
@pytest.mark.parametrize(("given", "sent"), [(bool, np.uint8), ("<f2", np.float32), (">f2", np.float32)])
def test_narrow_dtypes_are_widened(gpu, given, sent, shape):
    array = (numbers(shape) % 3).astype(given)
    assert_same(gpu.run([], array), array.astype(sent))


def test_empty_scalar_and_python_values(gpu):
    assert_same(gpu.map(np.empty((0, 3), np.int16), expr="x"), np.empty((0, 3), np.int16))
    assert type(gpu.map(np.float32(2), expr="x * x")) is np.float32
    assert gpu.map([[1, 2], [3, 4]], 10, expr="x * y").tolist() == [[10, 20], [30, 40]]
    assert gpu.reduce(range(5), fn="max") == 4
    assert gpu.reduce(np.longlong([3, 4])) == 7


def test_numpy_numbers_as_parameters(gpu):
    image = numbers((4, 4, 3), np.uint8)
    assert_same(gpu.blur(image, radius=np.int64(2), sigma=np.float32(1)), gpu.blur(image, radius=2, sigma=1))
    assert_same(gpu.greyscale(image, weights=np.array([1.0, 0, 0])), image[..., 0])


@pytest.mark.parametrize("dtype", [np.uint8, "uint8", "u1", np.dtype("B")])
def test_dtypes_are_numpys(gpu, dtype):
    assert_same(gpu.map([-5, 7, 300], expr="x", dtype=dtype), np.uint8([0, 7, 255]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda gpu: gpu.map([1], expr="x", dtype="u8"), '"uint8" or "uint64"'),
        (lambda gpu: gpu.empty(3, "i8"), '"int8" or "int64"'),
        (lambda gpu: gpu.map([1], expr="x", dtype=complex), "float64"),
        (lambda gpu: gpu.reduce([1j]), "complex128"),
        (lambda gpu: gpu.reduce(["a"]), "<U1"),
        (lambda gpu: gpu.reduce([[1], [2, 3]]), "no array"),
        (lambda gpu: gpu.blur(np.uint8([1]), radius=object()), "cannot be sent"),
        (lambda gpu: gpu.blur(np.uint8([1]), radius=1 << 70), str(1 << 70)),
        (lambda gpu: gpu.run("blur", [1]), "list of dicts"),
        (lambda gpu: gpu.empty((2, -1)), "negative"),
        (lambda gpu: gpu.run([], [1, 2], out=np.empty(3, int)), r"int64\[3\]; the result is int64\[2\]"),
        (lambda gpu: gpu.run([], [1], out=read_only(np.empty(1, int))), "writable"),
        (lambda gpu: gpu.run([], [1], out=np.empty(1, int), keep=True), "give one"),
    ],
)
def test_bad_input_is_named(gpu, call, words):
    with pytest.raises(gpujob.Error, match=words) as caught:
        call(gpu)
    assert caught.value.code == "bad_request"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_unknown_keyword_is_a_type_error(gpu):
    with pytest.raises(TypeError, match="sgima"):
        gpu.blur([1.0], sgima=2)


def test_result_larger_than_a_message(gpu):
    result = gpu.map(np.ones(9 << 20, np.uint8), expr="x + i")
    assert result.nbytes > 65 << 20
    assert result[0] == 1 and (np.diff(result[::4099]) == 4099).all()


def test_results_never_change_and_hold_few_descriptors(own_gpu):
    before = open_descriptors()
    views = [own_gpu.run([], numbers(LARGE, start=n))[1:].T for n in range(40)]
    assert open_descriptors() - before <= 20
    for n, view in enumerate(views):
        assert_same(view, numbers(LARGE, start=n)[1:].T)
    own_gpu.close()
    assert_same(views[0], numbers(LARGE)[1:].T)


def test_regions_are_reused(own_gpu):
    gc.collect()
    array = numbers(LARGE)
    assert len({own_gpu.run([], array).ctypes.data for _ in range(10)}) == 1
    before = open_descriptors()
    for _ in range(10):
        array = own_gpu.map(array, expr="x + 1", dtype="same")
    assert open_descriptors() - before <= 2
    assert_same(array, numbers(LARGE, start=10))


@pytest.mark.parametrize("shape", [SMALL, LARGE], ids=str)
def test_out_may_be_any_array_or_the_input(gpu, shape):
    array = numbers(shape)
    outs = [
        np.empty(shape, ">i4", order="F"),
        gpu.empty(shape[::-1], np.int32).T,
        gpu.empty(shape, "int32"),
        array,
    ]
    for out in outs:
        assert gpu.map(array, expr="x + 1", dtype="same", out=out) is out
        np.testing.assert_array_equal(out, numbers(shape, start=1))


@pytest.mark.parametrize(("size", "code"), [(9, "too_large"), (3, "bad_request")])
def test_out_is_not_overrun_when_a_name_changes_after_the_plan(gpu, own_gpu, monkeypatch, size, code):
    def plan_then_replace(job, *arguments):
        planned = plan(job, *arguments)
        gpu.upload(np.ones(size, np.uint8), name="changing")
        return planned

    plan = gpujob._job.Job.plan
    monkeypatch.setattr(gpujob._job.Job, "plan", plan_then_replace)
    shared = own_gpu.empty(10, np.uint8)
    with own_gpu.upload(np.ones(4, np.uint8), name="changing") as buffer:
        with pytest.raises(gpujob.Error, match=code):
            buffer.numpy(out=shared[:4])
    assert not shared[4:].any()


def test_shared_arrays_are_not_copied(gpu, monkeypatch):
    frames = gpu.empty((3, *LARGE), np.int32)
    frames[:] = 7
    frames[1] = numbers(LARGE)
    monkeypatch.setattr(np, "copyto", None)
    gpu.map(frames[1], expr="x + 1", dtype="same", out=frames[2])
    assert (frames[0] == 7).all()
    assert_same(frames[2], numbers(LARGE, start=1))


def test_shared_array_works_on_another_connection(gpu, own_gpu):
    array = gpu.empty(5, np.uint8)
    array[:] = 3
    assert own_gpu.reduce(array) == gpu.reduce(array) == 15
    assert gpu.empty((), float).shape == () and gpu.reduce(gpu.empty((0, 2))) == 0


def test_submit_copies_its_inputs(gpu):
    arrays = [numbers(SMALL), numbers(LARGE), gpu.run([], numbers(LARGE))]
    futures = []
    for array in arrays:
        futures.append(gpu.submit([], array))
        array[:] = 0
    for array, future in zip(arrays, futures, strict=True):
        assert_same(future.result(), numbers(array.shape))


@pytest.mark.parametrize("shape", [(), SMALL, LARGE], ids=str)
def test_buffer_round_trip(gpu, shape):
    with gpu.upload(numbers(shape)) as buffer:
        assert (buffer.dtype, buffer.shape, buffer.nbytes) == (np.int32, shape, numbers(shape).nbytes)
        assert_same(buffer.numpy(), numbers(shape))
        assert_same(gpu.map(buffer, expr="x + 1", keep=True), numbers(shape, np.int64, start=1))
    buffer.free()
    with pytest.raises(gpujob.Error, match="has been freed"):
        buffer.numpy()


@pytest.mark.parametrize(
    "values", [np.uint64([2**64 - 1]), np.int8([-7]), np.float32([0.1]), np.float64([np.nan])]
)
def test_scalar_from_a_buffer_is_exact(gpu, values):
    assert_same(gpu.reduce(gpu.upload(values), fn="max"), values[0])


def test_buffers_are_freed_when_collected(own_gpu, daemon):
    def own_buffers():
        return sum(client["buffers"] for client in daemon.status()["clients"] if client["pid"] == os.getpid())

    gc.collect()
    before = own_buffers()
    buffers = [own_gpu.upload([n]) for n in range(600)]
    assert own_buffers() >= 600
    del buffers
    wait_until(lambda: own_buffers() <= before)  # with no further call on the connection


def test_connection_closes_when_collected(daemon):
    gc.collect()
    before = open_descriptors()
    connection = gpujob.connect(daemon.socket)
    result, gone = connection.run([], numbers(LARGE)), weakref.ref(connection)
    del connection
    assert gone() is None
    assert_same(result, numbers(LARGE))
    del result
    assert open_descriptors() <= before


def test_named_buffer_is_shared_and_replaced(gpu, own_gpu):
    unnamed = gpu.upload([1])
    with pytest.raises(gpujob.Error, match="another connection"):
        own_gpu.reduce(unnamed)
    with pytest.raises(TypeError, match="name="):
        pickle.dumps(unnamed)

    gpu.upload([1, 2], name="shared")
    with own_gpu.buffer("shared") as buffer:
        assert buffer.shape == (2,)
        assert pickle.loads(pickle.dumps(buffer)).numpy().tolist() == [1, 2]
        gpu.run([], numbers(LARGE), name="shared")
        assert_same(buffer.numpy(), numbers(LARGE))
    with pytest.raises(gpujob.Error, match=r"not_found.*shared"):
        gpu.buffer("shared")


def test_label_and_transfers_reach_the_log(gpu):
    gpu.upload([1]).numpy()
    gpu.reduce([1], label="from python", priority="high", deadline_ms=60000)
    wait_until(lambda: gpu.jobs(limit=1) and gpu.jobs(limit=1)[0]["label"] == "from python")
    assert [row["ops"] for row in gpu.jobs(limit=3)] == ["reduce", "download", "upload"]
