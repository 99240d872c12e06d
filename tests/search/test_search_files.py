"""Instance files, Taillard's generator and the Gantt chart."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

from hotloop.errors import Error, InputError
from hotloop.search.problems import gantt, number_rows
from hotloop.search.problems.flowshop_files import read_times
from hotloop.search.problems.qap_files import read_matrices

DATA = Path(os.environ.get("HOTLOOP_DATA", "absent"), "search")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="HOTLOOP_DATA has no search folder")

TIMES = [[5, 1], [12, 0], [7, 30]]
BARE = "3 2\n5 12 7\n1 0 30\n"
PAIRS = " 3 2\n 0  5 1  1\n 0 12 1  0\n 0  7 1 30\n"
TAILLARD = """number of jobs, number of machines, initial seed, upper bound and lower bound :
           3           2   873654221          50          31
processing times :
  5 12  7
  1  0 30
"""
RULE = " +++++++++++++++++++++++++++++\n"
COLLECTION = f"""This file has 2 instances.
o one and two are from
   A. Writer (1978),
   Some Journal
   12, 333-351.
{RULE}\n instance one\n\n{RULE} Writer 1x2 instance (example 1)\n 1 2\n 0 8 1 9
{RULE}\n instance two\n\n{RULE} 3x2 instance\n{PAIRS}{RULE} END OF DATA\n"""
FLOW, DISTANCE = [[0, 3, 1], [4, 0, 15], [9, 2, 0]], [[0, 6, 5], [3, 0, 8], [7, 10, 0]]
QAP = "3\n\n0 3 1\n4 0 15\n9 2 0\n\n0 6 5\n3 0 8\n7 10 0\n"

SAVED_AS = {
    "published": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "padded csv": lambda text: "".join(",".join(line.split()) + ",,\n" for line in text.splitlines()),
    "quoted": lambda text: "".join('"' + '";"'.join(line.split()) + '"\n' for line in text.splitlines()),
    "titled": lambda text: "20 JOBS of week 7\n# 1 2 3\n" + text.upper().replace("\n", " # 4\n\n").rstrip(),
    "floats": lambda text: text.replace(" 1", " +1").replace("0\n", "0.0e+00\n"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "in.txt").write_bytes(text.encode())
        return tmp_path / "in.txt"

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_layout_however_it_is_saved(saved, form):
    for text in (BARE, PAIRS, TAILLARD, "3 2\n1 5 2 1\n1 12 2 0\n1 7 2 30\n"):
        times = read_times(saved(SAVED_AS[form](text)))
        assert (times.tolist(), times.dtype, times.flags.c_contiguous) == (TIMES, np.int64, True)
    assert np.array_equal(read_matrices(saved(SAVED_AS[form](QAP))), [FLOW, DISTANCE])


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (1, 2), (4, 2), (5, 5), (20, 10)])
def test_layouts_with_rows_of_the_same_length_are_told_apart(saved, shape):
    times = np.random.default_rng(1).integers(3, size=shape)
    by_job = [[number for pair in enumerate(row) for number in pair] for row in times]
    for rows in (times.T, by_job):
        assert np.array_equal(read_times(saved("\n".join(" ".join(map(str, row)) for row in (shape, *rows)))), times)


@pytest.mark.parametrize("text", [COLLECTION, "1 2 7 17 17\n8\n9\n" + TAILLARD])
def test_choosing_an_instance(saved, text):
    path = saved(text)
    assert [read_times(path, instance).tolist() for instance in (1, 2)] == [[[8, 9]], TIMES]
    with pytest.warns(UserWarning, match="has 2 instances; taking the first"):
        assert read_times(path).tolist() == [[8, 9]]
    with pytest.raises(InputError, match="no instance 3: it holds only 2"):
        read_times(path, 3)
    with pytest.raises(InputError, match="counts from 1, not 0"):
        read_times(path, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a title\n", " has no line of numbers"),
        ("3 2\n", ":1: the file ends after 0 of this instance's 2 rows"),
        (PAIRS[:-11], ":1: the file ends after 2 of this instance's 3 rows"),
        ("4 2\n0 5 1 6\n0 7 1 8\n", ":1: the file ends after 2 of this instance's 4 rows"),
        (TAILLARD[:-4], ":5: the row of machine 2 of 2 needs 3 numbers, but has 2"),
        (BARE + "4 4 4\n", ":4: one more row than the sizes on line 1"),
        ("3 2\n5 1\n12 0\n7 30\n", ":2: .* transpose"),
        ("5 12 7 1 1 1\n", ":1: expected numbers of jobs and machines"),
        (BARE.replace("12", "-12"), ":2: the time -12 is negative"),
        (BARE.replace("12", "1.5"), ":2: '1.5' is not a whole number"),
        (BARE.replace("12", "1,5"), ":2: '1,5' is not a plain whole number"),
        (BARE.replace("12", "1.000"), ":2: '1.000' is not a plain whole number"),
        (BARE.replace("12", "#DIV/0!"), ":2: '#DIV/0!' is not a plain whole number"),
        (BARE.replace("12", "1e99"), ":2: '1e99' is too large"),
        (PAIRS.replace("12 1", "12 2"), ":3: expected machine 1 and its time, but found machine 2"),
        (PAIRS.replace("0 12 1", "1 12 0"), ":3: .* job shop"),
        ("0 2\n", ":1: 0 jobs"),
        ("1000000000 1000000000\n1 2\n", ":1: .* 1 to 10,000 jobs"),
    ],
)
def test_a_bad_flow_shop_is_refused_with_its_line(saved, text, message):
    with pytest.raises(InputError, match=rf"in\.txt{message}"):
        read_times(saved(text))


@pytest.mark.parametrize("text", [QAP.replace("3", "3 214", 1), " ".join(QAP.split()), QAP.replace(" 0", "\n0")])
def test_qap_with_its_optimum_or_other_line_breaks(saved, text):
    assert np.array_equal(read_matrices(saved(text)), [FLOW, DISTANCE])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QAP[:-7], ":1: .* 18 numbers, not 15: the file is cut off"),
        (QAP.replace("3", "3 214", 1)[:-3], ":9: a row needs 3 numbers, but this has 2"),
        (QAP.replace("1\n4", "1 4\n"), ":3: a row needs 3 numbers, but this has 4"),
        (QAP + "1 2 3\n", ":1: .* nothing may follow"),
        (QAP[2:], ":2: the file must start with its size"),
        ("1000000\n1 2\n", ":1: .* from 1 to 1,000"),
    ],
)
def test_a_bad_qap_is_refused_with_its_line(saved, text, message):
    with pytest.raises(InputError, match=rf"in\.txt{message}"):
        read_matrices(saved(text))


@pytest.mark.parametrize("read", [read_times, read_matrices])
def test_files_that_cannot_be_read(read, tmp_path, saved, monkeypatch):
    monkeypatch.setattr(number_rows, "MOST_CHARACTERS", 10)
    (wide := tmp_path / "wide").write_text(BARE, "utf-16")
    for path, cause in {tmp_path / "none": "cannot read", wide: "not UTF-8", saved(BARE): "too long"}.items():
        with pytest.raises(InputError, match=cause):
            read(path)


def test_generated_instances_have_the_published_values():
    assert read_times("ta001")[0].tolist() == [54, 79, 16, 66, 58]
    assert read_times("TA1")[:5, 0].tolist() == [54, 83, 15, 71, 77]
    # In single precision, the generator gets one time of ta120 wrong.
    published = {
        "ta30": (20, 20, 19338),
        "Ta070": (100, 5, 25583),
        "ta100": (200, 10, 100258),
        "ta120": (500, 20, 499516),
    }
    for name, expected in published.items():
        times = read_times(name)
        assert (*times.shape, times.sum()) == expected
    for name in ("ta000", "ta121"):
        with pytest.raises(InputError, match="ta001 to ta120"):
            read_times(name)


def test_a_file_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ta001").write_text(BARE)
    assert read_times("ta001").tolist() == TIMES


@needs_data
def test_published_files():
    with (DATA / "optima.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    taillard = [row for row in rows if "taillard" in row["file"]]
    assert len(taillard) == 60
    for row in taillard:
        assert np.array_equal(read_times(DATA / row["file"], int(row["position"])), read_times(row["instance"]))
    for path in [*DATA.glob("flowshop/vrf/*"), *DATA.glob("flowshop/orlib/[cr]*")]:
        assert np.array_equal(read_times(path), np.loadtxt(path, skiprows=1)[:, 1::2])
    orlib = DATA / "flowshop/orlib"
    assert np.array_equal(read_times(orlib / "flowshop1_excerpt.txt", 3), read_times(orlib / "car6.txt"))
    for path in DATA.glob("qap/*"):
        assert np.ravel(read_matrices(path)).tolist() == list(map(int, path.read_text().split()[1:]))


def test_the_chart_has_each_operation_at_its_earliest():
    (axes,) = gantt.chart(TIMES, [2, 0, 1]).axes
    boxes = [path.get_extents() for path in axes.collections[0].get_paths()]
    bars = [(round(box.intervaly.mean()), box.x0, box.x1) for box in boxes]
    assert sorted(bars) == [(0, 0, 7), (0, 7, 12), (0, 12, 24), (1, 7, 37), (1, 37, 38), (1, 38, 38)]
    assert {text.get_position(): text.get_text() for text in axes.texts}[22, 1] == "2"
    assert "Makespan 38" in axes.get_title()


def test_the_chart_appears_whole_or_not_at_all(tmp_path, monkeypatch):
    path = tmp_path / "new" / "chart.PNG"
    gantt.draw(TIMES, [2, 0, 1], path)
    picture = path.read_bytes()
    assert picture.startswith(b"\x89PNG")

    def fill_the_disk(_, target):
        target.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill_the_disk)
    for order, target, cause in [([0, 1, 2], path, "disk full"), ([0, 0, 1], path, "once"), ([0], "a.txt", "end in")]:
        with pytest.raises(Error, match=cause):
            gantt.draw(TIMES, order, target)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [picture]
