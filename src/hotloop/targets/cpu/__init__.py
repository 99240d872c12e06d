"""The CPU target: C with portable vector extensions, on a pool of threads."""
