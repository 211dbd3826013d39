# One program from each C file:
#
#   tests/unit/test_X.c   $(BUILD)/unit/test_X   cmocka; may call any function of the product
#   tests/fuzz/fuzz_X.c   build/fuzz/bin/fuzz_X  libFuzzer; likewise
#                         $(BUILD)/unit/fuzz_X   the same target, which only replays files
#   tests/programs/X.c    $(BUILD)/tests/X       run by pytest; linked to libcubind
#   tests/bench/X.c       $(BUILD)/bench/X       run by the benchmarks; linked to libcubind
#
# A program that needs more sets TEST_LIBS for its own target, or adds objects as prerequisites.

UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/bin/%,$(wildcard tests/fuzz/fuzz_*.c))
REPLAYERS := $(patsubst tests/fuzz/seeds/%,$(BUILD)/unit/fuzz_%,$(wildcard tests/fuzz/seeds/*))
TEST_PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))
BENCH_PROGRAMS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

# As an archive, so that a program takes only the modules that it uses.
INTERNALS := $(BUILD)/obj/libinternals.a
INTERNAL_LIBS = $(INTERNALS) $(DAEMON_LIBS) $(shell $(PKG_CONFIG) --libs libcrypto) -ldl -lm

$(INTERNALS): $(filter-out %/main.o,$(CLIENT_OBJECTS) $(DAEMON_OBJECTS) \
		$(call objects,$(CLI_SOURCES)))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/obj/tests/%.o: PART_CPPFLAGS += $(DAEMON_CPPFLAGS)
# cmocka gives every test a parameter that few need.
$(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/tests/fuzz/fuzz_frames.o: WARNINGS += -Wno-unused-parameter

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(INTERNALS)
	$(call link,$(TEST_LIBS) $(INTERNAL_LIBS) -lcmocka)

$(FUZZERS): $(BUILD)/bin/%: $(BUILD)/obj/tests/fuzz/%.o $(INTERNALS)
	$(call link,-fsanitize=fuzzer $(TEST_LIBS) $(INTERNAL_LIBS))

$(REPLAYERS): $(BUILD)/unit/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/tests/fuzz/replay.o $(INTERNALS)
	$(call link,$(TEST_LIBS) $(INTERNAL_LIBS))

$(TEST_PROGRAMS): $(BUILD)/tests/%: $(BUILD)/obj/tests/programs/%.o $(LIBCUBIND)
	$(call link,$(USE_LIBCUBIND) $(TEST_LIBS) -ldl -lm)

$(BENCH_PROGRAMS): $(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(LIBCUBIND)
	$(call link,$(USE_LIBCUBIND) $(TEST_LIBS) -ldl -lm)

# The linker can wrap only the calls of objects that it links, so this has the library inside.
$(BUILD)/tests/failing_allocations: $(CLIENT_OBJECTS)
$(BUILD)/tests/failing_allocations: TEST_LIBS += \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup

.PHONY: integration-programs unit unit-tests bench-programs fuzzers

test-programs: integration-programs unit-tests bench-programs
integration-programs: all $(TEST_PROGRAMS)
unit-tests: $(UNIT_TESTS) $(REPLAYERS)
bench-programs: all $(BENCH_PROGRAMS)

unit: unit-tests
	@status=0; for test in $(UNIT_TESTS); do $$test || status=1; done; exit $$status

ifeq ($(SANITIZE),fuzz)
fuzzers: $(FUZZERS)
else
fuzzers:
	@$(MAKE) SANITIZE=fuzz BUILD=build/fuzz CC=clang CFLAGS='-O1 -g' $@
endif

$(BUILD)/bench/versus_file: TEST_LIBS += $(shell $(PKG_CONFIG) --libs libcrypto)
$(BUILD)/bench/versus_redis: TEST_LIBS += $(shell $(PKG_CONFIG) --libs hiredis)
