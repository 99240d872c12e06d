PYTHON ?= python3

.PHONY: demo test lint bench

demo: .venv/.installed
	.venv/bin/python examples/demo.py

test: .venv/.installed
	.venv/bin/python -m pytest -n auto $(ARGS)

lint: .venv/.installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

.PHONY: sanitize
sanitize: .venv/.installed
	.venv/bin/python tools/sanitize.py $(ARGS)

bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.stencils $(ARGS)

.PHONY: bench-npbench
bench-npbench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.npbench $(ARGS)

.PHONY: bench-chem
bench-chem: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.chem $(ARGS)

.PHONY: bench-search
bench-search: .venv/.installed
	.venv/bin/python -m benchmarks.search $(ARGS)

.PHONY: bench-fuse
bench-fuse: .venv/.installed
	.venv/bin/python -m benchmarks.fuse $(ARGS)

# Installs nothing: it is for a machine that has a GPU and CuPy, and may be offline.
.PHONY: gpu-check
gpu-check:
	PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" PYTHONUNBUFFERED=1 $(PYTHON) -m benchmarks.gpu_check $(ARGS)

.venv/.installed: EXTRA = dev
.venv-bench/.installed: EXTRA = bench
.venv/.installed .venv-bench/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[$(EXTRA)]'
	touch $@
