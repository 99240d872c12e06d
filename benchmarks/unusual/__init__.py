"""Stencils on shapes, layouts and programs that the schedules were not tuned to."""
