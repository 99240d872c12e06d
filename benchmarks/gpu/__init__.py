"""Stencil benchmarks on a GPU: run `python -m benchmarks.gpu --help`."""
