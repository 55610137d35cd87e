"""A bare MessagePack-RPC client that shares no code with the project's own clients."""

import fcntl
import mmap
import os
import socket

import msgpack
import numpy as np

DTYPES = {f"{kind}{8 * size}": np.dtype(f"<{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)}
DTYPES |= {"f32": np.dtype("<f4"), "f64": np.dtype("<f8")}


class WireError(Exception):
    def __init__(self, kind, text):
        super().__init__(text)
        self.kind = kind
        self.code, _, self.message = text.partition(": ")


def type_of(array):
    return {"dtype": f"{array.dtype.kind}{8 * array.itemsize}", "shape": list(array.shape)}


def source(array):
    """An inline source for an array; a map is a source already."""
    return array if isinstance(array, dict) else {**type_of(array), "data": array.tobytes()}


def inline(file, **options):
    """A JPEG file, as a source."""
    return {"codec": "jpeg", "data": file, **options}


def result_array(reply):
    return np.frombuffer(reply["data"], DTYPES[reply["dtype"]]).reshape(reply["shape"])


def sealed_memfd(size):
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return fd


class Client:
    def __init__(self, path, timeout=120):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(timeout)
        self.unpacker = msgpack.Unpacker(max_buffer_size=1 << 28)
        self.last_id = 0
        self.early = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def pack(self, method, params=None):
        self.last_id += 1
        return msgpack.packb([0, self.last_id, method, [] if params is None else [params]])

    def send(self, method, params=None, fds=()):
        """Sends a request and returns its id."""
        message = self.pack(method, params)
        sent = socket.send_fds(self.socket, [message], fds) if fds else 0
        if sent < len(message):
            self.socket.sendall(message[sent:])
        return self.last_id

    def receive(self):
        """The next reply, as (id, error, result)."""
        while (reply := next(self.unpacker, None)) is None:
            chunk = self.socket.recv(1 << 20)
            if not chunk:
                raise EOFError("the daemon closed the connection")
            self.unpacker.feed(chunk)
        assert reply[0] == 1
        return tuple(reply[1:])

    def wait(self, request):
        while request not in self.early:
            answered, *outcome = self.receive()
            self.early[answered] = outcome
        error, result = self.early.pop(request)
        if error:
            raise WireError(*error)
        return result

    def call(self, method, params=None, fds=()):
        return self.wait(self.send(method, params, fds))

    def submit(self, steps, *inputs, **options):
        return self.call("submit", {"in": [source(x) for x in inputs], "steps": steps, **options})

    def run(self, steps, *inputs):
        return result_array(self.submit(steps, *inputs))

    def attach_memory(self, size):
        """A mapped region, as (id, bytes array)."""
        fd = sealed_memfd(size)
        try:
            return self.call("attach", fds=[fd])["region"], np.frombuffer(mmap.mmap(fd, size), np.uint8)
        finally:
            os.close(fd)

    def upload(self, array, **options):
        """A source that names a new buffer holding `array`, of any size."""
        if array.nbytes <= 1 << 20:
            return {"buffer": self.call("upload", {**source(array), **options})["buffer"]}
        with open(os.memfd_create("upload"), "wb") as file:
            file.write(np.ascontiguousarray(array).data)
            file.flush()
            region = self.call("attach", fds=[file.fileno()])["region"]
        reply = self.call("upload", {**type_of(array), "region": region, **options})
        self.call("detach", {"region": region})
        return {"buffer": reply["buffer"]}
