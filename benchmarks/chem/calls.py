"""Times calls of every size and form beside KPP's generated Fortran, on one thread.

Each mechanism needs a driver, as benchmarks/chem/with_kpp.py describes. Hotloop takes the driver's cells and rates, so
many a call, and its results are checked against the driver's. The figures are microseconds a cell and, in brackets, how
many times as fast as KPP. They are the best of many runs.

example:
  python -m benchmarks.chem.calls kpp/saprc99/driver=saprc99/saprc99.def kpp/carbon/driver=carbon/carbon.def
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.chem.cells import ATOL, INTERVAL_SECONDS, RTOL, Cells, make_solver
from benchmarks.chem.problems import data_file
from benchmarks.chem.timing import best_seconds
from benchmarks.chem.with_kpp import run_driver
from hotloop import chem

COUNTS = (1, 2, 3, 5, 9, 17, 100, 1000)
MOST_CALLS = 100
SECONDS = 0.04  # for each figure

_HOURS = np.arange(-3600.0, 366 * 86400, 3600)
_TRACE = chem.Series(_HOURS, 1e-9 * (_HOURS % 7))  # too little to change a result

Arguments = dict[str, Any]


def forms(species: tuple[str, ...]) -> dict[str, Callable[[Any], Arguments]]:
    """Each gives some of a call's arguments, from the concentrations."""

    def by_name(conc: Any) -> Arguments:
        return dict(zip(species, conc[0] if len(conc) == 1 else conc.T.copy(), strict=True))

    return {
        "array": lambda conc: {"conc": conc},
        "Fortran order": lambda conc: {"conc": np.asfortranarray(conc)},
        "float32": lambda conc: {"conc": conc.astype(np.float32)},
        "time series": lambda conc: {"conc": conc, "emissions": {species[0]: _TRACE}},
        "dict": lambda conc: {"conc": by_name(conc)},
        "DataFrame": lambda conc: {"conc": pd.DataFrame(conc, columns=species)},
        "Dataset": lambda conc: {"conc": xr.DataArray(conc, {"s": [*species]}, ("cell", "s")).to_dataset("s")},
    }


def seconds_a_cell(solver: Any, cells: Cells, count: int, form: Callable[[Any], Arguments]) -> float:
    batches = [cells[first : first + count] for first in range(0, len(cells) - count + 1, count)][:MOST_CALLS]
    calls = [
        partial(solver.integrate, start=0, end=INTERVAL_SECONDS, rates=b.rates, first_step=b.first_step, **form(b.conc))
        for b in batches
    ]
    return best_seconds(lambda: [call() for call in calls], SECONDS, time.process_time) / (count * len(calls))


def rows(driver: Path, mechanism: Any, counts: list[int], names: list[str]) -> Iterator[list[str]]:
    solver, every = make_solver(mechanism, threads=1), forms(mechanism.species)
    for warm in (False, True):
        kpp = min((run_driver(driver, mechanism, max(counts), warm) for _ in range(2)), key=lambda run: run.seconds)
        np.testing.assert_allclose(kpp.cells.integrate(solver).conc, kpp.final_conc, 10 * RTOL, 10 * ATOL)
        for name in names if warm else names[:1]:  # a form costs most where the steps are fewest
            times = [seconds_a_cell(solver, kpp.cells, count, every[name]) for count in counts]
            title = f"{mechanism.name}, {'warm' if warm else 'cold'}, {name}"
            yield [title, f"{kpp.seconds * 1e6:.1f}", *(f"{t * 1e6:.2f} ({kpp.seconds / t:.2f})" for t in times)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chem.calls", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("pairs", nargs="+", metavar="DRIVER=FILE", help="FILE may count from kpp/ in HOTLOOP_DATA")
    parser.add_argument("--cells", type=int, nargs="+", default=COUNTS, metavar="N", help="in a call")
    parser.add_argument("--forms", nargs="+", default=[*forms(())], choices=forms(()), help="of the arguments")
    options = parser.parse_args()
    print("| Cells a call | KPP |", " | ".join(map(str, options.cells)), "|")
    print("| --- " * (2 + len(options.cells)) + "|")
    for driver, _, file in (pair.partition("=") for pair in options.pairs):
        for row in rows(Path(driver), chem.load(data_file(file)), options.cells, options.forms):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
