# A front to CMakePresets.json that first installs whatever is missing.
#
#   make                 the programs in build/bin, and the Python package in build/python
#   make demo            compiles and runs an example through a daemon
#   make wheel, make deb the packages, in dist
#   make bench           compile time, run time and memory, beside XLA and IREE
#   make bench-torch     PyTorch models, beside Inductor, ONNX Runtime, OpenVINO and llama.cpp
#   make lint            clang-format, clang-tidy, ruff and mypy
#   make format          rewrites the sources as `make lint` wants them
#   make test            the unit tests and the end-to-end tests
#
# docs/testing.md describes the checks that are too slow for every change: test-torch, test-abi,
# test-packages, test-deploy, test-gpu, gpu-bundle, sanitize and soak.
#
# PRESET=debug does the same in build-debug.

PRESET ?= release
BUILD := $(CURDIR)/$(if $(filter release,$(PRESET)),build,build-$(PRESET))

.PHONY: all configure demo wheel deb bench bench-torch lint format clean
.PHONY: test test-torch test-abi test-packages test-deploy test-gpu gpu-bundle sanitize soak
.NOTPARALLEL:

all: configure
	cmake --build --preset $(PRESET)

configure:
	@scripts/setup build
	@test -f "$(BUILD)/build.ninja" || cmake --preset $(PRESET)

demo: all
	@scripts/setup demo
	@PATH="$(BUILD)/bin:$(CURDIR)/.venv/bin:$$PATH" PYTHONPATH="$(BUILD)/python" examples/demo.sh

test: all
	@scripts/setup test
	cmake --build --preset $(PRESET) --target tests
	ctest --preset $(PRESET) --parallel "$$(nproc)"
	HLOD_BUILD_DIR="$(BUILD)" CUDA_HOME="$$(realpath .venv-cuda/lib/*/site-packages/nvidia/cu13)" \
	  .venv/bin/pytest
	HLOD_BUILD_DIR="$(BUILD)" .venv-torch-cpu/bin/pytest tests/torch_compile -m 'not slow'

# The backend is tested on the newest PyTorch and on the oldest, which is also torch_xla's.
test-torch: all
	@scripts/setup test-torch
	HLOD_BUILD_DIR="$(BUILD)" .venv-torch-newest/bin/pytest tests/torch_compile
	HLOD_BUILD_DIR="$(BUILD)" .venv-torch/bin/pytest tests/torch_compile -m 'not slow'
	HLOD_BUILD_DIR="$(BUILD)" .venv-torch/bin/pytest tests/torch

ABI_WHEEL := tensorflow_cpu-2.22.0
test-abi:
	@scripts/setup demo
	.venv/bin/pip download --quiet --no-deps --only-binary :all: --python-version 3.12 \
	  --dest "$(BUILD)/abi" $(subst -,==,$(ABI_WHEEL))
	.venv/bin/python tests/sdk/pjrt_abi.py "$(BUILD)"/abi/$(ABI_WHEEL)-*.whl

bench: all
	@scripts/setup bench
	for part in speed products edits memory crowd through_jax cold_start sharded; do \
	  HLOD_BUILD_DIR="$(BUILD)" .venv/bin/python tests/bench/$$part.py || exit; echo; \
	done

bench-torch: all
	@scripts/setup demo && scripts/setup bench-torch
	for part in torch_compile generation; do \
	  HLOD_BUILD_DIR="$(BUILD)" PATH="$$PATH:$(CURDIR)/.venv/bin" \
	    .venv-torch-newest/bin/python tests/bench/$$part.py || exit; echo; \
	done

wheel:
	@scripts/setup build && scripts/setup wheel
	rm -rf build-wheel/plain
	.venv/bin/pip wheel --no-build-isolation --no-deps --wheel-dir build-wheel/plain .
	.venv/bin/python scripts/bundle-wheel build-wheel/plain/*.whl dist

deb: all
	@scripts/setup deb
	scripts/build-deb "$(BUILD)"

test-packages: configure
	@scripts/setup test-packages
	HLOD_BUILD_DIR="$(BUILD)" .venv/bin/pytest tests/packages

test-deploy: all
	@scripts/setup test && scripts/setup test-deploy
	HLOD_BUILD_DIR="$(BUILD)" .venv/bin/pytest tests/deploy

test-gpu: all
	cmake --build --preset $(PRESET) --target fuzz_levels
	scripts/test-gpu "$(BUILD)"

gpu-bundle: all
	cmake --build --preset $(PRESET) --target fuzz_levels
	scripts/gpu-bundle "$(BUILD)" "$(BUILD)/hlod-gpu.tar.xz"

sanitize: all
	@scripts/setup test
	cmake --build --preset $(PRESET) --target grpc_call
	HLOD_BUILD_DIR="$(BUILD)" scripts/sanitize

soak: all
	@scripts/setup demo
	HLOD_BUILD_DIR="$(BUILD)" .venv/bin/python tests/bench/soak.py

# clang-tidy needs the headers that the build generates.
lint: all
	@scripts/setup lint
	scripts/lint "$(BUILD)"

format:
	@scripts/setup lint
	scripts/lint --format

clean:
	rm -rf "$(BUILD)"
