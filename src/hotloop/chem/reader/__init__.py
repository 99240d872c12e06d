"""Reads KPP mechanisms.

sections -> description, equations -> assembly, which asks `rates` for the coefficients. `rates` runs the rate code,
in `fortran` or `python_laws`, on the values of `arithmetic`.
"""

from hotloop.chem.reader.assembly import load

__all__ = ["load"]
