"""What a GPU can hold, and how fast it is."""

from __future__ import annotations

from dataclasses import dataclass

from hotloop.errors import InputError

_KIB = 1024


@dataclass(frozen=True)
class Architecture:
    """Capacities and lanes are those of one compute unit. Registers are of 32 bits."""

    name: str
    units: int
    clock: float  # cycles a second
    bandwidth: float  # bytes a second that a copy reads and writes
    cache: int  # bytes, in the last level
    double_lanes: int  # float64 operations a cycle
    shared: int  # bytes
    shared_per_block: int
    threads: int = 2048
    threads_per_block: int = 1024
    lanes: int = 128  # simple operations a cycle
    warp: int = 32
    registers: int = 64 * _KIB
    registers_per_thread: int = 255
    blocks: int = 16

    def resident(self, threads: int, registers: int, shared: int) -> int:
        """How many blocks fit a unit together."""
        if threads > self.threads_per_block or shared > self.shared_per_block or registers > self.registers_per_thread:
            return 0
        # Registers are dealt by eights, to whole warps, in each quarter of a unit. The system keeps 1 KiB a block.
        warps = 4 * (self.registers // 4 // (-(-registers // 8) * 8 * self.warp))
        by_shared = max(1, self.shared // (shared + _KIB))
        return min(warps // -(-threads // self.warp), self.threads // threads, by_shared, self.blocks)

    def most_registers(self, threads: int, resident: int) -> int:
        """What each thread may use if so many blocks are to fit."""
        warps = -(-(-(-threads // self.warp) * resident) // 4)
        return min(self.registers // 4 // (warps * self.warp) // 8 * 8, self.registers_per_thread)


def _cuda(name: str, units: int, clock: float, bandwidth: float, cache: int, doubles: int, shared: int, **rest: int
) -> Architecture:  # fmt: skip
    return Architecture(name, units, clock, bandwidth, cache << 20, doubles, shared * _KIB, (shared - 1) * _KIB, **rest)


# Each stands for its best-known card. Capacities are from the CUDA programming guide, the rest from data sheets.
NAMED = {
    architecture.name: architecture
    for architecture in (
        _cuda("sm_75", 40, 1.59e9, 0.27e12, 4, 2, 64, threads=1024, lanes=64),  # T4
        _cuda("sm_80", 108, 1.41e9, 1.75e12, 40, 32, 164, lanes=64),  # A100 80 GB
        _cuda("sm_86", 84, 1.74e9, 0.62e12, 6, 2, 100, threads=1536),  # A40
        _cuda("sm_89", 142, 2.49e9, 0.78e12, 96, 2, 100, threads=1536),  # L40
        _cuda("sm_90", 132, 1.755e9, 3.0e12, 50, 64, 228),  # H100 SXM
        _cuda("sm_100", 148, 1.9e9, 7.0e12, 126, 64, 228),  # B200
        _cuda("sm_120", 170, 2.4e9, 1.6e12, 96, 2, 100, threads=1536),  # RTX 5090
    )
}


def named(name: str) -> Architecture:
    if name not in NAMED:
        raise InputError(f"arch must be one of {', '.join(NAMED)}, not {name!r}.")
    return NAMED[name]


def nearest(capability: int) -> Architecture:
    """The newest named one that is no newer than a compute capability, such as 87."""
    older = [architecture for name, architecture in NAMED.items() if int(name[3:]) <= capability]
    return older[-1] if older else NAMED["sm_75"]
