"""Against a listener of the test's own, for what a real daemon cannot be made to do on cue."""

import asyncio
import signal
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import msgpack
import numpy as np
import pytest

import gpujob
import gpujob.aio
from support.daemon import wait_until

BUFFER = {"buffer": 7, "dtype": "u8", "shape": [1]}


class Mock:
    def __init__(self, path):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            listener.listen()
            self.gpu = gpujob.connect(path)
            self.peer = listener.accept()[0]
        self.requests = msgpack.Unpacker()

    def expect(self, method):
        """The next request's id and params."""
        while (request := next(self.requests, None)) is None:
            self.requests.feed(self.peer.recv(1 << 16))
        assert request[2] == method
        return request[1], request[3][0]

    def answer(self, number, result=None, error=None):
        self.peer.sendall(msgpack.packb([1, number, error, result]))

    def expect_cancellation(self, number):
        """Answers as if the job had finished first, and sees its buffer freed."""
        assert self.expect("cancel")[1] == {"request": number}
        self.answer(number, BUFFER)
        with ThreadPoolExecutor(1) as caller:
            caller.submit(self.gpu.call, "status")
            seen = {}
            while len(seen) < 2:
                self.requests.feed(self.peer.recv(1 << 16))
                for _, number, method, params in self.requests:
                    seen[method] = params
                    self.answer(number, {})
        assert seen["free"] == [{"buffer": 7}]


@pytest.fixture
def mock():
    with tempfile.TemporaryDirectory() as folder:
        made = Mock(f"{folder}/sock")
        with made.gpu, made.peer:
            yield made


def test_ctrl_c_cancels_the_job(mock):
    def interrupt_once_submitted():
        number, _ = mock.expect("submit")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return number

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as other, pytest.raises(KeyboardInterrupt):
            submitted = other.submit(interrupt_once_submitted)
            mock.gpu.scan([1], keep=True)
    finally:
        signal.signal(signal.SIGUSR1, before)
    mock.expect_cancellation(submitted.result())


def test_timeout_cancels_the_job(mock):
    with pytest.raises(gpujob.Error, match=r"timeout: .* 0\.001 s"):
        mock.gpu.scan([1], keep=True, timeout=0.001)
    mock.expect_cancellation(mock.expect("submit")[0])


def test_cancelled_future_cancels_the_job(mock):
    assert mock.gpu.submit([{"op": "scan"}], [1], keep=True).cancel()
    mock.expect_cancellation(mock.expect("submit")[0])


def test_asyncio_timeout_cancels_the_job(mock):
    with pytest.raises(gpujob.Error, match="timeout"):
        asyncio.run(gpujob.aio.Connection(mock.gpu).scan([1], keep=True, timeout=0.001))
    mock.expect_cancellation(mock.expect("submit")[0])


def test_replies_that_nobody_wants_are_read(mock):
    futures = [mock.gpu.submit([], [1], keep=True) for _ in range(100)]
    for _ in futures:
        mock.answer(mock.expect("upload")[0], BUFFER)
    wait(futures)
    wait_until(lambda: not mock.gpu._link._collector)
    futures.clear()
    for _ in range(30):  # more than the socket holds
        mock.answer(mock.expect("free")[0], {"padding": bytes(50_000)})


def test_congested_socket_is_written_while_another_thread_reads(mock):
    with ThreadPoolExecutor(1) as other:
        waiting = other.submit(mock.gpu.call, "slow")
        slow, _ = mock.expect("slow")
        for _ in range(40):
            mock.gpu.submit([], np.zeros(30_000, np.uint8))
        for _ in range(40):
            mock.expect("submit")
        mock.answer(slow, "done")
        assert waiting.result() == "done"


def test_closing_ends_every_wait(mock):
    future = mock.gpu.submit([], [1])
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(mock.gpu.reduce, [1]) for _ in range(2)]
        for _ in range(3):
            mock.expect("submit")
        mock.gpu.close()
        assert [waiting.exception().code for waiting in (future, *calls)] == ["cancelled"] * 3


def test_replies_may_come_in_any_order_with_unknown_codes(mock):
    first, second = mock.gpu.submit([], [1]), mock.gpu.submit([], [2])
    numbers = [mock.expect("submit")[0] for _ in range(2)]
    assert 0 not in numbers
    mock.answer(numbers[1], {"dtype": "u8", "shape": [], "data": b"\x05", "new_key": 1})
    assert second.result() == 5 and not first.done()
    mock.answer(numbers[0], error=[0, "too_hot: wait: a while"])
    assert first.exception().args == ("too_hot", "wait: a while", 0)


def test_refusal_is_shown_even_if_the_write_fails(mock, monkeypatch):
    monkeypatch.setattr("gpujob._link._TRUSTED_SILENCE", float("inf"))  # as if just connected
    mock.answer(0, error=[0, "no_memory: too many clients"])
    mock.peer.close()
    with pytest.raises(gpujob.Error, match="no_memory: too many clients"):
        mock.gpu.status()


def test_other_protocol_is_an_error(mock):
    future = mock.gpu.submit([], [1])
    mock.peer.sendall(b"HTTP/1.1 400 Bad Request\r\n")
    assert "is it gpujobd?" in future.exception().message
