"""`hotloop fuse`, with the fusion itself replaced by an invented outcome."""

import os
from pathlib import Path

import pytest
from fuse_outcomes import OUTCOME

import hotloop.fuse
from hotloop.cli import main


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    made = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hotloop.fuse, "fuse", lambda path, **options: made.append(options) or OUTCOME, raising=False)
    Path("in.cu").write_text("original")
    return made


def run(arguments):
    with pytest.raises(SystemExit) as stop:
        main(["fuse", "in.cu", *arguments.split()])
    return stop.value.code


def test_every_output(calls, capsys):
    assert run("-o out/f.cu -DN=4 -D M -Ia -I b --arch sm_80 --write-plan p.toml --report r.html") == 0
    assert calls == [{"includes": [Path("a"), Path("b")], "defines": ["N=4", "M"], "arch": "sm_80", "plan": None}]
    assert Path("out/f.cu").read_bytes() == OUTCOME.text
    assert "<svg" in Path("r.html").read_text("utf-8")
    printed = capsys.readouterr().out
    assert "launches 3 -> 2, projected traffic 8 MB -> 6 MB" in printed
    assert "sum (line 30): it uses atomicAdd" in printed
    assert run("--plan p.toml --report r.html") == 0
    assert list(calls[1]["plan"].windows) == ["main#2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "nothing to write"),
        ("-o in.cu", "same file as the input"),
        ("-o soft.cu", "same file as the input"),
        ("-o out.cu --report hard.cu", "same file as the input"),
        ("-o out.cu --write-plan new/../out.cu", "same file as -o"),
        ("--plan p --write-plan p", "same file as --plan"),
        ("-o out.cu --report .", "is a folder"),
        ("-o out.cu --report in.cu/r.html", "not a folder"),
        ("-o out.cu --plan absent", "cannot read the plan"),
    ],
)
def test_refusals_write_nothing(arguments, cause, capsys):
    os.symlink("in.cu", "soft.cu")
    os.link("in.cu", "hard.cu")
    assert run(arguments) == 2
    assert cause in capsys.readouterr().err
    assert sorted(os.listdir()) == ["hard.cu", "in.cu", "soft.cu"]
    assert Path("in.cu").read_text() == "original"
