"""Who is measured.

Each contender is a module, imported only in its own process, with `prepare(inputs, variant, threads) -> Prepared`. A
peer also has `variants(case)`: the ways of writing or tuning it that can win, the likeliest first.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Prepared:
    run: Callable  # Takes all the steps and returns the newest field. Copies into a peer's own arrays come before it.
    exact_arguments: list | None = None  # What must have NumPy's bits after one run.


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    is_peer: bool = True

    package = __name__

    @property
    def module(self) -> str:
        return f"{self.package}.with_{self.name if self.is_peer else 'hotloop'}"

    @property
    def variants(self) -> tuple[str, ...]:
        """Each form of Hotloop is a contender of its own. A peer's module chooses for each case."""
        return () if self.is_peer else (self.name,)

    @property
    def in_place(self) -> bool:
        return self.name == "in-place"


CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender("exact", "Hotloop exact", is_peer=False),
        Contender("fast", "Hotloop fast", is_peer=False),
        Contender("in-place", "Hotloop in place", is_peer=False),
        Contender("numba", "Numba"),
        Contender("devito", "Devito"),
        Contender("pystencils", "pystencils"),
        Contender("halide", "Halide"),
        Contender("jax", "JAX"),
    )
}
