"""Output that cannot be written leaves things as they were."""

import errno
import os

import pytest

import hotloop
from hotloop.files import staged_folder
from hotloop.targets.cache import cache_directory


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), hotloop.Error), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_a_failure_removes_only_the_folders_that_were_made(tmp_path, failure, raised):
    (tmp_path / "old").mkdir()
    with pytest.raises(raised), staged_folder(tmp_path / "old" / "new" / "newer") as scratch:
        (scratch / "half").touch()
        raise failure
    assert list(tmp_path.rglob("*")) == [tmp_path / "old"]


def test_a_cache_under_an_unknown_home_is_taken_as_written(monkeypatch):
    monkeypatch.setenv("HOTLOOP_CACHE", "~no-such-user/cache")
    assert str(cache_directory()) == os.path.abspath("~no-such-user/cache")
