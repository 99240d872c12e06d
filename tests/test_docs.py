"""Follows each page as a reader would, in a folder that has the clone's examples and tools.

Blocks marked `python` run first, as one script. Then the lines of those marked `sh` run in order, where a block of C or
Fortran is the file that its first line names. A block marked `py` needs a device, and is only parsed.
"""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main
from devices import require

from benchmarks import chart
from hotloop.cli import app, main

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)

# These install something, need a device, or take seconds over what other tests cover.
NOT_RUN = re.compile(r"pip |make |nvcc |mpiexec |python examples/plume|hotloop doctor")
# Their commands take long, or read the reader's own files.
ONLY_PARSED = {"chemistry.md", "performance.md", "search.md"}


def blocks(name, *languages):
    return [code for language, code in BLOCK.findall(PAGES[name].read_text("utf-8")) if language in languages]


def commands(name):
    return [line for code in blocks(name, "sh") for line in code.replace("\\\n", "").splitlines() if line]


def commands_to_run(name):
    return [line for line in commands(name) if name not in ONLY_PARSED and not NOT_RUN.match(line)]


def run(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "hotloop":  # in this process, which has imported most of it
        require(arguments[0] != "fuse" or find_spec("clang"), "libclang")
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 0, line
        return
    require(program not in ("gcc", "gfortran") or shutil.which(program), program)
    if program == "python":
        line = shlex.join([sys.executable, *arguments])
    result = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python") or commands_to_run(name)])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "tools"):
        Path(folder).symlink_to(ROOT / folder)
    if script := "\n".join(blocks(name, "python")):
        Path("example.py").write_text(script, "utf-8")
        run("python example.py")
    for code in blocks(name, "c", "fortran"):
        if file := re.match(r"(?:!|/\*) (\w+\.\w+)", code):
            Path(file[1]).write_text(code, "utf-8")
    for line in commands_to_run(name):
        run(line)


@pytest.mark.parametrize("name", PAGES)
def test_the_other_examples_parse(name):
    for code in blocks(name, "py"):
        ast.parse(code)
    for line in commands(name):
        words = shlex.split(line, comments=True)
        if "hotloop" in words:
            command, arguments = typer.main.get_command(app), words[words.index("hotloop") + 1 :]
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context("hotloop", arguments)
        elif words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_the_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"(docs/{name})" not in prose(PAGES["README.md"])] == ["README.md"]


def test_the_chart_shows_todays_figures():
    is_current = chart.PICTURE.read_text("utf-8") == chart.draw(PAGES["performance.md"].read_text("utf-8"))
    assert is_current, "Run python -m benchmarks.chart"


def test_the_versions_of_stored_formats():
    modules = {"stencils": "stencils.tuning", "search": "search.checkpoint", "fuse": "fuse.plan_file"}
    listed = re.findall(r"\]\((\w+)\.md#[\w-]+\) \| (\d+) \|", prose(PAGES["install.md"]))
    assert dict(listed) == {page: str(import_module(f"hotloop.{name}").FORMAT) for page, name in modules.items()}
