TRACEE := $(BUILD)/lib/cubind/libcubind-tracee.so

all: $(TRACEE)

# It names no libc and no version of one, and so loads into tools that have another.
$(TRACEE): $(call objects,client/tracee/hooks.c)
	$(call link,-shared -nostdlib)

$(TRACEE) $(call objects,client/tracee/hooks.c): SANITIZER_FLAGS = -fno-stack-protector
