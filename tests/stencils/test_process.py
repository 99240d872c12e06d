"""Life in a real process: caches, forks, threads, signals, notebooks and edited files."""

import ast
import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy_oracle import check, field

import hotloop

PRELUDE = """
import numpy as np
import hotloop

@hotloop.stencil(threads=2)
def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])

def verify(shape=(9, 9)):
    u = np.random.default_rng(0).random(shape)
    expected = u.copy()
    smooth(u, 5)
    smooth.__wrapped__(expected, 5)
    assert (u == expected).all()

"""


@hotloop.stencil(threads=2)
def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


@pytest.fixture
def run(tmp_path):
    """Runs a script in new processes, all at once, and gives the output of the first."""

    def run(body, copies=1, prelude=PRELUDE, **environment):
        script = tmp_path / "script.py"
        script.write_text(prelude + textwrap.dedent(body))
        environment = os.environ | {name: str(value) for name, value in environment.items()}

        def once(_):
            command = [sys.executable, str(script)]
            result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=90)
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        with ThreadPoolExecutor(copies) as pool:
            return next(iter(list(pool.map(once, range(copies)))))

    return run


def files(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}


def test_one_cache_through_its_life(run, tmp_path):
    cache = tmp_path / "cache"
    run("verify()", copies=8, HOTLOOP_CACHE=cache)
    filled = files(cache)
    assert [path.suffix for path in filled] == [".so", ".so"]  # the runtime and the kernel

    run("verify()", HOTLOOP_CACHE=cache, PYTHONHASHSEED=1)
    assert files(cache) == filled

    for path in filled:
        path.write_bytes(path.read_bytes()[:3000])
    run("verify()", HOTLOOP_CACHE=cache)
    assert all(path.stat().st_size > 3000 for path in filled)

    other_processor = """
        from hotloop.targets.cpu import machine
        found = machine._first_processor()
        machine._first_processor = lambda: found | {"model": "another"}
        machine.this_machine.cache_clear()
        verify()
    """
    run(other_processor, HOTLOOP_CACHE=cache)
    assert len(files(cache)) == 2 * len(filled)


def test_a_cache_that_cannot_be_written(run, tmp_path):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    run("verify()", HOTLOOP_CACHE=tmp_path / "file" / "cache")


@pytest.mark.parametrize("environment", [{"PATH": "", "CC": ""}, {"CC": "no-such-compiler"}], ids=["PATH", "CC"])
def test_a_missing_compiler(run, environment):
    script = """
        try:
            verify()
        except hotloop.ToolchainError as error:
            print(error)
    """
    (line,) = run(script, **environment).splitlines()
    assert "Install gcc" in line


def test_a_fork_after_a_threaded_call(run):
    run("""
        import multiprocessing
        verify((900, 900))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map_async(verify, [(900, 900), (900, 900), (50,)]).get(60)
        verify((900, 900))
    """)


def test_calls_from_several_threads():
    compiled = hotloop.stencil(smooth, threads=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: check(compiled, field(500 + seed % 2, 600, seed=seed), 5 + seed), range(16)))


@pytest.mark.parametrize("shape", [(20, 20), (1200, 1200)])
def test_an_interruption_leaves_a_whole_step(run, shape):
    run(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @hotloop.stencil
        def count(u, v, steps):
            for _ in range(steps):
                u[1:-1] = np.maximum(u[2:], u[:-2]) + 1
                v[1:] = u[1:]
                u[0] = u[1]
                u[-1] = u[-2]

        u, v = np.zeros({shape}), np.zeros({shape})
        count(u, v, 4)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            count(u, v, 10**15)
        except KeyboardInterrupt:
            steps = u[0, 0]
        assert steps >= 4 and (u == steps).all() and (v[1:-1] == steps).all()
        count(u, v, 3)
        assert (u == steps + 3).all()
    """)


@pytest.mark.parametrize("body", ["u[1:-1] = np.maximum(u[2:], u[:-2]) + 1", "u[0] += 1", "if u[1] < 0: u += 1"])
def test_an_interruption_stops_a_while_loop(run, body):
    run(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @hotloop.stencil
        def spin(u):
            while u[0] >= 0:
                {body}

        spin(np.full(50, -1.0))
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            spin(np.zeros(50))
        except KeyboardInterrupt:
            pass
        else:
            raise AssertionError
    """)


def undecorated(u):
    return u + 1


def test_pickling():
    assert pickle.loads(pickle.dumps(smooth)) is smooth
    compiled = hotloop.stencil(undecorated, threads=1)
    check(compiled, field(3))
    restored = pickle.loads(pickle.dumps(compiled))
    assert restored.options == compiled.options
    check(restored, field(3))


def test_a_notebook(run, tmp_path):
    pytest.importorskip("IPython")
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        cells = [
            "def helper(u):\\n    return u + 1",
            "import numpy as np, hotloop\\n%time x = 1\\n@hotloop.stencil\\ndef f(u):\\n    return np.abs(helper(u))",
            "assert f(np.ones(3))[0] == 2",
            "def helper(u):\\n    return u + 2",
            "assert f(np.ones(3))[0] == 3",
            "@hotloop.stencil\\ndef f(u):\\n    return helper(u) * 2\\nassert f(np.ones(3))[0] == 6",
            "assert hotloop.stencil(lambda u: u - 1)(np.ones(3))[0] == 0",
            "%%time\\n@hotloop.stencil\\ndef g(u):\\n    return u * 5",
            "assert g(np.ones(3))[0] == 5",
        ]
        for cell in cells:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    run(script, prelude="", IPYTHONDIR=tmp_path)


def test_a_cell_that_the_debugger_saved_to_disk(tmp_path):
    path, names = tmp_path / "cell.py", {}
    path.write_text("import numpy as np\ndef f(u):\n    return np.abs(u)\n")
    for statement in ast.parse(path.read_text()).body:
        exec(compile(ast.Module([statement], []), path, "exec"), names)
    check(names["f"], field(3))


def test_a_file_edited_after_its_import(run):
    script = """
        import importlib, os, pathlib, sys
        sys.dont_write_bytecode = True
        path = pathlib.Path("model.py")
        path.write_text("def edited(u):\\n    return u + 1\\ndef kept(u):\\n    return u + 5\\n")
        import model
        path.write_text(path.read_text().replace("1", "2"))
        os.utime(path, (0, 0))

        import hotloop, numpy as np
        assert hotloop.stencil(model.kept)(np.zeros(1)) == 5
        try:
            hotloop.stencil(model.edited)(np.zeros(1))
        except hotloop.UnsupportedError as error:
            print(error)
        assert hotloop.stencil(importlib.reload(model).edited)(np.zeros(1)) == 2
    """
    assert "Reload it" in run(script, prelude="")


def test_importing_loads_nothing_heavy(run):
    loaded = run("import sys, hotloop; print(*sys.modules)", prelude="").split()
    assert not {"scipy", "matplotlib", "nibabel", "IPython", "PIL", "rich", "subprocess"}.intersection(loaded)


def test_bioheat_needs_no_import_of_its_own(run):
    assert run("import hotloop; print(hotloop.bioheat.simulate.__name__)", prelude="").strip() == "simulate"
