"""Client processes for the benchmarks of sharing: small jobs to time, and busy neighbours."""

import contextlib
import math
import multiprocessing
import os
import subprocess
from typing import NamedTuple

from support.daemon import program, wait_until


class Rate(NamedTuple):
    per_second: float
    p50_us: float
    p99_us: float


@contextlib.contextmanager
def started(commands, env):
    """Processes that have all said that they are ready. Their input ends with the block."""
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen([program(name), *map(str, rest)], env=env, stdin=pipe, stdout=pipe)
            )
            for name, *rest in commands
        ]
        for process in processes:
            assert process.stdout.readline() == b"ready\n"
        yield processes
        for process in processes:
            process.stdin.close()


def measure(processes):
    """Sets started processes going together, and gives the Rate of each."""
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    return [Rate(*map(float, process.stdout.readline().split())) for process in processes]


def rates(commands, env):
    with started(commands, env) as processes:
        return measure(processes)


def first_results_ms(name, env):
    command = [program("load"), "spawn", "16", program(name), "once"]
    return float(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


def _neighbour(daemon, prepare, uid, count, stop):
    if uid is not None:
        os.setuid(uid)
    with daemon.connect() as client:
        work = prepare(client)
        while not stop.value:
            work()
            count.value += 1


@contextlib.contextmanager
def neighbours(daemon, kinds):
    """A process for each (prepare, uid), repeating what prepare(client) returns. Gives their round counts."""
    fork = multiprocessing.get_context("fork")
    stop, counts = fork.RawValue("b"), [fork.RawValue("q") for _ in kinds]
    processes = [
        fork.Process(target=_neighbour, args=(daemon, *kind, count, stop))
        for kind, count in zip(kinds, counts, strict=True)
    ]
    for process in processes:
        process.start()
    try:
        wait_until(lambda: all(count.value for count in counts) or not all(p.is_alive() for p in processes))
        yield lambda: [count.value for count in counts]
    finally:
        stop.value = True
        for process in processes:
            process.join()
    assert not any(process.exitcode for process in processes)


def pipelined(client, params, depth):
    """A round of work that keeps `depth` such jobs in flight, and frees the buffers that they make."""
    pending = [client.send("submit", params) for _ in range(depth)]

    def work():
        reply = client.wait(pending.pop(0))
        if "buffer" in reply:
            client.call("free", {"buffer": reply["buffer"]})
        pending.append(client.send("submit", params))

    return work


def noise_job(client, shape, dtype, steps):
    """Params of a job that runs these steps on a new buffer of noise, and keeps the result."""
    with open(os.memfd_create("zeros"), "wb") as zeros:
        zeros.truncate(math.prod(shape))
        region = client.call("attach", fds=[zeros.fileno()])["region"]
    fill = {"op": "map", "expr": "((i * 2654435761 >> 7) * i >> 11) & 255", "dtype": dtype}
    made = client.submit([fill], {"dtype": "u8", "shape": shape, "region": region}, out={"to": "buffer"})
    return {"in": [{"buffer": made["buffer"]}], "steps": steps, "out": {"to": "buffer"}}


def big_jobs(shape, dtype, *steps):
    """Prepares a neighbour that runs a noise_job again and again."""
    return lambda client: pipelined(client, noise_job(client, shape, dtype, steps), 1)
