DROPIN := $(BUILD)/lib/libcubind-dropin.so
DROPIN_EXPORTS := $(BUILD)/obj/client/dropin/entry.o $(call objects,client/dropin/exports.c client/dropin/adapter.c)
DROPIN_ARCHIVE := $(BUILD)/obj/libdropin.a

# Whatever comes from an archive is hidden. A version script cannot do that here: it would have to
# give dlsym a version too.
DROPIN_FLAGS := -shared -Wl,-z,nodelete,--exclude-libs,ALL \
	-Wl,--version-script=client/dropin/dropin.map $(DROPIN_ARCHIVE) \
	-Wl,--no-as-needed -ldl

all: $(DROPIN)

$(DROPIN): $(DROPIN_EXPORTS) $(DROPIN_ARCHIVE) client/dropin/dropin.map
	$(call link,$(DROPIN_FLAGS))

$(DROPIN_ARCHIVE): $(filter-out $(DROPIN_EXPORTS),$(call objects,$(call sources,client/dropin))) \
		$(CLIENT_OBJECTS)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/obj/client/dropin/entry.o: client/dropin/entry.S
	$(COMPILE)

# These run before a sanitizer has started, and must call nothing that it intercepts.
$(call objects,$(addprefix client/dropin/,exports.c function.c hooks.c elf.c)): \
	SANITIZER_FLAGS = -ffreestanding
