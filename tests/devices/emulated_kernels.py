"""Runs the CUDA text of some kernels on the processor."""

import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from itertools import cycle
from pathlib import Path

import cuda_on_cpu
import numpy as np

from hotloop.kernel import ir
from hotloop.targets.gpu.dialects import CudaPrinter

_LAUNCHER = """
template <class... P, size_t... I>
static void unpack(void (*kernel)(P...), void **arguments, std::index_sequence<I...>) {
  kernel(*(P *)arguments[I]...);
}
"""
_ENTRY = """
extern "C" void launch_{name}(int backwards, int blocks, int threads, int shared, void **arguments) {{
  coc::backwards = backwards;
  void (*kernel)(void **) = [](void **arguments) {{ unpack({name}, arguments, std::make_index_sequence<{count}>()); }};
  coc::launch(kernel, blocks, threads, shared)(arguments);
}}
"""


def _compile(*arguments):
    subprocess.run(["g++", *cuda_on_cpu.FLAGS, "-O0", "-fPIC", "-DCOC_QUIET", *arguments], check=True)


@cache
def _header(folder):
    """Precompiled, since reading it takes longer than compiling most kernels."""
    header = Path(shutil.copy(cuda_on_cpu.HEADER, tempfile.mkdtemp(dir=folder)))
    _compile("-x", "c++-header", header)
    return header


@cache
def _library(source, folder):
    path = Path(tempfile.mkdtemp(dir=folder), "kernels.cpp")
    path.write_text(cuda_on_cpu.rewrite(source))
    _compile("-shared", "-include", _header(folder), path, "-o", path.with_suffix(".so"))
    return ctypes.CDLL(str(path.with_suffix(".so")))


def _claims_work(function):
    statements = (statement for called in ir.functions(function) for statement in ir.statements(called.body))
    return any(
        isinstance(statement, ir.Intrinsic) and statement.name in ("claim", "append") for statement in statements
    )


class EmulatedKernels:
    def __init__(self, functions, folder):
        self.functions = {function.name: function for function in functions}
        self.claiming = {function.name: cycle([False, True]) for function in functions if _claims_work(function)}
        entries = [_ENTRY.format(name=f.name, count=len(f.parameters)) for f in functions]
        self.library = _library("".join([CudaPrinter().source(functions), _LAUNCHER, *entries]), folder)

    def run(self, name, blocks, threads, shared, arguments, memories):
        """In both orders of blocks and threads, which must leave the same bytes in `memories`.

        Threads that claim their work divide it by their order. So those launches take the two orders by turns.
        """
        function, values = self.functions[name], [np.array(argument) for argument in arguments]
        declared = [np.dtype(np.uint64) if p.type.is_pointer else p.type.dtype for p in function.parameters]
        assert [value.dtype for value in values] == declared
        assert threads == function.threads
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        launch = self.library[f"launch_{name}"]
        if name in self.claiming:
            launch(next(self.claiming[name]), blocks, threads, shared, pointers)
            return
        before = [memory.copy() for memory in memories]
        launch(False, blocks, threads, shared, pointers)
        forwards = [memory.copy() for memory in memories]
        for memory, content in zip(memories, before, strict=True):
            memory[...] = content
        launch(True, blocks, threads, shared, pointers)
        assert all(map(np.array_equal, memories, forwards)), f"{name} depends on the order of its threads"
