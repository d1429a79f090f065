# Every target sets up what it needs, in a local environment with locked versions.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Tests start hundreds of processes, each of which would compile Opsmith's Python again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal
ON_INTEL := $(patsubst %,tests/test_%.py,cases onnx_nodes every_variant gpu_schedules gpu_scatters indexing tuples segments held held_conformance quantised patches channels_last reduce expressions fusing columns pool conv transposed resize grid_sample softmax)
QUICK := $(patsubst %,tests/test_%.py,spec plans expr generate released emulator calls cases)
SAMPLE := $(patsubst %,--kernel %,embedding logits_argmax col2im_3x3 max_pool_3x3 conv_depthwise_3x3 embedding_bag edge_softmax resize_bilinear warp)
STAGES := lint build test validate validate-ptx check-install check-minimums check-pythons test-slow test-intel sanitize portability test-random
VALIDATE := $(BIN)/opsmith validate specs/stock.toml
RATTLER := py-rattler==0.30.0
ARCH ?= 90
GGML_PREFIX ?= $(VENV)/ggml
GGML_RUN ?= examples/ggml/models.tsv --time 0.5
KIT_PYTHON ?= 3.12
KIT_MACHINE ?= x86_64
LAVAPIPE := $(abspath $(VENV))/lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json
ON_LAVAPIPE = $(if $(wildcard $(LAVAPIPE)),VK_ICD_FILENAMES=$(LAVAPIPE))
ON_MESA := LP_CL=1 RUSTICL_ENABLE=llvmpipe RUSTICL_DEVICE_TYPE=gpu OCL_ICD_VENDORS=$(abspath $(VENV))/mesa/vendors

.PHONY: $(STAGES) generate embedded test-quick test-all bench ggml gpu-kit gpu-check opencl pocl oclgrind clang lock clean

build: opencl generate  ## Generate and compile the stock library, and validate a kernel of each family
	@echo "Compiling the stock library for OpenCL and sm_$(ARCH), with its C stubs"
	@$(BIN)/opsmith build generated --out build --arch $(ARCH) --brief
	@echo "Validating a kernel of each family on every backend"
	@$(VALIDATE) --backend all --strict --brief $(SAMPLE)

validate: opencl $(VENV)/.webgpu  ## Every function of the stock library, on every backend
	$(ON_LAVAPIPE) $(VALIDATE) --backend all --strict

validate-ptx: embedded  ## The stock library as NVIDIA's compiler made it: compiled for every architecture, and emulated
	$(BIN)/opsmith build generated --out build --backend cuda --brief
	$(VALIDATE) --backend cuda-emulator --checker ptx --strict

# Copies left from another commit would pass for hand edits, so they are written first.
generate: embedded  ## Bring generated/ up to date
	@echo "Generating the stock library"
	@$(BIN)/opsmith generate specs/stock.toml --out generated

embedded: $(VENV)/.base  ## The .cl.inc and .cu.inc files of generated/, which git ignores
	@$(BIN)/python scripts/embed_sources.py generated

test: $(VENV)/.test $(VENV)/.ggml $(VENV)/.webgpu opencl oclgrind clang embedded  ## Every op, kernel body, ONNX node test, fixed case and planted fault
	$(PYTEST) -m "not slow"

test-quick: $(VENV)/.test $(VENV)/.webgpu opencl embedded  ## For use between commits
	$(PYTEST) -m "not slow" $(QUICK)

test-all:  ## Every stage, even after one fails. Each is a target of its own.
	@MAKE="$(MAKE)" bash scripts/run_stages.sh $(STAGES)

test-slow: $(VENV)/.test $(VENV)/.webgpu opencl oclgrind clang embedded  ## The tests that `make test` leaves
	$(PYTEST) -m slow

test-random: $(VENV)/.test $(VENV)/.webgpu opencl embedded  ## Three times as many random specs
	EFFORT=3 $(PYTEST) -m drawn

sanitize: opencl oclgrind  ## The stock library under the other checkers of --sanitize
	$(VALIDATE) --backend cuda-emulator --checker asan --checker interleaved --checker short-ints
	$(VALIDATE) --backend native --checker asan --checker races --checker short-ints
	$(VALIDATE) --backend opencl --schedule cpu --checker short-ints
	$(VALIDATE) --backend opencl --checker oclgrind

test-intel: $(VENV)/.test  ## The conformance tests on a second OpenCL implementation
ifeq ($(shell uname -sm),Linux x86_64)
	$(BIN)/python scripts/ensure_opencl.py --intel $(VENV)/intel
	OCL_ICD_FILENAMES=$(abspath $(VENV))/intel/lib/libintelocl.so OPSMITH_OPENCL_DEVICE="Intel(R) OpenCL" ONLY_BACKEND=opencl $(PYTEST) -m "not slow" $(ON_INTEL)
else
	@echo "Intel's CPU runtime needs Linux on x86-64: skipped"
endif

lint: $(VENV)/.test embedded
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/opsmith generate specs/stock.toml --out generated --check

check-install: opencl  ## From a wheel and from a git URL, outside the checkout
	bash scripts/check_install.sh $(abspath $(BIN))/python

check-minimums: opencl embedded  ## With the oldest versions that pyproject.toml allows
	$(BIN)/python scripts/check_minimums.py

check-pythons: embedded  ## On the newest Python, and on its free-threaded build
	$(PIP) $(RATTLER)
	$(BIN)/python scripts/check_pythons.py $(VENV)/pythons

portability: $(VENV)/.base $(VENV)/.mesa $(VENV)/.hip $(VENV)/.cross clang embedded  ## The stock library on Mesa posing as a GPU, by Clang, for AMD, and on other systems
	$(ON_MESA) $(BIN)/opsmith build generated --out build --backend opencl
	$(ON_MESA) $(VALIDATE) --backend opencl --strict
	CXX=clang++-15 $(VALIDATE) --backend native --strict
	$(BIN)/python scripts/check_compilers.py generated
	$(BIN)/python scripts/check_hip.py generated $(VENV)/hip
	$(BIN)/python scripts/check_platforms.py specs/stock.toml build/platforms

bench: $(VENV)/.test opencl
	$(BIN)/opsmith bench specs/workloads.toml
	$(BIN)/opsmith bench specs/workloads-conv.toml
	$(BIN)/opsmith bench specs/workloads-transposed.toml
	$(BIN)/opsmith bench specs/workloads-sparse.toml
	$(BIN)/opsmith bench specs/workloads-held.toml
	$(BIN)/opsmith bench specs/workloads-layouts.toml
	$(BIN)/opsmith bench specs/workloads-sampling.toml

ggml: $(VENV)/.ggml  ## Build examples/ggml, and compare and time its kernels beside ggml's
	$(PIP) cmake
	$(BIN)/opsmith generate examples/ggml/kernels.toml --backend native --stubs c --out build/ggml/kernels
	$(BIN)/cmake -S examples/ggml -B build/ggml/example -U 'GGML_*' -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_PREFIX_PATH=$(abspath $(GGML_PREFIX)) -DOPSMITH_NATIVE_FLAGS=-march=native
	$(BIN)/cmake --build build/ggml/example --parallel $$(getconf _NPROCESSORS_ONLN)
	build/ggml/example/example $(GGML_RUN)

gpu-kit: $(VENV)/.base  ## What a GPU host with no network needs, in build/gpu-kit.tar.gz
	bash scripts/make_gpu_kit.sh $(BIN)/python $(KIT_PYTHON) $(KIT_MACHINE)

gpu-check: $(VENV)/.test  ## Validate and benchmark on a GPU, into build/gpu-report.md
	$(BIN)/python scripts/gpu_check.py build/gpu-report.md

opencl:
	@$(MAKE) --silent --jobs 2 $(VENV)/.base pocl
	@$(BIN)/python scripts/ensure_opencl.py

pocl:
	@$(PYTHON) scripts/ensure_opencl.py --early

oclgrind:
	@command -v oclgrind >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq oclgrind; } || true

clang:
	@command -v clang++ >/dev/null || command -v clang++-15 >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq clang-15; } || true

lock: $(VENV)/.test  ## Record the environment's versions
	$(BIN)/python -m pip freeze --exclude-editable --exclude pycuda | sed 's/+cpu$$//' > constraints.txt

clean:
	rm -rf build $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Opsmith needs Python 3.11 or later: run make PYTHON=python3.11")'
	@echo "Installing Opsmith into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) --no-compile --editable ".[cuda]"
	@touch $@

$(VENV)/.test: $(VENV)/.base scripts/install_pycuda.py
	$(PIP) --editable ".[cuda,onnx,torch,webgpu,dev]"
	$(BIN)/python scripts/install_pycuda.py
	@touch $@

$(VENV)/.ggml: $(VENV)/.base scripts/ensure_ggml.py
	$(PIP) $(RATTLER)
	$(BIN)/python scripts/ensure_ggml.py $(VENV)/ggml
	@touch $@

$(VENV)/.webgpu: $(VENV)/.base scripts/ensure_webgpu.sh
	$(PIP) $(RATTLER) wgpu
	bash scripts/ensure_webgpu.sh $(BIN)/python $(VENV)/lavapipe
	@touch $@

$(VENV)/.hip: $(VENV)/.base
	$(PIP) $(RATTLER)
	$(BIN)/python scripts/ensure_conda.py $(VENV)/hip "hip-runtime-amd ==6.3.3"
	@touch $@

$(VENV)/.mesa: $(VENV)/.base scripts/ensure_mesa.sh
	bash scripts/ensure_mesa.sh $(VENV)/mesa
	@touch $@

$(VENV)/.cross: $(VENV)/.base scripts/ensure_cross.sh
	bash scripts/ensure_cross.sh
	$(PIP) cmake wasmtime ziglang
	@touch $@
