import pytest
from hypothesis import settings

from hemostream.api import Resources
from hemostream.cluster.connection import connected
from hemostream.cluster.hardware import use_threads
from hemostream.data.synthetic import write_synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Results are reproducible for one thread count, and workers in these tests get one."""
    with use_threads(1):
        yield


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """About 120 synthetic samples of 8 classes, over ten weeks."""
    return write_synthetic(tmp_path_factory.mktemp("cohort"), scale=0.08, cells=24, features=32, days=70)


@pytest.fixture(scope="module")
def local_ray():
    with connected(Resources()) as cluster:
        yield cluster
