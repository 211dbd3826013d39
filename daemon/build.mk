DAEMON_PACKAGES := libuv sqlite3 libcrypto libzstd
DAEMON_SOURCES := $(filter-out daemon/main.c daemon/worker/%,$(call sources,daemon))
DAEMON_OBJECTS := $(call objects,$(DAEMON_SOURCES))
DAEMON_LIBS = $(shell $(PKG_CONFIG) --libs $(DAEMON_PACKAGES)) -ldl
WORKER := $(BUILD)/lib/cubind/cubind-worker

# Libraries that are carried along, as in the Python wheel, go in lib/cubind.
DAEMON_RPATH := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/cubind'
WORKER_RPATH := -Wl,-rpath,'$$ORIGIN'

all: $(BUILD)/bin/cubind $(WORKER)

$(BUILD)/bin/cubind: $(call objects,daemon/main.c) $(DAEMON_OBJECTS) $(COMMON_OBJECTS)
	$(call link,$(DAEMON_LIBS) $(DAEMON_RPATH))

# The worker replaces malloc and stat, and limits its address space, so it cannot also run under
# ASan or TSan. It has objects of its own, and of the sanitizers only UBSan, as traps.
WORKER_OBJECTS := $(patsubst %.c,$(BUILD)/obj/for-worker/%.o, \
	$(wildcard daemon/worker/*.c) $(COMMON_SOURCES))
$(WORKER) $(WORKER_OBJECTS): SANITIZER_FLAGS = \
	$(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error)

$(BUILD)/obj/for-worker/%.o: %.c
	@mkdir -p $(@D) && echo "  CC    $< (worker)"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(WORKER): $(WORKER_OBJECTS)
	$(call link,-rdynamic $(shell $(PKG_CONFIG) --libs libseccomp) -ldl $(WORKER_RPATH))

$(BUILD)/unit/test_sandbox: $(call objects,daemon/worker/sandbox.c)
$(BUILD)/unit/test_sandbox: TEST_LIBS += $(shell $(PKG_CONFIG) --libs libseccomp)
