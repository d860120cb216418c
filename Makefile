PYTHON ?= python3
VENV := .venv
BENCH_VENV := .venv-bench

.PHONY: run test lint bench clean

run: $(VENV)/.run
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

$(VENV)/.run: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@

$(BENCH_VENV)/.peers: pyproject.toml bench/requirements.txt | $(BENCH_VENV)/pyvenv.cfg
	$(BENCH_VENV)/bin/python -m pip install --quiet --editable '.[peers]' -r bench/requirements.txt
	bench/install-programs $(BENCH_VENV)
	@touch $@
