# What cubinctl alone has, and so may use more than libc.
CLI_SOURCES := $(call sources,$(addprefix client/,ahead cli program record)) client/util/crypto.c
CLIENT_OBJECTS := $(COMMON_OBJECTS) $(call objects,$(filter-out $(CLI_SOURCES), \
	$(call sources,$(addprefix client/,api entry cache rpc fs gpu util))))
LIBCUBIND := $(BUILD)/lib/libcubind.so

# For a program under $(BUILD)/DIRECTORY that has $(LIBCUBIND) among its prerequisites.
USE_LIBCUBIND = -L$(BUILD)/lib -lcubind -Wl,-rpath,'$$ORIGIN/../lib'

# nodelete: the library's threads and fork handlers must not outlive its code.
LIBCUBIND_FLAGS := -shared -Wl,-soname,libcubind.so.1,-z,nodelete \
	-Wl,--version-script=client/libcubind.map -ldl

all: $(LIBCUBIND) $(BUILD)/bin/cubinctl

$(LIBCUBIND).1: $(CLIENT_OBJECTS) client/libcubind.map
	$(call link,$(LIBCUBIND_FLAGS))

$(LIBCUBIND): $(LIBCUBIND).1
	@ln -sf $(<F) $@

# cubinctl has the library's objects inside, as it uses more than the public functions.
$(BUILD)/bin/cubinctl: $(call objects,$(CLI_SOURCES)) $(CLIENT_OBJECTS)
	$(call link,$(shell $(PKG_CONFIG) --libs libcrypto) -ldl $(DAEMON_RPATH))
