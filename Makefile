# `make` installs offtrace into .venv. `make demo` and `make test` do their own set-up.

PYTHON ?= python3
BIN := .venv/bin
AGENT := tracer/agent/built/libofftrace-agent.so
AGENT_SOURCES := $(shell find tracer/agent tracer/api tracer/trace/records.py -type f \
	-not -path '*/built/*' -not -name '*.pyc')

# Debian and Ubuntu names.
BASE_PACKAGES := gcc libc6-dev python3-venv
DEMO_PACKAGES := ocl-icd-opencl-dev pocl-opencl-icd
TEST_PACKAGES := $(DEMO_PACKAGES) $(shell sed 's/\#.*//' tests/packages.txt)
FAST_TESTS := $(shell sed 's/\#.*//' tests/fast.txt)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: install demo bench test test-fast test-gpu lint test-tools clean

# pip builds the agent too, so whether that is up to date is asked only afterwards. It leaves an
# editable install without bytecode, which Python does not make up for under PYTHONDONTWRITEBYTECODE.
install: $(BIN)/offtrace
	@$(MAKE) --silent $(AGENT)
	@$(BIN)/python -m compileall -q tracer replay ui

.venv/test-tools: EXTRAS := [dev,workloads]
$(BIN)/offtrace .venv/test-tools: pyproject.toml
	@scripts/need-packages $(BASE_PACKAGES)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	@touch $(BIN)/offtrace $@

$(AGENT): $(AGENT_SOURCES)
	$(BIN)/python -m offtrace.tracer.agent.build

demo: install
	@scripts/need-packages $(DEMO_PACKAGES)
	@mkdir -p build
	$(CC) -O2 -Wall -Wextra samples/blur.c -lOpenCL -lm -o build/blur
	$(BIN)/offtrace record -o build/blur.offtrace -- build/blur
	$(BIN)/offtrace replay build/blur.offtrace
	@echo
	@echo "Browse it:  $(BIN)/offtrace view build/blur.offtrace"
	@echo "List it:    $(BIN)/offtrace dump build/blur.offtrace"

# For example: make bench ARGS='--rounds 3 call launch'
bench: install
	@scripts/need-packages $(DEMO_PACKAGES)
	@$(BIN)/python -m bench $(ARGS)

test-tools: .venv/test-tools
	@$(MAKE) --silent install
	@scripts/need-packages $(TEST_PACKAGES)

# mypy cannot follow setuptools' package-dir, so it gets a folder of links.
lint: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	@mkdir -p build/layout/offtrace
	@for part in tracer replay ui; do ln -sfn ../../../$$part build/layout/offtrace/$$part; done
	cd build/layout && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p offtrace
	PYTHONPATH=build/layout $(BIN)/lint-imports

test: test-tools lint
	$(PYTEST) --durations 15

test-fast: test-tools
	$(PYTEST) $(FAST_TESTS)

# For example: make test-gpu ARGS="--programs built 'openmp/*'". ARGS=--help lists the options.
test-gpu: install
	PYTHONPATH=tests $(BIN)/python -m gpu $(ARGS)

clean:
	rm -rf .venv build tracer/agent/built
