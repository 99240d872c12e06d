"""The C that the CPU target compiles."""

from __future__ import annotations

from collections.abc import Sequence

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr
from hotloop.kernel.types import INDEX, Type
from hotloop.targets.cpu import vector_operations
from hotloop.targets.cpu.machine import this_machine
from hotloop.targets.printer import Printer

_PRELUDE = """\
typedef union { void *pointer; double real; idx integer; } word;
void hotloop_parallel(void (*)(void *, idx), void *, idx), hotloop_wait(idx *, idx);
_Bool hotloop_interrupted(void), hotloop_call_host(idx, idx);
idx hotloop_flush_subnormals(void);
void hotloop_set_float_mode(idx);
static inline idx hotloop_claim(idx *counter) { return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
static inline idx hotloop_append(unsigned *count, idx limit) { idx at = (*count)++; return at < limit ? at : limit; }
#define hotloop_scatter(bits, pointer, indices, vector) for (unsigned rest = bits; rest; rest &= rest - 1) \\
  (pointer)[indices[__builtin_ctz(rest)]] = vector[__builtin_ctz(rest)]
"""
SHARED_PRELUDE = """\
static inline void hotloop_publish(idx *counter, idx value) { __atomic_store_n(counter, value, __ATOMIC_RELEASE); }
static inline void hotloop_await(idx *counter, idx value) {
  if (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < value) hotloop_wait(counter, value);
}
#define hotloop_prefetch(address) __builtin_prefetch(address)
#ifdef __AVX__
/* GCC would rather load a vector again than keep it, but loads are what a stencil runs out of. */
#define KEEP(type, load) ({ type kept = load; __asm__("" : "+v"(kept)); kept; })
#define STORE_PAST_CACHE(place, value) __asm__("vmovntps %1, %0" : "=m"(place) : "v"(value))
#define hotloop_fence() __asm__ volatile("sfence" ::: "memory")
#else
#define KEEP(type, load) load
#define STORE_PAST_CACHE(place, value) place = value
#define hotloop_fence()
#endif
/* GCC widens the two halves of a vector apart, where one instruction would do. */
#if defined __AVX2__ && __GNUC__ >= 12
#define WIDEN(instruction, wide, narrow, portably) __asm__(instruction " %1, %0" : "=v"(wide) : "vm"(narrow))
#else
#define WIDEN(instruction, wide, narrow, portably) wide = portably
#endif"""
_WIDTHS = {8: "b", 16: "w", 32: "d", 64: "q"}
_FIELDS = {"p": "pointer", "f": "real", "i": "integer", "u": "integer", "o": "integer"}


def kind_of(parameter: Expr) -> str:
    """The letter by which the runtime knows how to unpack an argument."""
    if parameter is ir.HOST:
        return "o"
    return "p" if parameter.type.is_pointer else parameter.type.kind if parameter.type.kind in "fu" else "i"


def multiply_add(type: Type, loop: str) -> str:
    """A function's body. GCC would find the instruction in the loop, but takes ten times as long for thousands."""
    if (size := type.size * type.lanes) not in (32, 64):
        return loop
    feature, form, rest = ("__FMA__", "256", "") if size == 32 else ("__AVX512F__", "512_mask", ", -1, 4")
    builtin = f"__builtin_ia32_vfmaddp{'d' if type.bits == 64 else 's'}{form}(a, b, c{rest})"
    return f"\n#if defined {feature} && !defined __clang__\n  return {builtin};\n#else\n  {loop}\n#endif\n"


class CpuPrinter(Printer):
    def is_register(self, type: Type) -> bool:
        return 16 <= type.size * type.lanes <= this_machine().vector_bytes

    def source(self, entry: ir.Function, arguments: Sequence[Expr | None]) -> str:
        """A library whose `hotloop_kernel` calls the entry with the words at the places that `arguments` gives."""
        self.type(INDEX)
        self.define("prelude", _PRELUDE + SHARED_PRELUDE)
        places = {parameter: place for place, parameter in enumerate(arguments)}
        passed = [
            "&status" if parameter is ir.STATUS else f"words[{places[parameter]}].{_FIELDS[kind_of(parameter)]}"
            for parameter in entry.parameters
        ]
        return (
            f"{self.unit(entry)}\nidx hotloop_kernel(word *words) {{\n  idx status = 0;\n"
            f"  {entry.name}({', '.join(passed)});\n  return status;\n}}\n"
        )

    def convert(self, old: Type, new: Type, vector: str) -> str:
        if "f" in (old.kind, new.kind):
            instruction = {("f32", "f64"): "vcvtps2pd", ("i32", "f64"): "vcvtdq2pd"}.get(
                (str(old.element), str(new.element))
            )
        else:
            instruction = f"vpmov{'z' if old.kind == 'u' else 's'}x{_WIDTHS[old.bits]}{_WIDTHS[new.bits]}"
        if instruction is None or new.bits <= old.bits or not self.is_register(new) or old.size * old.lanes < 4:
            return super().convert(old, new, vector)
        name, result = f"widen_{old}_to_{new}", self.type(new)
        body = f'{result} r; WIDEN("{instruction}", r, a, {super().convert(old, new, "a")}); return r;'
        return self.define(name, f"static inline {result} {name}({self.type(old)} a) {{ {body} }}") + f"({vector})"

    def blend(self, type: Type, mask: Type) -> str:
        # For AVX2, GCC finds the blend instruction only in this form. For Arm, GCC 12 compiles this form wrongly.
        if this_machine().vector_bytes != 32:
            return super().blend(type, mask)
        return f"{self.type(type)} r; for (int i = 0; i < {type.lanes}; i++) r[i] = a[i] < 0 ? b[i] : c[i]; return r;"

    def lane_by_lane(self, function: str, type: Type, names: str) -> str:
        loop = super().lane_by_lane(function, type, names)
        if type.kind != "f":
            return vector_operations.count_bits(self, function, type, loop)
        return multiply_add(type, loop) if function == self.math_function("fma", type) else loop

    def across_lanes(self, node: Expr) -> str:
        if node.op not in vector_operations.BODIES:
            return super().across_lanes(node)
        return vector_operations.BODIES[node.op](self, node)

    def load_once(self, type: Type, load: str) -> str:
        return f"KEEP({self.type(type)}, {load})" if self.is_register(type) else load

    def store_past_cache(self, target: Expr, value: str) -> str:
        if not self.is_register(target.type):
            return self.store(target, value)
        return f"STORE_PAST_CACHE({self.inline(target)}, ({value}));"

    def parallel(self, statement: ir.Parallel, arguments: Sequence[str], workers: str) -> list[str]:
        function = statement.call.function
        name = function.name
        shared = {p: text for p, text in zip(function.parameters, arguments, strict=True) if p is not ir.WORKER}
        fields = " ".join(f"{self.declaration(parameter)};" for parameter in shared)
        passed = ", ".join(f"c->{p.attr}" if p in shared else "worker" for p in function.parameters)
        self.define(
            name,
            f"{self.signature(function)};\nstruct {name} {{ {fields} }};\n"
            f"static void start_{name}(void *closure, idx worker) {{ struct {name} *c = closure; {name}({passed}); }}",
        )
        return [f"hotloop_parallel(start_{name}, &(struct {name}){{{', '.join(shared.values())}}}, {workers});"]
