"""Random chains and graphs, fused and unfused, against each other and NumPy.

GPUJOB_TEST_EXAMPLES multiplies their number, for a longer search.
"""

import os

import pytest

from graphs.random_jobs import RandomJob
from graphs.running import check_job
from support.daemon import LIGHT

TIMES = int(os.environ.get("GPUJOB_TEST_EXAMPLES", 1))


@pytest.mark.parametrize("seed", range(96 * TIMES))
def test_small_arrays(client, seed):
    job = RandomJob(seed)
    check_job(client, job.steps, *job.inputs)


@pytest.mark.parametrize("seed", range(2 if LIGHT else 12 * TIMES))
def test_arrays_of_megabytes(client, seed):
    job = RandomJob(1_000_000 + seed, large=True)
    check_job(client, job.steps, *job.inputs)
