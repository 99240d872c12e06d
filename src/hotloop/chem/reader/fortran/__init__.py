"""Runs Fortran rate code on symbolic values.

Text becomes `lines`, then `units`. A unit's `declarations`, `statements` and `expressions` are parsed when it is first
used, so the rest of a file may hold any Fortran. `execution` and `evaluation` run it, on `scopes` of `variables`.
"""
