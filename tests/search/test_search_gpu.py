"""Searches on a GPU, alone and beside other workers."""

import shutil
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest
import search_cases as cases
from devices import on, require
from launching import run_script
from search_cases import NEVER, QUEENS, SCRIPTS, Debt, Numbers, fees, slowly

import hotloop
from hotloop.errors import BoundsError
from hotloop.search import FlowShop, QuadraticAssignment, Queens, count, minimize, on_gpu, solutions
from hotloop.search.on_gpu import GpuWorker
from hotloop.search.program import Program
from hotloop.search.protocol import Goal, roots_of
from hotloop.targets.gpu import devices, nvrtc


def program_of(problem, goal):
    return Program(problem, roots_of(problem), goal)


@pytest.fixture
def nodes_by_worker(monkeypatch):
    """Launches are of one turn, so that small searches are shared."""
    nodes, advance = Counter(), GpuWorker.advance

    def counted(worker, cutoff, turns):
        worker._fewest_turns = 1
        harvest = advance(worker, cutoff, 1)
        nodes[worker] += harvest.nodes
        return harvest

    monkeypatch.setattr(GpuWorker, "advance", counted)
    return nodes


def test_counts(gpu):
    assert [count(Queens(n), target=gpu.target).solutions for n in (2, 5, 10)] == [0, 10, QUEENS[10]]
    assert count(Numbers(5, 5, weight=2**26), target=gpu.target).solutions == 5**5 * 2**26


@pytest.fixture
def no_beams(monkeypatch):
    """They run on the processor, and would find small optima first."""
    monkeypatch.setattr("hotloop.search.process.Beams", lambda *_: None)


def test_flow_shops(gpu, no_beams):
    for seed in range(3):
        result = minimize(FlowShop(times := cases.times(seed)), target=gpu.target)
        assert result.objective == cases.makespan(times, result.solution) == cases.least_makespan(times)


@on("emulated", "cuda")  # PoCL takes seconds to compile it
def test_assignments(gpu, no_beams):
    for seed in range(3):
        flow, distance = cases.matrices(seed)
        result = minimize(QuadraticAssignment(flow, distance), target=gpu.target)
        assert result.objective == cases.cost(flow, distance, result.solution) == cases.least_cost(flow, distance)


def test_floats_and_limits(gpu):
    debt = Debt(fees() / 8, slack=6)
    result = minimize(debt, target=gpu.target)
    assert result.objective == result.solution.value == debt.least()
    assert minimize(debt, target=gpu.target, incumbent=debt.least()).solution is None
    assert minimize(debt, target=gpu.target, time_limit=0).bound <= debt.least()
    assert count(Queens(NEVER), target=gpu.target, time_limit=0.02).status == "stopped"


def test_buffers_and_crews_grow_and_work_is_spread(gpu, nodes_by_worker, monkeypatch):
    monkeypatch.setattr(on_gpu, "_TURNS_TO_GROW", 1)
    numbers = Numbers(3, 32)
    assert sorted(solutions(numbers, target=gpu.target)) == numbers.in_order()
    (worker,) = nodes_by_worker
    assert len(worker._sizes) > on_gpu._FIRST_CREWS
    assert worker._rooms["children"] > 2 * worker._batch and worker._rooms["stack"] > 8 * worker._batch


@pytest.mark.parametrize("size", [2, 3, 5, 1000, 40_000])
def test_a_worker_gives_back_what_it_took(gpu, size):
    worker = GpuWorker(program_of(Numbers(1, 1), Goal.LIST), devices(gpu.target)[0])
    nodes = np.arange(2 * size).reshape(2, size)
    worker.take(nodes)
    assert np.array_equal(worker.open_nodes(), nodes)
    given = worker.give_some()
    assert 0 < worker.size == size - given.shape[1] < size
    both = np.hstack([given, worker.open_nodes()])
    assert np.array_equal(both[:, both[0].argsort()], nodes)


@on("opencl", "cuda")  # so many turns are slow to emulate
def test_crews_take_fewer_nodes_when_memory_is_short(gpu, monkeypatch):
    """A full batch would have more children than fit."""
    monkeypatch.setattr(on_gpu, "MOST_BYTES", 1 << 20)
    assert count(Numbers(2, 600, base=0), target=gpu.target).solutions == 600**2


def test_cores_share_the_pool(gpu, nodes_by_worker):
    numbers = Numbers(8, 4)
    with slowly():
        result = solutions(numbers, target=gpu.target, threads=2)
    assert sorted(result) == numbers.in_order()
    assert 0 < nodes_by_worker.total() < result.nodes


@on("emulated", "cuda")
def test_devices_share_the_pool(gpu, nodes_by_worker):
    assert count(Queens(10), target=gpu.target, device="all").solutions == QUEENS[10]
    assert len(nodes_by_worker) >= min(len(devices(gpu.target)), 2)
    with pytest.raises(hotloop.InputError, match="no cuda device 99"):
        count(Queens(8), target=gpu.target, device=[0, 99])


def test_faults(gpu, monkeypatch):
    numbers = Numbers(7, 3, base=50)
    assert sorted(solutions(numbers, target=gpu.target)) == numbers.in_order()
    with pytest.raises(BoundsError, match=r"search_cases.py:\d+"):
        minimize(Debt(fees() / 8, years=10), target=gpu.target)
    monkeypatch.setattr(on_gpu, "MOST_BYTES", 1 << 20)
    with pytest.raises(hotloop.Error, match="stack overflowed"):
        count(Numbers(-1, 8, base=0), target=gpu.target)


def test_a_checkpoint_moves_between_targets(gpu, nodes_by_worker, tmp_path):
    numbers, legs = Numbers(8, 4), []
    with slowly():
        while not legs or legs[-1].status == "stopped":
            target = ("cpu", gpu.target)[len(legs) % 2]
            seconds = 0.005 if len(legs) < 5 else None
            legs.append(solutions(numbers, target=target, checkpoint=tmp_path / "saved", time_limit=seconds))
    assert nodes_by_worker
    assert sorted(legs[-1]) == numbers.in_order()


def test_oclgrind_finds_no_race_and_no_bad_access(tmp_path):
    """It exits 0 whatever it finds, so its log is the result."""
    require(shutil.which("oclgrind") and find_spec("pyopencl"), "Oclgrind")
    log = tmp_path / "log"
    run_script(SCRIPTS, "every_kind_of_launch", under=["oclgrind", "--data-races", "--uniform-writes", "--log", log])
    assert log.read_text() == ""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("problem", "goal", "most_stack"),
    [
        (Queens(20).for_counting(), Goal.COUNT, 0),
        (FlowShop.load("ta021"), Goal.MINIMIZE, 1024),
        (QuadraticAssignment(*cases.matrices(0)), Goal.MINIMIZE, 2048),
    ],
    ids=["queens", "flowshop", "qap"],
)
def test_nvrtc_compiles_them_with_little_stack(problem, goal, most_stack, arch):
    require(nvrtc.is_installed(), "NVRTC")
    usage = nvrtc.assemble([on_gpu.search_function(program_of(problem, goal))], arch).usage["search"]
    assert usage.stack <= most_stack
    assert usage.registers <= 128
