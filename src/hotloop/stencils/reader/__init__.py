"""Reads a NumPy function into a stencil program. Every operation becomes a statement; later passes fuse them."""
