PYTHON ?= python3
MODEL ?= ibm-granite/granite-4.0-350m
# vLLM has one build for NVIDIA GPUs and one for CPUs.
EXTRA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)

BIN := .venv/bin
INSTALLED := .venv/.installed-$(EXTRA)
PIP := $(BIN)/pip install --quiet --constraint constraints-$(EXTRA).txt
# One runs the tests that serve a model, and the other the rest. 0 runs them all in pytest itself.
WORKERS ?= 2
UV_VERSION := 0.13.15
UV_HOME := .tools/uv-$(UV_VERSION)

.PHONY: serve test lint pins install system-packages tools

serve: $(INSTALLED)
	exec $(BIN)/callseal serve $(MODEL) $(ARGS)

test: $(INSTALLED) system-packages tools
	$(BIN)/python -m tests.support.models
	tests/support/offline $(BIN)/pytest --numprocesses $(WORKERS) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: $(UV_HOME)/bin/uv
	$(PYTHON) .ci/check-pins $<

$(UV_HOME)/bin/uv:
	$(PYTHON) -m venv $(UV_HOME)
	$(UV_HOME)/bin/pip install --quiet uv==$(UV_VERSION)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt constraints-$(EXTRA).txt
	@echo "Installing Callseal[$(EXTRA)] into .venv; the first time takes a few minutes."
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
ifeq ($(EXTRA),cpu)
	$(PIP) --no-deps torch 2>/dev/null || \
		$(PIP) --no-deps --index-url https://download.pytorch.org/whl/cpu torch
endif
	$(PIP) --editable '.[$(EXTRA),dev]'
	touch $@

# The tests run a real Redis, and `ip` to build their network namespaces.
system-packages:
	@{ command -v redis-server && command -v ip; } >/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq redis-server iproute2; }

# The tests of k8s/ run these programs, from here or from PATH.
tools: .tools/kubernetes/bin/kubectl .tools/prometheus/usr/bin/promtool

.tools/kubernetes/bin/kubectl:
ifeq ($(shell command -v micromamba),)
	@echo "With micromamba on PATH, make would fetch kubectl, kube-apiserver and etcd." >&2
else
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/kubernetes" --override-channels \
		--channel conda-forge kubernetes-client=1.34 kubernetes-server=1.34 etcd
endif

# Unpacked, because installing the package would start a Prometheus.
.tools/prometheus/usr/bin/promtool:
	@mkdir -p .tools/prometheus && cd .tools/prometheus && \
		{ apt-get download -qq promtool || apt-get download -qq prometheus; } 2>/dev/null && \
		dpkg-deb --extract *.deb . && rm *.deb || echo "Could not fetch promtool with apt." >&2
