"""The export for processors. It has the call's driver, and the model's formulas for the tiles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, least, var
from hotloop.stencils.cpu import model
from hotloop.stencils.cpu.driver import WORKSPACE, CpuDriver
from hotloop.stencils.cpu.schedule import MOST_THREADS
from hotloop.stencils.cpu.sweeps import Arithmetic
from hotloop.stencils.export.entries import Work
from hotloop.stencils.export.inputs import Inputs
from hotloop.stencils.memory import Memory
from hotloop.stencils.options import Options
from hotloop.targets.cpu.machine import this_machine
from hotloop.targets.standalone.openmp import VECTOR_BYTES, OpenMpPrinter
from hotloop.targets.standalone.procedures import Procedure

_CACHES = model.Caches(*(var(f"HOTLOOP_{name.upper()}") for name in model.Caches._fields))


class Processor:
    suffix = "c"

    def __init__(self, inputs: Inputs, options: Options) -> None:
        plan, assumptions, machine = inputs.example.plan, inputs.example.call.assumptions, this_machine()
        self.is_fast, offered = options.is_fast, var("offered")
        settings: list[ir.Statement] = [ir.Intrinsic("threads", (), offered)]

        def let(name: str, value: Expr) -> Expr:
            if not (value := inputs.resolve(value)).args:
                return value
            settings.append(ir.Declare(variable := var(f"{name}{len(settings)}", value.type), value))
            return variable

        threads = let("threads", least(offered, min(options.threads or MOST_THREADS, MOST_THREADS)))
        schedules = []
        for group in plan.groups:
            demand = model.Demand.of(group, assumptions)
            shape = model.shape_for(group, demand, assumptions, machine)
            schedules.append(model.Tiler(group, demand, shape, _CACHES, threads, let).schedule())
        memory, shapes = Memory(plan.program, inputs.sizes), [schedule.shape for schedule in schedules]
        drivers = {n: CpuDriver(plan, memory, shapes, Arithmetic(machine, self.is_fast, n)) for n in VECTOR_BYTES}
        driver = drivers[max(VECTOR_BYTES)]
        values, workspace = driver.formulas(schedules, let)
        settings += map(ir.Declare, values, values.values())
        self.printer = OpenMpPrinter({n: each.function for n, each in drivers.items()})
        needs = {WORKSPACE: workspace} if WORKSPACE in driver.function.parameters else {}
        self.work = Work(driver, driver.function, self.printer, settings, needs)

    def source(self, procedures: Mapping[Procedure, ir.Function]) -> str:
        head = ["/* The caches that tiles are sized for. They change no result. */"]
        for name, macro in _CACHES._asdict().items():
            head.append(f"#ifndef {macro}\n#define {macro} {getattr(this_machine(), name)}LL\n#endif")
        if not self.is_fast:
            head.append("#define HOTLOOP_ALWAYS_FUSES /* where the code says so, even without the instruction */")
        entries = {procedure: _in_plain_mode(body) for procedure, body in procedures.items()}
        return "\n".join([*head, "", self.printer.source_of(entries, "scalars.h")])


def _in_plain_mode(function: ir.Function) -> ir.Function:
    """The caller may trap exceptions, or flush subnormals."""
    mode, call = var("mode"), ir.Call(function, function.parameters)
    body: ir.Block = [ir.Intrinsic("plain_float_mode", (), mode), call, ir.Intrinsic("set_float_mode", (mode,))]
    return replace(function, name=f"plainly{function.name}", body=body)
