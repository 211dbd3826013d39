TRACEE := $(BUILD)/lib/cubind/libcubind-tracee.so

all: $(TRACEE)

# It names no libc and no version of one, and so loads into tools that have another.
$(TRACEE): $(call objects,client/tracee/hooks.c)
	$(call link,-shared -nostdlib)

# On aarch64 an atomic operation would otherwise be a call into libgcc.
ifeq ($(PROCESSOR),aarch64)
$(call objects,client/tracee/hooks.c): ALL_CFLAGS += -mno-outline-atomics
endif

$(TRACEE) $(call objects,client/tracee/hooks.c): SANITIZER_FLAGS = -fno-stack-protector
