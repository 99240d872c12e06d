"""Under mpiexec. Most of the cases are in `search_scripts.on_ranks`, so that they share a launch."""

import pytest
from launching import run_python, run_script
from search_cases import NEVER, SCRIPTS

from hotloop.search import Queens, count


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_answers_and_sharing(ranks, tmp_path):
    """With three, also limits, checkpoints and errors."""
    run_script(SCRIPTS, "on_ranks", tmp_path, ranks=ranks)


def test_ctrl_c_on_one_rank_ends_the_job():
    assert run_python(SCRIPTS, "signalled", "SIGINT", ranks=2).returncode


def test_a_signal_to_one_rank_saves_the_work_of_all(tmp_path):
    assert run_python(SCRIPTS, "signalled", "SIGTERM", tmp_path / "saved", ranks=2).returncode
    assert (tmp_path / "saved").exists()
    assert count(Queens(NEVER), checkpoint=tmp_path / "saved", time_limit=0).nodes > 0


def test_an_error_in_one_ranks_own_script_ends_the_job():
    done = run_python(SCRIPTS, "failing_between_searches", ranks=2)
    assert done.returncode
    assert "own script fails" in done.stderr
