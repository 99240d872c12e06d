import json
import time
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
from devices import on
from numpy_oracle import assert_same, check, field
from test_explain_and_tune import ping_pong

from hotloop.stencils import tuning

FORMAT_1 = {
    "format": 1,
    "schedules": [
        {
            "single": [{"stages": 1, "tile": None, "chunks": 1, "rows": 3}],
            "deep": {
                "stages": 1,
                "tile": {
                    "threads": [13],
                    "points": [2],
                    "depth": 3,
                    "inputs": "registers",
                    "splits_sums": False,
                    "barriers": 2,
                    "resident": 1,
                },
                "chunks": 2,
                "rows": 1,
            },
            "fewest_passes": 2,
        }
    ],
}


@pytest.fixture(autouse=True)
def two_trials(tmp_path, monkeypatch):
    """The clock runs out after them, however slow the compiler is."""
    monkeypatch.setenv("HOTLOOP_CACHE", str(tmp_path))
    clock = SimpleNamespace(perf_counter=time.perf_counter, monotonic=partial(next, count(0, 0.4 * tuning._BUDGET)))
    monkeypatch.setattr(tuning, "time", clock)


def arguments():
    return field(30, 40), field(30, 40, seed=1), 12


def test_tune_leaves_the_arrays_and_keeps_the_results(gpu):
    library, compiled, expected = gpu.library(), gpu.stencil(ping_pong), arguments()
    a, b = library.put(expected[0]), expected[1].copy()
    assert compiled.tune(a, b, 12).trials == 3
    assert_same((library.get(a), b, 12), expected)
    compiled(a, b, 12)
    ping_pong(*expected)
    assert_same((library.get(a), b, 12), expected)


@on("opencl", "cuda")
def test_a_stored_result_of_format_1_is_used_unless_it_is_damaged(gpu, tmp_path):
    def is_used():
        _, (schedule,) = gpu.stencil(ping_pong)._schedule(arguments(), [])
        return bool(schedule.deep) and schedule.deep.tile.threads == (13,)

    gpu.stencil(ping_pong).tune(*arguments())
    (path,) = (tmp_path / "tuning").iterdir()
    assert json.loads(path.read_text())["schedules"][0].keys() == FORMAT_1["schedules"][0].keys()
    path.write_text(text := json.dumps(FORMAT_1))
    assert is_used()
    check(gpu.stencil(ping_pong), *arguments())

    changes = [
        (text, ""),
        (text, "[]"),
        (text[90:], ""),
        ('"format": 1', '"format": 99'),
        ("[13]", "[13, 2]"),
        ('"points": [2]', '"points": [0]'),
        ('"points": [2]', '"points": 2'),
        ('"depth": 3', '"depth": 31'),
        ('"registers"', '"nowhere"'),
        ('"chunks": 2', '"chunks": "2"'),
        ('"tile": null', '"tile": 5'),
        ('"deep"', '"shallow"'),
    ]
    for change in changes:
        path.write_text(text.replace(*change))
        assert not is_used(), change
