"""Writing, reading and checking plans."""

import pytest
from fuse_outcomes import DEPENDENCES, OUTCOME, PIECES

from hotloop.errors import InputError
from hotloop.fuse.plan_file import Plan, check_windows, groups_of, read_plan, write_plan

# Users keep their plans, so this text must always be read.
FORMAT_1 = """\
format = 1

[windows."main#2"]  # line 9
groups = [
    ["copy", "core.v"],
    ["core.u", "edge<2>"],
]
"""


def read(tmp_path, text):
    (tmp_path / "plan.toml").write_bytes(text.encode())
    return read_plan(tmp_path / "plan.toml")


def resolve(*groups):
    return groups_of(Plan("plan.toml", {"w": list(groups)}), "w", PIECES, DEPENDENCES)


@pytest.mark.parametrize("text", [FORMAT_1, "\ufeff" + FORMAT_1.replace("\n", "\r\n")])
def test_format_1(tmp_path, text):
    plan = read(tmp_path, text)
    assert groups_of(plan, "main#2", PIECES, DEPENDENCES) == [(0, 2), (1, 3)]
    assert groups_of(plan, "main", PIECES, DEPENDENCES) is None


def test_a_written_plan_reads_back(tmp_path):
    text = write_plan(OUTCOME)
    assert read(tmp_path, text).windows == {"main#2": [["core", "edge<2>"], ["copy"]]}
    assert "copy follows edge<2> (w), core.u (a)" in text


def test_what_is_not_named_stays_alone():
    assert resolve([]) == [(0, 1), (2,), (3,)]
    assert resolve(["core.u", "edge<2>"]) == [(0, 2), (1,), (3,)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "format = 1"),
        ("format = true", "format = 1"),
        ("format = 2\nnew = 1", "upgrade"),
        ("format = 1\n[windows\n", "line 2"),
        ("format = 1\n[window.main]", "Did you mean 'windows'"),
        ("format = 1\nwindows = 3", "one table"),
        ("format = 1\n[windows.main]\ngroup = []", "Did you mean 'groups'"),
        ('format = 1\n[windows.main]\ngroups = ["a", "b"]', "list of lists"),
    ],
)
def test_bad_files(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"plan\.toml.*{cause}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([["coppy"]], "Did you mean 'copy'"),
        ([["copy"], ["copy"]], "'copy' is named twice"),
        ([["core"], ["core.v"]], "as 'core' and as 'core.v'"),
        ([["core", "copy"]], r"\[core, copy\].*edge<2> must follow core.u \(read after write of u\); copy must"),
    ],
)
def test_bad_groups(groups, cause):
    with pytest.raises(InputError, match=cause):
        resolve(*groups)


def test_unknown_windows(tmp_path):
    plan = read(tmp_path, FORMAT_1)
    check_windows(plan, ["main", "main#2"])
    with pytest.raises(InputError, match="no window 'main#2'"):
        check_windows(plan, ["main"])
