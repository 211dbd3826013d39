# Only the headers of libcurl and hiredis are used here: the daemon loads the libraries themselves
# when --remote needs them. Each is used if it is found, unless WITH_CURL=0 or WITH_HIREDIS=0.
found = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo 1 || echo 0)
WITH_CURL ?= $(call found,libcurl)
WITH_HIREDIS ?= $(call found,hiredis)

REMOTE_CPPFLAGS := \
	$(if $(filter 1,$(WITH_CURL)),-DHAVE_CURL $(shell $(PKG_CONFIG) --cflags libcurl)) \
	$(if $(filter 1,$(WITH_HIREDIS)),-DHAVE_HIREDIS $(shell $(PKG_CONFIG) --cflags hiredis))
REMOTE_CPPFLAGS := $(strip $(patsubst -I%,-isystem %,$(REMOTE_CPPFLAGS)))
REMOTE_OBJECTS := $(call objects,$(addprefix daemon/remote/backend/,backend.c http.c redis.c))

# Changes when the choice does, so that the objects follow it.
REMOTE_CHOICE := $(BUILD)/obj/daemon/remote/choice-$(WITH_CURL)-$(WITH_HIREDIS)

$(REMOTE_OBJECTS): PART_CPPFLAGS += $(REMOTE_CPPFLAGS)
$(REMOTE_OBJECTS): $(REMOTE_CHOICE)

.PHONY: remote-choice
$(REMOTE_CHOICE): remote-choice
	@test -e $@ || { mkdir -p $(@D) && rm -f $(@D)/choice-* && touch $@; }
