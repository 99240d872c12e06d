"""The solver against analytic solutions, an independent oracle and the conservation of energy."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from bioheat_cases import (
    BLOCK,
    BLOOD,
    BRAIN,
    CENTRE,
    CENTRE_VOXEL,
    FLUID,
    ROD,
    SKIN,
    SPACING,
    TISSUES,
    Oracle,
    dose_of,
    mixed_block,
    rod,
    rod_in_air,
)  # fmt: skip
from devices import on
from numpy.testing import assert_allclose, assert_array_equal

from hotloop import InputError
from hotloop.bioheat import Focus, Schedule, Tissue, simulate

WATER = replace(FLUID, labels=[1])
WATER_CAPACITY = WATER.density * WATER.heat_capacity
DEPTH = (np.arange(ROD[0]) + 0.5)[:, None, None] / ROD[0]


@pytest.mark.parametrize("spacing", [1.0, 50.0])
@pytest.mark.parametrize("duration", [3.0, 60.0, 2000.0])
def test_perfusion_relaxes_exponentially_however_coarse_the_voxels(spacing, duration):
    brain = replace(BRAIN, labels=[1])
    result = simulate(rod(), [brain], duration=duration, spacing=spacing, power=4e5, initial=30)
    sink = BLOOD * brain.perfusion
    final = 37 + (4e5 + brain.metabolic) / sink
    expected = final + (30 - final) * np.exp(-duration * sink / (brain.density * brain.heat_capacity))
    assert_allclose(result.temperature, expected, rtol=0, atol=1e-3)


def test_a_cosine_decays_at_the_rate_of_diffusion():
    wave = np.cos(np.pi * DEPTH)
    result = simulate(rod(), [WATER], duration=500, spacing=0.5, initial=37 + wave)
    rate = WATER.conductivity / WATER_CAPACITY * (np.pi / 0.03) ** 2
    assert_allclose(result.temperature, 37 + wave * np.exp(-rate * 500), rtol=0, atol=2e-4)
    assert_allclose(result.peak[0], 37 + wave[0], rtol=0, atol=1e-5)


def test_perfused_slab_under_convective_skin():
    result = simulate(rod_in_air(), [SKIN], duration=0, spacing=0.25, h=25, ambient=15)
    sink, length = BLOOD * SKIN.perfusion, 0.015
    m, core = np.sqrt(sink / SKIN.conductivity), 37 + SKIN.metabolic / sink
    amplitude = 25 * (15 - core) / (SKIN.conductivity * m * np.sinh(m * length) + 25 * np.cosh(m * length))
    assert_allclose(result.temperature[:-1], core + amplitude * np.cosh(m * DEPTH * length), rtol=0, atol=3e-3)


def test_layers_conduct_in_series():
    labels = rod_in_air()
    labels[:1], labels[30:60] = 3, 2
    heater = Tissue("heater", [3], 1000, 4000, 0.5, metabolic=1e5)
    layers = [heater, Tissue("good", [1], 1000, 4000, 0.5), Tissue("poor", [2], 1000, 4000, 0.05)]
    result = simulate(labels, layers, duration=0, h=20)
    flux = 1e5 * 1e-3
    assert result.temperature[59, 0, 0] == pytest.approx(22 + flux * (1 / 20 + 0.0005 / 0.05), abs=1e-3)
    assert result.temperature[10, 0, 0] == pytest.approx(22 + flux * (1 / 20 + 0.03 / 0.05 + 0.0195 / 0.5), abs=1e-3)


@pytest.mark.parametrize(("h", "perfusion"), [(10, 1), (0, 1), (1e7, 1), (10, 0), (0.01, 0), (0, 1e-3)])
def test_resting_state_is_within_a_millikelvin(h, perfusion):
    weakened = min(1, perfusion + h / 10)  # Keeps the answer near body temperature.
    tissues = [replace(t, perfusion=t.perfusion * perfusion, metabolic=t.metabolic * weakened) for t in TISSUES[:-1]]
    oracle = Oracle(mixed_block(), tissues, SPACING, h=h, ambient=18, arterial=36.5)
    result = simulate(
        mixed_block(), [*tissues, TISSUES[-1]], duration=0, spacing=SPACING, h=h, ambient=18, arterial=36.5
    )
    assert_allclose(result.temperature[oracle.mask], oracle.steady(), rtol=0, atol=1e-3)


def test_an_island_with_no_sink_rests_at_arterial_temperature():
    labels = rod_in_air()
    labels[:10], labels[10] = 3, 6
    result = simulate(labels, TISSUES, duration=10)
    assert_array_equal(result.temperature[:10], 37)
    assert result.temperature[59] < 36


def test_heat_that_cannot_escape_has_no_resting_state():
    with pytest.raises(InputError, match=r"no resting state: 'skin' at voxel \(0, 0, 0\)"):
        simulate(rod_in_air(), [replace(SKIN, perfusion=0)], duration=1, h=0)


@pytest.fixture(scope="module")
def case():
    """Heating that stops at an awkward time, with the oracle's view of it."""
    labels = mixed_block()
    power = np.random.default_rng(2).uniform(0, 4e5, labels.shape)
    power[CENTRE_VOXEL] = 8e6
    options = {"spacing": SPACING, "power": power, "schedule": Schedule([0, 77.7], [1.5, 0]), "probes": [CENTRE]}
    oracle = Oracle(labels, TISSUES, SPACING)
    warming = oracle.history(oracle.steady(), 1.5 * power[oracle.mask], 77.7, 1500)
    cooling = oracle.history(warming[-1], 0.0, 120 - 77.7, 1500)
    times = np.concatenate([np.linspace(0, 77.7, 1500), np.linspace(77.7, 120, 1500)])
    run = partial(simulate, labels, TISSUES, duration=120, **options)
    return run, oracle.mask, times, np.concatenate([warming, cooling])


@pytest.fixture(scope="module")
def heating(case):
    run, *expected = case
    return run(), *expected


@on("opencl", "cuda")
def test_a_gpu_matches_the_oracle_too(case, gpu):
    run, *expected = case
    heating = run(target=gpu.target), *expected
    test_temperature_peak_and_dose_match_the_oracle(heating)
    test_a_probe_follows_the_oracle_and_steps_land_on_breakpoints(heating)


def test_temperature_peak_and_dose_match_the_oracle(heating):
    result, mask, times, exact = heating
    assert exact.min() < 43 < exact.max()
    assert_allclose(result.temperature[mask], exact[-1], rtol=0, atol=2e-3)
    assert_allclose(result.peak[mask], exact.max(axis=0), rtol=0, atol=2e-3)
    assert_allclose(result.cem43[mask], dose_of(exact, times), rtol=4e-3)
    assert_array_equal(result.temperature[~mask], 22)
    assert_array_equal(result.cem43[~mask], 0)


def test_a_probe_follows_the_oracle_and_steps_land_on_breakpoints(heating):
    result, mask, times, exact = heating
    column = np.argwhere(mask).tolist().index(list(CENTRE_VOXEL))
    assert {0, 77.7, 120} <= set(result.times)
    assert result.probes[0].voxel == CENTRE_VOXEL
    assert_allclose(result.probes[0].temperature, np.interp(result.times, times, exact[:, column]), rtol=0, atol=5e-3)


def test_summary_by_tissue(heating):
    result, *_ = heating
    summary, brain = result.summary(), mixed_block() == 4
    assert list(summary["tissues"]) == ["skin", "bone", "fluid", "brain"]
    assert (summary["peak_voxel"], summary["peak_tissue"]) == (list(CENTRE_VOXEL), "brain")
    figures = summary["tissues"]["brain"]
    assert figures["volume_ml"] == pytest.approx(brain.sum() * np.prod(SPACING) / 1000)
    assert figures["peak_c"] == result.peak[brain].max()
    assert figures["cem43_max_min"] == result.cem43[brain].max()
    assert (result.temperature[brain] > figures["t90_c"]).mean() == pytest.approx(0.9, abs=0.01)


def test_an_insulated_body_keeps_every_joule_of_a_pulsed_source():
    labels = mixed_block()
    tissues = [replace(tissue, perfusion=0) for tissue in TISSUES[:-1]]
    pulses = Schedule(0.3 + 0.7 * np.arange(40), [2, 0] * 20)
    sar = np.random.default_rng(3).uniform(0, 500, labels.shape)
    result = simulate(
        labels, [*tissues, TISSUES[-1]], duration=100, spacing=SPACING, sar=sar, schedule=pulses, h=0, initial=37
    )
    stored = supplied = 0.0
    for tissue in tissues:
        voxels = labels == tissue.labels[0]
        stored += tissue.density * tissue.heat_capacity * (result.temperature[voxels] - 37).sum()
        supplied += (tissue.density * sar[voxels] * 2 * 0.7 * 20 + tissue.metabolic * 100).sum()
    assert stored == pytest.approx(supplied, rel=1e-6)


def test_increments_far_below_float32_resolution_add_up():
    result = simulate(rod(), [WATER], duration=20_000, power=0.1, initial=60)
    assert 0.1 / WATER_CAPACITY * np.diff(result.times).max() < np.spacing(np.float32(60)) / 10
    assert_allclose(result.temperature - 60, 0.1 / WATER_CAPACITY * 20_000, rtol=1e-5)


@pytest.mark.parametrize(("celsius", "minutes"), [(43, 10), (45, 40), (41, 10 / 16), (37, 10 / 4096)])
def test_dose_at_a_constant_temperature(celsius, minutes):
    assert_allclose(simulate(rod(), [WATER], duration=600, initial=celsius).cem43, minutes, rtol=1e-5)


def test_dose_on_a_fast_ramp_in_tissue_that_conducts_nothing():
    result = simulate(rod(), [replace(WATER, conductivity=0)], duration=5, power=4 * WATER_CAPACITY, initial=37)
    times = np.linspace(0, 5, 100_000)
    assert_allclose(result.peak, 57, rtol=1e-6)
    assert_allclose(result.cem43, dose_of(37 + 4 * times, times), rtol=1e-3)


def test_boiling_gives_a_warning_and_finite_results():
    with pytest.warns(UserWarning, match="boiling"):
        result = simulate(rod(), [WATER], duration=10, power=100 * WATER_CAPACITY, initial=37)
    assert_allclose(result.temperature, 1037, rtol=1e-6)
    assert np.isfinite(result.cem43.astype(np.float32)).all()


def test_a_focus_falls_to_half_at_half_its_width_in_world_coordinates():
    affine = np.array([[0, -1.5, 0, 40], [1, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    still = replace(WATER, conductivity=0)
    focus = Focus((affine @ [6, 5, 4, 1])[:3], width=6, peak=still.heat_capacity)
    rise = simulate(np.ones(BLOCK), [still], duration=1, affine=affine, focus=focus, initial=37).temperature - 37
    assert_allclose([rise[6, 5, 4], rise[9, 5, 4], rise[6, 3, 4], rise[6, 5, 5]], [1, 0.5, 0.5, 0.5], rtol=1e-5)


def test_memory_order_and_threads_do_not_change_the_answer():
    labels = mixed_block()
    focus = Focus(CENTRE, width=5, peak=500)
    plain = simulate(labels, TISSUES, duration=20, spacing=SPACING, focus=focus)
    turned = simulate(
        labels.T, TISSUES, duration=20, spacing=SPACING[::-1], focus=replace(focus, centre=CENTRE[::-1]), threads=1
    )
    assert_allclose(turned.temperature.T, plain.temperature, rtol=0, atol=1e-5)
    assert turned.summary()["peak_voxel"][::-1] == plain.summary()["peak_voxel"]


def test_each_of_many_probes_follows_its_own_voxel():
    labels = mixed_block()
    voxels = np.argwhere(np.isin(labels, [1, 2]))[::2][:250]
    result = simulate(labels, TISSUES, duration=5, spacing=SPACING, power=1e6, probes=voxels * SPACING)
    histories = np.array([probe.temperature for probe in result.probes])
    assert len(histories) == 250
    assert_allclose(histories[:, -1], result.temperature[tuple(voxels.T)], atol=1e-5, rtol=0)
    assert_allclose(histories.max(axis=1), result.peak[tuple(voxels.T)], atol=1e-4, rtol=0)
    assert (np.diff(histories) > 0).all()
