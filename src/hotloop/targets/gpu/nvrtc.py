"""Compiles CUDA to machine code, through the cache. It needs no GPU."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from hotloop.errors import ToolchainError
from hotloop.kernel import ir
from hotloop.targets.cache import cache_directory, digest, keep, kept
from hotloop.targets.gpu import library
from hotloop.targets.gpu.device import Usage
from hotloop.targets.gpu.dialects import CudaPrinter

_REPORT = re.compile(
    r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers", re.DOTALL
)


@dataclass(frozen=True)
class Assembly:
    code: bytes
    usage: dict[str, Usage]


@cache
def version() -> str:
    nvrtc = library("cuda.bindings.nvrtc", "cuda")
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise ToolchainError("NVRTC was not found. Install it: pip install 'nvidia-cuda-nvrtc>=13,<14'") from error
    return f"{major}.{minor}"


def is_installed() -> bool:
    try:
        return bool(version() and library("cuda.core", "cuda"))
    except ToolchainError:
        return False


def assemble(functions: Sequence[ir.DeviceFunction], arch: str) -> Assembly:
    return _assemble(tuple(functions), arch)


@lru_cache(maxsize=8)  # what was compiled to read its report is loaded next
def _assemble(functions: tuple[ir.DeviceFunction, ...], arch: str) -> Assembly:
    return _assembled(CudaPrinter().source(functions), arch, contracts=False)


def usage_of(source: str, arch: str) -> dict[str, Usage]:
    """Of each kernel, as nvcc would compile it by default."""
    return _assembled(source, arch, contracts=True).usage


def _assembled(source: str, arch: str, contracts: bool) -> Assembly:
    path = cache_directory() / "cuda" / digest(repr((source, arch, contracts, version())).encode())
    content = kept(path)
    if content is None:
        keep(path, content := _compile(source, arch, contracts))
    log, _, code = content.partition(b"\0")
    usage = {
        name: Usage(int(registers), int(stack), int(spills))
        for name, stack, spills, registers in _REPORT.findall(log.decode())
    }
    return Assembly(code, usage)


def _compile(source: str, arch: str, contracts: bool) -> bytes:
    """The assembler's report, a zero byte, and the code."""
    core, log = library("cuda.core", "cuda"), io.StringIO()
    # NVRTC's own cache, which came with 12.9, would leave the report empty.
    has_cache = tuple(map(int, version().split("."))) >= (12, 9)
    options = core.ProgramOptions(arch=arch, fma=contracts, ptxas_options="-v", no_cache=has_cache or None)
    try:
        code: bytes = core.Program(source, "c++", options).compile("cubin", logs=log).code
    except Exception as error:  # cuda.core does not export the types of its errors
        raise ToolchainError(f"NVRTC could not compile the kernel for {arch}:\n{str(error)[:2000]}") from error
    return log.getvalue().replace("\0", "").encode() + b"\0" + code
