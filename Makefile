PYTHON ?= python3
MODEL ?= ibm-granite/granite-4.0-350m
# vLLM has one build for NVIDIA GPUs and one for CPUs.
EXTRA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)

BIN := .venv/bin
INSTALLED := .venv/.installed-$(EXTRA)
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
CPU_TORCH := torch==2.13.0+cpu

.PHONY: serve test lint install system-packages

serve: $(INSTALLED)
	exec $(BIN)/callseal serve $(MODEL) $(ARGS)

test: $(INSTALLED) system-packages
	$(BIN)/python -m tests.support.models
	tests/support/offline $(BIN)/pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing Callseal[$(EXTRA)] into .venv; the first time takes a few minutes."
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
ifeq ($(EXTRA),cpu)
	$(PIP) --no-deps $(CPU_TORCH) 2>/dev/null || \
		$(PIP) --no-deps --index-url https://download.pytorch.org/whl/cpu $(CPU_TORCH)
endif
	$(PIP) --editable '.[$(EXTRA),dev]'
	touch $@

# The tests run a real Redis, and `ip` to build their network namespaces.
system-packages:
	@{ command -v redis-server && command -v ip; } >/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq redis-server iproute2; }
