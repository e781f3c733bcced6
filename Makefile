PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

PRINT_PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))
ENGINES := $(CURDIR)/.engines
# The tests that run a real engine are skipped until `make engines` has run, or these name another Python.
export SGLANG_PYTHON ?= $(patsubst %/.installed,%/bin/python,$(wildcard $(ENGINES)/sglang/.installed))
export VLLM_PYTHON ?= $(patsubst %/.installed,%/bin/python,$(wildcard $(ENGINES)/vllm/.installed))
export EXPORTERS_PYTHON ?= $(patsubst %/.installed,%/bin/python,$(wildcard $(ENGINES)/exporters/.installed))

.PHONY: lab notebooks test bench engines exporters agreement gpu lint install

# make lab SOURCE=path/to/checkpoint ARGS=--no-browser
lab: $(VENV)/.installed
	$(BIN)/moe-inspector lab $(if $(SOURCE),"$(SOURCE)") -- $(ARGS)

# make test ARGS="-k requant"
test: install
	$(BIN)/pytest $(ARGS)

# Stores the notebooks' outputs: make notebooks ARGS=notebooks/3-quant-formats.ipynb
notebooks: install
	$(BIN)/python -m tests.notebooks $(ARGS)

# make bench ARGS=--no-compile
bench: install
	$(BIN)/python benchmarks/cpu_kernels.py $(ARGS)
	$(BIN)/python benchmarks/dequantize.py $(ARGS)

# The real SGLang and vLLM for dry runs, on a machine with no GPU.
engines: $(ENGINES)/sglang/.installed $(ENGINES)/vllm/.installed

# Quark and ModelOpt, for the test in which they read what Requant saves.
exporters: $(ENGINES)/exporters/.installed

# make agreement ARGS="--seed 7"
agreement: $(VENV)/.installed
	$(if $(SGLANG_PYTHON)$(VLLM_PYTHON),$(BIN)/python -m scripts.agreement $(ARGS),$(MAKE) engines && $(MAKE) agreement)

# The tests and the kernels' benchmarks on a real GPU. Fills in the table in docs/performance.md.
gpu: $(VENV)/.installed-gpu
	@$(BIN)/python -c 'import sys; from moe_inspector.kernels.backends import why_no_gpu; \
		reason = why_no_gpu(); sys.exit(reason and f"make gpu needs a GPU, but {reason}. Try make test or make bench.")'
	env -u TRITON_INTERPRET $(BIN)/pytest tests/kernels tests/forward --ignore tests/kernels/test_gpu_builds.py
	env -u TRITON_INTERPRET $(BIN)/python benchmarks/gpu.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed-dev

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,lint]'
	touch $@ $(VENV)/.installed $(VENV)/.installed-gpu

# Leaves torch's own Triton in place.
$(VENV)/.installed-gpu: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test-gpu]'
	touch $@ $(VENV)/.installed

# Each engine pins its own transformers. The rest, and torch above all, comes from our environment.
$(ENGINES)/%/.installed: scripts/engines/%.txt | install
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D) install --no-deps --requirement $<
	$(BIN)/python -c '$(PRINT_PACKAGES)' > "$$($(@D)/bin/python -c '$(PRINT_PACKAGES)')/project.pth"
	touch $@
