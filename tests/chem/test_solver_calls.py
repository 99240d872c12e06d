"""What a call takes and gives: cells, inputs, layouts, statistics and failures."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from solver_models import DECAY, NOON, SMOG, J, of_cells, smog_cells
from solver_oracle import Model, assert_same_bits

import hotloop
from hotloop.chem import IntegrationError, Series, Solver

END = NOON + 1200


def smog(conc, inputs, solver=None, **options):
    return (solver or Solver(SMOG.mechanism)).integrate(conc, NOON, END, inputs, **options)


def failure(call, *arguments, **options):
    with pytest.raises(IntegrationError) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("method", ["ros2", "ros3", "ros4", "rodas3", "rodas4"])
def test_a_cell_does_not_depend_on_the_others_or_on_the_threads(method):
    conc, inputs = smog_cells(67)
    together = smog(conc, inputs, Solver(SMOG.mechanism, method, threads=1))
    assert len({*together.steps}) > 5
    shuffled = np.random.default_rng(0).permutation(67)
    for threads, cells in [(2, ...), (5, shuffled), (1, shuffled[:5]), (3, [66]), (1, 13), (2, [4] * 9), (2, [])]:
        solver = Solver(SMOG.mechanism, method, threads=threads)
        assert_same_bits(smog(conc[cells], of_cells(inputs, cells), solver), together, cells)


def test_a_cell_does_not_depend_on_its_chunk():
    conc, inputs = smog_cells(67)
    cells, shares = np.arange(20_001) % 67, []
    result = smog(conc[cells], of_cells(inputs, cells), Solver(SMOG.mechanism, threads=2), progress=shares.append)
    assert_same_bits(result, smog(conc, inputs), cells)
    assert len(shares) > 1
    assert shares == sorted({*shares})
    assert shares[-1] == 1


@pytest.mark.parametrize("fault", ["NaN", "infinity", "NaN input", "negative rate"])
def test_one_bad_cell_among_a_hundred(fault):
    conc, inputs = smog_cells(100)
    good = np.arange(100) != 42
    alone = smog(conc[good], of_cells(inputs, good))
    if fault == "negative rate":
        inputs["J"][42] *= -1e3
    elif fault == "NaN input":
        inputs["TEMP"][42] = np.nan
    else:
        conc[42, 0] = float(fault)
    error = failure(smog, conc, inputs)
    assert_same_bits(alone, error.result, good)
    assert error.cells == [(42,)]
    assert error.result.status[42] in ((-7, -6) if fault == "negative rate" else (-8,))
    assert NOON <= error.result.time[42] < END
    assert "1 of 100 cells failed: 42." in str(error)


def test_an_error_names_cells_on_a_grid_and_pickles():
    conc, inputs = smog_cells(4, 10)
    conc[1:3, :, 0] = np.nan
    error = failure(smog, conc, inputs)
    assert isinstance(error, hotloop.Error)
    assert error.cells == [(row, column) for row in (1, 2) for column in range(10)]
    assert re.match(r"20 of 40 cells failed: \(1, 0\), .* and 8 more\. .* not finite at t = 43200 s", str(error))
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.cells) == (str(error), error.cells)
    assert_same_bits(copy.result, error.result)


def test_a_cell_that_runs_out_of_steps_can_go_on():
    conc, inputs = smog_cells()
    whole = smog(conc, inputs)
    assert_same_bits(smog(conc, inputs, Solver(SMOG.mechanism, max_steps=int(whole.steps))), whole)
    error = failure(smog, conc, inputs, Solver(SMOG.mechanism, max_steps=10))
    part = error.result
    assert (part.status, part.steps, error.cells) == (-6, 10, [()])
    assert "The cell failed: it took more than max_steps" in str(error)
    rest = Solver(SMOG.mechanism).integrate(part.conc, part.time, END, inputs, first_step=part.next_step)
    np.testing.assert_allclose(rest.conc, whole.conc, rtol=1e-6)


def test_slightly_negative_concentrations_are_ordinary():
    conc, inputs = smog_cells(20)
    np.testing.assert_allclose(smog(np.where(conc == 0, -1e-3, conc), inputs).conc, smog(conc, inputs).conc, 1e-3, 1)


@pytest.mark.parametrize("start", [0, NOON, 1e9, -1e9])
@pytest.mark.parametrize("first_step", [1e-13, 1e-40, 1e-307, 3e-308, 5e-324, np.inf])
def test_any_first_step_at_any_time(start, first_step):
    solver = Solver(DECAY.mechanism, rtol=1e-7, atol=1e-9)
    result = solver.integrate([1e12, 0], start, start + 1, {"K": 1}, first_step=first_step)
    assert result.conc[0] == pytest.approx(1e12 / np.e, rel=1e-5)


def test_the_time_reached_is_the_end_itself():
    for start, end in [(0.1, 1e9 / 3), (-1e9, 0.1), (0.03, 0.3), (1 / 3, 0.9)]:
        assert Solver(DECAY.mechanism).integrate([1, 0], start, end, {"K": 0}).time == end


def test_the_cases_of_a_file_that_reach_the_solver():
    model = Model("A = B : 1.0\nA = B : 2.0\nO + O3 = : 2.59e-54\nX = Y : 1.0e-12 * C(ind_X)")
    solver = Solver(model.mechanism, rtol=1e-9, atol=1e-12)
    conc = solver.integrate(model.conc(A=1, O=1e54, O3=1, X=3e12), 0, 1).conc
    expected = model.conc(A=np.exp(-3), B=1 - np.exp(-3), O=1e54, O3=np.exp(-2.59), X=0.75e12, Y=2.25e12)
    np.testing.assert_allclose(conc, expected, rtol=1e-7)


def test_statistics():
    conc, inputs = smog_cells(30)
    result = Solver(SMOG.mechanism, max_step=600).integrate(conc, NOON, 3 * NOON, inputs)
    assert (result.status == 0).all() and (result.time == 3 * NOON).all()
    assert (result.steps == result.accepted + result.rejected).all() and result.rejected.any()
    assert (result.accepted >= 2 * NOON / 600).all()
    assert all(((step > 0) & (step <= 600)).all() for step in (result.last_step, result.next_step))

    bold = smog(conc, inputs, first_step=1200)  # as in KPP, what is rejected before the first success is only tried
    assert (bold.steps > bold.accepted + bold.rejected).all()
    even = Solver(DECAY.mechanism, max_step=4).integrate([1, 0], 0, 10, {"K": 0}, first_step=4)
    assert (even.steps, even.accepted, even.rejected, even.last_step) == (3, 3, 0, 2)


def test_a_warm_start_saves_steps():
    conc, inputs = smog_cells(30)
    solver, first = Solver(SMOG.mechanism), smog(conc, inputs)
    cold, warm = (solver.integrate(first.conc, END, END + 1200, inputs, first_step=h) for h in (None, first.next_step))
    assert (warm.steps < cold.steps).all()
    np.testing.assert_allclose(warm.conc, cold.conc, rtol=2e-2, atol=10)
    alone = solver.integrate(first.conc[7], END, END + 1200, of_cells(inputs, 7), first_step=first.next_step[7])
    assert_same_bits(alone, warm, 7)


def test_tolerances_by_species():
    """Two decays that have nothing to do with each other. Only the tolerance of the faster can make it accurate."""
    model = Model("SLOW = : 0.001\nFAST + F = : 8.0", fixed=("F",))

    def run(**tolerances):
        return Solver(model.mechanism, **tolerances).integrate([1, 1, 1], 0, 1)

    def error(**tolerances):
        return abs(run(**tolerances).conc[1] / np.exp(-8) - 1)

    assert model.mechanism.species == ("SLOW", "FAST", "F")
    assert error(atol=1e-14, rtol=[0.1, 1e-8]) < 1e-6 < 1e-3 < error(atol=1e-14, rtol=[1e-8, 0.1])
    assert error(atol=[1, 1e-14], rtol=1e-8) < 1e-6 < 1e-3 < error(atol=[1e-14, 1], rtol=1e-8)
    by_place = run(atol=[1, 1e-14], rtol=[0.1, 1e-8])
    assert_same_bits(run(atol={"fast": 1e-14}, rtol={"*": 1e-8, "SLOW": 0.1}), by_place)
    assert_same_bits(run(atol=[1, 1e-14, 0], rtol=np.array([0.1, 1e-8, 0])), by_place)


def test_rates():
    conc, inputs = smog_cells(3, 3)
    conc += 1e7
    expected = [[SMOG.rates(conc[i, j], 30000, of_cells(inputs, (i, j))) for j in range(3)] for i in range(3)]
    np.testing.assert_allclose(Solver(SMOG.mechanism).rates(conc, 30000, inputs), expected, rtol=1e-14)
    assert Solver(SMOG.mechanism).rates(conc[:0], 0, of_cells(inputs, slice(0))).shape == (0, 3, 13)
    assert Solver(DECAY.mechanism).rates([1, 0], 1.5, {"K": Series([1, 2], [4, 6])}) == [5]


def test_given_rates_are_held():
    conc, inputs = smog_cells(3)
    conc += 1e8
    solver = Solver(SMOG.mechanism, rtol=1e-8, atol=1e-3)
    rates = solver.rates(conc, 30000, inputs)
    lines = [line.partition(":")[0] for line in SMOG.equations.strip().splitlines()]
    frozen = Model("\n".join(f"{line} : {k!r}" for line, k in zip(lines, rates[1].tolist(), strict=True)), SMOG.fixed)
    result = smog(conc, None, solver, rates=rates)
    np.testing.assert_allclose(result.conc[1], frozen.by_scipy(conc[1], NOON, END, atol=1e-6), rtol=1e-6)
    assert_same_bits(smog(conc[[1, 1]], {}, solver, rates=rates[1]), result, [1, 1])


def test_an_array_input_whole_or_by_element():
    conc, inputs = smog_cells(5)
    temp, j, whole = inputs["TEMP"], inputs["J"], smog(conc, inputs)
    longer = np.concatenate([j, j], axis=1)
    assert_same_bits(smog(conc, {"j": longer, "Temp": temp}), whole)
    assert_same_bits(smog(conc, {"TEMP": temp, "J(2)": j[:, 1], "j( 4 )": j[:, 3], "J(3)": 1.0}), whole)
    assert_same_bits(smog(conc, {"J(4)": j[:, 3], "J": j * [1, 1, 1, 9], "TEMP": temp}), whole)


def test_an_input_overrides_what_the_rates_work_out():
    conc, inputs = smog_cells()
    inputs |= {"KVOC": 3e-10, "SUN": 0.25, "RO2": 1e9}
    result = Solver(SMOG.mechanism, rtol=1e-8, atol=1e-3).integrate(conc, 0, 1200, inputs)
    np.testing.assert_allclose(result.conc, SMOG.by_scipy(conc, 0, 1200, inputs, atol=1e-6), rtol=1e-6)


def _in_a_record(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "gaps": lambda a: np.repeat(np.repeat(a, 2, axis=0), 3, axis=-1)[::2, ..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "last axis first": lambda a: np.moveaxis(np.moveaxis(a, -1, 0).copy(), 0, -1),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "unaligned": _in_a_record,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_and_is_left_unchanged(layout):
    conc, inputs = smog_cells(3, 1, 4, 2)
    solver, steps = Solver(SMOG.mechanism), np.linspace(1e-3, 1, 24).reshape(3, 1, 4, 2)
    arrays = [conc, inputs["TEMP"], inputs["J"], steps, solver.rates(conc, NOON, inputs)]
    arrays = [array.astype(np.float32).astype(float) for array in arrays]

    def run(conc, temp, j, steps, rates):
        return smog(conc, {"TEMP": temp, "J": j}, first_step=steps), smog(conc, None, rates=rates)

    laid_out = [*map(LAYOUTS[layout], arrays)]
    for result, expected in zip(run(*laid_out), run(*arrays), strict=True):
        assert_same_bits(result, expected)
    for array, before in zip(laid_out, arrays, strict=True):
        np.testing.assert_array_equal(array, before)


@pytest.mark.parametrize(
    ("conc_cells", "temp_cells", "j_cells"),
    [((3, 4), (), ()), ((3, 4), (3, 1), (4,)), ((), (3, 4), ()), ((3, 1), (), (1, 4)), ((1, 1), (1,), (3, 4))],
)
def test_broadcasting(conc_cells, temp_cells, j_cells):
    conc, temp, j = smog_cells(*conc_cells)[0], smog_cells(*temp_cells)[1]["TEMP"], smog_cells(*j_cells)[1]["J"]
    whole = {"TEMP": temp + np.zeros((3, 4)), "J": j + np.zeros((3, 4, 1))}
    assert_same_bits(smog(conc, {"TEMP": temp, "J": j}), smog(conc + np.zeros((3, 4, 1)), whole))


@pytest.mark.parametrize("cells", [(0,), (3, 0), (0, 3)])
def test_no_cells(cells):
    result = smog(*smog_cells(*cells))
    assert (result.conc.shape[:-1], result.steps.shape, result.next_step.shape) == (cells,) * 3


def test_no_time():
    conc, inputs = smog_cells(9)
    result = Solver(SMOG.mechanism).integrate(conc, NOON, NOON, inputs, first_step=7)
    np.testing.assert_array_equal(result.conc, conc)
    assert not np.shares_memory(result.conc, conc)
    assert (result.steps == 0).all() and (result.time == NOON).all() and (result.next_step == 7).all()


def test_no_reactions():
    solver = Solver(replace(DECAY.mechanism, reactions=()))
    assert solver.integrate([[1, 2]], 0, 100).conc.tolist() == [[1, 2]]
    assert solver.integrate([1, 2], 0, 100, rates=[]).conc.tolist() == [1, 2]
    assert solver.rates([[1, 2]]).shape == (1, 0)


def test_only_fixed_species():
    result = Solver(Model("A = B : 1.0", fixed=("A", "B")).mechanism).integrate([[1, 2], [3, 4]], 0, 100)
    assert (result.conc.tolist(), result.time.tolist()) == ([[1, 2], [3, 4]], [100, 100])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mechanism": "saprc99.def"}, "hotloop.chem.load"),
        ({"method": "euler"}, "one of ros2, ros3, ros4, rodas3, rodas4, not 'euler'"),
        ({"target": "gpu"}, "cpu, cuda or opencl"),
        ({"threads": 0}, "threads must be"),
        ({"device": 0}, "device numbers a GPU"),
        ({"memory": "2GB"}, "memory must be a number over 0"),
        ({"max_step": np.nan}, "max_step must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"rtol": 0}, "rtol must lie between"),
        ({"rtol": 1}, "rtol must lie between"),
        ({"rtol": None}, "rtol must be a number"),
        ({"atol": 0}, "atol must be over 0"),
        ({"atol": np.nan}, "atol must be over 0"),
        ({"atol": [1, 2]}, "one for each of the 11 species"),
        ({"atol": {"O4": 1}}, "no species O4"),
        ({"atol": {"O3": [1, 2]}}, "atol must be a number"),
        ({"atol": {"O3": 1, "o3": 2}}, "atol names a species twice"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(hotloop.InputError, match=re.escape(message)):
        Solver(**{"mechanism": SMOG.mechanism} | options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conc": np.ones((11, 3))}, "must have the 11 species, but its shape is (11, 3)"),
        ({"conc": 1.0}, "must have the 11 species"),
        ({"conc": None}, "conc must be a number or an array"),
        ({"conc": [[1.0], [1.0, 2.0]]}, "conc must be a number or an array"),
        ({"conc": np.ones(11, complex)}, "conc must be a number or an array"),
        ({"start": "noon"}, "Times must be numbers"),
        ({"start": np.zeros(3)}, "Times must be numbers"),
        ({"start": np.datetime64("2024-06-21T12:00:00.000000000")}, "Times must be numbers"),
        ({"end": -1}, "no earlier than the start"),
        ({"end": np.inf}, "must be finite"),
        ({"end": np.nan}, "must be finite"),
        ({"inputs": None}, "need these inputs: J(2), J(4), TEMP"),
        ({"inputs": [298]}, "inputs must map names"),
        ({"inputs": {"TEMP": 298, "temp": 298}}, "given twice"),
        ({"inputs": {"TMP": 298}}, "do not use TMP. Did you mean TEMP?"),
        ({"inputs": {"TEMP": "warm"}}, "TEMP must be a number"),
        ({"inputs": {"TEMP": ([[1], [1, 2]], [1, 2])}}, "The times of a series must be"),
        ({"inputs": {"TEMP": np.ones(4), "J": J}}, "conc (3,), TEMP (4,)"),
        ({"inputs": {"J": J[:3]}}, "use J(4), but J has the shape (3,)"),
        ({"inputs": {"J": 1.0}}, "use J(4)"),
        ({"inputs": {"J": Series([0, 99], [1, 1])}}, "Give it by element, as J(2)"),
        ({"inputs": {"TEMP": Series([0, 5], [1, 1])}}, "TEMP covers 0 to 5 s, not 0 to 10 s"),
        ({"rates": np.ones(13)}, "Give one of them"),
        ({"rates": np.ones(13), "inputs": np.ones(3)}, "Give one of them"),
        ({"rates": np.ones(12), "inputs": None}, "must have the 13 reactions"),
        ({"first_step": np.ones(2)}, "first_step (2,)"),
        ({"first_step": "auto"}, "first_step must be a number"),
        ({"emissions": [1.0]}, "emissions must map names of species"),
        ({"emissions": {"O4": 1}}, "no species O4"),
        ({"emissions": {"O3": 1, "o3": 1}}, "names a species twice"),
        ({"deposition": {"H2O": 1}}, "H2O is a fixed species"),
        ({"background": {"O3": 1}}, "give dilution too"),
        ({"dilution": {"O3": 1}}, "dilution must be a number"),
        ({"constrain": {"O3": np.ones(2)}}, "constrain of O3 (2,)"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_bad_arguments(arguments, message):
    usual = {"conc": np.ones((3, 11)), "start": 0, "end": 10, "inputs": {"TEMP": 298, "J": J}}
    with pytest.raises(hotloop.InputError, match=re.escape(message)):
        Solver(SMOG.mechanism).integrate(**usual | arguments)


@pytest.mark.parametrize(
    ("times", "values", "message"),
    [
        ([0, 1], [1], "one value for each time"),
        ([], [], "one value for each time"),
        ([0, 1], [1, np.nan], "no NaN"),
        ([0, 0], [1, 2], "must rise"),
    ],
)
def test_a_bad_series(times, values, message):
    with pytest.raises(hotloop.InputError, match=message):
        Series(times, values)
