"""Builds an export, and calls it with the Python function's arguments, knowing no more than its header says."""

import ctypes
import re
import subprocess
from itertools import count

import cuda_on_cpu
import numpy as np

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
_DTYPES = {"double": "f8", "float": "f4", "bool": "?", "signed char": "i1", "short": "i2", "int": "i4"}
_DTYPES |= {"long long": "i8", "unsigned char": "u1", "unsigned short": "u2", "unsigned int": "u4"}
_DTYPES |= {"unsigned long long": "u8"}
_serials = count()


class StatusError(Exception):
    """Its arguments are the code and the message."""


def run(folder, *command):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr[:4000]
    return done.stdout


class Exported:
    def __init__(self, paths, flags=("-O1", "-march=native", "-fopenmp"), compiler="gcc"):
        source, self.header = paths[0], paths[1].read_text()
        self.stem, built = source.stem.removesuffix("_stencil"), source.with_name(f"{next(_serials)}.so")
        if source.suffix == ".cu":
            assert cuda_on_cpu.build([source], built, ["-shared", "-fPIC", "-O0", "-DCOC_QUIET"]) == 0
        else:
            run(source.parent, compiler, *STRICT, *flags, "-shared", "-fPIC", source, "-o", built, "-lm")
        self.library = ctypes.CDLL(str(built))
        listed = re.search(rf"int {self.stem}_run\((.*?)\);", self.header, re.S)[1]
        self.parameters = re.findall(r"\s*(?:const )?([\w ]+?) (\*?)(\w+),", listed)
        self.workspace = (ctypes.c_longlong * 2)()

    def function(self, name):
        return getattr(self.library, f"{self.stem}_{name}")

    def prepare(self, *arguments, entry="run", keeps=False):
        """A function that makes the call, and the arrays that take the results. Fixed arguments are to be left out."""
        extents = [name for _, _, name in self.parameters if re.search(r"_n\d$", name)]
        given = self.parameters[len(extents) : len(extents) + len(arguments)]
        values = dict(zip((name for *_, name in given), arguments, strict=True))
        passed = [ctypes.c_longlong(values[name[:-3]].shape[int(name[-1])]) for name in extents]
        for kind, is_pointer, name in given:
            plain = np.ctypeslib.as_ctypes_type(_DTYPES[kind])
            passed.append(values[name].ctypes.data_as(ctypes.c_void_p) if is_pointer else plain(values[name]))
        shapes = np.zeros(1000, np.int64)
        self.check(self.function("shapes")(*passed, ctypes.c_void_p(shapes.ctypes.data)))
        results, shapes = [], shapes.tolist()
        for kind, is_pointer, name in self.parameters:
            rank = re.search(rf"^   {name} +(.*)", self.header, re.M)[1].count("][") + 1 if is_pointer else 0
            rank *= bool(re.search(rf"^   {name} +\[", self.header, re.M))
            shape, shapes = tuple(shapes[:rank]), shapes[rank:]
            if name in values and np.shape(values[name]) != shape:
                self.check(-1)
            elif is_pointer and name not in values:
                results.append(np.zeros(shape, _DTYPES[kind]))
        passed += [result.ctypes.data_as(ctypes.c_void_p) for result in results]
        passed += [self.workspace if keeps else None, *[None] * (entry != "run")]
        function = self.function(entry)
        return lambda: self.check(function(*passed)), results

    def __call__(self, *arguments, threads=None, **options):
        if threads:
            self.library.omp_set_num_threads(threads)
        call, results = self.prepare(*arguments, **options)
        call()
        return results

    def check(self, status):
        if status:
            self.function("message").restype = ctypes.c_char_p
            raise StatusError(status, self.function("message")(status).decode())
