"""Limits, known solutions, progress and `check`."""

import math

import numpy as np
import pytest
import search_cases as cases
from search_cases import NEVER, Debt, Number, Numbers, fees, slowly

import hotloop
from examples.knapsack import Knapsack
from hotloop.search import FlowShop, QuadraticAssignment, Queens, check, count, maximize, minimize, run, solutions

TIMES = cases.times(2)
SHOP, LEAST = FlowShop(TIMES), cases.least_makespan(TIMES)
everywhere = pytest.mark.parametrize("target", ["cpu", "python"])


@everywhere
def test_the_upper_bound_is_inclusive_and_is_no_solution(target):
    for most in (LEAST, LEAST + 0.5, 2**40, 2**70, math.inf, np.int32(LEAST)):
        assert minimize(SHOP, upper_bound=most, target=target).objective == LEAST
    for most in (LEAST - 1, LEAST - 0.5):
        result = minimize(SHOP, upper_bound=most, target=target)
        assert (result.status, result.objective, result.solution, result.bound) == ("complete", None, None, LEAST)
    for most in (-(2**40), -math.inf):
        assert minimize(SHOP, upper_bound=most, target=target).solution is None


@everywhere
def test_bounds_on_floats(target):
    debt = Debt(fees() / 8, interest=1, slack=6.25)
    assert minimize(debt, upper_bound=debt.least(), target=target).objective == debt.least()
    for limit in ({"upper_bound": math.nextafter(debt.least(), 0)}, {"incumbent": debt.least()}):
        result = minimize(debt, **limit, target=target)
        assert (result.solution, result.bound) == (None, debt.least())


@everywhere
def test_integers_are_not_rounded_to_floats(target):
    shop = FlowShop(times := cases.times(0, 2**55))
    least = cases.least_makespan(times)
    assert [minimize(shop, upper_bound=most, target=target).objective for most in (least, least - 1)] == [least, None]


@everywhere
def test_a_lower_bound(target):
    sack = Knapsack(np.full(20, 3), np.arange(1, 21), 7)
    assert maximize(sack, lower_bound=39, target=target).objective == 39
    result = maximize(sack, lower_bound=39.5, target=target)
    assert (result.solution, result.bound) == (None, 39)
    assert [maximize(sack, incumbent=known, target=target).objective for known in (38, 39)] == [39, None]


@everywhere
def test_an_incumbent_stands_until_it_is_beaten(target):
    order, best = list(range(7)), minimize(SHOP).solution
    assert cases.makespan(TIMES, order) > LEAST
    assert minimize(SHOP, incumbent=order, target=target).objective == LEAST
    assert minimize(SHOP, incumbent=best, target=target).solution == best
    assert minimize(SHOP, incumbent=order, time_limit=0, target=target).objective <= cases.makespan(TIMES, order)
    assert minimize(SHOP, incumbent=best, upper_bound=LEAST - 1, target=target).solution is None
    assert [minimize(SHOP, incumbent=known, target=target).objective for known in (LEAST, LEAST + 1)] == [None, LEAST]
    flow, distance = cases.matrices(0)
    result = minimize(QuadraticAssignment(flow, distance), incumbent=range(6), target=target)
    assert result.objective == cases.least_cost(flow, distance)


@everywhere
@pytest.mark.parametrize(("problem", "known"), [(SHOP, [0, 1]), (Debt(fees()), Number(3, 0)), (Debt(fees()), "best")])
def test_an_incumbent_must_be_a_solution(target, problem, known):
    with pytest.raises(hotloop.InputError):
        minimize(problem, incumbent=known, target=target)


@everywhere
@pytest.mark.parametrize("gap", [0.01, 0.2, 0.9])
def test_a_gap(target, gap):
    flow, distance = cases.matrices(0, -30, 10)
    below_zero = QuadraticAssignment(flow, -distance), cases.least_cost(flow, -distance)
    for problem, least in ((SHOP, LEAST), below_zero):
        result = minimize(problem, gap=gap, target=target)
        assert result.status == "complete"
        assert result.bound <= least <= result.objective <= result.bound + gap * abs(result.objective)
    # A known solution that is too poor to be wanted gives no leave to drop wanted ones.
    assert minimize(SHOP, gap=gap, incumbent=range(7), upper_bound=LEAST, target=target).objective == LEAST


@everywhere
def test_a_stopped_search_has_a_valid_bound(target):
    debt = Debt(fees())
    for seconds in (0, 0.002, 0.01, 0.04):
        with slowly():
            result = minimize(debt, time_limit=seconds, target=target, threads=2)
        assert result.bound <= debt.least() <= (result.objective or math.inf)
        assert (result.status == "complete") == (result.bound == result.objective)
    assert count(Queens(NEVER), time_limit=0.01, target=target).status == "stopped"


@everywhere
def test_a_limit_on_the_list(target):
    result = solutions(Numbers(13, 4), limit=50, target=target)
    assert (result.status, result.solutions, len(set(result))) == ("stopped", 50, 50)
    result = solutions(Numbers(2, 4), limit=17, target=target)
    assert (result.status, sorted(result)) == ("complete", list(range(16)))
    assert solutions(Numbers(2, 4), limit=15, target=target).status == "stopped"


@pytest.fixture
def reports(monkeypatch):
    monkeypatch.setattr(run, "_REPORT_EVERY", 0)
    monkeypatch.setattr(run, "_REPORTS_SHARE", 0.5)
    return []


def test_progress_of_a_count(reports):
    """In a uniform tree the estimate is exact."""
    with slowly():
        result = count(Numbers(7, 4), progress=reports.append, threads=1)
    assert reports
    assert [report.solutions for report in reports] == sorted(report.solutions for report in reports)
    assert all(0.5 < (report.share + 0.01) / (report.nodes / result.nodes + 0.01) < 2 for report in reports[3:])


def test_progress_of_a_minimum(reports):
    with slowly():
        result = minimize(Debt(fees()), progress=reports.append, threads=2)
    assert reports
    for report in reports:
        assert report.bound <= result.objective <= (report.objective or math.inf)
        assert 0 <= report.share <= 1


@pytest.mark.parametrize("problem", [Numbers(900, 4, base=0), Numbers(3, 100_000, base=0)], ids=["deep", "wide"])
def test_progress_in_a_vast_tree(reports, problem):
    count(problem, progress=reports.append, time_limit=0.05, threads=1)
    assert reports
    assert all(0 <= report.share < 0.01 for report in reports)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "gpu"},
        {"threads": 0},
        {"device": 0},
        {"device": [], "target": "opencl"},
        {"time_limit": -1},
        {"time_limit": math.nan},
        {"checkpoint": 3},
        {"checkpoint": "saved", "target": "python"},
        {"checkpoint_every": None},
        {"progress": True},
        {"gap": 1},
        {"upper_bound": "low"},
        {"incumbent": np.float32("nan")},
        {"lower_bound": 3},
    ],
    ids=str,
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(hotloop.InputError):
        minimize(SHOP, **options)


def test_a_class_must_be_an_instance_and_have_the_methods():
    with pytest.raises(hotloop.InputError, match="Pass an instance"):
        count(Queens)
    with pytest.raises(hotloop.InputError, match="needs these methods: bound"):
        minimize(Queens(4))


def test_check_finds_an_invalid_bound():
    assert check(Debt(fees(), years=4, slack=50)) == 1 + 4 + 16 + 64 + 256
    with pytest.raises(hotloop.search.ProblemError, match="not valid to minimize"):
        check(Debt(fees(), years=4, slack=75), maximize=False)
    with pytest.raises(hotloop.search.ProblemError, match="not valid to maximize"):
        check(Debt(fees(), years=4), maximize=True)
    with pytest.raises(hotloop.InputError, match="smaller instance"):
        check(Debt(fees()), most_nodes=100)


def test_check_finds_children_that_are_wrongly_left_out():
    class Hasty(Debt):
        def children(self, node, incumbent):
            for fee in self.fees[node.length]:
                if node.value + fee + 40 < incumbent:
                    yield Number(node.length + 1, node.value + fee)

    with pytest.raises(hotloop.search.ProblemError, match="because of the incumbent"):
        check(Hasty(np.array([[60, 50], [60, 50]])))
