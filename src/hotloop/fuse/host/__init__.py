"""Reads the host's code: which launches follow each other unobserved, and what they are given."""
