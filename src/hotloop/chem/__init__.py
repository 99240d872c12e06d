"""Integrates KPP chemistry mechanisms in many cells at once."""

from hotloop.chem.export import export
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.reader import load
from hotloop.chem.results import IntegrationError, Result
from hotloop.chem.series import Series
from hotloop.chem.solver import Solver
from hotloop.chem.sun import Sun

__all__ = ["IntegrationError", "Mechanism", "Result", "Series", "Solver", "Sun", "export", "load"]
