"""A search that is stopped in any way goes on to the exact answer, and no other file passes for its checkpoint."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import search_cases as cases
from launching import run_python, run_script
from search_cases import NEVER, QUEENS, SCRIPTS, Debt, Numbers, fees, slowly

import hotloop
from hotloop.search import FlowShop, QuadraticAssignment, Queens, checkpoint, count, maximize, minimize, solutions
from hotloop.search.program import Program
from hotloop.search.protocol import Goal
from hotloop.search.tally import Tally

# Written by the first release, part way through. They must open in every later one, so they are never made again.
FORMAT_1 = Path(__file__).with_name("checkpoints")
TIMES = np.arange(28).reshape(7, 4) ** 3 % 37
FLOW, DISTANCE = np.arange(72).reshape(2, 6, 6) ** 3 % 23


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def assert_refused(path, cause, search, problem, **options):
    before = path.read_bytes()
    with pytest.raises(hotloop.InputError, match=cause):
        search(problem, checkpoint=path, **options)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_kill_at_random_moments(tmp_path):
    run_script(SCRIPTS, "killed_at_random", tmp_path)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_saves_and_then_takes_effect(name, path):
    assert run_python(SCRIPTS, "signalled", name, path).returncode == -getattr(signal, name)
    assert count(Queens(NEVER), checkpoint=path, time_limit=0).nodes > 0
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_search_in_legs(path):
    numbers, legs = Numbers(7, 4, base=30), []
    with slowly():
        while not legs or legs[-1].status == "stopped":
            legs.append(solutions(numbers, checkpoint=path, time_limit=0.004, threads=1 + len(legs) % 3))
    assert len(legs) > 1
    assert [leg.seconds for leg in legs] == sorted(leg.seconds for leg in legs)
    assert (sorted(legs[-1]), legs[-1].nodes) == (numbers.in_order(), sum(4**length for length in range(8)))
    again = solutions(numbers, checkpoint=path)
    assert (again.found, again.nodes) == (legs[-1].found, legs[-1].nodes)


def test_format_1_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "copies")
    assert count(Queens(9), checkpoint=folder / "queens").solutions == QUEENS[9]
    assert cases.are_all_boards(list(solutions(Queens(6), checkpoint=folder / "boards")), 6)
    result = minimize(FlowShop(TIMES), checkpoint=folder / "flowshop")
    assert result.objective == cases.makespan(TIMES, result.solution) == cases.least_makespan(TIMES)
    result = minimize(QuadraticAssignment(FLOW, DISTANCE), checkpoint=folder / "qap")
    assert result.objective == cases.cost(FLOW, DISTANCE, result.solution) == cases.least_cost(FLOW, DISTANCE)


class Dearer(Debt):
    def is_solution(self, node):
        return node.length == self.years and node.value > 600


class Shop(FlowShop):
    def is_solution(self, node):
        return node.first == node.stop and node.places[0] == 0


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((count, Queens(8)), (count, Queens(9))),
        ((count, Queens(9)), (solutions, Queens(9))),
        ((count, Numbers(3, 4)), (count, Numbers(4, 3, base=4))),
        ((minimize, Debt(fees(0))), (minimize, Debt(fees(1)))),
        ((minimize, Debt(fees())), (maximize, Debt(fees()))),
        ((minimize, Debt(fees())), (minimize, Dearer(fees()))),
        ((minimize, FlowShop(TIMES)), (minimize, FlowShop(TIMES[::-1]))),
        ((minimize, FlowShop(TIMES)), (minimize, Shop(TIMES))),
    ],
)
def test_another_problem_is_refused(path, first, second):
    first[0](first[1], checkpoint=path)
    assert_refused(path, "another problem", *second)


def test_limits_may_tighten_but_not_loosen(path):
    debt = Debt(fees())
    minimize(debt, checkpoint=path, upper_bound=debt.least() - 1)
    assert_refused(path, "tighter bound", minimize, debt)
    assert minimize(debt, checkpoint=path, upper_bound=debt.least() - 5).solution is None
    path.unlink()
    rough = minimize(debt, checkpoint=path, gap=np.float32(0.25))
    assert_refused(path, "wider gap", minimize, debt)
    assert_refused(path, "wider gap", minimize, debt, gap=0.25, upper_bound=rough.objective - 1)
    assert minimize(debt, checkpoint=path, gap=0.5).objective == rough.objective
    path.unlink()
    minimize(debt, checkpoint=path, upper_bound=debt.least() + 5)
    assert minimize(debt, checkpoint=path).objective == debt.least()


def test_any_damage_is_refused(path):
    count(numbers := Numbers(3, 4), checkpoint=path)
    whole = path.read_bytes()
    saved = checkpoint.Checkpoint(path, Program(numbers, [numbers.root()], Goal.COUNT))
    for place in range(len(whole)):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]):
            path.write_bytes(content)
            with pytest.raises(hotloop.InputError, match="damaged"):
                saved.read(Tally(Goal.COUNT))
    assert_refused(path, "damaged", count, numbers)


def test_other_files_are_refused(path, monkeypatch):
    with open(path, "wb") as file:
        np.savez(file, header=np.arange(3))
    assert_refused(path, "is not one", count, Queens(8))
    path.write_text("8 queens")
    assert_refused(path, "is not one", count, Queens(8))
    with pytest.raises(hotloop.InputError, match="cannot be read"):
        count(Queens(8), checkpoint=path.parent)
    path.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        count(Queens(8), checkpoint=path)
    assert_refused(path, "newer Hotloop", count, Queens(8))


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    count(Queens(NEVER), checkpoint=path, time_limit=0)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(hotloop.Error, match="No space left"):
        count(Queens(NEVER), checkpoint=path, checkpoint_every=0)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("value", [-(2**31) - 1, -129, -128, 127, 128, 2**15, 2**31, 2**61])
def test_integers_keep_their_values(value):
    assert checkpoint._narrowed(np.array([0, value])).tolist() == [0, value]


def test_a_link_stays_a_link(path):
    count(Queens(8), checkpoint=path)
    (link := path.with_name("link")).symlink_to(path)
    assert count(Queens(8), checkpoint=link).solutions == 92
    assert link.is_symlink()
