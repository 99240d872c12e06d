import os
import signal

import pytest
from devices import EVERY_GPU, set_up


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps test kernels out of the user's caches, and the user's tuning results out of the tests."""
    for variable in ("HOTLOOP_CACHE", "POCL_CACHE_DIR"):
        if variable not in os.environ:
            os.environ[variable] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes the memory that the other workers need


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=EVERY_GPU)
def gpu(request, tmp_path_factory):
    """A `devices.Gpu`. `devices.on` narrows the choice."""
    with set_up(request.param, tmp_path_factory.getbasetemp()) as found:
        yield found


def pytest_ignore_collect(collection_path, config):
    """A machine that runs only the GPU tests may lack what the others import."""
    is_test = config.option.markexpr == "gpu" and collection_path.match("test_*.py")
    return True if is_test and "gpu" not in collection_path.read_text("utf-8").lower() else None
