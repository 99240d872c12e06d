"""A log holds copies, where Python's list holds the arrays themselves. So none may change once it is appended."""

from __future__ import annotations

from hotloop.errors import UnsupportedError
from hotloop.kernel.python.messages import locate
from hotloop.stencils.program import Block, Buffer, Loop, Rebind, Statement
from hotloop.stencils.reader.recorder import Recorder

Held = dict[Buffer, Statement]  # the buffers that may name an array in a list, and what put it there


def check_listed_arrays(recorder: Recorder) -> None:
    if recorder.listed:
        _follow(recorder, recorder.program.body, {})


def _follow(recorder: Recorder, block: Block, held: Held) -> Held:
    aliases, held = recorder.program.aliases, dict(held)
    for position, node in enumerate([*block, None]):
        for buffer in [*held]:
            made_in, made_at = recorder.births.get(buffer, (None, 0))
            if made_in is block and made_at == position:
                del held[buffer]  # to Python, it is a new array
        if isinstance(node, Loop):
            while more := {b: s for b, s in _follow(recorder, node.body, held).items() if b not in held}:
                held |= more
        elif isinstance(node, Rebind):
            moved = {new: held[old] for new, old in zip(node.targets, node.sources, strict=True) if old in held}
            held = {buffer: append for buffer, append in held.items() if buffer not in node.targets} | moved
        elif isinstance(node, Statement):
            for buffer, append in held.items():
                if buffer is node.buffer or aliases.may_overlap(buffer, node.buffer):
                    error = UnsupportedError(
                        f"This array is changed later, at line {node.place[1]}, and the list's item with it. "
                        "Append a `.copy()`."
                    )
                    locate(error, *append.place)
                    raise error
            if array := recorder.listed.get(node):
                held |= {other: node for other in aliases.circle(array) if aliases.may_be_same(array, other)}
    return held
