# Everything lands in $(BUILD), and runs from there. Each part's rules are in its build.mk.
#
#   make [SANITIZE=address|thread] [WERROR=1]
#   make demo | check                            fetch what is missing, then show or test it all
#   make install | uninstall [PREFIX=/usr/local] [DESTDIR=]
#   make deb | dist                              a package or a relocatable tarball, in dist/
#   make test | sanitize | fuzz | bench | soak | compat | cross | vm | lint | format | clean | distclean

SANITIZE ?=
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

CLANG_WARNINGS := -Wno-string-concatenation -Wno-missing-field-initializers
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
	$(if $(findstring clang,$(CC)),$(CLANG_WARNINGS)) $(if $(WERROR),-Werror)
SANITIZE_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZE_thread := -fsanitize=thread
SANITIZE_fuzz := $(SANITIZE_address) -fsanitize=fuzzer-no-link
SANITIZER_FLAGS = $(SANITIZE_$(SANITIZE))

ALL_CPPFLAGS = -D_GNU_SOURCE -I. -Iinclude $(PART_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -pthread -fPIC -fno-semantic-interposition -ffunction-sections \
	-fdata-sections -fstack-protector-strong $(WARNINGS) $(SANITIZER_FLAGS) $(CFLAGS)
ALL_LDFLAGS = -Wl,--gc-sections,--as-needed,-z,relro,-z,now $(LDFLAGS)

# A file named X_x86_64.c or X_aarch64.c is built for that processor alone.
PROCESSORS := x86_64 aarch64
PROCESSOR := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
FOREIGN_SOURCES := $(foreach other,$(filter-out $(PROCESSOR),$(PROCESSORS)),%_$(other).c)

# $(call sources,FOLDERS), at any depth
sources = $(filter-out $(FOREIGN_SOURCES),$(sort $(shell find $(1) -name '*.c')))
# $(call objects,SOURCES)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# $(call link,FLAGS AND LIBRARIES), as the recipe of a target whose prerequisites are objects.
link = @mkdir -p $(@D) && echo "  LINK  $@" && \
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(1)

COMMON_SOURCES := $(call sources,proto compiler)
COMMON_OBJECTS := $(call objects,$(COMMON_SOURCES))

.PHONY: all test-programs clean distclean
.DELETE_ON_ERROR:
.SECONDARY:

all:

# What the tests need besides the product.
test-programs: all

define COMPILE
@mkdir -p $(@D) && echo "  CC    $<"
@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<
endef

$(BUILD)/obj/%.o: %.c
	$(COMPILE)

# What was fetched stays.
clean:
	rm -rf $(filter-out %/deps %/toolkit,$(wildcard $(BUILD)/*))

distclean:
	rm -rf build

# The tests come last, as they use what the parts define.
include $(filter-out tests/build.mk,$(wildcard */build.mk) $(wildcard */*/build.mk))
include scripts/optional.mk tests/build.mk scripts/lint.mk scripts/targets.mk scripts/install.mk \
	scripts/vm.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
