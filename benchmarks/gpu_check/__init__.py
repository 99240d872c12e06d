"""Everything that needs a real GPU, in one command: run `make gpu-check ARGS=--help`."""
