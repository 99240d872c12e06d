"""An invented outcome, for the parts that only present one."""

from hotloop.fuse.outcome import Dependence, Kernel, LeftAlone, Outcome, Piece, WindowOutcome

PIECES = (
    Piece("core.u", "core", 10, ["a"], ["u"]),
    Piece("core.v", "core", 10, ["b"], ["v"]),
    Piece("edge<2>", "edge<2>", 11, ["u"], ["w"]),
    Piece("copy", "copy", 12, ["w"], ["a"]),
)
DEPENDENCES = (
    Dependence("core.u", "edge<2>", "u", "read after write"),
    Dependence("edge<2>", "copy", "w", "read after write"),
    Dependence("core.u", "copy", "a", "write after read"),
)
BEFORE = (
    Kernel("core", ["core.u", "core.v"], 4e6, 4e-6),
    Kernel("edge<2>", ["edge<2>"], 2e6, 2e-6),
    Kernel("copy", ["copy"], 2e6, 2e-6),
)
AFTER = (
    Kernel("core_edge", ["core.u", "core.v", "edge<2>"], 4e6, 3e-6, True, (32, 8, 1), 40, 2048, ["u is in a tile"]),
    Kernel("copy", ["copy"], 2e6, 2e-6, notes=["it would race"]),
)
WINDOW = WindowOutcome("main#2", 9, PIECES, DEPENDENCES, BEFORE, AFTER, ["nx = 512"])
OUTCOME = Outcome("in.cu", "sm_90", b"// fused\r\n", [WINDOW], [LeftAlone("sum", "in.cu", 30, "it uses atomicAdd")])
