"""What cannot be compiled is refused, with its line and advice, before anything is written."""

import importlib.util
import textwrap

import numpy as np
import pytest
from numpy_oracle import check, field

import hotloop

PRELUDE = """
import collections, functools, itertools, math, os, random, time
import numpy as np

log, count, generator, queue = [], 0, np.random.default_rng(0), collections.deque()
cached = functools.lru_cache(lambda x: x)
endless = lambda x: endless(x)

def step(u, steps):
    u += 1
"""

UNSUPPORTED = {
    "u += np.random.rand()": "pass them in",
    "u += np.random.normal(size=u.shape)": "pass them in",
    "u += generator.normal()": "pass them in",
    "u += random.random()": "pass them in",
    "u += time.time()": "outside",
    "u += float(os.environ['HOME'] == '')": "outside",
    "print(steps)": "between the calls",
    "log.insert(0, u[0, 0])": "Return the new",
    "log.append(u[0, 0]); u += sum(log)": "Return the new",
    "queue.append(1)": "outside",
    "u += 1 if queue else 2": "queue is a deque",
    "u += queue[0]": "queue is a deque",
    "u += queue * 2": "queue is a deque",
    "u += np.array(queue)": "queue is a deque",
    "u += cached(1)": "plain Python function",
    "global count; count += 1": "Return the new",
    "u /= u.argmax()": "outside",
    "u /= np.median(u)": "outside",
    "u /= np.nansum(u)": "mask",
    "u /= np.linalg.norm(u, 2)": "np.sum",
    "u += np.roll(u, 1)": "an axis",
    "v = np.cumsum(u)": "an axis",
    "v = np.take(u, [5])": "an axis",
    "v = np.concatenate([u, u], axis=None)": "an axis",
    "v = np.append(u[0], 1)": "np.concatenate",
    "v = np.convolve(u[0], u[1])": "slices",
    "v = np.gradient(u[0], u[1])": "even spacing",
    "v = np.meshgrid(u[0], u[1])": "Broadcast",
    "v = np.mgrid[:3, :3]": "Broadcast",
    "v = u.reshape(-1)": "outside",
    "v = np.eye(40) @ np.eye(40)": "outside",
    "u[u > 0] = u[u > 1]": "different masks",
    "u[u > 0] = u[0]": "np.where",
    "u[0] = u[u > 0]": "np.where",
    "v = u[u > 0][0]": "np.where",
    "v = u[u > 0][::-1]": "np.where",
    "v = np.cumsum(u[u > 0])": "np.where",
    "v = u[u[0] > 0, [1]]": "np.where",
    "v = u[:, u[0] > 0] + u[u[0] > 0]": "np.where",
    "return u[u > 0]": "np.where",
    "v = np.nonzero(u)": "mask",
    "u.shape = 16": "return the new",
    "v = np.where(u)": "plainest",
    "v = np.where(u, [1], 2)": "np.array",
    "v = u.astype(int, casting='safe')": "plainest",
    "v = np.asarray(u[::2], order='C')": "layout",
    "np.add(u, 1, out=u, where=u > 0)": "np.where",
    "v = np.flip([1, 2])": "np.array",
    "v = u[0, 0][...]": "np.array",
    "v = u * 1j": "complex128",
    "v = np.linspace(0, u[0, 0], 4)": "np.empty",
    "with np.errstate(all='raise'): u /= 0": "np.isfinite",
    "v = u.astype(np.float16)": "float32",
    "v = np.sqrt(u > 0)": "astype",
    "if u > 0: u += 1": "np.where",
    "if (steps > 0) is True: u += 1": "==",
    "return f'{u[0, 0]}'": "Return it",
    "return str(u)": "Return it",
    "v = (row for row in u)": "list comprehension",
    "v = (w := u)": "line of its own",
    "yield u": "generator",
    "with open('f'): pass": "around the call",
    "while True: u += 1": "`break`",
    "for t in itertools.count(): u += 1": "outside",
    "for t in np.arange(steps): u += t": "range",
    "for t in [0] * 10**6: u += 1": "range",
    "for t in itertools.product(range(999), repeat=3): pass": "range",
    "v = [0 for i in range(4000) for j in range(4000)]": "range",
}
WRONG = {
    "u[9] = 0": IndexError,
    "for t in range(steps): u[t] = 0": IndexError,
    "u[0, 0, 0] = 0": IndexError,
    "u[u[1:] > 0] = 0": IndexError,
    "u[[0, 9]] = 0": IndexError,
    "v = np.stack([u, u[1:]])": ValueError,
    "v = np.concatenate([u, u[0]])": ValueError,
    "v = np.gradient(u[:1])": ValueError,
    "u[1:] = u[2:]": ValueError,
    "u[::0] = 1": ValueError,
    "u[: steps / 2] = 1": TypeError,
    "v = u.astype(int); v += 0.5": TypeError,
    "np.copyto(u.astype(int), u)": TypeError,
    "v = u.astype(np.uint8) + steps": OverflowError,
    "for t in range(steps): v = u.astype(np.uint8) + t": OverflowError,
    "v = (u > 0) - (u > 1)": TypeError,
}


def load(folder, body):
    path = folder / "model.py"
    path.write_text(PRELUDE + textwrap.indent(body, "    ") + "\n")
    spec = importlib.util.spec_from_file_location("model", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.step


def refusal(function, kind):
    u = field(4, 4)
    with pytest.raises(kind) as caught:
        hotloop.stencil(function)(u, 1000)
    assert (u == field(4, 4)).all()
    return caught.value


def assert_located(error, line):
    assert f"model.py:{PRELUDE.count(chr(10)) + 1}: " in str(error)
    assert line in str(error)


@pytest.mark.parametrize("line", UNSUPPORTED)
def test_unsupported(tmp_path, line):
    error = refusal(load(tmp_path, line), hotloop.UnsupportedError)
    assert_located(error, line)
    assert UNSUPPORTED[line] in str(error).splitlines()[0]


def test_the_neighbours_of_refused_lines_compile():
    def step(u, steps):
        u /= np.max(u)
        u += np.roll(u, 1, 0)
        u[u > 1] = 0
        u[[0, 1]] = 0
        if u[2, 2] > 0:
            u += 1
        while u[0, 0] < 9:
            u += 1
        for _ in range(steps):
            break
        return np.diff(u), np.array([u, u]), u[:, :2] * [u[0, 0], 2]

    check(step, field(4, 4), 1000)
    check(lambda u: (u / u.sum(), u / np.linalg.norm(u), u / np.add.reduce(u)), field(4, 4), ulps=4)


@pytest.mark.parametrize("line", WRONG)
def test_what_numpy_refuses_too(tmp_path, line):
    function = load(tmp_path, line)
    with pytest.raises(WRONG[line]):
        function(field(4, 4), 1000)
    error = refusal(function, WRONG[line])
    assert isinstance(error, hotloop.InputError)
    assert_located(error, line)


def test_the_functions_own_errors_keep_their_type(tmp_path):
    error = refusal(load(tmp_path, "if steps > 9: raise KeyError(f'{steps} steps')"), KeyError)
    assert error.args == ("1000 steps",) and "model.py:" in error.__notes__[0]
    refusal(load(tmp_path, "u += missing"), NameError)
    refusal(load(tmp_path, "u += 1 / (steps - 1000)"), ZeroDivisionError)


def test_endless_recursion(tmp_path):
    assert "as a loop" in str(refusal(load(tmp_path, "endless(u)"), hotloop.UnsupportedError))


def holds_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("argument", "advice"),
    [
        (np.ma.masked_array([1.0], [True]), "np.asarray"),
        (np.zeros(3, complex), "float64"),
        (np.zeros(3, np.float16), "float32"),
        (np.zeros(3, object), "float64"),
        (np.zeros(3, "f8,i4"), "float64"),
        (np.zeros(3, "M8[s]"), "float64"),
        (np.zeros(3, "U2"), "float64"),
        (np.zeros(3, np.dtype("f8").newbyteorder()), "astype"),
        (1j, "float64"),
        (2**70, "float"),
        (type("Metres", (float,), {})(1), "plain number"),
        ({1.0}, "NumPy arrays"),
        (holds_itself(), "nests"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_arguments(argument, advice):
    with pytest.raises(hotloop.Error, match=advice) as caught:
        hotloop.stencil(lambda u, x: u * x)(field(3), argument)
    assert "test_errors.py:" in str(caught.value)


def test_a_later_call_is_checked_as_the_first_is():
    @hotloop.stencil
    def driven(u, source, steps):
        for t in range(steps):
            u += source[t]

    u = np.zeros(5)
    driven(u, np.ones(10), 10)
    with pytest.raises(IndexError, match="Index 10"):
        driven(u, np.ones(10), 11)
    with pytest.raises(hotloop.InputError):
        driven(u, np.ones(10), 2**64 + 1)
    with pytest.raises(hotloop.UnsupportedError):
        driven(np.ma.masked_array(u), np.ones(10), 10)
    assert (u == 10).all()


def test_what_is_not_a_function_with_source():
    async def waits(u):
        pass

    for function, advice in [
        (eval("lambda u: u"), "file or a notebook"),
        (waits, "plain"),
        (np.sin, "Python function"),
    ]:
        with pytest.raises(hotloop.UnsupportedError, match=advice):
            hotloop.stencil(function)(field(3))
