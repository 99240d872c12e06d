"""Says where in the user's code an error lies, and what to write instead."""

from __future__ import annotations

import ast
import linecache

from hotloop.errors import Error, UnsupportedError

_ADVICE = {
    "argmax argmin median percentile quantile sort argsort unique histogram": "Return the array, and do that outside "
    "the compiled function.",
    "nansum nanmean nanstd nanvar": "Leave out the NaNs with a mask, as in `u[~np.isnan(u)].sum()`.",
    "nonzero flatnonzero argwhere extract compress putmask place": "Index with the mask itself, as in `u[mask] = 0`.",
    "np.append np.insert delete block dstack tile repeat": "Use np.concatenate or np.stack.",
    "convolve correlate": "Write the sum with slices, as in `a * u[2:] + b * u[1:-1] + c * u[:-2]`.",
    "reshape ravel flatten flat squeeze": "Reshape it outside the compiled function. To add an axis, use `a[:, None]`.",
    "meshgrid mgrid ogrid outer": "Broadcast the coordinates instead, as in `x[:, None] + y[None, :]`.",
    "print": "Run some steps in each call, and print between the calls.",
    "rand randn random normal uniform standard_normal randint integers": "Draw the numbers outside the compiled "
    "function, and pass them in as an array.",
}
_STATEMENT_ADVICE: dict[type, str] = {
    ast.Try: "`try` cannot be compiled. Put it around the call of the compiled function.",
    ast.With: "`with` can be compiled only for np.errstate. Put it around the call of the compiled function.",
    ast.Match: "`match` cannot be compiled. Use `if` and `elif`.",
    ast.AugAssign: "Attributes cannot be assigned here. Return the new value instead.",
    ast.Global: "Outer variables cannot be rebound. Return the new value instead.",
    ast.Nonlocal: "Outer variables cannot be rebound. Return the new value instead.",
    ast.Yield: "A generator cannot be compiled. Compile the steps between two yields as a function.",
    ast.NamedExpr: "`:=` cannot be compiled. Assign the value on a line of its own.",
    ast.GeneratorExp: "A generator cannot be kept for later. Use a list comprehension.",
}


def refuse_name(shown: str, name: str) -> UnsupportedError:
    """For a function, method or attribute that is not supported."""
    advice = next((advice for names, advice in _ADVICE.items() if name in names.split()), None)
    default = "Write it with slices, arithmetic and np.where, or use it outside the compiled function."
    return UnsupportedError(f"{shown} cannot be compiled. {advice or default}")


def refuse_syntax(node: ast.stmt | ast.expr) -> UnsupportedError:
    shown = "This statement" if isinstance(node, ast.stmt) else f"`{ast.unparse(node)}`"
    default = f"{shown} cannot be compiled. Move it outside the compiled function."
    return UnsupportedError(_STATEMENT_ADVICE.get(type(node), default))


def locate(error: Exception, filename: str, line: int) -> None:
    """Adds the innermost line of the user's that an error came from."""
    if getattr(error, "_is_located", False):
        return
    error._is_located = True  # type: ignore[attr-defined]
    where = f"{filename}:{line}"
    text = linecache.getline(filename, line).strip()
    if isinstance(error, Error):
        error.args = (f"{where}: {error}\n    {text}",)
    else:
        error.add_note(f"{where}: {text}")
