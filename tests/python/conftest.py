import pytest

import gpujob


@pytest.fixture(scope="session")
def gpu(daemon):
    with gpujob.connect(daemon.socket) as connection:
        yield connection


@pytest.fixture
def own_gpu(daemon):
    """A connection that no other test has used."""
    with gpujob.connect(daemon.socket) as connection:
        yield connection
