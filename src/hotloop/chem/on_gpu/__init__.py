"""Runs the kernels on a GPU. A lane is a thread, whose work array is in device memory, interleaved with its warp's."""
