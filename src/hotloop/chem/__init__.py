"""Integrates KPP chemistry mechanisms in many cells at once."""

from hotloop.chem.mechanism import Mechanism

__all__ = ["Mechanism"]
