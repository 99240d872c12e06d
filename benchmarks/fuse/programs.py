"""The programs, how to build them, and how to make them small enough to run on one CPU thread."""

import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Size:
    arguments: str = ""
    defines: tuple[str, ...] = ()
    constants: dict[str, object] = field(default_factory=dict)  # Macros and constants that the sources set.
    prepare: Callable[[Path], None] | None = None


@dataclass(frozen=True)
class Program:
    name: str
    suite: str
    folder: str
    source: str  # The file that launches the kernels.
    small: Size = Size()
    full: Size = Size()
    timer: str = ""  # Matches each time that the program prints for its kernels. The unit cancels.
    others: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    needs_mpi: bool = False
    is_run: bool = True


@dataclass(frozen=True)
class Copy:
    """A program in a scratch folder, at one size."""

    program: Program
    size: Size
    folder: Path
    mpi: Path | None = None

    @property
    def includes(self) -> list[Path]:
        return [self.mpi / "include"] if self.mpi else []

    @property
    def defines(self) -> list[str]:
        return [*self.program.defines, *self.size.defines]

    @property
    def options(self) -> list[str]:
        return [*(f"-I{folder}" for folder in self.includes), *(f"-D{macro}" for macro in self.defines)]

    @property
    def libraries(self) -> list[str]:
        return [f"-L{self.mpi / 'lib'}", "-lmpi"] if self.mpi else []


def find_mpi() -> Path | None:
    compiler = shutil.which("mpicc")
    prefixes = [Path(sys.prefix), *([Path(compiler).parents[1]] if compiler else [])]
    return next((prefix for prefix in prefixes if (prefix / "include/mpi.h").exists()), None)


def copy_of(program: Program, size: Size, checkout: Path, scratch: Path) -> Copy:
    folder = shutil.copytree(checkout / program.folder, scratch / program.folder)
    if program.suite == "polybench":
        shutil.copytree(checkout / "common", scratch / "common")
    for name, value in size.constants.items():
        pattern = re.compile(rf"(#\s*define\s+{name}\s+|\bconst \w+ {name} = )[\d.]+")
        texts = {file: file.read_text("latin-1") for file in folder.iterdir() if file.suffix in (".cu", ".cuh", ".h")}
        if not any(map(pattern.search, texts.values())):
            raise FileNotFoundError(f"this checkout does not set {name}")
        for file, text in texts.items():
            file.write_text(pattern.sub(rf"\g<1>{value}", text), "latin-1")
    if size.prepare:
        size.prepare(folder)
    return Copy(program, size, folder, find_mpi() if program.needs_mpi else None)


def _shrink_sw4ck(folder: Path, points: int = 36) -> None:
    """Its input has a line of bounds for each grid, then a line for each array's shape."""
    rows = [line.split() for line in (folder / "sw4ck.in").read_text().splitlines()]
    for row in rows:
        if row[0].isdigit():
            row[7] = row[9] = str(int(row[6]) + points - 1)
        else:
            components, depth, first = int(row[2]), int(row[5]), int(row[6])
            plane, last = points**2, first + points - 1
            base = -(first + points * first + plane * int(row[10]) + plane * depth)
            strides = 1, points, plane, plane * depth
            row[3:] = points, points, depth, first, last, first, last, *row[10:12], base, *strides
            row.append(plane * depth * components)
    (folder / "sw4ck.in").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


def _without_reference(folder: Path) -> None:
    """PolyBench would repeat its work on the CPU, and print the arrays if it did not."""
    for file in folder.glob("*.cu"):
        text = re.sub(r"(?m)^\s*(runFdtd|runJacobi2DCpu|adi|compareResults)\(.*\);", "", file.read_text("latin-1"))
        file.write_text(text, "latin-1")


def _polybench(name: str, source: str, **constants: object) -> Program:
    sizes = Size(constants=constants), Size(prepare=_without_reference)
    defines = ("cudaThreadSynchronize=cudaDeviceSynchronize",)
    return Program(name, "polybench", f"CUDA/{name}", source, *sizes, r"GPU Time in seconds:\s*(\S+)", defines=defines)


def _hecbench(name: str, small: Size, full: Size, timer: str, source: str = "main.cu", **more: object) -> Program:
    return Program(name, "hecbench", f"src/{name}-cuda", source, small, full, timer, **more)


PROGRAMS = (
    _polybench("FDTD-2D", "fdtd2d.cu", NX=192, NY=192, TMAX=20),
    _polybench("JACOBI2D", "jacobi2D.cu", N=200),
    _polybench("ADI", "adi.cu", N=256, TSTEPS=20),
    _hecbench(
        "hypterm",
        Size("3", constants={"D": 52}),
        Size("100"),
        r"\(k\d\): (\S+)",
        "kernels.cu",
        others=("main.cpp", "reference.cpp"),
    ),
    _hecbench(
        "che",
        Size("20", constants=dict.fromkeys(("DATAXSIZE", "DATAYSIZE", "DATAZSIZE"), 32)),
        Size("1000"),
        r"iterations\) = (\S+)",
    ),
    _hecbench("burger", Size("200 190 20"), Size("8200 8100 100"), r"execution time (\S+)"),
    _hecbench(
        "sw4ck",
        Size("sw4ck.in 1", prepare=_shrink_sw4ck),
        Size("sw4ck.in 100"),
        r"sw4ck kernels: (\S+)",
        "curvilinear4sg.cu",
        others=("main.cu",),
    ),
    _hecbench(
        "miniWeather",
        Size(defines=("NX=64", "NZ=32", "SIM_TIME=21")),
        Size(defines=("NX=400", "NZ=200", "SIM_TIME=600")),
        r"step loop: (\S+)",
        defines=("DATA_SPEC=DATA_SPEC_THERMAL",),
        needs_mpi=True,
    ),
    _hecbench(
        "lid-driven-cavity",
        Size(constants={"NUM": 64, "BLOCK_SIZE": 16, "it_max": 20, "time_end": 0.015}),
        Size(),
        r"iteration loop: (\S+)",
    ),
    _hecbench("srad", Size(), Size(), "", is_run=False),
)
