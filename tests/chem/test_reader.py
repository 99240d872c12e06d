"""The KPP language."""

import csv

import pytest
from test_reader_support import close, read, shared, values, with_rates  # noqa: F401

import hotloop
from hotloop.chem.reader import load

# ruff: noqa: F811

MODEL = """\
#INCLUDE atoms
#DEFVAR NO = N + O; NO2 = IGNORE; O3; Idle;  // café
#DEFFIX O2;
#EQUATIONS { a comment
             that hides #DEFVAR X; }
<R1> NO2 + hv {+ O2} = NO + O3 : 1.5d-2 * SUN ;
{2.} NO + NO + O2 = 2NO2
     : 3.3E-39 * slow(TEMP) ;
#INITVALUES NO = 2; CFACTOR = 2.5d13; FIX_SPEC = 4;
#INLINE F90_INIT
  TSTART = 12 * 3600
  TEND = TSTART + &  ! °C
    & 60; TEMP = 265
#ENDINLINE
#INLINE F90_RATES
  REAL(dp) FUNCTION slow(t)

    slow = 530 / t
  END FUNCTION
#ENDINLINE
"""


def changes(mechanism):
    return [{mechanism.species[column]: count for column, count in one.changes} for one in mechanism.reactions]


@pytest.mark.parametrize(
    "content",
    [
        MODEL.encode(),
        MODEL.encode("utf-8-sig"),
        MODEL.encode("latin-1"),
        MODEL.replace("\n", "\r\n").encode(),
        MODEL.replace("\n", "\r").encode(),
        MODEL.replace("\n", " \n\n").encode(),
        MODEL.replace(" ", "\t").encode(),
        MODEL.lower().encode(),
        MODEL.rstrip().encode(),
    ],
    ids=["plain", "bom", "latin-1", "crlf", "cr", "blank lines", "tabs", "lower case", "no last newline"],
)
def test_a_model_as_users_save_it(read, content):
    mechanism = read(content)
    assert [name.upper() for name in mechanism.species] == ["NO", "NO2", "O3", "O2"]
    assert mechanism.variable_count == 3
    assert list(mechanism.initial) == [5e13, 0, 0, 1e14]
    assert mechanism.cfactor == 2.5e13
    assert mechanism.settings == {"TSTART": 43200, "TEND": 43260, "TEMP": 265}
    assert mechanism.inputs == ("TEMP",)
    assert [one.reactants for one in mechanism.reactions] == [(1,), (0, 0, 3)]
    assert [dict(one.changes) for one in mechanism.reactions] == [{1: -1, 0: 1, 2: 1}, {0: -2, 1: 2}]
    assert mechanism.reactions[0].equation.upper() == "<R1> NO2 + HV = NO + O3"
    assert values(mechanism, time=43200) == close([1.5e-2, 6.6e-39])


@pytest.mark.parametrize(
    ("equation", "reactants", "expected"),
    [
        ("A + B = ", "AB", {"A": -1, "B": -1}),
        ("A = PROD", "A", {"A": -1}),
        ("hv = A", "", {"A": 1}),
        ("a + b = 2a", "AB", {"A": 1, "B": -1}),
        ("A + B = A", "AB", {"B": -1}),
        ("2 A = .5B - 0.25 D2O", "AA", {"A": -2, "B": 0.5, "D2O": -0.25}),
        ("1.5 A = 1e-2B + 0.67 * D2O", "A", {"A": -1.5, "B": 0.01, "D2O": 0.67}),
        ("A = 2D2O", "A", {"A": -1, "D2O": 2}),
    ],
)
def test_terms(read, equation, reactants, expected):
    mechanism = read(f"#DEFVAR A; B; D2O;\n#EQUATIONS {equation} : 1;")
    assert "".join(mechanism.species[column] for column in mechanism.reactions[0].reactants) == reactants
    assert changes(mechanism) == [expected]


def test_repeated_equations_both_count(read):
    assert values(read(with_rates(1, 2))) == [1, 2]


def test_commands_for_code_generation_are_accepted(read):
    commands = "#INTEGRATOR none\n#WRFCONFORM\n#WRITE_OPT\n#LOOKATALL;\n#DRIVER ./absent\n#XGRID 3\n#TRANSPORT A;\n"
    commands += "#\n#INLINE F90_DATA\n#ENDINLINE F90_DATA\n"
    assert read(commands + "#DEFRAD R;\n#MONITOR R;\n# EQUATIONS R = : 1;) ; {x},{y} R = : 2;").species == ("R",)


def test_an_old_export_of_the_mcm(read):
    equations = "{1.} \t O + O3 = : \t8.0D-12*(TEMP/300)**-2*O2 \t;\n{2.} RO = O : J(41)+RO2 ;\n"
    for heading in ("", "#DEFVAR\n = IGNORE ;\n#EQUATIONS\n"):
        mechanism = read(heading + equations, ro2=["ro", "O3"])
        assert mechanism.species == ("O", "O3", "RO")
        assert mechanism.inputs == ("TEMP", "O2", "J(41)")
        assert values(mechanism, [1, 2, 4], inputs={"J(41)": 8}, TEMP=150, O2=3) == close([9.6e-11, 14])


def test_species_move_between_classes(read):
    mechanism = read("#DEFVAR A; B; #DEFFIX M; #EQUATIONS A + M = B : 1; #SETFIX ALL_SPEC; #SETVAR M; b;")
    assert (mechanism.species, changes(mechanism)) == (("B", "M", "A"), [{"M": -1, "B": 1}])


def test_families_and_fluxes(read):
    text = "#DEFVAR A; B; #EQUATIONS A = B : 1; B = 0.5 A : 1; #FAMILIES PX : A + 2B; LX : A + 2B; #FLUX ON"
    assert changes(read(text)) == [{"A": -1, "B": 1, "PX": 1, "RR1": 1}, {"A": 0.5, "B": -1, "LX": 1.5, "RR2": 1}]


def test_a_species_in_no_equation_stays_if_a_rate_uses_it(read):
    text = "#DEFVAR W; A; Idle; #DEFFIX M; #EQUATIONS A + M = : C(ind_W) * FIX(indf_M); #INITVALUES W = 3; M = 5;"
    mechanism = read(text + "#INLINE F90_RCONST\nunused = C(ind_Idle)\n#ENDINLINE")
    assert (mechanism.species, values(mechanism)) == (("W", "A", "M"), [15])


@pytest.mark.parametrize(
    "block",
    ["F77_INIT\nC a comment\n      TEMP = 200 +\n     & 50\n", "C_INIT\n TEMP = 250.0;\n"],
)
def test_init_in_other_languages(read, block):
    assert read(with_rates("TEMP") + f"#INLINE {block}#ENDINLINE").settings == {"TEMP": 250}


def test_init_may_set_concentrations_and_read_files(read):
    mechanism = read(with_rates("M * TIME", INIT="TEMP = 250; M = 1e3 / TEMP\nC(ind_B) = M\nTIME = 7\nREAD(1, *) X"))
    assert (list(mechanism.initial), mechanism.settings) == ([0, 4], {"TEMP": 250})
    assert values(mechanism, time=3, TEMP=500) == [6]
    assert "READ" in mechanism.notes[0]


def test_includes_are_found_beside_the_including_file_first(read):
    files = {"sub/m.def": "#EQUATIONS\n#INCLUDE K.eqn", "sub/k.eqn": "A = B : 1;", "K.eqn": "A = B : 2;"}
    assert values(read("#MODEL sub/m", files)) == [1]


@pytest.mark.parametrize("others", [{"m.spc": "#DEFVAR A; #DEFFIX M;"}, {"m.def": "#DEFFIX M; #INCLUDE m.eqn"}])
def test_equations_alone_take_the_declarations_beside_them(read, tmp_path, others):
    read("X = : 1;", {"m.eqn": "#EQUATIONS M + A = : 1;", **others})
    mechanism = load(tmp_path / "m.eqn")
    assert (mechanism.species, mechanism.variable_count) == (("A", "M"), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#DEFVAR A;\n{\n}\n#EQUATIONS\nA = Q : 1;", r"model.def:5: the species `Q` is not declared"),
        ("#DEFVAR A;\na;", r"model.def:2: a is declared twice; the first is at .*model.def:1"),
        ("#DEFVAR A = N\nB = O;", r"model.def:1: expected a species"),
        ("\nA = B : 1\nB = A : 2;", r"model.def:2: expected `;` after the rate"),
        ("A = B : 1;\nB = A : 2", r"model.def:2: expected `;`"),
        ("A = B 1;", r"model.def:1: expected `reactants = products : rate ;`"),
        ("A B = C : 1;", r"model.def:1: expected `\+`"),
        ("1e9 A = C : 1;", r"model.def:1: .* at most 32 reactants"),
        ("\n\n{ open", r"model.def:3: .* never closed"),
        ("\n#EQUATION", r"model.def:2: #EQUATION is not a KPP command"),
        ("#INLINE F90_RATES\n", r"model.def:1: .* no #ENDINLINE"),
        ("#INLINE F90_RATE\n#ENDINLINE", r"model.def:1: F90_RATE is not a kind"),
        ("\n#INCLUDE absent.spc", r"model.def:2: cannot find absent.spc"),
        ("#INCLUDE other.def", r"other.def:2: .* cycle: model.def -> other.def -> model.def"),
        ("A = B : 1;\n#INITVALUES A = 1,5;", r"model.def:2: expected an initial value"),
        ("A = B : 1;\n#INITVALUES Q = 1;", r"model.def:2: the species `Q`"),
        ("A = B : 1;\n#FAMILIES X : A;", r"model.def:2: expected a family"),
        ("#DEFVAR A;", r"model.def has no equations"),
        ("A = B : 1;".encode("utf-16"), r"model.def is not plain text"),
    ],
)
def test_errors_give_file_line_and_cause(read, text, message):
    with pytest.raises(hotloop.InputError, match=message):
        read(text, {"other.def": "\n#INCLUDE model.def"})


def test_includes_that_multiply_are_refused(read):
    files = {f"{level}": f"#INCLUDE {level + 1}\n" * 2 for level in range(25)} | {"25": ""}
    with pytest.raises(hotloop.InputError, match="2000 files"):
        read("#INCLUDE 0", files)


def test_a_file_that_cannot_be_read(tmp_path):
    for path in (tmp_path / "absent.def", tmp_path):
        with pytest.raises(hotloop.InputError, match="cannot read"):
            load(path)


def test_a_large_mechanism_needs_no_recursion(read):
    count = 3000
    total = " + &\n".join(f"C(ind_S{i})" for i in range(count))
    equations = "".join(f"S{i} = S{i + 1} : {i} * RO2;\n" for i in range(count))
    mechanism = read(f"{equations}#INLINE F90_RCONST\nRO2 = {total}\n#ENDINLINE")
    assert values(mechanism, [1.0] * (count + 1))[-1] == (count - 1) * count


@pytest.mark.parametrize(
    ("entry", "sizes"),
    [
        ("small_strato/small_strato.def", (5, 2, 10)),
        ("carbon/carbon.def", (7, 4, 5)),
        ("strato/strato.def", (34, 6, 109)),
        ("saprc99/saprc99.def", (74, 5, 211)),
        ("saprc99/saprc99.eqn", (74, 5, 211)),
        ("wrfchem_racm/racm.kpp", (73, 2, 237)),
        ("geoschem_fullchem/fullchem.kpp", (353, 3, 1058)),
        ("mcm_isoprene/mcm.kpp", (610, 0, 1944)),
    ],
)
def test_real_mechanisms(entry, sizes):
    mechanism = load(shared(entry))
    count = mechanism.variable_count
    assert (count, len(mechanism.species) - count, len(mechanism.reactions)) == sizes
    assert bool(mechanism.missing) == ("fullchem" in entry)
    if (reference := shared(entry).with_name("reference.csv")).exists():
        first = next(csv.DictReader(reference.read_text().splitlines()))
        assert list(mechanism.initial) == pytest.approx([float(first[name]) for name in mechanism.species], rel=1e-8)
        assert mechanism.settings["TSTART"] == float(first["time_s"])
