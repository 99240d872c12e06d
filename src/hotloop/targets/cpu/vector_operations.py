"""The vector operations that C's extensions lack: an x86 instruction where there is one, and portable C otherwise.

Each function gives the body of a helper whose parameters are `a` and `b`. Instructions are written as assembly, because
GCC and Clang name their built-ins differently, and the header that hides this takes longer to read than most kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hotloop.kernel.expr import Expr, const, var
from hotloop.kernel.types import F32, F64, I32, U32, Type
from hotloop.targets.printer import Printer

_AVX512 = "defined __AVX512DQ__ && defined __AVX512VL__"
_SMALL = 2**23
COMPARISONS = {"eq": ("==", 0), "lt": ("<", 1), "le": ("<=", 2), "ne": ("!=", 4)}  # in C, and as x86's predicates


def _either(condition: str, quick: str, portable: str) -> str:
    return f"\n#if {condition}\n  {quick}\n#else\n  {portable}\n#endif\n"


def _suffix(type: Type) -> str:
    return "q" if type.bits == 64 else "d"


def _is_register(type: Type) -> bool:
    return type.bits >= 32 and type.size * type.lanes >= 16


def _broadcast(number: int, type: Type) -> Expr:
    return Expr("broadcast", type, (const(number, type.element),))


def _extreme(printer: Printer, node: Expr) -> str:
    type, name = node.type, printer.type(node.type)
    portable = f"{name} m = ({name})(a {'<' if node.op == 'min' else '>'} b); return (a & m) | (b & ~m);"
    if not _is_register(type):
        return portable
    instruction = f"vp{node.op}{'u' if type.kind == 'u' else 's'}{_suffix(type)}"
    quick = f'{name} r; __asm__("{instruction} %2, %1, %0" : "=v"(r) : "v"(a), "vm"(b)); return r;'
    return _either(_AVX512 if type.bits == 64 or type.lanes > 8 else "defined __AVX2__", quick, portable)


def _bits(printer: Printer, node: Expr) -> str:
    mask = node.args[0].type
    weights = ", ".join(str(1 << lane) for lane in range(mask.lanes))
    lanes = " + ".join(f"a[{lane}]" for lane in range(mask.lanes))
    portable = f"a &= ({printer.type(mask)}){{{weights}}}; return {lanes};"
    if not _is_register(mask):
        return portable
    if mask.size * mask.lanes == 64:
        quick = f'unsigned short r; __asm__("vpmov{_suffix(mask)}2m %1, %0" : "=k"(r) : "v"(a)); return r;'
        return _either(_AVX512, quick, portable)
    quick = f'unsigned r; __asm__("vmovmskp{"d" if mask.bits == 64 else "s"} %1, %0" : "=r"(r) : "x"(a)); return r;'
    return _either("defined __AVX__", quick, portable)


def _compare(printer: Printer, node: Expr) -> str:
    """Gives a bit for each lane. GCC would put a built-in under the mask that it meets, and make it wait for that."""
    type, mask, (symbol, predicate) = node.args[0].type, printer.type(node.type), COMPARISONS[node.attr]
    portable = f"{mask} r = 0; for (int i = 0; i < {type.lanes}; i++) r |= (a[i] {symbol} b[i]) << i; return r;"
    if type.kind == "f":
        instruction = f"vcmpp{'d' if type.bits == 64 else 's'}"
    else:
        instruction = f"vpcmp{'u' * (type.kind == 'u')}{_suffix(type)}"
    quick = f'{mask} r; __asm__("{instruction} ${predicate}, %2, %1, %0" : "=k"(r) : "v"(a), "vm"(b)); return r;'
    return _either(_AVX512, quick, portable) if _is_register(type) else portable


def blend_by_bits(printer: Printer, type: Type) -> str:
    """Takes each lane from `b` where `a` has a bit, else from `c`. A built-in merges with the operation before it."""
    portable = f"for (int i = 0; i < {type.lanes}; i++) if (a >> i & 1) c[i] = b[i]; return c;"
    b, c = (f"({printer.type(type._replace(kind='i'))}){letter}" for letter in "bc")
    start, form = f"return ({printer.type(type)})__builtin_ia32_", f"{_suffix(type)}_{type.bits * type.lanes}"
    quick = _either(
        "defined __clang__", f"{start}select{form}(a, {b}, {c});", f"{start}blendm{form}_mask({c}, {b}, a);"
    )
    return _either(_AVX512, quick, portable) if _is_register(type) else portable


def _compress(printer: Printer, node: Expr) -> str:
    type = node.type
    each = f"for (int i = 0, n = 0; i < {type.lanes}; i++) {{ r[n] = b[i]; n += a >> i & 1; }}"
    portable = f"{printer.type(type)} r = b; {each} return r;"
    if type.lanes <= 8:
        order = printer.type(Type("i", type.bits, type.lanes))
        rows = ([lane for lane in range(type.lanes) if bits >> lane & 1] or [0] for bits in range(2**type.lanes))
        table = ", ".join(f"{{{','.join(map(str, row))}}}" for row in rows)
        name = printer.define(f"set_lanes_{order}", f"static const {order} set_lanes_{order}[] = {{{table}}};")
        portable = _either("defined __clang__", portable, f"return __builtin_shuffle(b, {name}[a]);")
    if not _is_register(type):
        return portable
    # In place, because AMD's processors wait for the old value of the result anyway.
    quick = f'__asm__("vpcompress{_suffix(type)} %0, %0%{{%1%}}" : "+v"(b) : "Yk"((unsigned short)a)); return b;'
    return _either(_AVX512, quick, portable)


def _gather(printer: Printer, node: Expr) -> str:
    """Lane by lane, or by shuffles. The instruction is no faster on AMD, or on Intel with current microcode."""
    type, name = node.type, printer.type(node.type)
    portable = f"return ({name}){{{', '.join(f'a[b[{lane}]]' for lane in range(type.lanes))}}};"
    if node.attr is None:
        return portable

    def chosen(start: int, span: int) -> str:
        """Shuffles pairs of vectors, and picks among them by the high bits of the index."""
        if span == 2 * type.lanes:
            return f"__builtin_shuffle(*({name} *)&a[{start}], *({name} *)&a[{start + type.lanes}], b)"
        half = span // 2
        if start + half >= node.attr:
            return chosen(start, half)
        bit, zero = _broadcast(half, indices.type), _broadcast(0, indices.type)
        is_upper = Expr("ne", type._replace(kind="b"), (indices & bit, zero))
        upper, lower = var(chosen(start + half, half), type), var(chosen(start, half), type)
        return printer.inline(Expr("select", type, (is_upper, upper, lower)))

    indices = var("b", node.args[1].type)
    span = max(1 << (node.attr - 1).bit_length(), 2 * type.lanes)
    return _either("defined __clang__", portable, f"return {chosen(0, span)};")


def _quotient(printer: Printer, node: Expr) -> str:
    """A float64 quotient truncates to the right one, and so does a float32 one, in half the time, of a small number."""
    type, unsigned = node.type, U32.vector(node.type.lanes)
    a, b = var("a", type), var("b", type)
    is_large = Expr("lt", type._replace(kind="b"), (_broadcast(_SMALL, unsigned), Expr("cast", unsigned, (a,))))
    test, long, short = map(printer.inline, (Expr("bits", U32, (is_large,)), _divided(a, b, F64), _divided(a, b, F32)))
    return f"if ({test}) return {long}; return {short};"


def _divided(a: Expr, b: Expr, real: Type) -> Expr:
    if (a.type.lanes, real) == (8, F64):  # by halves, since eight doubles may not fit a register
        halves = [_divided(_lanes_of([a], start, 4), _lanes_of([b], start, 4), real) for start in (0, 4)]
        return _lanes_of(halves, 0, 4)
    above, below = (Expr("cast", real.vector(a.type.lanes), (operand,)) for operand in (a, b))
    return Expr("cast", a.type, (above / below,))


def _lanes_of(vectors: Sequence[Expr], start: int, length: int) -> Expr:
    parts = [Expr("lane", I32, (vector,), start + lane) for vector in vectors for lane in range(length)]
    return Expr("pack", I32.vector(len(parts)), tuple(parts))


def count_bits(printer: Printer, function: str, type: Type, loop: str) -> str:
    """`function` is the scalar built-in, and `loop` applies it to each lane."""
    if not _is_register(type):
        return loop
    name, feature = ("vpopcnt", "VPOPCNTDQ") if "popcount" in function else ("vplzcnt", "CD")
    quick = f'{printer.type(type)} r; __asm__("{name}{_suffix(type)} %1, %0" : "=v"(r) : "v"(a)); return r;'
    return _either(f"{_AVX512} && defined __AVX512{feature}__", quick, loop)


BODIES: dict[str, Callable[[Printer, Expr], str]] = {
    "min": _extreme,
    "max": _extreme,
    "bits": _bits,
    "compare": _compare,
    "compress": _compress,
    "gather": _gather,
    "quotient": _quotient,
}
