PYTHON ?= python3
BIN := .venv/bin
PACKAGES := agent firmware_bridge kernels models tools

# tflite-runtime stopped at Python 3.11 and NumPy 1, so its test needs an environment of its own.
ifeq ($(shell uname -s)$(shell python3.11 -c 'print(311)' 2>/dev/null),Linux311)
export TFLITE_RUNTIME_PYTHON := $(CURDIR)/.venv/tflite/bin/python
endif

.PHONY: demo test test-slow test-tools lint types system-packages

demo: .venv/.console
	$(BIN)/gearwarden demo $(DEMO_FLAGS)

# Files stay whole on one worker, so that what they share is made once.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test: test-tools
	$(PYTEST) -m 'not slow'

test-slow: test-tools
	$(PYTEST) -m slow

test-tools: .venv/.dev system-packages $(if $(TFLITE_RUNTIME_PYTHON),.venv/tflite/.ready)
	@# The independent Sparkplug decoder asks for an old paho, which its decoding does not need.
	$(BIN)/pip install --quiet --no-deps pysparkplug==0.6.1

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# The folders are installed under one import name, so mypy is shown them that way.
types: .venv/.dev
	mkdir -p build/typing/gearwarden
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/gearwarden/$$package; done
	MYPYPATH=build/typing $(BIN)/mypy -p gearwarden -p benchmarks

system-packages:
	.ci/system-packages

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that the demo does not wait for the test tools.
.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.venv/tflite/.ready: | $(BIN)/pip
	python3.11 -m venv $(@D)
	$(@D)/bin/pip install --quiet 'tflite-runtime==2.14.*' 'numpy<2'
	touch $@
