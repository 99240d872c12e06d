"""Exports, called from Fortran and C. The Python solver gives the bits to expect, and SciPy the truth."""

import platform
import re
import shutil
from dataclasses import replace
from functools import cache

import cuda_on_cpu
import numpy as np
import pytest
from devices import require
from export_hosts import HERE, Host, run
from scipy.integrate import solve_ivp

import hotloop
from hotloop.chem import Solver, export, load
from hotloop.chem.export import for_cpu
from hotloop.chem.mechanism import host_input, missing_law
from hotloop.targets.cpu.machine import this_machine

SMOG = load(HERE / "smog.def")
START, END, CELLS = 20_000.0, 27_200.0, 150
CONC = SMOG.initial * np.random.default_rng(0).uniform(0.5, 2, (CELLS, len(SMOG.species)))
INPUTS = np.random.default_rng(1).uniform([4e-3, 1e-4, 250], [9e-3, 5e-4, 310], (CELLS, 3))
NAMED = dict(zip(("J(2)", "J(10)", "TEMP"), INPUTS.T, strict=True))
NATIVE = ["-march=native"] * (platform.machine() == "x86_64")
CARELESS = ["-ffp-contract=fast", "-funsafe-math-optimizations"]  # which the file's pragmas must undo
FORTRAN = ["gfortran", "-std=f2018", "-Wall", "-Werror", "-fopenmp", "-fcheck=bounds"]
UNSUPPORTED, BAD_ARGUMENTS, NO_MEMORY = -20, -21, -22


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives the folder of a target's export, which has been compiled to solver.o."""

    @cache
    def folder_of(target):
        folder = tmp_path_factory.mktemp(target)
        source, _, module = export(SMOG, folder, target)
        if target == "cpu":
            run(folder, "gcc", "-O2", *NATIVE, *CARELESS, "-Wall", "-Werror", "-c", source, "-o", "solver.o")
            run(folder, "gcc", "-I.", "-Wall", "-Werror", HERE / "host.c", "solver.o", "-lm", "-o", "c_host")
        else:
            require(shutil.which("g++"), "g++")
            assert cuda_on_cpu.build([source], folder / "solver.o", ["-c", "-O0"]) == 0
        traps = ["-ffpe-trap=invalid,zero,overflow"] * (target == "cpu")
        run(folder, *FORTRAN, *traps, module, HERE / "host.f90", "solver.o", "-lstdc++", "-o", "fortran_host")
        return folder

    return folder_of


@pytest.fixture(params=["fortran", "c", "cuda", "cuda reversed"])
def host(request, built):
    if request.param == "fortran":
        return Host(built("cpu") / "fortran_host", SMOG, 3, {"OMP_NUM_THREADS": "3"}, block=7)
    if request.param == "c":
        return Host(built("cpu") / "c_host", SMOG, 3)
    order = "reverse" if "reversed" in request.param else "forward"
    return Host(built("cuda") / "fortran_host", SMOG, 3, {"OMP_NUM_THREADS": "1", "ORDER": order})


def assert_same(found, expected):
    assert (found.ierr == 1).all()
    if not this_machine().has_fma:
        return np.testing.assert_allclose(found.conc, expected.conc, rtol=1e-6)
    np.testing.assert_array_equal(found.conc, expected.conc)
    np.testing.assert_array_equal(found.istatus[:, 2:5].T, [expected.steps, expected.accepted, expected.rejected])
    np.testing.assert_array_equal(found.rstatus[:, :2].T, [expected.time, expected.last_step])
    np.testing.assert_array_equal(found.rstatus[:, 2], np.minimum(expected.next_step, END - START))


def test_each_method_gives_the_python_solvers_bits(host):
    methods = [("rodas3", 3, 4), ("ros2", 2, 2), ("ros3", 2, 3), ("ros4", 3, 4), ("rodas3", 3, 4), ("rodas4", 6, 6)]
    for number, (method, calls, solves) in enumerate(methods):
        found = host.integrate(CONC, START, END, INPUTS, icntrl={3: number}, rtol=1e-2)
        assert_same(found, Solver(SMOG, method, rtol=1e-2).integrate(CONC, START, END, NAMED))
        np.testing.assert_array_equal(found.istatus[:, [0, 1, 5, 6]], found.istatus[:, 2:3] * [calls, 1, 1, solves])
        assert not found.istatus[:, 7:].any() and not found.rstatus[:, 3:].any()


def test_it_agrees_with_scipy(host):
    def slopes(time, y):
        (no, no2, o3, o, _), (j2, j10, temperature), o2 = y, INPUTS[0], CONC[0, 5]
        sun = (1 + np.cos(np.pi * ((time / 1800 - 24) / 15) ** 2)) / 2
        split, join = j2 * sun * no2, 1.5e-14 * (temperature / 300) ** -2.6 * o * o2
        titrate, split_o3, loss = 3e-12 * np.exp(-1500 / temperature) * no * o3, j10 * sun * o3, 1e-16 * o3 * no2
        return split - titrate, titrate - split - loss, join - titrate - split_o3, split + split_o3 - join, loss

    assert SMOG.species == ("NO", "NO2", "O3", "O", "X", "O2")
    truth = solve_ivp(slopes, (START, END), CONC[0, :5], "LSODA", rtol=1e-10, atol=1e-4).y[:, -1]
    found = host.integrate(CONC[:1], START, END, INPUTS[:1], icntrl={3: 5}, atol=1e-3, rtol=1e-8)
    np.testing.assert_allclose(found.conc[0], [*truth, CONC[0, 5]], rtol=1e-6)


def test_coefficients_can_be_held(host):
    solver = Solver(SMOG)
    rates = solver.rates(CONC, START, NAMED)
    expected = solver.integrate(CONC, START, END, rates=rates)
    assert_same(host.integrate(CONC, START, END, rconst=rates), expected)
    assert_same(host.integrate(CONC, START, END, rconst=rates, icntrl={1: 1, 15: -1}), expected)
    assert_same(found := host.integrate(CONC, START, END, INPUTS, icntrl={15: -1}), expected)
    assert found.rconst_code == 1
    np.testing.assert_allclose(found.rconst, rates, rtol=0 if this_machine().has_fma else 1e-13)


def test_warm_starts_and_limits_of_steps(host):
    cold = host.integrate(CONC, START - 600, START, INPUTS)
    steps = cold.rstatus[:, 2].copy()
    warm = host.integrate(cold.conc, START, END, INPUTS, hstart=steps)
    assert_same(warm, Solver(SMOG).integrate(cold.conc, START, END, NAMED, first_step=steps))
    assert warm.istatus[:, 2].sum() < host.integrate(cold.conc, START, END, INPUTS).istatus[:, 2].sum()
    found = host.integrate(CONC, START, END, INPUTS, rcntrl={2: 100, 3: 0.5})
    assert_same(found, Solver(SMOG, max_step=100).integrate(CONC, START, END, NAMED, first_step=0.5))


def test_tolerances_are_by_species_unless_the_first_is_for_all(host):
    atol, rtol = [1e3, 1, 1e6, 10, 1e8], [1e-2, 1e-4, 1e-3, 1e-2, 1e-1]
    for flag, solver in enumerate([Solver(SMOG, atol=atol, rtol=rtol), Solver(SMOG, atol=1e3, rtol=1e-2)]):
        found = host.integrate(CONC, START, END, INPUTS, icntrl={2: flag}, atol=atol, rtol=rtol)
        assert_same(found, solver.integrate(CONC, START, END, NAMED))


def test_the_other_settings_take_effect(host):
    def result(conc=CONC[:1], **settings):
        return host.integrate(conc, START, START + 100, INPUTS[:1], **settings)

    assert result(rcntrl={1: 25, 2: 25}).istatus[0, 2] == 4
    assert result(rcntrl={3: 1e-9, 5: 2}, icntrl={4: 3}).rstatus[0, 2] == 8e-9
    assert result(icntrl={4: 3}).ierr == [-6]
    assert result(rcntrl={7: 0.3}).istatus[0, 2] > result().istatus[0, 2]
    assert (result(icntrl={1: 1}).conc != result().conc).any()
    for rejections, factor in ((1, 0.95), (3, 0.95**2 * 0.01)):
        found = result(rcntrl={3: 100, 4: 0.95, 6: 0.01}, icntrl={4: rejections}, atol=1e-6, rtol=1e-12)
        assert found.rstatus[0, 2] == pytest.approx(100 * factor)
    negative = CONC[:1] - [0, 0, 0, 0, 1e15, 0]
    assert result(negative).conc.min() < 0 <= result(negative, icntrl={16: 1}).conc.min()


REFUSALS = [
    (-1, {"icntrl": {4: -1}}),
    *((-2, {"icntrl": {3: method}}) for method in (-1, 6, 7)),
    *((-3, {"rcntrl": {number: -1}}) for number in (1, 2, 3)),
    *((-4, {"rcntrl": {number: -1}}) for number in (4, 5, 6, 7)),
    *((-5, each) for each in ({"atol": [1, 1, 1, 1, 0]}, {"rtol": 1}, {"rtol": 1e-16})),
    *((UNSUPPORTED, {"icntrl": each}) for each in ({12: 1}, {15: 1}, {15: 4}, {16: 2}, {20: 1})),
    (UNSUPPORTED, {"rcntrl": {12: 100}}),
    (UNSUPPORTED, {"tout": START - 1}),
    (UNSUPPORTED, {"inputs": None, "rconst": np.ones((9, 5)), "icntrl": {15: 5}}),
    *((BAD_ARGUMENTS, each) for each in ({"inputs": None}, {"rconst": np.ones((9, 5))}, {"tout": np.inf})),
]


def test_what_it_lacks_is_refused_and_changes_nothing(host):
    for code, settings in REFUSALS:
        found = host.integrate(CONC[:9], START, **{"tout": END, "inputs": INPUTS[:9], **settings})
        assert (found.ierr == code).all(), settings
        assert (found.conc == CONC[:9]).all() and not found.istatus.any() and not found.rstatus.any()


def test_settings_that_are_not_numbers_are_refused(built):
    host = Host(built("cpu") / "c_host", SMOG, 3)
    for code, settings in ((-3, {"rcntrl": {2: np.nan}}), (-5, {"atol": np.nan}), (BAD_ARGUMENTS, {"tin": np.nan})):
        assert (host.integrate(CONC, **{"tin": START, "tout": END, "inputs": INPUTS, **settings}).ierr == code).all()


def test_a_failed_cell_leaves_the_others_alone(host):
    spoilt, others = CONC.copy(), np.arange(CELLS) != 17
    spoilt[17, 1] = np.nan
    found, clean = (host.integrate(conc, START, END, INPUTS) for conc in (spoilt, CONC))
    np.testing.assert_array_equal(found.ierr, np.where(others, 1, -8))
    np.testing.assert_array_equal(found.conc[others], clean.conc[others])
    assert found.rstatus[17, 0] == START


def test_cells_beyond_one_chunk(host):
    is_cuda = "ORDER" in host.environment
    count = 1_000 if is_cuda else 20_001
    conc, inputs = (np.resize(array, (count, array.shape[1])) for array in (CONC, INPUTS))
    steps, settings = np.resize(np.geomspace(1e-3, 1, CELLS), count), {"tin": START, "tout": START + 1, "rtol": 0.1}
    few = host.integrate(CONC, inputs=INPUTS, hstart=steps[:CELLS], **settings)
    many = replace(host, block=count).integrate(conc, inputs=inputs, hstart=steps, memory=200_000, **settings)
    for name in ("conc", "rconst", "istatus", "rstatus", "ierr"):
        np.testing.assert_array_equal(getattr(many, name), getattr(few, name)[np.arange(count) % CELLS])
    assert (host.integrate(CONC, inputs=INPUTS, memory=1_000, **settings).ierr == (NO_MEMORY if is_cuda else 1)).all()


def test_an_empty_interval_changes_nothing(host):
    found = host.integrate(CONC, START, START, INPUTS)
    assert (found.ierr == 1).all() and (found.conc == CONC).all()


def test_fortran_checks_shapes_and_has_kpps_defaults(built):
    run(folder := built("cpu"), *FORTRAN, "smog_chem_mod.f90", HERE / "shapes.f90", "solver.o", "-o", "shapes")
    ozone = Solver(SMOG).integrate(SMOG.initial, 3e4, 3.06e4, {"J(2)": 8e-3, "J(10)": 4e-4, "TEMP": 290}).conc[2]
    np.testing.assert_allclose(np.loadtxt(run(folder, "./shapes").splitlines()), [[1, 1, 1, ozone]] * 2, rtol=1e-9)


def test_it_has_no_variables_and_only_its_own_symbols(built):
    symbols = [line.split()[-2:] for line in run(built("cpu"), "nm", "solver.o").splitlines()]
    assert [name for kind, name in symbols if kind in "bBdDC" and not name.endswith("_NAMES")] == []
    assert all(name.lstrip("_").startswith("smog_") for kind, name in symbols if kind in "TRD")


@pytest.mark.parametrize("vector_bytes", [32, 64])
def test_it_needs_no_particular_processor(built, tmp_path, vector_bytes):
    folder = built("cpu")
    sources = HERE / "host.c", folder / "smog_chem.c"
    run(tmp_path, "gcc", f"-DHOTLOOP_VECTOR_BYTES={vector_bytes}", "-I", folder, *sources, "-lm", "-o", "host")
    assert " fma" not in run(tmp_path, "nm", "-u", "host")
    found = Host(tmp_path / "host", SMOG, 3).integrate(CONC, START, END, INPUTS)
    np.testing.assert_allclose(found.conc, Solver(SMOG).integrate(CONC, START, END, NAMED).conc, rtol=1e-7)


def test_cuda_compiles_and_leaves_nothing_to_fuse(built):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    run(folder := built("cuda"), "nvcc", "-ptx", "smog_chem.cu")
    functions = re.split(r"^\.(?:func|entry)", (folder / "smog_chem.ptx").read_text(), flags=re.M)
    own = "".join(code for code in functions if not re.search("each_(sin|cos)|trig", code.partition("{")[0]))
    assert "mul.rn.f64" in own
    assert all(re.search("0d...0{13}", line) for line in re.findall(r"mul\.f64.*", own))  # powers of two are exact


def changed(mechanism, coefficient, **fields):
    return replace(
        mechanism, reactions=tuple(replace(r, coefficient=coefficient) for r in mechanism.reactions), **fields
    )


def test_a_mechanism_with_missing_laws_takes_only_rconst(tmp_path):
    source, *_ = export(changed(SMOG, missing_law("GC_ARR") * host_input("TEMP")), tmp_path)
    run(tmp_path, "gcc", *NATIVE, "-I.", HERE / "host.c", source, "-lm", "-o", "host")
    host, rates = Host(tmp_path / "host", SMOG, 0), Solver(SMOG).rates(CONC, START, NAMED)
    found = host.integrate(CONC, START, END, rconst=rates)
    assert_same(found, Solver(SMOG).integrate(CONC, START, END, rates=rates))
    assert found.rconst_code == UNSUPPORTED and (host.integrate(CONC, START, END).ierr == UNSUPPORTED).all()


def test_a_large_mechanism_has_scalar_code_for_a_lone_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(for_cpu, "_CROWDED_BYTES", 0)
    source, _, module = export(SMOG, tmp_path)
    run(tmp_path, "gcc", *NATIVE, "-Wall", "-Werror", "-c", source, "-o", "solver.o")
    run(tmp_path, *FORTRAN, module, HERE / "host.f90", "solver.o", "-o", "host")
    assert "integrate_moving_alone" in source.read_text()
    host, solver = Host(tmp_path / "host", SMOG, 3, block=CELLS - 1), Solver(SMOG)
    assert_same(host.integrate(CONC, START, END, INPUTS), solver.integrate(CONC, START, END, NAMED))
    rates = solver.rates(CONC, START, NAMED)
    assert_same(host.integrate(CONC, START, END, rconst=rates), solver.integrate(CONC, START, END, rates=rates))


def test_names_stay_text(tmp_path):
    species = ("a-b", "A_B", '*/ "??/\\n', "it's & $x ! é" * 12, "L" * 70, "L" * 71)
    odd = changed(SMOG, host_input("J(3)") * host_input("J_3"), name="3 */\n#error", species=species)
    source, header, module = export(odd, tmp_path)
    assert (source.name, header.name, module.name) == ("x3_error_chem.c", "x3_error_chem.h", "x3_error_chem_mod.f90")
    (tmp_path / "names.f90").write_text(
        "use x3_error_chem_mod\ninteger i\n"
        "print '(a)', (trim(SPC_NAMES(i)), i = 1, NSPEC), (trim(INPUT_NAMES(i)), i = 1, 2)\n"
        "print '(i0)', ind_A_B, ind_a_b_2, inp_J_3, inp_J_3_2\nend"
    )
    (tmp_path / "names.c").write_text(
        f'#include "{header.name}"\n#include <stdio.h>\nint main(void) {{\n'
        "  for (int i = 0; i < x3_error_NSPEC; i++) puts(x3_error_SPC_NAMES[i]);\n  return x3_error_ind_A_B - 1;\n}"
    )
    run(tmp_path, "gcc", "-std=c11", "-c", source)
    run(tmp_path, *FORTRAN, module, "names.f90", "x3_error_chem.o", "-o", "from_fortran")
    assert run(tmp_path, "./from_fortran").splitlines() == [*species, "J(3)", "J_3", "2", "1", "2", "1"]
    run(tmp_path, "gcc", "names.c", "x3_error_chem.o", "-lm", "-o", "from_c")
    assert run(tmp_path, "./from_c").splitlines() == list(species)


def test_the_host_may_take_over_a_variable(tmp_path):
    _, _, module = export(SMOG, tmp_path, "cuda", inputs=["sun"])
    assert "inp_SUN = 3" in module.read_text() and "NINPUT = 4" in module.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "opencl"}, "cpu or cuda"),
        ({"target": "gpu"}, "target must be"),
        ({"mechanism": "smog.def"}, "what hotloop.chem.load gives"),
        ({"inputs": ["MOON"]}, "do not use MOON"),
        ({"to": None}, "path of a folder"),
        ({"to": HERE / "smog.def" / "out"}, "not a folder"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, arguments, message):
    with pytest.raises(hotloop.InputError, match=message):
        export(**{"mechanism": SMOG, "to": tmp_path / "out", **arguments})
    assert not list(tmp_path.iterdir())
