import json
from xml.etree import ElementTree

import numpy as np
import pytest

import hotloop
from hotloop.stencils import tuning


def heat(u, steps, k):
    for _ in range(steps):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += k * lap  # <b>*/ & stays text


def mirrored(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:1:-1])


SHARED = np.zeros((40, 50))


def into_global(u):
    SHARED[...] += u


def grid(shape=(300, 400)):
    return np.random.default_rng(1).random(shape)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTLOOP_CACHE", str(tmp_path))
    monkeypatch.setattr(tuning, "_BUDGET", 1.0)
    return tmp_path


def test_explain_prints_the_plan_and_runs_nothing(capsys):
    u = grid()
    explanation = hotloop.stencil(heat).explain(u, 1000, 0.1)
    printed = capsys.readouterr().out
    assert printed == explanation.text + "\n"
    for fact in (
        "(1000 steps), blocked in time",
        "swap u, old_u",
        "298 x 398 points",
        "5 reads",
        "tiles of",
        "registers",
    ):
        assert fact in printed
    assert "bytes per point" in printed
    assert "stage lap" not in printed
    assert "u_" in explanation.source
    np.testing.assert_array_equal(u, grid())


def test_explain_draws_valid_svg():
    picture = ElementTree.fromstring(hotloop.stencil(heat).explain(grid(), 1000, 0.1)._repr_svg_())
    assert len(picture.findall(".//{*}polygon")) > 4


def test_explain_says_why_a_loop_is_not_blocked():
    text = hotloop.stencil(mirrored).explain(grid(), 10).text
    assert "not blocked in time, because a statement reads from a distance that is not constant" in text


def test_tune_leaves_the_arrays_and_keeps_the_results(cache):
    compiled, u, expected = hotloop.stencil(heat), grid()[::-1], grid()[::-1]
    result = compiled.tune(u, 12, 0.1)
    assert result.trials > 1
    np.testing.assert_array_equal(u, expected)
    compiled(u, 12, 0.1)
    heat(expected, 12, 0.1)
    np.testing.assert_array_equal(u, expected)


def test_tune_leaves_global_arrays_alone(cache):
    hotloop.stencil(into_global).tune(grid((40, 50)))
    assert not SHARED.any()


FORMAT_1 = {
    "format": 1,
    "schedules": [
        {
            "shape": {
                "axes": [0, 1],
                "rows": 3,
                "streams": 0,
                "joins_rows": True,
                "prefetches": False,
                "bypasses_cache": False,
            },
            "single": {"sizes": [8, 1099511627776], "columns": 1, "depth": 1, "workers": 1},
            "deep": {"sizes": [7, 33], "columns": 3, "depth": 5, "workers": 2},
            "solo_passes": 0,
            "batch": 100,
        }
    ],
}


def ping_pong(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a, b = b, a


@pytest.fixture
def stored(cache):
    hotloop.stencil(ping_pong).tune(grid(), grid(), 12)
    (path,) = (cache / "tuning").iterdir()
    return path


def test_a_stored_result_of_format_1_is_used_by_a_new_function(stored):
    assert json.loads(stored.read_text()).keys() == FORMAT_1.keys()
    stored.write_text(json.dumps(FORMAT_1))
    compiled, arrays, expected = hotloop.stencil(ping_pong), [grid(), grid()], [grid(), grid()]
    assert "tiles of 7 x 33, 5 steps deep" in compiled.explain(*arrays, 12).text
    compiled(*arrays, 12)
    ping_pong(*expected, 12)
    np.testing.assert_array_equal(arrays, expected)


def test_a_damaged_result_is_passed_over(stored):
    text = json.dumps(FORMAT_1)
    damages = ["", "[]", text[:90], text.replace("[7, 33]", "[0, 33]"), text.replace("[0, 1]", "[1, 0]")]
    damages += [text.replace('"format": 1', '"format": 99'), text.replace('"columns": 3', '"columns": "3"')]
    for damaged in damages:
        stored.write_text(damaged)
        assert "3 rows at once" not in hotloop.stencil(ping_pong).explain(grid(), grid(), 12).text
