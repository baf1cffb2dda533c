import signal
from contextlib import contextmanager
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, settings

import cvmatch

# Seeded, and without deadlines: the first example of a test may compile a kernel.
settings.register_profile(
    "cvmatch", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("cvmatch")


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parents[1] / "data"


@pytest.fixture(scope="session")
def grey(data):
    """Reads a sample image by name."""
    return lambda name: cv2.imread(str(data / name), cv2.IMREAD_GRAYSCALE)


@pytest.fixture
def threads():
    """`cvmatch.setNumThreads`, undone after the test."""
    yield cvmatch.setNumThreads
    cvmatch.setNumThreads(-1)


@pytest.fixture
def file_limit():
    """A block in which no file can grow past a size, which stands in for a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_interrupts():
    """A shell starts background jobs with the signal ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
