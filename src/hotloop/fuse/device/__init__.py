"""Reads a kernel by running it on symbols, for one thread. What comes out is its stores, each as one expression."""
