# The commands that fetch what they need first. docs/testing.md describes them.

CORES = $(shell nproc)
# A build with every core, unless the caller chose.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))
CHECK := $(VENV)/bin/python scripts/check.py
FUZZ_SECONDS ?= 30
SOAK_FLAGS ?=

.PHONY: demo check compat test sanitize fuzz bench soak deps libraries

libraries:
	@scripts/packages.sh require build

# libcubind needs libc alone, and may be built without these.
$(call objects,$(call sources,daemon) $(CLI_SOURCES)): | libraries

demo:
	@scripts/packages.sh install build
	@scripts/packages.sh install remote || echo "Going on without Redis, S3 and HTTP support."
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@scripts/demo.sh $(BUILD)

deps:
	@scripts/packages.sh install build remote python deb lint test
	@scripts/setup.sh framework servers & scripts/setup.sh tools cuda13 wheels triton; \
		status=$$?; wait $$! && exit $$status
	@scripts/setup.sh conda

check: deps
	@scripts/packages.sh install cross
	@$(CHECK) address build lint thread cross

test: deps
	@$(CHECK) plain

compat: deps
	@scripts/packages.sh install fuzz
	@scripts/setup.sh releases libraries frameworks kubernetes
	@$(CHECK) build fuzz
	@$(WITH_TESTS) tests/compat/matrix.py docs/releases.md

sanitize: deps
	@$(CHECK) address thread

fuzz:
	@scripts/packages.sh install build fuzz
	@scripts/setup.sh tools
	@$(CHECK) fuzz --fuzz-seconds $(FUZZ_SECONDS)

# $(WITH_TESTS) SCRIPT runs a script that uses tests/support.
WITH_TESTS = export PYTHONPATH="$$PWD/tests" CUBIND_TEST_BUILD="$(abspath $(BUILD))"; \
	test ! -d build/toolkit || export CUDA_HOME="$$PWD/build/toolkit/nvidia/cu13"; \
	$(VENV)/bin/python

ALL_BENCHES := $(sort $(patsubst tests/bench/bench_%.py,%,$(wildcard tests/bench/bench_*.py)))

# BENCH is one benchmark's name, and then its arguments. WRITE=1 puts its figures in the docs.
bench: deps
	@scripts/setup.sh peers
	@$(MAKE) $(SUBMAKE_FLAGS) bench-programs
	@status=0; for name in $(or $(firstword $(BENCH)),$(ALL_BENCHES)); do echo "== $$name"; \
		$(WITH_TESTS) tests/bench/$(if $(WRITE),publish.py $$name,bench_$$name.py) \
		$(wordlist 2,99,$(BENCH)) || status=1; \
	done; exit $$status

soak:
	@scripts/packages.sh install build
	@scripts/setup.sh tools cuda13
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/soak_client
	@$(WITH_TESTS) tests/soak/soak.py $(SOAK_FLAGS)
