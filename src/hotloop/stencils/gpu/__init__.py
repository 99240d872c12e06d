"""The GPU schedule: overlapped tiles that stream along the slowest axis, and plain sweeps for the rest."""
