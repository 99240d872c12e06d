"""The kernel core: a typed, immutable IR, and the passes on it that every domain and target shares."""
