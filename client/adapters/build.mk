ADAPTER_SOURCES := $(wildcard client/adapters/*.py client/adapters/cubind_adapters/*.*)
ADAPTERS := $(ADAPTER_SOURCES:client/adapters/%=$(BUILD)/lib/cubind/python/%)

all: $(ADAPTERS)

$(ADAPTERS): $(BUILD)/lib/cubind/python/%: client/adapters/%
	@mkdir -p $(@D) && cp $< $@
