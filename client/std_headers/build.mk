# What --std-headers supplies. Most only lead to another header, and are written here.
STD_DIR := $(BUILD)/lib/cubind/include
STD_FROM_LIBCUDACXX := array atomic bit cassert chrono climits complex concepts cstddef \
	cstdint functional initializer_list iterator limits numeric optional ratio span tuple \
	type_traits utility variant
STD_C_NAMES := assert float limits math stddef stdint
STD_WRITTEN := $(filter-out build.mk,$(notdir $(wildcard client/std_headers/*)))
STD_HEADERS := $(addprefix $(STD_DIR)/,$(STD_FROM_LIBCUDACXX) $(STD_C_NAMES:=.h) $(STD_WRITTEN) \
	inttypes.h stdbool.h stdio.h stdlib.h string.h)

all: $(STD_HEADERS)

# $(call std_header,LINES), each in single quotes.
std_header = @mkdir -p $(@D) && printf '%s\n' '\#pragma once' $(1) >$@
STD_USING := 'namespace cuda { namespace std {} }' 'namespace std { using namespace ::cuda::std; }'
STD_INCLUDE := \#include

$(addprefix $(STD_DIR)/,$(STD_FROM_LIBCUDACXX)): client/std_headers/build.mk
	$(call std_header,'$(STD_INCLUDE) <cuda/std/$(@F)>' $(STD_USING))

$(STD_C_NAMES:%=$(STD_DIR)/%.h): $(STD_DIR)/%.h: client/std_headers/build.mk
	$(call std_header,'$(STD_INCLUDE) <c$*>')

$(STD_DIR)/inttypes.h: client/std_headers/build.mk
	$(call std_header,'$(STD_INCLUDE) <cstdint>')

# NVRTC has bool, printf, malloc, memcpy and their like built in.
$(addprefix $(STD_DIR)/,stdbool.h stdio.h stdlib.h string.h): client/std_headers/build.mk
	$(call std_header)

$(addprefix $(STD_DIR)/,$(STD_WRITTEN)): $(STD_DIR)/%: client/std_headers/%
	@mkdir -p $(@D) && cp $< $@
