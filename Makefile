# Each target installs what it lacks: Debian packages, and Python packages into .venv.
PYTHON ?= python3
VENV ?= .venv
PREFIX ?= /usr/local
TORCH_VENV ?= .venv-torch
BIN := $(abspath $(VENV))/bin
export CNNSCOPE_TORCH_PYTHON ?= $(abspath $(TORCH_VENV))/bin/python

FUZZ_SECONDS ?= 120
BENCHMARKS ?= networks tflite pt2 jobs commands operators deconvolve explain methods predict viewer scan scaling

# A folder compiles as one unit, which builds three times sooner. UNITY=OFF suits editing.
UNITY ?= ON

CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=$(UNITY)
WITH_PYTHON := -DCNNSCOPE_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python
CXX_FILES = $(shell find include src python tests bench -name '*.h' -o -name '*.cpp')

.PHONY: all packages python wheel install demo test test-release test-sanitized test-threads test-slow fuzz lint format bench clean
.NOTPARALLEL:

all: packages
	@test -f build/build.ninja || $(CONFIGURE) -B build
	cmake --build build --target cnnscope_program

packages:
	@scripts/install-packages

$(VENV)/.has-%: requirements/%.txt requirements/build.txt | packages
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(CNNSCOPE_TORCH_PYTHON):
	scripts/install-torch $(TORCH_VENV)

python: $(VENV)/.has-build
	$(CONFIGURE) -B build $(WITH_PYTHON)
	cmake --build build --target cnnscope_program _core
	cmake --install build --component python \
	  --prefix "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" >/dev/null
	cmake --install build --component program --prefix $(abspath $(VENV)) >/dev/null

wheel: packages
	$(PYTHON) scripts/make_wheel.py dist

install: all
	cmake --install build --prefix $(PREFIX)

demo: all
	build/cnnscope maps examples/outlines.keras examples/cat.jpg -o out/demo
	@echo "Open out/demo/index.html"

test: test-release test-sanitized test-threads

test-release: python $(VENV)/.has-test
	$(CONFIGURE) -B build -DCNNSCOPE_TESTS=ON
	cmake --build build --target cnnscope_tests
	build/cnnscope_tests --gtest_brief=1
	$(BIN)/python -m pytest -q

test-sanitized: packages
	$(CONFIGURE) -B build-sanitized -DCMAKE_BUILD_TYPE=Sanitized \
	  -DCNNSCOPE_SANITIZE=ON -DCNNSCOPE_TESTS=ON
	cmake --build build-sanitized --target cnnscope_tests
	build-sanitized/cnnscope_tests --gtest_brief=1

# GCC 12's ThreadSanitizer cannot start where addresses are widely randomised, so that is turned off
# where the system allows it.
test-threads: packages
	$(CONFIGURE) -B build -DCNNSCOPE_TESTS=ON
	cmake --build build --target cnnscope_thread_tests
	$$(setarch -R echo setarch -R 2>/dev/null) build/cnnscope_thread_tests --gtest_brief=1

test-slow: python $(VENV)/.has-test $(CNNSCOPE_TORCH_PYTHON)
	$(BIN)/python -m pytest -q -m slow

# Needs Debian's clang and libclang-rt-dev.
fuzz: python $(VENV)/.has-test
	CC=clang CXX=clang++ CXXFLAGS='-O1 -DHWY_COMPILE_ONLY_STATIC' $(CONFIGURE) -B build-fuzz \
	  -DCMAKE_BUILD_TYPE=Sanitized -DCNNSCOPE_SANITIZE=ON -DCNNSCOPE_FUZZ=ON
	cmake --build build-fuzz --target fuzzers
	$(BIN)/python -W ignore tests/fuzz/seeds.py build-fuzz/corpus
	for name in $$(ls build-fuzz/corpus); do build-fuzz/tests/fuzz/$${name}_fuzzer \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build-fuzz/$$name- \
	  build-fuzz/corpus/$$name || exit; done

lint: $(VENV)/.has-lint
	clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python scripts/check_layers.py
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check --quiet
	$(BIN)/mypy
	tsc --project viewer
	NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 viewer
	$(CONFIGURE) -B build-lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCNNSCOPE_TESTS=ON $(WITH_PYTHON)
	scripts/tidy build-lint

format: $(VENV)/.has-lint
	clang-format -i $(CXX_FILES)
	$(BIN)/ruff format --quiet

bench: python $(VENV)/.has-bench $(CNNSCOPE_TORCH_PYTHON)
	$(CONFIGURE) -B build -DCNNSCOPE_TESTS=ON
	cmake --build build --target cnnscope_bench cnnscope_loops
	build/cnnscope_bench --benchmark_repetitions=5 --benchmark_enable_random_interleaving \
	  --benchmark_report_aggregates_only >build/kernels.txt
	grep _median build/kernels.txt
	for script in $(BENCHMARKS); do $(BIN)/python bench/$$script.py || exit; done

clean:
	rm -rf build build-bench build-fuzz build-lint build-neon build-pip build-sanitized build-wheel
