"""Stencil benchmarks: run `python -m benchmarks.stencils --help`."""
