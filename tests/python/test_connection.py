"""Threads, futures, forks, restarts and interrupts, against a real daemon."""

import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpujob
from support.daemon import PYTHON_CLIENT, Daemon

LARGE = 200_000
forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def start_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def exit_code(child):
    child.join()
    return child.exitcode


def test_threads_share_a_connection(gpu):
    def work(thread):
        for n in range(40):
            array = np.full(LARGE if n % 10 == 0 else 50, 100 * thread + n)
            result = gpu.submit([], array).result() if n % 3 == 0 else gpu.run([], array)
            assert np.array_equal(result, array)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_futures_can_outnumber_what_the_sockets_hold(gpu):
    futures = {gpu.submit([], np.full(4000, n)): n for n in range(400)}
    for future in concurrent.futures.as_completed(futures):
        assert (future.result() == futures[future]).all()


def test_many_large_futures_need_few_descriptors(own_gpu):
    most = before = len(os.listdir("/proc/self/fd"))
    futures = []
    for n in range(100):
        futures.append(own_gpu.submit([], np.full(10_000, n)))
        most = max(most, len(os.listdir("/proc/self/fd")))
    assert [future.result()[-1] for future in futures] == list(range(100))
    assert most - before <= 40


def test_future_holds_its_error_and_callbacks_may_call(gpu):
    assert gpu.submit([{"op": "blur", "radius": -1}], [1.0]).exception().code == "bad_op"
    chained = concurrent.futures.Future()
    gpu.submit([], [1, 2]).add_done_callback(lambda done: chained.set_result(gpu.reduce(done.result())))
    assert chained.result() == 3


@forks
def test_forked_child_connects_again(own_gpu):
    buffer = own_gpu.upload([1, 2, 3])
    shared = own_gpu.empty(3, np.int64)
    big = np.ones(1 << 20)
    assert own_gpu.submit([{"op": "reduce"}], big).result() == big.size  # starts both kinds of thread

    def child():
        with pytest.raises(gpujob.Error, match="parent process"):
            own_gpu.reduce(buffer)
        buffer.free()
        assert own_gpu.submit([{"op": "reduce"}], big).result() == big.size
        own_gpu.run([], [4, 5, 6], out=shared)
        own_gpu.close()

    assert [exit_code(child) for child in [start_child(child) for _ in range(3)]] == [0] * 3
    assert own_gpu.reduce(buffer, shared, expr="x * y") == 32


@forks
def test_results_are_private_after_a_fork(own_gpu):
    kept, dropped = own_gpu.run([], np.full(LARGE, 1)), [own_gpu.run([], np.full(LARGE, 2))]
    parent_has_moved_on = multiprocessing.get_context("fork").Event()

    def child():
        kept[:] = 9
        parent_has_moved_on.wait()
        assert (dropped[0] == 2).all()
        assert own_gpu.reduce(kept) == 9 * LARGE

    running = start_child(child)
    dropped.clear()
    own_gpu.run([], np.full(LARGE, 3))
    parent_has_moved_on.set()
    assert exit_code(running) == 0
    assert (kept == 1).all()


def test_restart_loses_buffers_and_nothing_else():
    with Daemon() as daemon, gpujob.connect(daemon.socket) as gpu:
        buffer, shared, result = gpu.upload([1]), gpu.empty(4, np.uint8), gpu.run([], np.ones(LARGE))
        named = gpu.upload([1], name="lost")
        shared[:] = 2
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        pending = gpu.submit([], [1])
        daemon.kill()
        assert pending.exception().code == "no_daemon"
        with pytest.raises(gpujob.Error, match="no_daemon"):
            gpu.status()
        daemon.start()
        for lost in (buffer, named):
            with pytest.raises(gpujob.Error, match=r"not_found: .* was lost when the daemon stopped"):
                gpu.reduce(lost)
        assert (gpu.reduce(shared), gpu.reduce(result), gpu.reduce(np.ones(LARGE))) == (8, LARGE, LARGE)

        daemon.stop()  # this time while the connection is idle
        daemon.start()
        assert gpu.status()["pid"] == daemon.process.pid


def test_closed_connection_says_so(own_gpu):
    buffer = own_gpu.upload([1])
    own_gpu.close()
    own_gpu.close()
    buffer.free()
    with pytest.raises(gpujob.Error, match="closed"):
        own_gpu.status()


def run_script(daemon, source):
    env = daemon.env | PYTHON_CLIENT
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", source], env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


INTERRUPTED_ANYWHERE = """
import random, signal, numpy as np, gpujob

gpu = gpujob.connect()
buffer = gpu.upload(np.arange(100))
inputs = [np.arange(7000.0)] * 4
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(1)
for _ in range(400):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-4))
        while True:
            assert gpu.reduce(buffer) == 4950
            assert gpu.run([], *inputs)[-1] == 6999
    except KeyboardInterrupt:
        pass
print(gpu.reduce(buffer))
"""


def test_interrupt_at_any_moment_leaves_the_connection_whole(daemon):
    assert run_script(daemon, INTERRUPTED_ANYWHERE) == "4950\n"


# A signal's handler runs where a function starts or a built-in one returns, so a profiler can try each place.
INTERRUPTED_EVERYWHERE = """
import itertools, sys, time, numpy as np, gpujob

def interrupt(work, place):
    places = itertools.count()
    def profiler(frame, event, _):
        if event in ("call", "c_return") and next(places) == place:
            raise KeyboardInterrupt
    try:
        sys.setprofile(profiler)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(places) > place

sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or sys.__unraisablehook__(lost)
gpu = gpujob.connect()
large = np.ones(4 << 20, np.uint8)
for work in (
    lambda: gpu.upload([1]),
    lambda: gpu.upload([1]).free(),
    lambda: gpu.empty(5),
    lambda: gpu.find(large),
):
    work()
    for place in itertools.count():
        if not interrupt(work, place):
            break
        gpu.call("buffers")
    assert place > 20

def held():
    (user,) = gpu.status()["users"]
    return user["buffers"], user["regions"]
gpu._pool.close()
deadline = time.monotonic() + 20
while held() != (0, 0) and time.monotonic() < deadline:
    time.sleep(0.01)
print(held())
"""


def test_interrupt_at_each_place_leaves_no_lock_buffer_or_region():
    with Daemon() as daemon:
        assert run_script(daemon, INTERRUPTED_EVERYWHERE) == "(0, 0)\n"


def test_greenlets_share_a_connection(daemon):
    pytest.importorskip("gevent")
    source = """
import gevent.monkey
gevent.monkey.patch_all()
import gevent.pool, numpy as np, gpujob
gpu = gpujob.connect()
def total(n):
    array = np.ones(n)
    return int(gpu.submit([{"op": "reduce"}], array).result() if n % 2 else gpu.reduce(array))
sizes = [1, 2, 8000, 8001, 1 << 20, (1 << 20) + 1] * 5
print(gevent.pool.Pool(30).map(total, sizes) == sizes)
"""
    assert run_script(daemon, source) == "True\n"


def test_import_is_light_and_exit_is_quiet(daemon):
    source = """
import sys, numpy as np
before = set(sys.modules)
import gpujob
gpu = gpujob.connect()
print({"asyncio", "concurrent.futures", "subprocess", "dask"} & set(sys.modules) - before)
kept = gpu.upload([1]), gpu.empty(5), gpu.run([], np.ones(1 << 20)), gpu.submit([], np.ones(1 << 20))
with open("/proc/self/maps") as maps:
    print("libcuda" in maps.read())
"""
    assert run_script(daemon, source) == "set()\nFalse\n"
