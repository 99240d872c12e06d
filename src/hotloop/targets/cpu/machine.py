"""What the processor offers."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    """Sizes are in bytes. The defaults stand where the system does not say."""

    identity: str = ""  # differs between processors that cannot share machine code
    vector_bytes: int = 16
    has_fma: bool = True
    l1: int = 32 << 10
    l1_ways: int = 8
    l2: int = 512 << 10
    l3: int = 8 << 20
    l3_cores: int = 4  # how many share it


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def this_machine() -> Machine:
    info = _first_processor()
    features = set((info.get("flags") or info.get("Features", "")).split())
    model = [info.get(key, "") for key in ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")]
    return Machine(
        identity=" ".join([platform.system(), platform.machine(), *filter(None, model), *sorted(features)]),
        vector_bytes=64 if "avx512bw" in features else 32 if "avx2" in features else 16,
        has_fma="fma" in features or "sse2" not in features,
        **_caches(),
    )


def _first_processor() -> dict[str, str]:
    try:
        with open("/proc/cpuinfo") as lines:
            fields = [line.partition(":") for line in takewhile(str.strip, lines)]
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in fields}


def _caches() -> dict[str, int]:
    found: dict[str, int] = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        try:
            kind, level, size, ways, shared = (
                (folder / name).read_text().strip()
                for name in ("type", "level", "size", "ways_of_associativity", "shared_cpu_map")
            )
            if kind == "Instruction" or level not in "123":
                continue
            found[f"l{level}"] = int(size.removesuffix("K")) << 10
            if level == "1":
                found["l1_ways"] = int(ways) or Machine.l1_ways
            if level == "3":
                found["l3_cores"] = max(1, int(shared.replace(",", ""), 16).bit_count())
        except (OSError, ValueError):
            continue
    return found
