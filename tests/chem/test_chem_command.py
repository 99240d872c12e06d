import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from chem_command import A0, AIR, EXAMPLES, TIGHT, chem, columns_of, enter, written
from matplotlib.image import imread
from scipy.integrate import solve_ivp

from hotloop.chem import load
from hotloop.chem.runs.entries import Names
from hotloop.chem.runs.forcing import read_forcing
from hotloop.chem.units import Kind, quantity

PLACE = ["--lat", "45", "--lon", "90", "--date", "2024-06-21"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def box(*options, file="decay.def"):
    assert chem("run", file, *TIGHT, *options, "-o", "out.csv") == 0
    return columns_of("out.csv")


def data(name):
    if "HOTLOOP_DATA" not in os.environ:
        pytest.skip("HOTLOOP_DATA is not set")
    return Path(os.environ["HOTLOOP_DATA"], "kpp", name)


def test_times_and_temperature_come_from_the_file():
    out = box()
    assert list(out) == ["time_s", "A", "B", "C", "X", "H2O"]
    assert out["time_s"].tolist() == [0, 1000, 2000, 3000, 3600]
    np.testing.assert_allclose(out["A"], A0 * np.exp(-3e-4 * out["time_s"]), rtol=1e-7)


def test_set_is_for_variables_and_init_for_species():
    out = box("--set", "temp=27C", "--set", "H2O=2", "--init", "h2o=1%", "--init", "A=30ppb", "--every", "0.5h")
    assert out["time_s"].tolist() == [0, 1800, 3600]
    np.testing.assert_allclose(out["A"], 30e-9 * AIR * np.exp(-300.15e-6 * out["time_s"]), rtol=1e-7)
    np.testing.assert_allclose(out["X"], 2e-10 * 0.01 * AIR * out["time_s"], rtol=1e-7)


def test_box_terms_match_the_analytic_solution():
    terms = ["--emissions", "A=2ppb/h", "--deposition", "A=1e-4", "--dilution", "0.72/h", "--background", "A=5ppb"]
    out = box(*terms, "--constrain", "B=3ppt", "--set", "M=2e19")
    loss = 3e-4 + 1e-4 + 2e-4
    steady = (2 / 3600 + 2e-4 * 5) * 2e10 / loss
    np.testing.assert_allclose(out["A"], steady + (A0 - steady) * np.exp(-loss * out["time_s"]), rtol=1e-7)
    np.testing.assert_allclose(out["B"], 6e7)


def test_forcing_matches_scipy():
    Path("in.csv").write_text("Time (h),TEMP (C),emissions:A [ppb/h],B_ppb,M\n0,7,0,1,2e19\n0.4,,3,2,\n1,37,1,4,2e19\n")
    out = box("--forcing", "in.csv")
    hours = [0, 1440, 3600]

    def slope(t, a):
        return np.interp(t, hours, [0, 3, 1]) * 2e10 / 3600 - 1e-6 * (280.15 + t / 120) * a

    expected = solve_ivp(slope, (0, 3600), [A0], t_eval=out["time_s"], rtol=1e-11, max_step=20).y[0]
    np.testing.assert_allclose(out["A"], expected, rtol=1e-7)
    np.testing.assert_allclose(out["B"], np.interp(out["time_s"], hours, [1, 2, 4]) * 2e10)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,TEMP\n0,280.5\n60,290\n",
        "time_s,TEMP,Remarks\n0,280.5,\n60,290,cloudy\n",
        "\ufeffField campaign\r\n\r\ntemp ; Time [min]\r\n280,5;0\r\n290;1\r\n;\r\n",
        "time\tTEMP_K\t\n0\t280.5\t\n30\tNaN\n60\t2.9E+02\t\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*Remarks")
def test_forcing_as_people_save_it(text):
    Path("in.csv").write_text(text, "utf-8")
    (entry,) = read_forcing(Path("in.csv"), Names(load("decay.def")))
    assert (entry.value.times.tolist(), entry.value.values.tolist()) == ([0, 60], [280.5, 290])


@pytest.mark.parametrize(
    ("text", "kind", "value", "is_mixing_ratio"),
    [
        ("2.5d13", Kind.AMOUNT, 2.5e13, False),
        ("3 nmol mol-1", Kind.AMOUNT, 3e-9, True),
        ("3 \N{MICRO SIGN}mol/mol", Kind.AMOUNT, 3e-6, True),
        ("4 molecules cm⁻³ s⁻¹", Kind.FLUX, 4, False),
        ("36 ppbv/h", Kind.FLUX, 1e-11, True),
        ("36 mol mol-1 h-1", Kind.FLUX, 0.01, True),
        ("6 1/min", Kind.FREQUENCY, 0.1, False),
        ("2d", Kind.TIME, 172800, False),
        ("90 deg", Kind.ANGLE, np.pi / 2, False),
    ],
)
def test_units(text, kind, value, is_mixing_ratio):
    number, unit = quantity(text, kind)
    assert (number * unit.factor, unit.is_mixing_ratio) == (pytest.approx(value, rel=1e-12, abs=0), is_mixing_ratio)


def test_the_place_moves_the_day_of_a_mechanism_with_sun():
    out = box(*PLACE, "--end", "1d", "--every", "1h", "--plot", "pictures/day.png")
    made = np.diff(out["C"])
    # At 90 degrees east, noon is at 06:00 UTC. A day's light is the integral of the sun's height.
    assert made.argmax() == 6 and not made[14:22].any()
    lat, tilt = np.radians([45, 23.44])
    sunset = np.arccos(-np.tan(lat) * np.tan(tilt))
    light = 86400 / np.pi * (sunset * np.sin(lat) * np.sin(tilt) + np.cos(lat) * np.cos(tilt) * np.sin(sunset))
    assert out["C"][-1] == pytest.approx(1e3 * light, rel=1e-3)
    assert imread("pictures/day.png").std() > 0


def test_photolysis_in_the_manner_of_the_mcm_stops_at_night():
    Path("export.eqn").write_text(
        "#INLINE F90_RCONST\nCALL define_constants_mcm\n#ENDINLINE\n#EQUATIONS\nNO2 = NO : J(4);\n"
    )
    Path("constants.f90").write_text(
        "MODULE constants\nREAL :: J(4), zenith\nCONTAINS\nSUBROUTINE define_constants_mcm()\n"
        "J(4) = 1.0E-05*(cos(zenith)**0.244)*exp(-0.267*(1./cos(zenith)))\nEND SUBROUTINE\nEND MODULE\n"
    )
    options = ["--source", "constants.f90", "--init", "NO2=1e10", "--end", "24h", "--every", "1h"]
    lost = -np.diff(box(*options, *PLACE, file="export.eqn")["NO2"])
    assert (lost[:13] > 0).all() and not lost[14:22].any()


def test_a_box_as_netcdf():
    assert chem("run", "decay.def", *TIGHT, "-o", "out.nc") == 0
    out = xr.load_dataset("out.nc")
    np.testing.assert_allclose(out.A, A0 * np.exp(-3e-4 * out.time), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "forcing", "message"),
    [
        ("--set TEMPP=3", "", "Did you mean TEMP"),
        ("--set A=3", "", "use --init"),
        ("--set DT=3", "", "do not use DT"),
        ("--set TEMP", "", "NAME=VALUE"),
        ("--set TEMP=nan", "", "not a finite number"),
        ("--set TEMP=-5", "", "over 0 K"),
        ("--set TEMP=1 --set temp=2", "", "given twice"),
        ("--init TEMP=3", "", "use --set"),
        ("--init A=3ug/m3", "", "unit 'ug/m3'"),
        ("--init A=-1", "", "negative"),
        ("--emissions A=1ppb", "", "ppb/h"),
        ("--emissions H2O=1", "", "fixed species"),
        ("--background A=1", "", "dilution"),
        ("--start 2h", "", "before the start"),
        ("--every 0", "", "over 0"),
        ("--every 1e-9", "", "rows"),
        ("--method euler", "", "rodas3"),
        ("--threads 0", "", "threads"),
        ("--lat 45", "", "go together"),
        ("--lat 95 --lon 0 --date 2024-06-21", "", "lat must be"),
        ("--lat 45 --lon 0 --date 06/07/2024", "", "2024-06-21"),
        ("--lat 45 --lon 0 --date 2024-06-21 --set SUN=1", "", "given twice"),
        ("--plot out.bmp", "", ".png"),
        ("--plot decay.def/out.png", "", "not a folder"),
        ("--plot out.png --show Q", "", "no species Q"),
        ("--forcing absent.csv", "", "cannot read"),
        ("", "t,TEMP\n0,300\n", "lacks these columns: time_s$"),
        ("", "time_s,TEMP\n0,300\n1800,300\n", "cover 0 to 1800 s"),
        ("", "time_s,TEMP\n0,300\n0,300\n", "in.csv:3: the times must rise"),
        ("", "time_s,TEMP\n0,300\n3600,hot\n", "in.csv:3: TEMP is 'hot'"),
        ("", "time_s,A\n0,1\n3600,-999\n", "in.csv:3: A is -999"),
        ("", "time_s,TMP\n0,300\n", "Did you mean TEMP"),
        ("", "time_s,A (kg)\n0,300\n", "unit 'kg'"),
        ("", "time_s,TEMP,\n0,300,4\n", "without a title"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(options, forcing, message, capsys):
    Path("in.csv").write_text(forcing)
    assert (
        chem("run", "decay.def", *options.split(), *["--forcing", "in.csv"] * bool(forcing), "-o", "new/out.csv") == 2
    )
    assert re.search(message, capsys.readouterr().err, re.M)
    assert written() == []


@pytest.mark.parametrize(
    ("rate", "options", "message"),
    [
        ("K1 * TEMP", "--end 1", "need these inputs: K1, TEMP. Give them with --set"),
        ("1", "", "give --end"),
        ("1", "--end 1 --init A=1ppb", "--set M="),
        ("1", "--end 1 --lat 0 --lon 0 --date 2024-01-01", "neither ZENITH nor SUN"),
    ],
)
def test_what_a_bare_mechanism_lacks_is_named(rate, options, message, capsys):
    Path("decay.def").write_text(f"#EQUATIONS\nA = B : {rate};\n")
    assert chem("run", "decay.def", *options.split(), "-o", "out.csv") == 2
    assert message in capsys.readouterr().err


def test_a_failure_exits_1_and_writes_nothing(capsys):
    Path("decay.def").write_text("#EQUATIONS\nA = 2 A : 1000;\n")
    assert chem("run", "decay.def", "--init", "A=1", "--end", "2", "--set", "TEMP=1", "-o", "out.csv") == 1
    assert "failed" in capsys.readouterr().err and written() == []


def test_ctrl_c_leaves_nothing_and_nothing_heavy_is_imported():
    script = """
import atexit, sys
import hotloop.chem
from hotloop.cli import main
integrate = hotloop.chem.Solver.integrate
def announced(*arguments, **keywords):
    result = integrate(*arguments, **keywords)
    hotloop.chem.Solver.integrate = integrate
    print(flush=True)
    return result
hotloop.chem.Solver.integrate = announced
atexit.register(lambda: print(sorted({"mpi4py", "xarray", "pandas", "matplotlib"} & set(sys.modules))))
main("chem run decay.def --end 9e5 --every 1 -o out.csv".split())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].strip() == "[]"
    assert process.returncode == 130 and written() == []


def test_info(capsys):
    Path("ring.eqn").write_text("#EQUATIONS\nA = B : K1;\nB = C : LAW(TEMP, 2.5);\nC = A : 1;\n")
    assert chem("info", "ring.eqn") == 0
    text = " ".join(capsys.readouterr().out.split())
    # Eliminating any species of a ring of three joins the other two.
    for part in ("species 3 ", "reactions 3", "6 in the Jacobian, 7 in", "inputs K1", "missing laws LAW", "A, B, C"):
        assert part in text


def test_info_shows_what_the_reader_passed_over(capsys):
    Path("reads.eqn").write_text("#EQUATIONS\nA = B : 1;\n#INLINE F90_INIT\nREAD(1, *) X\n#ENDINLINE\n")
    assert chem("info", "reads.eqn") == 0
    note = capsys.readouterr().out.partition("note")[2]
    assert "reads.eqn" in note
    assert "READ" in note


def test_export_prints_what_it_wrote(capsys):
    assert chem("export", "decay.def", "-o", "solver") == 0
    assert set(map(Path, capsys.readouterr().out.split())) == set(Path("solver").iterdir())


def test_small_strato_matches_its_reference():
    out = box("--every", "10800", file=data("small_strato/small_strato.def"))
    for name, expected in columns_of(data("small_strato/reference.csv")).items():
        np.testing.assert_allclose(out[name], expected, rtol=1e-5, atol=1e-2)


def test_the_smog_mechanism_conserves_nitrogen():
    assert chem("run", EXAMPLES / "smog.def", "-o", "out.csv") == 0
    out = columns_of("out.csv")
    np.testing.assert_allclose(out["NO"] + out["NO2"] + out["NO3"] + 2 * out["N2O5"] + out["HNO3"], 5e10, rtol=1e-9)
    assert 1e6 < out["OH"].max() < 3e7


def test_the_plume_example_makes_ozone():
    command = [sys.executable, EXAMPLES / "plume.py", "--columns", "24"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    least, most = map(float, re.findall(r"\d+\.\d", text))
    assert 30 < least < most - 5 and imread("plume.png").std() > 0
