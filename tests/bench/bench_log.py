"""The job log: its writer's rate, and questions put to a full one."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import Table, verdict
from support.daemon import Daemon, program
from support.service import TINY_JOB

ROWS = 1_000_000

QUESTIONS = [
    ["jobs"],
    ["jobs", "--failed"],
    ["jobs", "--op", "scan"],
    ["jobs", str(ROWS * 3 // 2)],
    ["stats"],
    ["stats", "--op", "blur", "--since", "1h"],
    ["trace", "-o", "/dev/null"],
]


def time_writer(db):
    table = Table("Job log writer", "Log", "Rows/s", "Dropped", "Loop's ns a job", "Must")
    for state in ("growing", "full, so also trimmed"):
        printed = subprocess.check_output([program("fill_log"), db, str(ROWS), str(ROWS)])
        rate, dropped, loop_ns = map(float, printed.split())
        table.row(state, f"{rate:,.0f}", int(dropped), loop_ns, verdict("200,000", rate >= 200_000))


def job_times_us(client, going_on):
    times = []
    while going_on():
        start = time.perf_counter()
        client.call("submit", TINY_JOB)
        times.append((time.perf_counter() - start) * 1e6)
    return times


def percentiles(times):
    cuts = statistics.quantiles(times, n=100, method="inclusive") if len(times) > 1 else [None] * 99
    return cuts[49], cuts[98]


def time_questions(db):
    table = Table(
        f"Questions to a log of {ROWS:,} rows", "gpuctl", "ms", "Must", "A job meanwhile, p50 µs", "p99"
    )
    with Daemon(db=db) as daemon, daemon.connect() as client:
        deadline = time.monotonic() + 0.5
        table.row(
            "(none)", None, None, *percentiles(job_times_us(client, lambda: time.monotonic() < deadline))
        )
        for question in QUESTIONS:
            start = time.perf_counter()
            command = [program("gpuctl"), *question]
            with subprocess.Popen(command, env=daemon.env, stdout=subprocess.DEVNULL) as process:
                times = job_times_us(client, lambda: process.poll() is None)
            ms = (time.perf_counter() - start) * 1e3
            assert process.returncode == 0
            table.row(" ".join(question), ms, verdict("1,000", ms <= 1000), *percentiles(times))


def main(daemon):
    """It fills a log of its own, and leaves `daemon` idle."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "jobs.db"
        time_writer(db)
        time_questions(db)
