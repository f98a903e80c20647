PYTHON ?= python3
BIN := .venv/bin
PACKAGES := agent firmware_bridge kernels models tools

.PHONY: demo test lint types system-packages

demo: .venv/.console
	$(BIN)/gearwarden demo $(DEMO_FLAGS)

test: .venv/.dev system-packages
	@# The independent Sparkplug decoder asks for an old paho, which its decoding does not need.
	$(BIN)/pip install --quiet --no-deps pysparkplug==0.6.1
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# The folders are installed under one import name, so mypy is shown them that way.
types: .venv/.dev
	mkdir -p build/typing/gearwarden
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/gearwarden/$$package; done
	MYPYPATH=build/typing $(BIN)/mypy -p gearwarden

system-packages:
	.ci/system-packages

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that the demo does not wait for the test tools.
.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
