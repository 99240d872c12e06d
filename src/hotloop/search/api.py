"""The functions that users call."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from hotloop.errors import InputError
from hotloop.search.in_python import search_in_python
from hotloop.search.options import Options
from hotloop.search.protocol import Goal, check_methods
from hotloop.search.results import Progress, Result
from hotloop.search.run import Run
from hotloop.targets.ranks import launched


class Keywords(TypedDict, total=False):
    """Those that every search takes."""

    target: str
    threads: int | None
    device: int | Sequence[int] | str | None
    comm: Any
    time_limit: float | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: float
    progress: Callable[[Progress], None] | None


def _options(keywords: Keywords, **own: Any) -> Options:
    if unknown := keywords.keys() - Keywords.__annotations__.keys():
        raise InputError(f"This search has no option {', '.join(sorted(unknown))}.")
    return Options(**keywords, **own)


def search(problem: Any, goal: Goal, options: Options) -> Result:
    check_methods(problem, goal)
    if options.target == "python":
        return search_in_python(problem, goal, options)
    with launched(options.comm) as ranks:
        return Run(problem, goal, options, ranks).result()


def count(problem: Any, **keywords: Unpack[Keywords]) -> Result:
    """How many solutions there are."""
    has_quicker_form = hasattr(problem, "for_counting") and not isinstance(problem, type)
    return search(problem.for_counting() if has_quicker_form else problem, Goal.COUNT, _options(keywords))


def solutions(problem: Any, *, limit: int | None = None, **keywords: Unpack[Keywords]) -> Result:
    """Every solution, or up to `limit` of them, in no fixed order. Iterate over the result."""
    return search(problem, Goal.LIST, _options(keywords, limit=limit))


def minimize(
    problem: Any,
    *,
    upper_bound: float | None = None,
    incumbent: Any = None,
    gap: float = 0.0,
    **keywords: Unpack[Keywords],
) -> Result:
    """A solution with the least value, among those of at most `upper_bound`.

    `incumbent` is a known solution, or a number that solutions must beat. With `gap`, one within that fraction will do.
    """
    return search(problem, Goal.MINIMIZE, _options(keywords, worst=upper_bound, incumbent=incumbent, gap=gap))


def maximize(
    problem: Any,
    *,
    lower_bound: float | None = None,
    incumbent: Any = None,
    gap: float = 0.0,
    **keywords: Unpack[Keywords],
) -> Result:
    """As `minimize`, for the greatest value, among those of at least `lower_bound`."""
    return search(problem, Goal.MAXIMIZE, _options(keywords, worst=lower_bound, incumbent=incumbent, gap=gap))
