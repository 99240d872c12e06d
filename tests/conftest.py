import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps test kernels out of the user's cache, and the user's tuning results out of the tests."""
    if "HOTLOOP_CACHE" not in os.environ:
        os.environ["HOTLOOP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
