# make cross, and make vm. docs/testing.md describes them.

GUESTS ?= $(PROCESSORS)
CROSS_GOALS ?= all
VM_FLAGS ?=

CROSS_TARGETS := $(addprefix cross-,$(PROCESSORS))
GUEST_TARGETS := $(addprefix guest-,$(PROCESSORS))

.PHONY: cross vm $(CROSS_TARGETS) $(GUEST_TARGETS)

cross: cross-aarch64

# Builds into build/PROCESSOR, against Debian's libraries for that processor.
$(CROSS_TARGETS): SYSROOT = $(abspath build/deps/vm/$*/sysroot)
$(CROSS_TARGETS): cross-%:
	@scripts/packages.sh install cross
	@scripts/vm/debian.sh sysroot $*
	@PKG_CONFIG_SYSROOT_DIR='$(SYSROOT)' PKG_CONFIG_PATH= \
		PKG_CONFIG_LIBDIR='$(SYSROOT)/usr/lib/$*-linux-gnu/pkgconfig' \
		$(MAKE) $(SUBMAKE_FLAGS) BUILD=build/$* SANITIZE= WERROR=1 AR=$*-linux-gnu-ar \
		CC='$*-linux-gnu-gcc --sysroot=$(SYSROOT)' CXX='$*-linux-gnu-g++ --sysroot=$(SYSROOT)' \
		$(CROSS_GOALS)

$(GUEST_TARGETS): guest-%:
	@scripts/packages.sh install build remote cross vm
	@scripts/vm/debian.sh image $*
	@scripts/setup.sh tools cuda13 guest_$*
	@$(MAKE) $(SUBMAKE_FLAGS) all $(if $(filter-out $(PROCESSOR),$*),cross-$*) \
		CROSS_GOALS='integration-programs unit-tests'

vm:
	@$(foreach guest,$(GUESTS),$(MAKE) --no-print-directory guest-$(guest) &&) true
	@export CUBIND_TEST_GUESTS='$(GUESTS)'; \
		$(WITH_TESTS) -m pytest -c tests/pytest.ini -v -s tests/vm $(VM_FLAGS)
