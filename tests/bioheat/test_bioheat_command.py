"""`hotloop bioheat` from files to files."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from bioheat_cases import CENTRE, CENTRE_VOXEL, SPACING, TABLE, TISSUES, mixed_block
from numpy.testing import assert_allclose

from hotloop.bioheat import Schedule, output, simulate
from hotloop.cli import main

# NIfTI is Fortran ordered, so the transposed block reuses the kernels that the other tests compiled.
LABELS, SIZES, POINT = mixed_block().T, SPACING[::-1], CENTRE[::-1]
POINT_TEXT = ",".join(map(str, POINT))
RUN = ["bioheat", "labels.nii.gz", "--tissues", "tissues.csv", "-o", "out"]
FILES = {"temperature.nii.gz", "peak.nii.gz", "cem43.nii.gz", "slices.png", "summary.json"}


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def save_in_metres(name, data):
    image = nibabel.Nifti1Image(data, np.diag([*np.divide(SIZES, 1000), 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(name)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_in_metres("labels.nii.gz", LABELS)
    save_in_metres("power.nii.gz", np.where(LABELS == 0, np.nan, 3e5).astype(np.float32))
    save_in_metres("small.nii.gz", LABELS[1:])
    Path("tissues.csv").write_text(TABLE)
    Path("schedule.csv").write_text("time_s,scale\n0,1\n20,0.25\n")


def test_the_command_writes_what_simulate_returns(capsys):
    name = r"[bold]$\nonsense{$ :fire:"
    Path("tissues.csv").write_text(TABLE.replace("brain", name))
    options = ["--power", "power.nii.gz", "--schedule", "schedule.csv", "--probe", POINT_TEXT, "--h", 30]
    assert exit_code(*RUN, "--duration", 30, *options) == 0
    printed = capsys.readouterr()
    assert name in printed.out
    assert printed.err == ""
    assert set(os.listdir("out")) == FILES | {"probes.csv"}

    schedule = Schedule([0, 20], [1, 0.25])
    expected = simulate(LABELS, TISSUES, duration=30, spacing=SIZES, power=3e5, schedule=schedule, h=30)
    for field in ("temperature", "peak", "cem43"):
        image = nibabel.load(f"out/{field}.nii.gz")
        assert_allclose(image.get_fdata(), getattr(expected, field), rtol=1e-4)
        assert_allclose(image.affine, nibabel.load("labels.nii.gz").affine)
        assert image.header.get_xyzt_units()[0] == "meter"
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["tissues"][name]["peak_c"] == pytest.approx(expected.peak[LABELS == 4].max())
    last = np.loadtxt("out/probes.csv", delimiter=",", skiprows=1)[-1]
    assert last == pytest.approx([30, expected.temperature[CENTRE_VOXEL[::-1]]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--power", "small.nii.gz"], "small.nii.gz is not on the grid of labels.nii.gz"),
        (["--sar", "missing.nii"], "cannot read missing.nii"),
        (["--tissues", "missing.csv"], "cannot read missing.csv"),
        (["--tissues", "labels.nii.gz"], "not UTF-8 text"),
        (["--outside", "6"], "no tissue for label 0 "),
        (["--focus", "1,2,3"], "--focus, --width and --peak go together"),
        (["--probe", "1,2"], "--probe takes X,Y,Z"),
        (["--initial", "hot"], "'steady' or a temperature"),
        (["--threads", "0"], "threads"),
        (["--target", "abacus"], "abacus"),
        (["-o", "tissues.csv/out"], "is not a folder"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(capsys, options, message):
    assert exit_code(*RUN, "--duration", 1, *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_a_failed_write_exits_1_and_leaves_earlier_results(capsys, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    Path("out").mkdir()
    Path("out/summary.json").write_text("earlier")
    monkeypatch.setattr(output, "write_volume", fill_the_disk)
    assert exit_code(*RUN, "--duration", 0) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert os.listdir("out") == ["summary.json"]
    assert Path("out/summary.json").read_text() == "earlier"


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "hotloop", *RUN, "--duration", "3e7"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        try:
            shown = b""
            while b"Heating" not in shown:
                assert select.select([screen], [], [], 60)[0], shown
                shown += os.read(screen, 65536)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    assert not Path("out").exists()


def test_version(capsys):
    assert exit_code("--version") == 0
    assert capsys.readouterr().out.startswith("hotloop 0.")


DATA = Path(os.environ.get("HOTLOOP_DATA", "missing")).resolve() / "bioheat"


@pytest.mark.skipif(not (DATA / "head.nii.gz").exists(), reason="HOTLOOP_DATA does not name a folder with the head")
def test_focused_heating_in_a_real_head():
    source = ["--focus", "120,110,125", "--width", 15, "--peak", 400]
    assert (
        exit_code(
            "bioheat", DATA / "head.nii.gz", "--tissues", DATA / "tissues.csv", *source, "--duration", 600, "-o", "out"
        )
        == 0
    )
    assert set(os.listdir("out")) == FILES
    summary = json.loads(Path("out/summary.json").read_text())
    assert list(summary["tissues"]) == ["scalp", "skull", "csf", "grey_matter", "white_matter"]
    assert summary["tissues"]["white_matter"]["volume_ml"] == pytest.approx(660.55)
    assert np.linalg.norm(np.subtract(summary["peak_voxel"], [120, 110, 125])) < 3
    # From a float64 sparse matrix in SciPy: conjugate gradients, then a Chebyshev series for its exponential.
    assert summary["peak_c"] == pytest.approx(46.6938, abs=0.003)
    assert summary["tissues"]["scalp"]["t90_c"] == pytest.approx(34.2889, abs=0.003)
