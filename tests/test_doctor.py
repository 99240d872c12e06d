"""`hotloop doctor`, on the processor and on each GPU target."""

import pytest

from hotloop import doctor
from hotloop.cli import main


def run(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["doctor"])
    return stop.value.code, [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]


def test_it_runs_a_kernel_on_each_device(gpu, capsys):
    code, lines = run(capsys)
    assert code == 0
    assert {"cpu", gpu.target} <= {target for target, state, _ in lines if state == "ok"}


def test_a_missing_compiler_is_a_fault_and_a_missing_gpu_is_not(capsys, monkeypatch):
    monkeypatch.setattr(doctor.gpu, "devices", lambda target: doctor.gpu.library("no_such_library", target))
    assert run(capsys)[0] == 0
    monkeypatch.setenv("CC", "no-such-compiler")
    code, lines = run(capsys)
    assert code == 1
    assert [(target, "Install" in text) for target, state, text in lines if state == "missing"] == [
        (target, True) for target in ("cpu", "cuda", "opencl")
    ]


def test_a_wrong_result_is_a_fault(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "stencil", lambda function, **options: lambda u, steps: function(u, steps + 1))
    code, lines = run(capsys)
    assert code == 1
    assert ["cpu", "FAILED"] in [line[:2] for line in lines]
