TRITON_MANAGER := $(BUILD)/lib/cubind/python/cubind_triton.py

all: $(TRITON_MANAGER)

$(TRITON_MANAGER): client/triton/cubind_triton.py
	@mkdir -p $(@D) && cp $< $@
