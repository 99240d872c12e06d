"""The search benchmarks' harness, on small cases and stand-ins for the peers."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.deadlines import Deadline
from benchmarks.gpu_check.marked_tests import CHECKOUT
from benchmarks.isolation import Failure
from benchmarks.search import speed, with_c, with_hotloop, with_m_queens, with_pbb
from benchmarks.search.cases import QUEENS_COUNTS, FlowShopCase, KnapsackCase, QueensCase
from benchmarks.search.runs import ABSENT, Run

# One setting is quick but wrong, one crashes, and the best needs both another branching and another bound.
PBB = r"""
best=1591
case "$*" in
  *"--branch 3 --bound 0") best=0 seconds=0.1 ;;
  *"--branch -3"*) exit 3 ;;
  *"--branch 1 --bound 2") seconds=20.5 ;;
  *"--branch 1"*) seconds=30 ;;
  *) seconds=40 ;;
esac
printf 'TOT-BRANCHED:\t77\nNot improved...\nOptimal makespan is >= %s (initial)\nWalltime\t:\t %s\n' $best $seconds
"""


@pytest.fixture
def program(tmp_path):
    def write(script):
        (path := tmp_path / "peer").write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    return write


def test_pbb_runs_at_its_best_right_setting(program, capsys):
    run = with_pbb.measure(program(PBB), FlowShopCase("ta020", 1591, from_optimum=True), threads=1)
    assert run == Run(20.5, 77, "--branch 1 --bound 2")
    assert "it gave 0 for 1591" in capsys.readouterr().out


def test_hopeless_settings_are_stopped(program, monkeypatch):
    monkeypatch.setattr(with_pbb, "CAP_SECONDS", 0.01)
    assert "no setting" in with_pbb.measure(program("exec sleep 600"), FlowShopCase("ta020", 1591), threads=1).cause


def test_m_queens_gets_the_threads_and_is_checked(program):
    peer = program('echo "PASS N $1, Solutions   92, Expected   92, Time $OMP_NUM_THREADS.5 sec., Solutions/s 1"')
    assert with_m_queens.measure(peer, QueensCase(8), threads=3) == Run(3.5)
    assert with_m_queens.measure(peer, QueensCase(10), threads=3).status == "wrong"


def test_the_knapsack_oracle_and_the_c_recursion(monkeypatch):
    case = KnapsackCase(10, seed=3)
    weights, values, capacity = case.instance()
    best = max(values @ taken for taken in itertools.product((0, 1), repeat=10) if weights @ taken <= capacity)
    assert case.optimum() == best
    assert isinstance(with_c.measure(case), Run)
    monkeypatch.setattr(KnapsackCase, "optimum", lambda _: best + 1)
    assert with_c.measure(case).status == "wrong"


def test_a_schedule_must_have_the_makespan_that_is_claimed():
    claim = SimpleNamespace(objective=1448, bound=1448, solution=list(range(20)))
    assert FlowShopCase("ta001", 1448).is_right(claim)
    claim.solution.reverse()
    assert not FlowShopCase("ta001", 1448).is_right(claim)


@pytest.mark.parametrize(
    ("ours", "theirs", "outcome"),
    [
        (Run(1), [Run(1), Run(10)] * 3, "met"),
        (Run(1), [Run(1), Run(8)] * 3, "missed"),
        (Run(1), [Run(4)], "unproven"),
        (Run(1), [Failure(ABSENT, "no pbb")], "skipped"),
        (Failure("wrong", "1 for 2"), [Failure(ABSENT, "no pbb")], "wrong"),
    ],
)
def test_flow_shops_are_judged_by_their_geometric_mean(ours, theirs, outcome):
    pairs = {name: (ours, run) for name, run in zip(speed.FLOW_SHOPS, theirs, strict=False)}
    assert speed.judge_flow_shops("flow shop", pairs).outcome == outcome


def test_hotloop_is_timed_only_if_it_is_right(monkeypatch):
    assert isinstance(with_hotloop.run_once(QueensCase(8), 1, "python"), Run)
    monkeypatch.setitem(QUEENS_COUNTS, 8, 93)
    assert with_hotloop.run_once(QueensCase(8), 1, "python").status == "wrong"


def test_the_tutorial_beside_c(capsys):
    (verdict,) = speed.run_knapsacks(Deadline(120), [KnapsackCase(20, seed=1)])
    assert verdict.outcome in ("met", "missed"), verdict.reason
    assert "| knapsack of 20 items" in capsys.readouterr().out


def test_without_data_the_flow_shops_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTLOOP_DATA", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.search", "-s", "flowshop"]
    assert "flow shop: skipped (HOTLOOP_DATA" in subprocess.check_output(command, cwd=CHECKOUT, text=True)
