import datetime

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import quad

import hotloop
from hotloop.chem import Solver, Sun, load


def test_the_worked_example_of_the_nrel_algorithm():
    """Reda and Andreas: Golden, 12:30:30 at UTC-7. Their 50.11162 degrees include 0.01633 of refraction."""
    zenith = Sun(39.742476, -105.1786, "2003-10-17")(19.5 * 3600 + 30)
    assert np.degrees(zenith) == pytest.approx(50.11162 + 0.01633, abs=0.015)


@pytest.mark.parametrize(
    ("date", "hours", "declination"),
    [("2024-03-20", 3.1, 0), ("2024-06-20", 20.85, 23.44), ("2024-09-22", 12.73, 0), ("2024-12-21", 9.35, -23.44)],
)
def test_equinoxes_and_solstices_at_the_pole(date, hours, declination):
    assert 90 - np.degrees(Sun(90, 0, date)(hours * 3600)) == pytest.approx(declination, abs=0.015)


@pytest.mark.parametrize(("date", "minutes_early"), [("2024-02-11", -14.2), ("2024-11-03", 16.45)])
def test_the_extremes_of_the_equation_of_time(date, minutes_early):
    times = np.arange(86400)
    assert Sun(51.5, 15, date)(times).argmin() / 60 == pytest.approx(11 * 60 - minutes_early, abs=0.4)


def test_the_kernel_follows_the_sun_of_each_cell(tmp_path):
    (tmp_path / "light.eqn").write_text("#EQUATIONS\nhv = A : COS(ZENITH)**1.5;\n")
    cells = xr.Dataset({"A": (("lat", "lon"), np.zeros((2, 2)))}, {"lat": [-30, 50], "lon": [0, 120]})
    solver = Solver(load(tmp_path / "light.eqn"), rtol=1e-8, atol=1e-6)
    made = solver.integrate(cells, 0, 43200, {"ZENITH": Sun(cells.lat, cells.lon, "2024-05-01")}).conc.A
    for lat, lon in ((-30, 120), (50, 0)):
        sun = Sun(lat, lon, "2024-05-01")
        expected = quad(lambda t, sun=sun: max(np.cos(sun(t)), 0) ** 1.5, 0, 43200, limit=200)[0]
        assert made.sel(lat=lat, lon=lon) == pytest.approx(expected, rel=1e-6)


def test_dates():
    day = datetime.date(2024, 6, 21)
    assert {Sun(0, 0, date).date for date in (day, "2024-06-21", np.datetime64("2024-06-21", "ns"))} == {day}
    for date in ("21/06/2024", "2024-06-21T12:00", "2024-06-21T00:00+02:00", 173):
        with pytest.raises(hotloop.InputError, match="date"):
            Sun(0, 0, date)
