# Only the headers of these libraries are used in the build: a program loads each when --remote or
# `cubinctl metrics` needs it. Each is used if it is found, unless its variable is 0.
found = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo 1 || echo 0)
WITH_CURL ?= $(call found,libcurl)
WITH_HIREDIS ?= $(call found,hiredis)
WITH_MICROHTTPD ?= $(call found,libmicrohttpd)

# $(call flags_for,NAME,PACKAGE)
flags_for = $(if $(filter 1,$(WITH_$(1))),-DHAVE_$(1) $(shell $(PKG_CONFIG) --cflags $(2)))
OPTIONAL_CPPFLAGS := $(strip $(patsubst -I%,-isystem %,$(call flags_for,CURL,libcurl) \
	$(call flags_for,HIREDIS,hiredis) $(call flags_for,MICROHTTPD,libmicrohttpd)))
OPTIONAL_OBJECTS := $(call objects,client/cli/cmd/metrics.c \
	$(addprefix daemon/remote/backend/,backend.c http.c redis.c))

# Changes when the choice does, so that the objects follow it.
OPTIONAL_CHOICE := $(BUILD)/obj/choice-$(WITH_CURL)-$(WITH_HIREDIS)-$(WITH_MICROHTTPD)

$(OPTIONAL_OBJECTS): PART_CPPFLAGS += $(OPTIONAL_CPPFLAGS)
$(OPTIONAL_OBJECTS): $(OPTIONAL_CHOICE)

.PHONY: optional-choice
$(OPTIONAL_CHOICE): optional-choice
	@test -e $@ || { mkdir -p $(@D) && rm -f $(@D)/choice-* && touch $@; }
