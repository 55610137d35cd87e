"""Listing and stopping jobs by their ids."""

import asyncio

import numpy as np
import pytest

import gpujob
import gpujob.aio
from support.daemon import Daemon, wait_until
from support.service import LONG_JOB

INPUTS = [np.ones(source["shape"], np.uint8) for source in LONG_JOB["in"]]


@pytest.fixture
def daemon():
    with Daemon(backend="cpu") as running:
        yield running


def running_job(gpu):
    (job,) = wait_until(lambda: [job for job in gpu.active() if job["state"] == "running"])
    return job


def test_another_connections_job_is_listed_and_stopped(daemon):
    with gpujob.connect(daemon.socket) as owner, gpujob.connect(daemon.socket) as operator:
        out = owner.empty((), np.float64)
        out[...] = 7
        future = owner.submit(LONG_JOB["steps"], *INPUTS, label="slow", out=out)
        job = running_job(operator)
        assert (job["label"], job["ops"], operator.active(limit=0)) == ("slow", "reduce", [])
        assert operator.cancel(np.int64(job["job"]))
        assert future.exception(30).code == "cancelled" and out == 7
        assert not operator.cancel(job["job"])
        assert [row["status"] for row in operator.jobs(id=job["job"])] == ["cancelled"]


def test_cancelling_a_future_stops_its_running_job(daemon):
    with gpujob.connect(daemon.socket) as gpu:
        future = gpu.submit(LONG_JOB["steps"], *INPUTS)
        running_job(gpu)
        future.cancel()
        assert wait_until(gpu.jobs)[0]["status"] == "cancelled"


def test_in_asyncio(daemon):
    async def main():
        async with gpujob.aio.connect(daemon.socket) as gpu:
            task = asyncio.create_task(gpu.run(LONG_JOB["steps"], *INPUTS))
            while not (jobs := await gpu.active()):
                await asyncio.sleep(0.005)
            assert await gpu.cancel(jobs[0]["job"])
            with pytest.raises(gpujob.Error, match="cancelled"):
                await task

    asyncio.run(main())
