"""Turns a program into one rank's part of it, which the usual planner and drivers then run."""
