"""Reads Python by partial evaluation: what is known is evaluated, and a domain records the rest."""
