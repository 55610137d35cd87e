import pytest

from support.daemon import DATA, Daemon


@pytest.fixture(scope="session")
def daemon():
    """One daemon with default settings, for tests that leave it as they found it."""
    with Daemon() as running:
        yield running


@pytest.fixture
def client(daemon):
    with daemon.connect() as connected:
        yield connected


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"no sample files in {DATA}; set GPUJOB_TEST_DATA")
    return DATA
