PYTHON ?= python3
VENV := .venv
BENCH_VENV := .venv-bench
# The extra that reaches this machine's GPU, if it has one: cuda, cuda12 or opencl.
GPU ?= $(shell $(PYTHON) src/roofmark/backends/gpu/presence.py)

.PHONY: run test lint bench clean

run: $(VENV)/.run-$(GPU)
	@$(VENV)/bin/roofmark $(ARGS)

test: $(VENV)/.dev
	$(VENV)/bin/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(BENCH_VENV)/.peers
	@PATH="$(CURDIR)/$(BENCH_VENV)/bin:$$PATH" $(BENCH_VENV)/bin/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) $(BENCH_VENV) dist

$(VENV)/pyvenv.cfg $(BENCH_VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

$(VENV)/.run-$(GPU): pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable '.$(if $(GPU),[$(GPU)])'
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@

$(BENCH_VENV)/.peers: pyproject.toml bench/requirements.txt bench/install-programs | $(BENCH_VENV)/pyvenv.cfg
	$(BENCH_VENV)/bin/python -m pip install --quiet --editable '.[peers,opencl]' -r bench/requirements.txt
	bench/install-programs $(BENCH_VENV)
	@touch $@
