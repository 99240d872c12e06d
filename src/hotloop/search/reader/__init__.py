"""Reads a problem's methods into kernel code for one node."""
