"""Exact tree search: a short Python class, run on vector lanes, threads, GPUs and MPI ranks."""

from hotloop.errors import ProblemError
from hotloop.search.api import count, maximize, minimize, solutions
from hotloop.search.checking import check
from hotloop.search.problems.flowshop import FlowShop
from hotloop.search.problems.qap import QuadraticAssignment
from hotloop.search.problems.queens import Queens
from hotloop.search.results import Progress, Result

__all__ = [
    "FlowShop",
    "ProblemError",
    "Progress",
    "QuadraticAssignment",
    "Queens",
    "Result",
    "check",
    "count",
    "maximize",
    "minimize",
    "solutions",
]
