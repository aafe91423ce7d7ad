# A thin front for the CMake presets. Every target but test-gpu first installs what it needs.
PYTHON := .venv/bin/python
IN_CHECKOUT := PATH="$(CURDIR)/build/bin:$$PATH" PYTHONPATH="$(CURDIR)/client/python"

.PHONY: build demo test test-full test-sanitize test-threads test-neon test-avx512 test-webgpu test-gpu bench deb wheel lint format clean

build:
	@deploy/install-dependencies
	cmake --preset release
	cmake --build --preset release

# Builds only the executable, which is quicker.
demo:
	@deploy/install-dependencies
	cmake --preset release
	cmake --build --preset release --target plait
	@$(IN_CHECKOUT) $(PYTHON) examples/demo.py

test: build
	ctest --preset release

test-full: build
	@deploy/install-dependencies bench deploy
	ctest --preset full

test-sanitize:
	@deploy/install-dependencies
	cmake --preset sanitize
	cmake --build --preset sanitize
	ctest --preset sanitize

test-threads:
	@deploy/install-dependencies
	cmake --preset threads
	cmake --build --preset threads
	ctest --preset threads

# The NEON kernels, cross-compiled and run under qemu.
test-neon:
	@deploy/install-dependencies neon
	cmake --preset neon
	cmake --build --preset neon
	ctest --preset neon

# The AVX-512 kernels, emulated, since not every machine has it.
test-avx512:
	@deploy/install-dependencies avx512
	cmake --preset avx512
	cmake --build --preset avx512
	ctest --preset avx512

# The Metal and WebGPU backend: on Metal on a Mac, and elsewhere on a software Vulkan adapter.
test-webgpu:
	@deploy/install-dependencies
	@deploy/fetch-wgpu tests
	cmake --preset release
	cmake --build --preset release --target webgpu_checks
	ctest --preset webgpu

test-gpu:
	tests/gpu/run

bench: build
	@deploy/install-dependencies bench
	@$(IN_CHECKOUT) $(PYTHON) -m bench $(CASES)

# Both land in dist/.
deb:
	@deploy/install-dependencies
	cmake --preset release
	cmake --build --preset release --target program libplait
	cd build && cpack
	mkdir -p dist && mv build/plait_*.deb dist

wheel:
	@deploy/install-dependencies
	PLAIT_WHEEL=full $(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

lint: build
	@deploy/install-dependencies lint
	.ci/lint

format:
	@deploy/install-dependencies lint
	.ci/lint --fix

clean:
	rm -rf build build-*
