"""Who is measured on a GPU.

Each contender is a module with `prepare(case, arrays, variant, device)`. That returns a function which starts all the
steps and returns the newest field, without waiting for the device.
"""

from dataclasses import dataclass

from benchmarks.stencils.contenders import Contender


@dataclass(frozen=True)
class GpuContender(Contender):
    forms: tuple[str, ...] = ()  # A peer's variants, the likeliest to win first.
    share: float = 1  # Of the time, most of which goes to compiling.
    compiles_quickly: bool = True  # Enough to compile again for the check on a small grid.

    package = __name__

    @property
    def variants(self) -> tuple[str, ...]:
        return self.forms or (self.name,)


DEFAULT_FORM = GpuContender("default", "Hotloop", is_peer=False, share=6)
PEERS = (
    GpuContender("kernel", "CUDA by hand", forms=("wide", "square", "deep"), share=1.5),
    GpuContender("jax", "JAX", forms=("pad", "set"), share=2, compiles_quickly=False),
    GpuContender("torch", "torch.compile", forms=("default", "autotuned"), share=3, compiles_quickly=False),
)
# In running order. Tuning comes after the default form, which would otherwise recall what it stored.
CONTENDERS = {
    contender.name: contender
    for contender in (
        DEFAULT_FORM,
        GpuContender("in-place", "Hotloop in place", is_peer=False, share=3),
        GpuContender("tuned", "Hotloop tuned", is_peer=False, share=30, compiles_quickly=False),
        *PEERS,
    )
}
DEFAULT_CONTENDERS = tuple(contender.name for contender in (DEFAULT_FORM, *PEERS))
