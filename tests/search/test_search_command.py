"""`hotloop search`, on instances small enough for brute force."""

import json
from pathlib import Path

import numpy as np
import pytest
from launching import run_python
from search_cases import cost, least_cost, least_makespan, makespan

from hotloop.cli import main

TIMES = np.random.default_rng(5).integers(1, 100, (7, 4))
FLOW, DISTANCE = np.random.default_rng(6).integers(20, size=(2, 6, 6))
PLAIN = ("--target", "python")  # Where the search is not the point, this saves a compile.
LEAST_MAKESPAN = least_makespan(TIMES)


@pytest.fixture
def search(tmp_path, monkeypatch, capsys):
    """Runs the command beside shop.txt and qap.dat, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("shop.txt", TIMES.T, "%d", header="7 4", comments="")
    np.savetxt("qap.dat", [*FLOW, *DISTANCE], "%d", header="6", comments="")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["search", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run


def test_queens(search):
    code, output, errors = search("queens", 8, "--json", "--threads", 2)
    report = json.loads(output)
    assert (code, errors, set(report)) == (0, "", {"status", "nodes", "seconds", "solutions"})
    assert (report["status"], report["solutions"]) == ("complete", 92)


def test_a_stopped_search_says_how_to_resume(search):
    code, output, _ = search("queens", 22, "--time-limit", 0.05, "--checkpoint", "saved")
    assert code == 0
    assert "Solutions so far" in output
    assert "again to resume from saved" in output
    assert Path("saved").is_file()


def test_flow_shop_with_a_chart(search):
    code, output, _ = search("flowshop", "shop.txt", "--json", "--gantt", "charts/best.png")
    report = json.loads(output)
    assert (code, sorted(report["solution"])) == (0, list(range(7)))
    assert report["objective"] == report["bound"] == makespan(TIMES, report["solution"]) == LEAST_MAKESPAN
    assert Path("charts/best.png").read_bytes().startswith(b"\x89PNG")


def test_the_upper_bound_is_inclusive_and_never_a_result(search):
    code, output, errors = search(
        "flowshop", "shop.txt", "--upper-bound", LEAST_MAKESPAN - 0.5, "--gantt", "a.png", *PLAIN
    )
    assert (code, output.splitlines()[0]) == (0, f"No solution with a makespan of {LEAST_MAKESPAN - 1} or less exists.")
    assert "no schedule to draw" in errors
    assert not Path("a.png").exists()
    _, output, _ = search("flowshop", "shop.txt", "--upper-bound", LEAST_MAKESPAN, *PLAIN)
    assert output.startswith(f"Optimal makespan: {LEAST_MAKESPAN}\n")


def test_qap(search):
    code, output, _ = search("qap", "qap.dat", *PLAIN)
    optimum, places = (line.split(":")[1] for line in output.splitlines()[:2])
    assert code == 0
    assert int(optimum) == cost(FLOW, DISTANCE, list(map(int, places.split()))) == least_cost(FLOW, DISTANCE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("queens 8 --upper-bound 3", "nothing to bound"),
        ("queens 8 --device first", "--device takes"),
        ("queens 8 --checkpoint shop.txt/saved", "not a folder"),
        ("flowshop shop.txt --instance 2", "no instance 2"),
        ("flowshop ta051 --gantt chart.txt", "must end in .png"),
        ("flowshop ta051 --gantt a.png --checkpoint a.png", "would overwrite"),
        ("qap qap.dat --upper-bound nan", "--upper-bound takes"),
        ("qap shop.txt --checkpoint saved", "shop.txt:1:"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(search, arguments, cause):
    code, output, errors = search(*arguments.split())
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert sorted(path.name for path in Path().iterdir()) == ["qap.dat", "shop.txt"]


def test_ranks_give_one_report_and_one_warning(search):
    Path("twice.txt").write_text(Path("shop.txt").read_text() * 2)
    done = run_python("-m", "hotloop", "search", "flowshop", "twice.txt", "--json", ranks=2)
    assert (done.returncode, json.loads(done.stdout)["objective"]) == (0, LEAST_MAKESPAN)
    assert done.stderr.count("has 2 instances") == 1


def test_ranks_tell_an_error_once(search):
    done = run_python("-m", "hotloop", "search", "queens", 8, "--checkpoint", "shop.txt", ranks=2)
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (2, "", 1)
