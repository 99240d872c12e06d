"""Benchmarks of Hotloop beside its peers. Each subpackage runs with `python -m`."""
