import os
import shutil
import subprocess
import sys

import pytest
from helpers import with_columns
from hypothesis import settings

from hemostream.api import Resources
from hemostream.cluster.connection import connected
from hemostream.core.hardware import computing
from hemostream.data.synthetic import write_synthetic

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Those in tests/gpu are the tests of a GPU.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """An `isolated` test runs in namespaces of its own: it has no route out, and sees and leaves no other process."""
    if not pyfuncitem.get_closest_marker("isolated") or "HEMOSTREAM_ISOLATED" in os.environ:
        return None
    namespaces = ["unshare", "--net", "--pid", "--mount", "--fork", "--mount-proc", "--kill-child"]
    again = [sys.executable, "-m", "pytest", "-q", "-m", "isolated", "-p", "no:cacheprovider", pyfuncitem.nodeid]
    # The shell is process 1, and collects the processes that lose their parent.
    done = subprocess.run(
        [*namespaces, "sh", "-c", 'HEMOSTREAM_ISOLATED=1 "$@"; exit $?', "sh", *again, "--tb=short"],
        cwd=pyfuncitem.config.rootpath,
    )
    if done.returncode:
        pytest.fail("It failed in its namespaces. The cause is in its output.", pytrace=False)
    return True


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Results are reproducible for one thread count, and workers in these tests get one."""
    with computing("cpu", 1):
        yield


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """About 120 synthetic samples of 8 classes, over ten weeks."""
    return write_synthetic(tmp_path_factory.mktemp("cohort"), scale=0.08, cells=24, features=32, days=70)


@pytest.fixture(scope="session")
def clinic(cohort, tmp_path_factory):
    return with_columns(cohort, tmp_path_factory.mktemp("clinic"))


@pytest.fixture(scope="module")
def local_ray():
    with connected(Resources(dashboard=False)) as cluster:
        yield cluster


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = ["--disable-quic", "--disable-background-networking", "--no-proxy-server", rules]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()
