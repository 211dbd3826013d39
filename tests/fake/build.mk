# $(BUILD)/fake/VERSION/libcuda.so.1, with the functions that a driver of that CUDA version has.
integration-programs: $(foreach version,13000 12020 11080,$(BUILD)/fake/$(version)/libcuda.so.1)
unit-tests: $(BUILD)/fake/13000/libcuda.so.1

$(BUILD)/fake/%/libcuda.so.1: tests/fake/libcuda.c
	$(call link,$(ALL_CPPFLAGS) -DVERSION=$* -shared -Wl$(COMMA)-soname=libcuda.so.1 $<)

COMMA := ,

integration-programs: $(BUILD)/fake/interpose.so

$(BUILD)/fake/interpose.so: SANITIZER_FLAGS =
$(BUILD)/fake/interpose.so: tests/fake/interpose.c
	$(call link,$(ALL_CPPFLAGS) -shared $< -ldl)
