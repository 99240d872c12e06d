"""Prints kernels as source, then compiles, caches and runs them. Only this layer knows any vendor or compiler."""
