"""What `hotloop chem run` is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hotloop.errors import InputError
from hotloop.files import check_output_folder, staged_folder

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Request:
    """The fields are the command's options. `assignments` has those that set something, by the option's name."""

    file: Path
    output: Path
    plot: Path | None = None
    show: Sequence[str] = ()
    sources: Sequence[Path] = ()
    ro2: Sequence[str] = ()
    cells: Path | None = None
    forcing: Sequence[Path] = ()
    assignments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    every: str | None = None
    lat: float | None = None
    lon: float | None = None
    date: str | None = None
    method: str = "rodas3"
    rtol: float = 1e-3
    atol: float = 1.0
    target: str = "cpu"
    threads: int | None = None
    device: int | None = None

    def check_outputs(self) -> None:
        self._check_output("-o", self.output, [".nc"] if self.cells else [".csv", ".nc"])
        if self.plot:
            self._check_output("--plot", self.plot, [".png", ".svg", ".pdf"])
        elif self.show:
            raise InputError("--show chooses the species of the picture, so give --plot too.")

    def _check_output(self, option: str, path: Path, suffixes: Sequence[str]) -> None:
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{option} {path}: the name must end in {' or '.join(suffixes)}.")
        check_output_folder(path.parent)
        if path.is_dir():
            raise InputError(f"{option} {path}: this is a folder.")
        if any(given and given.resolve() == path.resolve() for given in (self.cells, *self.forcing)):
            raise InputError(f"{option} {path}: this would overwrite an input.")

    @contextmanager
    def staged(self) -> Iterator[tuple[Path, Path | None]]:
        """Where to write the output and the picture. Neither appears unless both are written."""
        with ExitStack() as stack:
            output, plot = (
                path and stack.enter_context(staged_folder(path.parent)) / path.name
                for path in (self.output, self.plot)
            )
            assert output
            yield output, plot
